from architectures.experts import COUNT, EXPERT_KEYS, USED, expert_tensors, unstack
from architectures.harness import HEAD_WIDTH, INNER, LLAMA_ENDS, LLAMA_KEYS, LLAMA_LAYER, WIDTH, Gguf
from architectures.publishing import llama_folder, rope_in_halves


def folder(tensors):
    config = {"num_local_experts": COUNT, "num_experts_per_tok": USED, "parallel_attn_mlp_res": True}
    result = llama_folder(rope_in_halves(tensors, HEAD_WIDTH), "ArcticForCausalLM", **config)
    unstack(result, "block_sparse_moe").rename(
        {
            "post_attention_layernorm": "residual_layernorm",
            "ffn_norm_exps": "post_attention_layernorm",
            "mlp": "residual_mlp",
            "gate_proj": "w1",
            "down_proj": "w2",
            "up_proj": "w3",
        }
    )
    return result


LAYER = {
    **LLAMA_LAYER,
    **dict.fromkeys(["ffn_gate", "ffn_up", "ffn_down"], [WIDTH, WIDTH]),
    **expert_tensors(INNER),
    "ffn_norm_exps": [WIDTH],
}

VARIANTS = {"published": Gguf({**LLAMA_KEYS, **EXPERT_KEYS}, LLAMA_ENDS, LAYER, folder=folder)}
