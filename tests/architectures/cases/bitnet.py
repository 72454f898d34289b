"""The authors' code also rounds each product's input to 8 bits. That is left to --precision, as for any other model."""

import numpy as np
import torch
from architectures.harness import INNER, LLAMA_ENDS, LLAMA_KEYS, LLAMA_LAYER, WIDTH, Differs, Gguf, Transformers
from architectures.publishing import renamed, settings

SILU_ONLY = Differs("llama.cpp always takes SiLU", rows=0)
FIRST_NAMES = renamed({"attn_sub_norm": "inner_attn_ln", "ffn_sub_norm": "ffn_layernorm"})


def ternary(config, store, *publish, **options):
    """The class runs with rounded weights, and the folder holds what `store` makes of each full one."""
    stored = {}

    def prepare(model):
        for name, weight in model.named_parameters():
            if name.endswith("_proj.weight"):
                scale = weight.abs().mean()
                codes = (weight / scale).round().clamp(-1, 1)
                stored.update(
                    {name + suffix: value.numpy().copy() for suffix, value in store(weight, codes, scale).items()}
                )
                weight.copy_(codes * scale)

    publish = [lambda folder: folder.tensors.update(stored), *publish]
    return Transformers("BitNetForCausalLM", config, prepare=prepare, publish=publish, **options)


def full(weight, codes, scale):
    return {"": weight}


def packed(inverts):
    def store(weight, codes, scale):
        from transformers.integrations.bitnet import pack_weights

        return {"": pack_weights(codes.to(torch.int8)), "_scale": (1 / scale if inverts else scale).reshape(1)}

    return store


def quantized(**config):
    return settings(quantization_config={"quant_method": "bitnet", **config})


TIED_SILU = {"hidden_act": "silu", "tie_word_embeddings": True}
SUB_NORMS = {"attn_sub_norm": [WIDTH], "ffn_sub_norm": [INNER]}
SCALES = {
    f"{name}.scale.": np.float32([0.6 + 0.1 * index])
    for index, (name, shape) in enumerate(LLAMA_LAYER.items())
    if len(shape) == 2
}

VARIANTS = {
    "floats": Transformers("BitNetForCausalLM", llama_cpp=SILU_ONLY),
    "first_class": ternary(TIED_SILU, full, FIRST_NAMES, settings(architectures=["BitnetForCausalLM"])),
    "online": ternary(
        {}, full, quantized(linear_class="autobitlinear", quantization_mode="online"), llama_cpp=SILU_ONLY
    ),
    "packed": ternary(
        {"intermediate_size": 256}, packed(inverts=False), quantized(linear_class="autobitlinear"), llama_cpp=SILU_ONLY
    ),
    "packed_inverse": ternary(TIED_SILU, packed(inverts=True), quantized()),
    "gguf": Gguf(LLAMA_KEYS, {**LLAMA_ENDS, "output": None}, {**LLAMA_LAYER, **SUB_NORMS, **SCALES}),
}
