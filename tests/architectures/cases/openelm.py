import numpy as np
from architectures.harness import CONTEXT, HEAD_WIDTH, LAYERS, LLAMA_ENDS, WIDTH, Gguf
from support.byte_tokenizer import VOCABULARY
from support.models import Folder

HEADS, KV_HEADS, INNER = [2, 9], [1, 3], [32, 128]
KEYS = {
    "attention.head_count": HEADS,
    "attention.head_count_kv": KV_HEADS,
    "feed_forward_length": INNER,
    "attention.layer_norm_rms_epsilon": 1e-6,
    "rope.freq_base": 500.0,
    **dict.fromkeys(["attention.key_length", "attention.value_length", "rope.dimension_count"], HEAD_WIDTH),
}
CONFIG = {
    "architectures": ["OpenELMForCausalLM"],
    "vocab_size": VOCABULARY,
    "model_dim": WIDTH,
    "head_dim": HEAD_WIDTH,
    "num_transformer_layers": LAYERS,
    "num_query_heads": HEADS,
    "num_kv_heads": KV_HEADS,
    "ffn_multipliers": [0.5, 2.0],
    "ffn_dim_divisor": 32,
    "max_context_length": CONTEXT,
    "rope_freq_constant": 500,
    "activation_fn_name": "swish",
    "normalize_qk_projections": True,
    "share_input_output_layers": True,
}
NAMES = {
    r"^token_embd": "token_embeddings",
    r"^output_norm": "norm",
    r"^blk": "layers",
    r"attn_qkv": "attn.qkv_proj",
    r"attn_([qk]_norm)": r"attn.\1",
    r"attn_output": "attn.out_proj",
    r"ffn_down": "ffn.proj_2",
    r"^": "transformer.",
}


def layer(index):
    return {
        **dict.fromkeys(["attn_norm", "ffn_norm"], (WIDTH,)),
        **dict.fromkeys(["attn_q_norm", "attn_k_norm"], (HEAD_WIDTH,)),
        **dict.fromkeys(["ffn_gate", "ffn_up"], (INNER[index], WIDTH)),
        "attn_qkv": [(HEADS[index] + 2 * KV_HEADS[index]) * HEAD_WIDTH, WIDTH],
        "attn_output": [WIDTH, HEADS[index] * HEAD_WIDTH],
        "ffn_down": [WIDTH, INNER[index]],
    }


def folder(tensors):
    for index in range(LAYERS):
        halves = [tensors.pop(f"blk.{index}.ffn_{part}.weight") for part in ("gate", "up")]
        tensors[f"blk.{index}.ffn.proj_1.weight"] = np.concatenate(halves)
    result = Folder(CONFIG, tensors)
    result.rename(NAMES)
    return result


VARIANTS = {"plain": Gguf(KEYS, {**LLAMA_ENDS, "output": None}, layer, folder=folder)}
