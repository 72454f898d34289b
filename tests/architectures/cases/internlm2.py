import numpy as np
from architectures.harness import HEAD_WIDTH, KV_HEADS, LAYERS, LLAMA_ENDS, LLAMA_KEYS, LLAMA_LAYER, WIDTH, Gguf
from architectures.publishing import llama_folder, rope_in_halves

NAMES = {
    r"embed_tokens": "tok_embeddings",
    r"lm_head": "output",
    r"input_layernorm": "attention_norm",
    r"post_attention_layernorm": "ffn_norm",
    r"self_attn\.o_proj": "attention.wo",
    r"mlp\.gate_proj": "feed_forward.w1",
    r"mlp\.down_proj": "feed_forward.w2",
    r"mlp\.up_proj": "feed_forward.w3",
}


def folder(tensors):
    tensors = rope_in_halves(tensors, HEAD_WIDTH)
    for layer in range(LAYERS):
        parts = [tensors.pop(f"blk.{layer}.attn_{part}.weight").reshape(KV_HEADS, -1, WIDTH) for part in "qkv"]
        tensors[f"blk.{layer}.attention.wqkv.weight"] = np.concatenate(parts, axis=1).reshape(-1, WIDTH)
    result = llama_folder(tensors, "InternLM2ForCausalLM", rope_scaling={"type": "dynamic", "factor": 2.0})
    result.rename(NAMES)
    return result


VARIANTS = {"plain": Gguf(LLAMA_KEYS, LLAMA_ENDS, LLAMA_LAYER, folder=folder)}
