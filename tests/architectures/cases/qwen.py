from architectures.harness import (
    CONTEXT,
    EPSILON,
    HEAD_WIDTH,
    HEADS,
    INNER,
    LLAMA_ENDS,
    LLAMA_KEYS,
    LLAMA_LAYER,
    WIDTH,
    Gguf,
)
from architectures.publishing import llama_folder

KEYS = {
    **LLAMA_KEYS,
    "attention.head_count_kv": HEADS,
    "feed_forward_length": 2 * INNER,
    "rope.dimension_count": HEAD_WIDTH // 2,
}
LAYER = {**LLAMA_LAYER, "attn_q": None, "attn_k": None, "attn_v": None, "attn_qkv+bias": [3 * WIDTH, WIDTH]}
CONFIG = {
    **dict.fromkeys(["num_key_value_heads", "rms_norm_eps", "rope_theta"]),
    "intermediate_size": 2 * INNER,
    "seq_length": CONTEXT,
    "max_position_embeddings": 4 * CONTEXT,
    "layer_norm_epsilon": EPSILON,
    "kv_channels": HEAD_WIDTH,
    "rotary_emb_base": LLAMA_KEYS["rope.freq_base"],
    "rotary_pct": 0.5,
    "use_dynamic_ntk": True,
    "use_logn_attn": True,
}
NAMES = {
    r"^model\.embed_tokens": "transformer.wte",
    r"^model\.norm": "transformer.ln_f",
    r"^model\.layers": "transformer.h",
    r"input_layernorm": "ln_1",
    r"post_attention_layernorm": "ln_2",
    r"attn_qkv": "attn.c_attn",
    r"self_attn\.o_proj": "attn.c_proj",
    r"gate_proj": "w2",
    r"up_proj": "w1",
    r"down_proj": "c_proj",
}


def folder(tensors):
    result = llama_folder(tensors, "QWenLMHeadModel", **CONFIG)
    result.rename(NAMES)
    return result


VARIANTS = {"plain": Gguf(KEYS, LLAMA_ENDS, LAYER, folder=folder)}
