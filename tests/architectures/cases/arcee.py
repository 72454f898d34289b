from architectures.harness import Transformers
from architectures.publishing import legacy_rope

YARN = {"rope_type": "yarn", "rope_theta": 500.0, "factor": 4.0, "original_max_position_embeddings": 64, "mscale": 1.0}

VARIANTS = {"published": Transformers("ArceeForCausalLM", {"rope_parameters": YARN}, publish=[legacy_rope])}
