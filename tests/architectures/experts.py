"""Parts of the cases of models with experts or latent attention."""

import re

from architectures.harness import HEADS, WIDTH

COUNT, USED, EXPERT_WIDTH = 6, 2, 40
EXPERT_KEYS = {"expert_count": COUNT, "expert_used_count": USED}
NO_MLP = dict.fromkeys(["ffn_gate", "ffn_up", "ffn_down"])


def expert_tensors(width=EXPERT_WIDTH):
    return {
        "ffn_gate_inp": [COUNT, WIDTH],
        "ffn_gate_exps": [COUNT, width, WIDTH],
        "ffn_up_exps": [COUNT, width, WIDTH],
        "ffn_down_exps": [COUNT, WIDTH, width],
    }


def shared_tensors(width):
    return {"ffn_gate_shexp": [width, WIDTH], "ffn_up_shexp": [width, WIDTH], "ffn_down_shexp": [WIDTH, width]}


def unstack(folder, block="mlp"):
    """Gives each expert of a llama_folder its own tensors, under the usual names."""
    for name in list(folder.tensors):
        if match := re.fullmatch(r"(.*)\.ffn_(gate|up|down)_exps\.weight", name):
            for index, values in enumerate(folder.tensors.pop(name)):
                folder.tensors[f"{match[1]}.{block}.experts.{index}.{match[2]}_proj.weight"] = values
    folder.rename(
        {r"\.ffn_gate_inp\.": f".{block}.gate.", r"\.ffn_(\w+)_shexp\.": rf".{block}.shared_experts.\1_proj."}
    )
    return folder


# The norms of latent attention have this epsilon whatever the model's, and llama.cpp gives them the model's.
LATENT_EPSILON = 1e-6
RANK, PLAIN, TURNED, VALUE = 32, 20, 8, 12
LATENT_CONFIG = {
    "num_key_value_heads": HEADS,
    "rms_norm_eps": LATENT_EPSILON,
    "kv_lora_rank": RANK,
    "qk_nope_head_dim": PLAIN,
    "qk_rope_head_dim": TURNED,
    "v_head_dim": VALUE,
}
LATENT_KEYS = {
    "attention.head_count_kv": HEADS,
    "attention.layer_norm_rms_epsilon": LATENT_EPSILON,
    "attention.kv_lora_rank": RANK,
    "attention.key_length": PLAIN + TURNED,
    "attention.value_length": VALUE,
    "rope.dimension_count": TURNED,
    "rope.freq_base": 500.0,
}
LATENT_LAYER = {
    "attn_norm": [WIDTH],
    "attn_kv_a_mqa": [RANK + TURNED, WIDTH],
    "attn_kv_a_norm": [RANK],
    "attn_kv_b": [HEADS * (PLAIN + VALUE), RANK],
    "attn_output": [WIDTH, HEADS * VALUE],
    "ffn_norm": [WIDTH],
}

# DeepSeek V3's router, as many later classes have it.
GROUPED_EXPERTS = {
    "n_routed_experts": 12,
    "num_experts_per_tok": 3,
    "moe_intermediate_size": EXPERT_WIDTH,
    "n_shared_experts": 2,
    "routed_scaling_factor": 1.7,
    "n_group": 4,
    "topk_group": 2,
}
# With fewer heads, many keys would tie at a score of 0.
INDEXER = {"q_lora_rank": 24, "index_n_heads": 24, "index_head_dim": 16, "index_topk": 70}
