from architectures.harness import Gguf

from architectures import rwkv

NAMES = {r"time_mix_ln": "time_mix_ln_x", r"time_mix_": "self_attn.time_mixer."}


def arwkv7(gated, normed):
    def folder(tensors):
        return rwkv.folder(
            rwkv.as_trained(rwkv.blends_apart(tensors, "rwkvag")),
            "RwkvHybridForCausalLM",
            NAMES,
            rwkv.V7_NAMES,
            head_size=rwkv.HEAD,
            wkv_version=7,
            wkv_has_gate=gated,
            wkv_has_group_norm=normed,
        )

    norm = {"time_mix_ln+bias": [rwkv.WIDTH] if normed else None}
    return Gguf(
        {**rwkv.QWEN_KEYS, **rwkv.V7_KEYS},
        rwkv.QWEN_ENDS,
        lambda index: {**rwkv.QWEN_LAYER, **rwkv.v7_layer(index, gated), **norm},
        weights=rwkv.WEIGHTS,
        folder=folder,
    )


VARIANTS = {"gated": arwkv7(gated=True, normed=False), "normed": arwkv7(gated=False, normed=True)}
