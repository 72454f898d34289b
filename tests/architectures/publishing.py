"""Edits that bring a Folder into the forms in which models are published."""

import numpy as np
from architectures.harness import CONTEXT, EPSILON, HEADS, INNER, KV_HEADS, LAYERS, LLAMA_KEYS, WIDTH
from support.byte_tokenizer import VOCABULARY
from support.models import Folder


def settings(**values):
    return lambda folder: folder.config.update(values)


def without(*keys):
    """Leaves settings to the class's defaults."""

    def edit(folder):
        for key in keys:
            del folder.config[key]

    return edit


def renamed(patterns):
    return lambda folder: folder.rename(patterns)


def with_files(files):
    return lambda folder: folder.files.update(files)


def with_tensors(shapes):
    """Adds tensors that inference does not use."""
    return lambda folder: folder.tensors.update({name: np.ones(shape, np.float32) for name, shape in shapes.items()})


def legacy_rope(folder):
    """rope_theta and rope_scaling, as written before transformers 5."""
    scaling = folder.config.pop("rope_parameters")
    if "full_attention" in scaling:
        folder.config["rope_local_base_freq"] = scaling["sliding_attention"]["rope_theta"]
        scaling = scaling["full_attention"]
    for key in ("rope_theta", "partial_rotary_factor"):
        if key in scaling:
            folder.config[key] = scaling.pop(key)
    folder.config["rope_scaling"] = None if scaling["rope_type"] == "default" else scaling


def multimodal(class_name, model_type, patterns):
    """Makes the model the text part of a larger one. `patterns` renames its tensors."""

    def edit(folder):
        del folder.config["architectures"]
        folder.config = {"architectures": [class_name], "model_type": model_type, "text_config": folder.config}
        folder.rename(patterns)

    return edit


def sentence_transformer(mode):
    """Chooses a pooling as sentence-transformers does: "cls_token", "mean_tokens" or "lasttoken"."""
    modules = [
        {"idx": index, "name": str(index), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for index, (path, kind) in enumerate([("", "Transformer"), ("1_Pooling", "Pooling")])
    ]
    flags = {f"pooling_mode_{each}": each == mode for each in ("cls_token", "mean_tokens", "max_tokens", "lasttoken")}
    return with_files({"modules.json": modules, "1_Pooling/config.json": {"word_embedding_dimension": WIDTH, **flags}})


def llama_folder(tensors, class_name, **config):
    """GGUF tensors under Llama's names, with the settings that match LLAMA_KEYS: a start for a Gguf's `folder`."""
    usual = {
        "architectures": [class_name],
        "vocab_size": VOCABULARY,
        "hidden_size": WIDTH,
        "intermediate_size": INNER,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": HEADS,
        "num_key_value_heads": KV_HEADS,
        "max_position_embeddings": CONTEXT,
        "rms_norm_eps": EPSILON,
        "rope_theta": LLAMA_KEYS["rope.freq_base"],
        "tie_word_embeddings": "output.weight" not in tensors,
    }
    folder = Folder({**usual, **config}, tensors)
    folder.rename(
        {
            r"^token_embd\.": "model.embed_tokens.",
            r"^output_norm\.": "model.norm.",
            r"^output\.": "lm_head.",
            r"^blk\.": "model.layers.",
            r"\.attn_norm\.": ".input_layernorm.",
            r"\.attn_([qkv])\.": r".self_attn.\1_proj.",
            r"\.attn_output\.": ".self_attn.o_proj.",
            r"\.ffn_norm\.": ".post_attention_layernorm.",
            r"\.ffn_(gate|up|down)\.": r".mlp.\1_proj.",
        }
    )
    return folder


def rope_in_halves(tensors, head_width):
    """GGUF tensors with the rows of queries and keys moved from neighbouring pairs to each head's two halves."""

    def reorder(values):
        return values.reshape(-1, head_width // 2, 2, *values.shape[1:]).swapaxes(1, 2).reshape(values.shape)

    turned = (".attn_q.", ".attn_k.")
    return {
        name: reorder(values) if any(map(name.__contains__, turned)) else values for name, values in tensors.items()
    }


def respelled(**names):
    """Moves each setting to the name that is given for it."""
    return lambda folder: folder.config.update({new: folder.config.pop(old) for old, new in names.items()})


def joined(whole, *parts):
    """Concatenates the tensors of each layer's modules `parts` as those of the module `whole`."""

    def edit(folder):
        for name in [name for name in folder.tensors if parts[0] in name]:
            pieces = [folder.tensors.pop(name.replace(parts[0], part)) for part in parts]
            folder.tensors[name.replace(parts[0], whole)] = np.concatenate(pieces)

    return edit


def gpt2_names(folder):
    """Llama's names of tensors and settings become GPT-2's."""
    respelled(
        hidden_size="n_embd",
        intermediate_size="n_inner",
        num_hidden_layers="n_layer",
        num_attention_heads="n_head",
        max_position_embeddings="n_positions",
    )(folder)
    folder.config["layer_norm_epsilon"] = EPSILON
    for key in ("rms_norm_eps", "norm_epsilon", "rope_theta", "rope_parameters", "num_key_value_heads"):
        folder.config.pop(key, None)
    folder.rename(
        {
            r"^model\.embed_tokens": "transformer.wte",
            r"^model\.norm": "transformer.ln_f",
            r"^model\.layers": "transformer.h",
            r"input_layernorm": "ln_1",
            r"post_attention_layernorm": "ln_2",
            r"self_attn": "attn",
            r"o_proj|down_proj": "c_proj",
        }
    )
