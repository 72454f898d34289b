#!/usr/bin/env python3
"""Write GGUF files with published widths and random weights of any type, in seconds.

Speed depends on shapes and types, not on what the weights learned. So ggml's quantizer makes a few rows of each type,
and those repeat. Needs the oracles' Python.
"""

import argparse
import ctypes
import functools
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np


@dataclass(frozen=True)
class Shape:
    architecture: str
    layers: int
    width: int
    heads: int
    kv_heads: int
    head_width: int
    inner: int
    vocabulary: int
    experts: int = 0


# A name with "cut" has about a quarter of the layers and of the vocabulary, so each part keeps its share of the work.
SHAPES = {
    "llama-1b": Shape("llama", 16, 2048, 32, 8, 64, 8192, 128256),
    "llama-1b-cut": Shape("llama", 4, 2048, 32, 8, 64, 8192, 32064),
    "qwen3-0.6b-cut": Shape("qwen3", 7, 1024, 16, 8, 128, 3072, 37984),
    "qwen3-0.6b-2-layers": Shape("qwen3", 2, 1024, 16, 8, 128, 3072, 10848),
    "qwen3-30b-3-layers": Shape("qwen3moe", 3, 2048, 32, 4, 128, 768, 9472, experts=128),
    "mamba2-1.3b-cut": Shape("mamba2", 12, 2048, 64, 0, 64, 4096, 12576),
    "rwkv7-1.5b-cut": Shape("rwkv7", 6, 2048, 32, 0, 64, 8192, 16384),
    "width-576": Shape("llama", 30, 576, 9, 3, 64, 1536, 49152),
    "width-896": Shape("qwen3", 8, 896, 14, 2, 64, 4864, 49152),
    "width-2880": Shape("llama", 4, 2880, 36, 12, 80, 5760, 16384),
    "heads-of-256": Shape("qwen3", 4, 2304, 8, 4, 256, 9216, 32768),
}
# As llama-quantize, for rows that are no multiple of 256.
FALLBACKS = {"Q4_K": "Q5_0", "Q5_K": "Q5_1", "Q6_K": "Q8_0", "IQ4_XS": "IQ4_NL"}


Sizes = dict[str, tuple[int, ...]]
Settings = dict[str, int]


def attention_layer(shape: Shape) -> tuple[Settings, Sizes]:
    queries, keys = shape.heads * shape.head_width, shape.kv_heads * shape.head_width
    stack, suffix = ((shape.experts,), "_exps") if shape.experts else ((), "")
    settings = {"attention.head_count": shape.heads, "attention.head_count_kv": shape.kv_heads}
    settings |= dict.fromkeys(
        ["attention.key_length", "attention.value_length", "rope.dimension_count"], shape.head_width
    )
    layer: Sizes = {
        "attn_q": (queries, shape.width),
        "attn_k": (keys, shape.width),
        "attn_v": (keys, shape.width),
        "attn_output": (shape.width, queries),
        "ffn_norm": (shape.width,),
        f"ffn_gate{suffix}": (*stack, shape.inner, shape.width),
        f"ffn_up{suffix}": (*stack, shape.inner, shape.width),
        f"ffn_down{suffix}": (*stack, shape.width, shape.inner),
    }
    if shape.architecture != "llama":
        layer |= dict.fromkeys(["attn_q_norm", "attn_k_norm"], (shape.head_width,))
    if shape.experts:
        settings |= {"expert_count": shape.experts, "expert_used_count": 8, "expert_feed_forward_length": shape.inner}
        layer["ffn_gate_inp"] = (shape.experts, shape.width)
    return settings, layer


def mamba2_layer(shape: Shape) -> tuple[Settings, Sizes]:
    state = 128
    sizes = {"conv_kernel": 4, "inner_size": shape.inner, "state_size": state, "time_step_rank": shape.heads}
    return {f"ssm.{name}": size for name, size in (sizes | {"group_count": 1}).items()}, {
        "ssm_in": (2 * shape.inner + 2 * state + shape.heads, shape.width),
        "ssm_conv1d": (shape.inner + 2 * state, 4),
        "ssm_conv1d.bias": (shape.inner + 2 * state,),
        "ssm_dt.bias": (shape.heads,),
        "ssm_a.": (shape.heads, 1),
        "ssm_d.": (shape.heads, 1),
        "ssm_norm": (1, shape.inner),
        "ssm_out": (shape.width, shape.inner),
    }


def rwkv7_layer(shape: Shape) -> tuple[Settings, Sizes]:
    ranks = {"w": ("decay", 96), "a": ("iclr", 96), "v": ("value_residual_mix", 96), "g": ("gate", 256)}
    vectors = ["attn_norm.bias", "attn_norm_2", "attn_norm_2.bias", "channel_mix_lerp_k"]
    vectors += [f"time_mix_{name}" for name in ("ln", "ln.bias", "w0", "a0", "v0", "k_k", "k_a", "r_k")]
    layer: Sizes = dict.fromkeys(vectors, (shape.width,))
    layer |= {f"time_mix_{name}": (shape.width, shape.width) for name in ("receptance", "key", "value", "output")}
    for letter, (_, rank) in ranks.items():
        layer |= {f"time_mix_{letter}1": (rank, shape.width), f"time_mix_{letter}2": (shape.width, rank)}
    layer["time_mix_lerp_fused"] = (6, 1, 1, shape.width)
    layer |= {"channel_mix_key": (shape.inner, shape.width), "channel_mix_value": (shape.width, shape.inner)}
    return {"wkv.head_size": shape.head_width} | {
        f"attention.{name}_lora_rank": rank for name, rank in ranks.values()
    }, layer


def describe(shape: Shape) -> tuple[Settings, Sizes]:
    """A tensor's name lacks `.weight`, and ends in a dot if it has no suffix at all."""
    settings, layer = {"mamba2": mamba2_layer, "rwkv7": rwkv7_layer}.get(shape.architecture, attention_layer)(shape)
    layer["attn_norm"] = (shape.width,)
    ends: Sizes = {"token_embd": (shape.vocabulary, shape.width), "output_norm": (shape.width,)}
    if shape.experts or shape.architecture == "rwkv7":
        ends["output"] = ends["token_embd"]
    if shape.architecture == "rwkv7":
        ends |= dict.fromkeys(["token_embd_norm", "token_embd_norm.bias", "output_norm.bias"], (shape.width,))
    common = {"block_count": shape.layers, "context_length": 32768, "embedding_length": shape.width}
    common |= {"feed_forward_length": shape.inner, "attention.head_count": 0}
    layers = {f"blk.{index}.{name}": sizes for index in range(shape.layers) for name, sizes in layer.items()}
    return common | settings, ends | layers


def type_of(name: str, sizes: tuple[int, ...], wanted: str) -> str:
    """A name that ends in _K_M keeps the output, and half of the values and the down projections, in Q6_K."""
    if name.endswith("gate_inp"):
        return "F32"
    if re.search(r"time_mix_.[12]", name):
        return "F16"
    if wanted.endswith("_K_M"):
        finer = not name.startswith("blk") or (
            ("attn_v" in name or "down" in name) and int(name.split(".")[1]) % 2 == 0
        )
        wanted = "Q6_K" if finer else wanted.removesuffix("_M")
    return FALLBACKS.get(wanted, wanted) if sizes[-1] % 256 else wanted


@functools.cache
def quantized_rows(library: Path, kind: str, width: int) -> Any:
    """A prime number of them."""
    values = (np.random.default_rng(width).standard_normal((131, width)) / math.sqrt(width)).astype(np.float32)
    block_values, block_bytes = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[kind]]
    rows = np.zeros((len(values), width // block_values * block_bytes), np.uint8)
    importance = np.ones(width, np.float32)
    ctypes.CDLL(str(library)).ggml_quantize_chunk(
        int(gguf.GGMLQuantizationType[kind]),
        values.ctypes,
        rows.ctypes,
        *map(ctypes.c_int64, (0, len(values), width)),
        importance.ctypes,
    )
    return rows


def write(shape: Shape, wanted: str, library: Path, path: Path) -> None:
    writer = gguf.GGUFWriter(path, shape.architecture)
    settings, tensors = describe(shape)
    for key, value in settings.items():
        writer.add_uint32(f"{shape.architecture}.{key}", value)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_layer_norm_eps(1e-5)
    kinds = [gguf.TokenType.UNKNOWN, *[gguf.TokenType.CONTROL] * 2, *[gguf.TokenType.BYTE] * 256]
    pieces = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    writer.add_tokenizer_model("llama")
    writer.add_token_list(pieces + [f"▁{index}" for index in range(len(pieces), shape.vocabulary)])
    writer.add_token_types(kinds + [gguf.TokenType.NORMAL] * (shape.vocabulary - len(kinds)))
    writer.add_token_scores([0.0] * shape.vocabulary)

    generator = np.random.default_rng(0)
    for name, sizes in tensors.items():
        full_name = name.rstrip(".") if name.endswith((".", ".bias")) else f"{name}.weight"
        if min((1, *sizes)[-2:]) <= 4:
            writer.add_tensor(full_name, np.full(sizes, -1 if name.endswith("ssm_a.") else 0.5, np.float32))
        elif name == "token_embd" and shape.experts:
            # Tokens must differ, and outweigh what attention adds, or all would choose the same few experts.
            writer.add_tensor(full_name, generator.standard_normal(sizes).astype(np.float16))
        else:
            kind = type_of(name, sizes, wanted)
            rows = quantized_rows(library, kind, sizes[-1])
            chosen = rows[generator.permutation(math.prod(sizes[:-1])) % len(rows)].reshape(*sizes[:-1], -1)
            writer.add_tensor(full_name, chosen, raw_dtype=gguf.GGMLQuantizationType[kind])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="where to write SHAPE-TYPE.gguf")
    parser.add_argument("shape", choices=list(SHAPES))
    parser.add_argument("types", nargs="+", help="ggml's names, such as Q8_0, or Q4_K_M or Q5_K_M")
    parser.add_argument("--ggml", type=Path, required=True, help="llama.cpp's libggml-base.so")
    options = parser.parse_args()
    for kind in options.types:
        write(SHAPES[options.shape], kind, options.ggml, options.folder / f"{options.shape}-{kind}.gguf")


if __name__ == "__main__":
    main()
