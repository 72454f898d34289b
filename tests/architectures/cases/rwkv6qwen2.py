import dataclasses
import math

from architectures.harness import Gguf, assert_close
from architectures.tasks import EXACT, Logits

from architectures import rwkv

KV_WIDTH = rwkv.HEAD  # one head
LAYER = {
    **rwkv.QWEN_LAYER,
    **rwkv.V6_LAYER,
    "time_mix_receptance.bias": [rwkv.WIDTH],
    **dict.fromkeys(["time_mix_key", "time_mix_value"], (KV_WIDTH, rwkv.WIDTH)),
    **dict.fromkeys(["time_mix_key.bias", "time_mix_value.bias"], (KV_WIDTH,)),
}
NAMES = {
    r"time_mix_receptance": "time_mix_q_proj",
    r"time_mix_(?:(k)ey|(v)alue|(o)utput)": r"time_mix_\1\2\3_proj",
    r"time_mix_": "self_attn.",
}


def folder(tensors):
    def reorder(values):
        return values.reshape(5, -1)[["wkvrg".index(letter) for letter in "rkvwg"]].reshape(values.shape)

    return rwkv.folder(
        rwkv.as_trained(rwkv.blends_apart(rwkv.edited(tensors, r"time_mix_w[12]", reorder), "wkvrg")),
        "RWKV6Qwen2ForCausalLM",
        NAMES,
        rwkv.V6_NAMES,
        num_attention_heads=rwkv.HEADS,
        num_key_value_heads=1,
    )


# The authors' code lets no row decay faster than by e^-5 a token. llama.cpp has no such limit, so these stay within it.
VARIANTS = {
    "plain": Gguf(
        {**rwkv.QWEN_KEYS, **rwkv.V6_KEYS, "attention.head_count_kv": 1},
        rwkv.QWEN_ENDS,
        LAYER,
        weights={**rwkv.WEIGHTS, "*_decay.weight": (-2, 0.4), "*_decay_w2.weight": (0, 0.1)},
        folder=folder,
    )
}


def check_fastest_decay(path):
    def build(rate):
        weights = {**rwkv.WEIGHTS, "*_decay.weight": (math.log(rate), 0), "*_decay_w2.weight": (0, 0)}
        (path / str(rate)).mkdir()
        variant = dataclasses.replace(VARIANTS["plain"], weights=weights, folder=None)
        return variant.build("rwkv6qwen2", Logits(), path / str(rate))

    assert_close(Logits().inferrel(build(50).gguf, *EXACT), build(5).expected)
