#!/usr/bin/env python3
"""Write GGUF files with the published widths of newer architectures, a few layers, and random weights.

The vocabulary is cut with the layers, so that the output layer keeps about its share of the work. The files say
nothing about quality. Needs the oracles' Python.
"""

import argparse
import math
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import torch
import transformers
from safetensors.torch import save_file

VOCABULARY = 16384
MXFP4_BLOCK = 32


@dataclass(frozen=True)
class Shape:
    model: str
    settings: dict[str, object]
    quantization: str = "Q4_K_M"


def sizes(layers: int, width: int, inner: int, heads: int, kv_heads: int, **more: object) -> dict[str, object]:
    return {
        "num_hidden_layers": layers,
        "hidden_size": width,
        "intermediate_size": inner,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        **more,
    }


SHAPES = {
    # Qwen3.5-4B: three layers of the gated delta rule, and one of attention.
    "qwen35": Shape(
        "Qwen3_5ForCausalLM",
        sizes(
            4,
            2560,
            9216,
            16,
            4,
            rope_parameters={
                "rope_type": "default",
                "rope_theta": 1e7,
                "partial_rotary_factor": 0.25,
                "mrope_section": [11, 11, 10],
                "mrope_interleaved": True,
            },
        ),
    ),
    # Gemma 4 E2B, without its layers that share keys: four with a window, and one without.
    "gemma4": Shape(
        "Gemma4ForCausalLM",
        sizes(
            5,
            1536,
            6144,
            8,
            1,
            layer_types=4 * ["sliding_attention"] + ["full_attention"],
            vocab_size_per_layer_input=VOCABULARY,
        ),
    ),
    # gpt-oss-20b, whose experts stay MXFP4.
    "gpt-oss": Shape("GptOssForCausalLM", sizes(2, 2880, 2880, 64, 8, num_local_experts=32), "Q8_0"),
    # Granite 4.0 H Micro: four layers of Mamba 2, and one of attention.
    "granitehybrid": Shape(
        "GraniteMoeHybridForCausalLM",
        sizes(
            5,
            2048,
            8192,
            32,
            8,
            layer_types=4 * ["mamba"] + ["attention"],
            shared_intermediate_size=8192,
            num_local_experts=0,
            num_experts_per_tok=0,
            mamba_n_heads=64,
            mamba_d_state=128,
            position_embedding_type="nope",
        ),
    ),
    # DeepSeek-V2-Lite: its dense layer, and two with experts. Queries are compressed as in V2, since llama.cpp knows
    # the Lite form by its number of layers.
    "deepseek2": Shape(
        "DeepseekV2ForCausalLM",
        sizes(
            3,
            2048,
            10944,
            16,
            16,
            q_lora_rank=1536,
            first_k_dense_replace=1,
            n_routed_experts=64,
            num_experts_per_tok=6,
            moe_intermediate_size=1408,
            n_shared_experts=2,
        ),
    ),
}


def noise(shape: torch.Size, deviation: float) -> torch.Tensor:
    """It repeats with a prime period, since drawing billions of numbers would take minutes."""
    period = (torch.randn(min(shape.numel(), 1_000_003)) * deviation).bfloat16()
    return period.repeat(math.ceil(shape.numel() / len(period)))[: shape.numel()].reshape(shape)


def mxfp4_experts(name: str, shape: torch.Size) -> dict[str, torch.Tensor]:
    experts, inputs, outputs = shape
    blocks = (experts, outputs, inputs // MXFP4_BLOCK)
    codes = torch.randint(-(2**63), 2**63 - 1, (*blocks, MXFP4_BLOCK // 16)).view(torch.uint8)
    return {f"{name}_blocks": codes, f"{name}_scales": torch.full(blocks, 120, dtype=torch.uint8)}


def write_folder(shape: Shape, folder: Path) -> None:
    kind = getattr(transformers, shape.model)
    config = kind.config_class(
        **shape.settings, vocab_size=VOCABULARY, architectures=[shape.model], tie_word_embeddings=False
    )
    with torch.device("meta"):
        empty = kind(config).state_dict()
    tensors: dict[str, torch.Tensor] = {}
    for name, tensor in empty.items():
        if shape.model.startswith("GptOss") and ".experts." in name and not name.endswith("_bias"):
            tensors |= mxfp4_experts(name, tensor.shape)
            config.quantization_config = {"quant_method": "mxfp4"}
        elif tensor.dim() > 1:
            tensors[name] = noise(tensor.shape, 1 if "embed_tokens" in name else tensor.shape[-1] ** -0.5)
        else:
            tensors[name] = noise(tensor.shape, 0.1) + ("norm" in name or "scalar" in name)
    config.save_pretrained(folder)
    save_file(tensors, folder / "model.safetensors")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="where to write NAME.gguf")
    parser.add_argument("--models", nargs="+", choices=list(SHAPES), default=list(SHAPES))
    parser.add_argument("--inferrel", type=Path, default=Path(__file__).resolve().parent.parent / "build/inferrel")
    options = parser.parse_args()
    torch.manual_seed(0)
    for name in options.models:
        with tempfile.TemporaryDirectory(dir=options.folder) as scratch:
            write_folder(SHAPES[name], Path(scratch))
            output = options.folder / f"{name}.gguf"
            subprocess.run(
                [options.inferrel, "convert", scratch, "-q", SHAPES[name].quantization, "-o", output], check=True
            )


if __name__ == "__main__":
    main()
