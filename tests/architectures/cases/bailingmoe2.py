from architectures.experts import COUNT, EXPERT_KEYS, EXPERT_WIDTH, USED, expert_tensors, shared_tensors, unstack
from architectures.harness import HEAD_WIDTH, KV_WIDTH, LLAMA_ENDS, LLAMA_KEYS, LLAMA_LAYER, WIDTH, Gguf
from architectures.publishing import llama_folder

KEYS = {
    **LLAMA_KEYS,
    **EXPERT_KEYS,
    "expert_feed_forward_length": EXPERT_WIDTH,
    "expert_shared_count": 2,
    "expert_weights_norm": True,
    "expert_weights_scale": 1.7,
    "expert_gating_func": 2,
    "expert_group_count": 2,
    "expert_group_used_count": 1,
    "leading_dense_block_count": 1,
}
CONFIG = {
    "num_experts": COUNT,
    "num_experts_per_tok": USED,
    "moe_intermediate_size": EXPERT_WIDTH,
    "num_shared_experts": 2,
    "norm_topk_prob": True,
    "routed_scaling_factor": 1.7,
    "score_function": "sigmoid",
    "n_group": 2,
    "topk_group": 1,
    "first_k_dense_replace": 1,
    "num_nextn_predict_layers": 1,
}
ATTENTION = {"attn_qkv": [WIDTH + 2 * KV_WIDTH, WIDTH], "attn_q_norm": [HEAD_WIDTH], "attn_k_norm": [HEAD_WIDTH]}
DENSE = {**LLAMA_LAYER, **dict.fromkeys(["attn_q", "attn_k", "attn_v"]), **ATTENTION}
SPARSE = {**DENSE, **dict.fromkeys(["ffn_gate", "ffn_up", "ffn_down"]), "exp_probs_b.bias": [COUNT]}
SPARSE |= expert_tensors() | shared_tensors(2 * EXPERT_WIDTH)
NAMES = {
    "embed_tokens": "word_embeddings",
    "attn_qkv": "attention.query_key_value",
    "attn_q_norm": "attention.query_layernorm",
    "attn_k_norm": "attention.key_layernorm",
    "self_attn.o_proj": "attention.dense",
    "exp_probs_b.bias": "mlp.gate.expert_bias",
}


def bailing(class_name, turned):
    def folder(tensors):
        tensors["blk.2.enorm.weight"] = tensors["output_norm.weight"]
        result = unstack(llama_folder(tensors, class_name, **CONFIG))
        result.rename(NAMES)
        return result

    keys = {**KEYS, "rope.dimension_count": turned}
    return Gguf(keys, LLAMA_ENDS, lambda index: SPARSE if index else DENSE, folder=folder)


VARIANTS = {
    "ling": bailing("BailingMoeV2ForCausalLM", HEAD_WIDTH // 2),
    "sarvam": bailing("SarvamMoEForCausalLM", HEAD_WIDTH),
}
