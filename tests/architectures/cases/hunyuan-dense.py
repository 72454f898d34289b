from architectures.harness import Transformers
from architectures.publishing import legacy_rope

ROPE = {"rope_type": "dynamic", "rope_theta": 50.0, "alpha": 7.0, "factor": 1.0}
SETTINGS = {"head_dim": 32, "rope_parameters": ROPE, "tie_word_embeddings": True}

VARIANTS = {
    "stock": Transformers("HunYuanDenseV1ForCausalLM", SETTINGS),
    "published": Transformers("HunYuanDenseV1ForCausalLM", SETTINGS, publish=[legacy_rope]),
}
