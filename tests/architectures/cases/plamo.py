from architectures.harness import KV_HEADS, LAYERS, LLAMA_ENDS, LLAMA_KEYS, LLAMA_LAYER, WIDTH, Gguf
from architectures.publishing import llama_folder

SHARING = 4  # not the number of key heads, or the reordering would be its own inverse
HEADS = SHARING * KV_HEADS
KEYS = {**LLAMA_KEYS, "attention.head_count": HEADS}
LAYER = {**LLAMA_LAYER, "ffn_norm": None, **dict.fromkeys(["attn_k", "attn_v"], (WIDTH // SHARING, WIDTH))}


def cycled(rows):
    return rows.reshape(KV_HEADS, SHARING, -1).swapaxes(0, 1).reshape(rows.shape)


def folder(tensors):
    for layer in range(LAYERS):
        queries, output = (f"blk.{layer}.attn_{part}.weight" for part in ("q", "output"))
        tensors |= {queries: cycled(tensors[queries]), output: cycled(tensors[output].T).T}
    heads = {"num_attention_heads": HEADS, "num_key_value_heads": HEADS, "n_shared_head": SHARING}
    result = llama_folder(tensors, "PlamoForCausalLM", **heads)
    result.rename({r"layers": "layers.layers", r"input_layernorm": "norm"})
    return result


VARIANTS = {"plain": Gguf(KEYS, LLAMA_ENDS, LAYER, folder=folder)}
