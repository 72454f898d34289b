import re

from architectures.harness import EPSILON, Gguf

from architectures import rwkv

FILLER = r"blk\.0\.time_mix_v\d"
LIBRARY_NAMES = {
    r"pre_ln": "pre_norm",
    r"ln_out": "norm",
    r"ln1": "attn_norm",
    r"ln2": "ffn_norm",
    r"ln_x": "g_norm",
    r"attention\.(r)eceptance|attention\.(k)ey|attention\.(v)alue|attention\.(o)utput": r"attention.\1\2\3\4_proj",
    r"\.([wavg])0$": r".\1_lora.lora.2.bias",
    r"\.([wavg])1$": r".\1_lora.lora.0.weight",
    r"\.([wavg])2$": r".\1_lora.lora.2.weight",
    r"lerp_fused\.weight": "x_x",
    r"attention": "attn",
    r"feed_forward": "ffn",
}


def own_folder(tensors):
    return rwkv.folder(
        rwkv.as_trained(rwkv.blends_apart(tensors, "rwkvag")),
        "Rwkv7ForCausalLM",
        rwkv.OWN_NAMES,
        rwkv.V7_NAMES,
        {r"layers\.0\.pre_ln": "pre_ln", r"layers": "blocks", r"lm_head": "head"},
        head_size=rwkv.HEAD,
        layer_norm_epsilon=EPSILON,
        intermediate_size=None,
        num_attention_heads=None,
    )


def library_folder(tensors):
    """As flash-linear-attention saves it."""
    return rwkv.folder(
        {name: values.squeeze() for name, values in tensors.items() if not re.match(FILLER, name)},
        "RWKV7ForCausalLM",
        rwkv.OWN_NAMES,
        rwkv.V7_NAMES,
        LIBRARY_NAMES,
        head_dim=rwkv.HEAD,
        norm_eps=1e-5,
        hidden_act="sqrelu",
        num_attention_heads=None,
    )


def rwkv7(folder, epsilon):
    return Gguf(
        {**rwkv.OWN_KEYS, **rwkv.V7_KEYS, "attention.layer_norm_epsilon": epsilon},
        rwkv.OWN_ENDS,
        lambda index: {**rwkv.OWN_LAYER, **rwkv.v7_layer(index)},
        weights=rwkv.WEIGHTS,
        folder=folder,
    )


# The library derives the heads' epsilon from the other, and llama.cpp has only the usual outcome.
VARIANTS = {"own": rwkv7(own_folder, EPSILON), "library": rwkv7(library_folder, 1e-5)}
