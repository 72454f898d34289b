from architectures.harness import Transformers
from architectures.publishing import legacy_rope

VARIANTS = {
    "clamped": Transformers(
        "OlmoForCausalLM", {"clip_qkv": 1.5, "rope_parameters": {"rope_theta": 500.0}}, publish=[legacy_rope]
    ),
    "tied": Transformers("OlmoForCausalLM", {"tie_word_embeddings": True}),
}
