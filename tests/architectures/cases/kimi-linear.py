from architectures.experts import EXPERT_WIDTH, LATENT_CONFIG
from architectures.harness import HEADS, Transformers

CONFIG = {
    **LATENT_CONFIG,
    "layer_types": ["linear_attention", "full_attention"],
    "linear_num_heads": HEADS,
    "linear_head_dim": 32,
    "linear_conv_kernel_dim": 3,
    "num_local_experts": 12,
    "num_experts_per_tok": 3,
    "moe_intermediate_size": EXPERT_WIDTH,
}
SLOW = {"*dt_bias": (0, 0.5)}


def published_settings(folder):
    for key in [key for key in folder.config if key.startswith("linear_") or key.endswith("layer_types")]:
        del folder.config[key]
    delta = {
        "full_attn_layers": [2],
        "kda_layers": [1],
        "head_dim": 32,
        "num_heads": HEADS,
        "short_conv_kernel_size": 3,
    }
    folder.config |= {"linear_attn_config": delta, "first_k_dense_replace": 1, "moe_router_activation_func": "sigmoid"}
    folder.config |= {"head_dim": 72, "mla_use_nope": True}


VARIANTS = {
    "published": Transformers("KimiLinearForCausalLM", CONFIG, weights=SLOW, publish=[published_settings]),
    "stacked": Transformers("KimiLinearForCausalLM", CONFIG, weights=SLOW, original_format=False),
}
