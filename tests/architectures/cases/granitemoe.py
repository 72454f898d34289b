from architectures.experts import COUNT, USED
from architectures.harness import Transformers
from architectures.publishing import legacy_rope

EXPERTS = {
    "num_local_experts": COUNT,
    "num_experts_per_tok": USED,
    "embedding_multiplier": 3.0,
    "attention_multiplier": 0.4,
    "residual_multiplier": 0.6,
    "logits_scaling": 2.5,
    "rope_parameters": {"rope_theta": 500.0},
}

VARIANTS = {
    "published": Transformers("GraniteMoeForCausalLM", {**EXPERTS, "tie_word_embeddings": True}, publish=[legacy_rope]),
    "shared": Transformers(
        "GraniteMoeSharedForCausalLM", {**EXPERTS, "shared_intermediate_size": 56}, original_format=False
    ),
}
