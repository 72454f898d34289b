import numpy as np
from architectures.experts import (
    COUNT,
    EXPERT_KEYS,
    EXPERT_WIDTH,
    NO_MLP,
    USED,
    expert_tensors,
    shared_tensors,
    unstack,
)
from architectures.harness import HEAD_WIDTH, KV_WIDTH, LAYERS, LLAMA_ENDS, LLAMA_KEYS, LLAMA_LAYER, WIDTH, Gguf
from architectures.publishing import llama_folder, rope_in_halves

KEYS = {
    **LLAMA_KEYS,
    **EXPERT_KEYS,
    "expert_feed_forward_length": EXPERT_WIDTH,
    "expert_shared_count": 2,
    "expert_weights_norm": True,
}
CONFIG = {
    "num_experts": COUNT,
    "num_experts_per_tok": USED,
    "moe_intermediate_size": EXPERT_WIDTH,
    "num_shared_experts": 2,
    "first_k_dense_replace": 0,
    "norm_topk_prob": True,
    "norm_head": True,
}
BIASES = {"attn_q.bias": [WIDTH], "attn_k.bias": [KV_WIDTH], "attn_v.bias": [KV_WIDTH]}
LAYER = {**LLAMA_LAYER, **BIASES, **NO_MLP, **expert_tensors(), **shared_tensors(2 * EXPERT_WIDTH)}
HEAD = np.random.default_rng(0).normal(size=LLAMA_ENDS["output"]).astype(np.float32)


def folder(tensors):
    tensors = rope_in_halves(tensors, HEAD_WIDTH) | {"output.weight": HEAD}
    for layer in range(LAYERS):
        for leaf in ("weight", "bias"):
            parts = [tensors.pop(f"blk.{layer}.attn_{part}.{leaf}") for part in "qkv"]
            tensors[f"blk.{layer}.attention.query_key_value.{leaf}"] = np.concatenate(parts)
    result = unstack(llama_folder(tensors, "BailingMoeForCausalLM", **CONFIG))
    result.rename({"embed_tokens": "word_embeddings", "self_attn.o_proj": "attention.dense"})
    return result


VARIANTS = {
    "published": Gguf(KEYS, {**LLAMA_ENDS, "output": HEAD / np.linalg.norm(HEAD, axis=0)}, LAYER, folder=folder)
}
