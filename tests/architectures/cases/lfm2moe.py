from architectures.experts import COUNT, EXPERT_WIDTH, USED
from architectures.harness import Transformers
from architectures.publishing import legacy_rope

SETTINGS = {
    "num_hidden_layers": 3,
    "layer_types": ["conv", "full_attention", "conv"],
    "num_dense_layers": 1,
    "num_experts": COUNT,
    "num_experts_per_tok": USED,
    "moe_intermediate_size": EXPERT_WIDTH,
    "rope_parameters": {"rope_theta": 500.0},
}

VARIANTS = {"published": Transformers("Lfm2MoeForCausalLM", SETTINGS, publish=[legacy_rope])}
