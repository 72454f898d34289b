import importlib

import numpy as np
from architectures.encoders import ENDS, KEYS, NORMS, Referenced, attend, gelu, softmax
from architectures.harness import GELU_TABLE, INNER, WIDTH, Differs, Gguf
from support.models import Folder

dense = importlib.import_module("architectures.cases.nomic-bert")

EXPERTS, USED, LAYERS = 4, 2, 3
OWN_KEYS = {
    **KEYS,
    "block_count": LAYERS,
    "rope.freq_base": dense.BASE,
    "moe_every_n_layers": 2,
    "expert_count": EXPERTS,
    "expert_used_count": USED,
}
ATTENTION = {**NORMS, "attn_qkv+bias": [3 * WIDTH, WIDTH], "attn_output+bias": [WIDTH, WIDTH]}
PLAIN = {"ffn_up+bias": [INNER, WIDTH], "ffn_down+bias": [WIDTH, INNER]}
ROUTED = {
    "ffn_gate_inp": [EXPERTS, WIDTH],
    "ffn_up_exps": [EXPERTS, INNER, WIDTH],
    "ffn_down_exps": [EXPERTS, WIDTH, INNER],
}


def layers(**more):
    return lambda index: {**ATTENTION, **({**ROUTED, **more} if index == 1 else PLAIN)}


def rotate(x):
    half = x.shape[-1] // 2
    turned = (x[..., :half] + 1j * x[..., half:]) * np.exp(
        1j * np.outer(np.arange(x.shape[1]), dense.BASE ** (-np.arange(half) / half))
    )
    return np.concatenate([turned.real, turned.imag], axis=-1)


def block(layer, x):
    attended = attend(*np.split(layer.linear("attn_qkv", x), 3, axis=1), position=rotate)
    x = layer.norm("attn_output_norm", x + layer.linear("attn_output", attended))
    if "ffn_up.weight" in layer:
        return layer.norm("layer_output_norm", x + layer.linear("ffn_down", gelu(layer.linear("ffn_up", x))))
    shares = softmax(layer.linear("ffn_gate_inp", x))
    shares[shares < np.sort(shares)[:, [-USED]]] = 0
    results = gelu(x @ layer["ffn_up_exps.weight"].swapaxes(1, 2)) @ layer["ffn_down_exps.weight"].swapaxes(1, 2)
    return layer.norm("layer_output_norm", x + np.einsum("te,etw->tw", shares, results) + layer.bias("ffn_mix"))


def as_published(tensors):
    tensors["blk.1.ffn_up_exps.weight"] = tensors["blk.1.ffn_up_exps.weight"].reshape(-1, WIDTH)
    tensors["blk.1.ffn_down_exps.weight"] = tensors["blk.1.ffn_down_exps.weight"].swapaxes(1, 2).reshape(-1, WIDTH)
    own = {"n_layer": LAYERS, "activation_function": "gelu", "moe_every_n_layers": 2, "moe_top_k": USED}
    folder = Folder({**dense.PUBLISHED, **own, "num_experts": EXPERTS}, tensors)
    folder.rename(
        {
            "token_embd_norm": "emb_ln",
            "token_embd": "embeddings.word_embeddings",
            "token_types": "embeddings.token_type_embeddings",
            "^blk": "encoder.layers",
            "attn_qkv": "attn.Wqkv",
            "attn_output_norm": "norm1",
            "attn_output": "attn.out_proj",
            "layer_output_norm": "norm2",
            "ffn_gate_inp": "mlp.router.layer",
            "ffn_up_exps.weight": "mlp.experts.mlp.w1",
            "ffn_down_exps.weight": "mlp.experts.mlp.w2",
            "ffn_mix": "mlp.experts",
            "ffn_up": "mlp.fc1",
            "ffn_down": "mlp.fc2",
        }
    )
    return folder


VARIANTS = {
    "without_bias": Gguf(OWN_KEYS, ENDS, layers(), folder=as_published, llama_cpp=GELU_TABLE),
    "published": Referenced(
        OWN_KEYS,
        ENDS,
        layers(**{"ffn_mix.bias": [WIDTH]}),
        folder=as_published,
        block=block,
        llama_cpp=Differs("llama.cpp has no place for the experts' bias", rows=0),
    ),
}
