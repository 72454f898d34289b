from architectures.experts import COUNT, EXPERT_WIDTH, USED
from architectures.harness import KV_HEADS, Transformers

CONFIG = {
    "attn_config": {"kv_n_heads": KV_HEADS, "clip_qkv": 1.5, "rope_theta": 500.0},
    "ffn_config": {"ffn_hidden_size": EXPERT_WIDTH, "moe_num_experts": COUNT, "moe_top_k": USED},
    "rope_parameters": {"rope_type": "default", "rope_theta": 500.0},
}


def published(folder):
    del folder.config["rope_parameters"]
    folder.config["ffn_config"]["moe_normalize_expert_weights"] = 1


VARIANTS = {"published": Transformers("DbrxForCausalLM", CONFIG, publish=[published])}
