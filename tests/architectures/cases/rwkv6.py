from architectures.harness import EPSILON, Gguf, assert_close
from architectures.tasks import EXACT, Logits

from architectures import rwkv

KEYS = {**rwkv.OWN_KEYS, **rwkv.V6_KEYS}
LAYER = {
    **rwkv.OWN_LAYER,
    **rwkv.V6_LAYER,
    "time_mix_first": [rwkv.HEADS, rwkv.HEAD],
    "channel_mix_lerp_r": [rwkv.WIDTH],
    "channel_mix_receptance": [rwkv.WIDTH, rwkv.WIDTH],
}
BLENDS_APART = {"time_mix_lerp_fused": None, **{f"time_mix_lerp_{letter}": [rwkv.WIDTH] for letter in "wkvrg"}}


def folder(tensors, **config):
    tensors = rwkv.edited(tensors, r"blk\.2\.(time_mix_output|channel_mix_value)", lambda halved: 2 * halved)
    return rwkv.folder(
        rwkv.as_trained(rwkv.blends_apart(tensors, "wkvrg")),
        "Rwkv6ForCausalLM",
        rwkv.OWN_NAMES,
        rwkv.V6_NAMES,
        {r"^model": "rwkv", r"layers": "blocks", r"lm_head": "head"},
        head_size=rwkv.HEAD,
        layer_norm_epsilon=EPSILON,
        rescale_every=2,
        intermediate_size=None,
        **config,
    )


VARIANTS = {
    "halved": Gguf({**KEYS, "rescale_every_n_layers": 2}, rwkv.OWN_ENDS, LAYER, weights=rwkv.WEIGHTS, folder=folder),
    "blends_apart": Gguf(KEYS, rwkv.OWN_ENDS, {**LAYER, **BLENDS_APART}, weights=rwkv.WEIGHTS),
}


def check_head_size_divisor(path):
    """It sets the epsilon of the heads' norm, which llama.cpp cannot vary; scaling the values with it undoes that."""
    variant, task = VARIANTS["halved"], Logits()
    tensors = {name: variant.tensor(name, shape) for name, shape in variant.shapes(rwkv.LAYERS)}
    small = rwkv.edited(tensors, "time_mix_value", lambda values: values / 1024)
    scaled = folder(small, head_size_divisor=8 / 1024).write(path / "scaled")
    assert_close(task.inferrel(scaled, *EXACT), task.inferrel(folder(tensors).write(path / "usual"), *EXACT))
