from architectures.experts import COUNT, USED
from architectures.harness import Transformers

CONFIG = {
    "num_hidden_layers": 3,
    "attn_layer_period": 3,
    "attn_layer_offset": 1,
    "num_experts": COUNT,
    "num_experts_per_tok": USED,
    "mamba_d_state": 5,
    "mamba_d_conv": 3,
    "mamba_dt_rank": 6,
    "use_mamba_kernels": False,
    "use_associative_scan": False,
}

VARIANTS = {"published": Transformers("JambaForCausalLM", CONFIG)}
