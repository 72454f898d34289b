"""What the cases of the RWKV family share."""

import re

import numpy as np
from architectures.harness import EPSILON, INNER
from architectures.publishing import llama_folder
from support.byte_tokenizer import VOCABULARY

HEAD, HEADS, LAYERS = 64, 2, 3  # llama.cpp's kernels need heads of 64
WIDTH = HEAD * HEADS

KEYS = {"embedding_length": WIDTH, "block_count": LAYERS, "attention.head_count": 0, "wkv.head_size": HEAD}
WEIGHTS = {"*_lerp_*": (0.5, 0.3), "*_ln.weight": (1, 0.3), "*_w0.weight": (-2, 1), "*_decay.weight": (-2, 1)}

# RWKV's own frame around the time mixing, and Qwen2's.
OWN_KEYS = {**KEYS, "attention.layer_norm_epsilon": EPSILON}
OWN_ENDS = {
    **dict.fromkeys(["token_embd", "output"], (VOCABULARY, WIDTH)),
    **dict.fromkeys(["token_embd_norm+bias", "output_norm+bias"], (WIDTH,)),
}
OWN_LAYER = {
    **dict.fromkeys(["attn_norm+bias", "attn_norm_2+bias", "time_mix_ln+bias", "channel_mix_lerp_k"], (WIDTH,)),
    "channel_mix_key": [INNER, WIDTH],
    "channel_mix_value": [WIDTH, INNER],
}
OWN_NAMES = {
    r"embed_tokens": "embeddings",
    r"token_embd_norm": "model.layers.0.pre_ln",
    r"^model\.norm": "model.ln_out",
    r"input_layernorm": "ln1",
    r"attn_norm_2": "ln2",
    r"time_mix_ln": "attention.ln_x",
    r"time_mix_": "attention.",
    r"channel_mix_": "feed_forward.",
}
QWEN_KEYS = {**KEYS, "attention.layer_norm_rms_epsilon": EPSILON, "token_shift_count": 1}
QWEN_ENDS = {"token_embd": [VOCABULARY, WIDTH], "output_norm": [WIDTH], "output": [VOCABULARY, WIDTH]}
QWEN_LAYER = {
    **dict.fromkeys(["attn_norm", "ffn_norm"], (WIDTH,)),
    **dict.fromkeys(["ffn_gate", "ffn_up"], (INNER, WIDTH)),
    "ffn_down": [WIDTH, INNER],
}

PROJECTIONS = {f"time_mix_{name}": [WIDTH, WIDTH] for name in ("receptance", "key", "value", "output")}

V6_KEYS = {"time_mix_extra_dim": 8, "time_decay_extra_dim": 24}
V6_LAYER = {
    **PROJECTIONS,
    "time_mix_gate": [WIDTH, WIDTH],
    "time_mix_lerp_x": [WIDTH],
    "time_mix_lerp_fused": [5, 1, 1, WIDTH],
    "time_mix_w1": [5 * 8, WIDTH],
    "time_mix_w2": [5, WIDTH, 8],
    "time_mix_decay": [WIDTH],
    "time_mix_decay_w1": [24, WIDTH],
    "time_mix_decay_w2": [WIDTH, 24],
}
V6_NAMES = {
    r"lerp_(\w)\.weight": r"time_maa_\1",
    r"\.(w[12])\.weight": r".time_maa_\1",
    r"\.(decay\w*)\.weight": r".time_\1",
    r"first\.weight": "time_faaaa",
}

RANKS = {"w": 24, "a": 16, "v": 8, "g": 40}
V7_KEYS = {
    f"attention.{name}_lora_rank": RANKS[letter]
    for letter, name in zip("wavg", ["decay", "iclr", "value_residual_mix", "gate"])
}
V7_NAMES = {r"lerp_(\w)\.weight": r"x_\1", r"\.([wavg][012]|k_k|k_a|r_k)\.weight": r".\1"}


def v7_layer(index, gated=True):
    layer = {**PROJECTIONS, "time_mix_lerp_fused": [5 + gated, 1, 1, WIDTH]}
    layer |= {f"time_mix_{name}": [WIDTH] for name in ("w0", "a0", "v0", "k_k", "k_a", "r_k")}
    for letter in "wavg" if gated else "wav":
        rank = RANKS["a" if letter == "v" and index == 0 else letter]
        layer |= {f"time_mix_{letter}1": [rank, WIDTH], f"time_mix_{letter}2": [WIDTH, rank]}
    return layer


def edited(tensors, pattern, function):
    return {name: function(values) if re.search(pattern, name) else values for name, values in tensors.items()}


def as_trained(tensors):
    """With low-rank matrices that multiply from the right, and rows that broadcast over batch and time."""
    tensors = edited(tensors, r"_[wavg][12]\.", lambda values: values.swapaxes(-1, -2))
    return edited(tensors, r"(_[wav]0|_decay|_k_[ka]|_lerp_\w)\.", lambda values: values.reshape(1, 1, -1))


def blends_apart(tensors, letters):
    result = {name: values for name, values in tensors.items() if "lerp_fused" not in name}
    for name in tensors.keys() - result.keys():
        result |= {name.replace("fused", letter): row for letter, row in zip(letters, tensors[name])}
    return result


def folder(tensors, class_name, *names, **config):
    tensors = edited(tensors, r"_r_k\.", lambda values: np.reshape(values, (HEADS, HEAD)))
    result = llama_folder(tensors, class_name, hidden_size=WIDTH, num_hidden_layers=LAYERS, **config)
    for patterns in names:
        result.rename(patterns)
    return result
