from architectures.harness import Transformers
from architectures.publishing import legacy_rope

VARIANTS = {
    "published": Transformers(
        "Ernie4_5ForCausalLM", {"head_dim": 32, "rope_parameters": {"rope_theta": 500.0}}, publish=[legacy_rope]
    ),
}
