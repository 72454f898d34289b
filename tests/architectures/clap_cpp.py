"""Writes the tiny music models as clap.cpp's converter and quantizer would."""

import json
import re
import subprocess

import gguf
import numpy as np
import torch
from support import music
from support.checkpoints import PROBES

MERT_NAMES = {
    "feature_extractor.conv_layers.": "frontend.",
    "feature_projection.": "projection.",
    "encoder.pos_conv_embed.conv.": "position.",
    "encoder.layers.": "layers.",
    "feed_forward.intermediate_dense": "ffn.in",
    "feed_forward.output_dense": "ffn.out",
}
CLAP_NAMES = {
    "audio_model.audio_encoder.": "audio.",
    "text_model.": "text.",
    "audio_projection.": "audio_proj.",
    "text_projection.": "text_proj.",
    "relative_position_bias_table": "rel_bias",
}
MULAN_NAMES = {
    "mulan.audio.model.model.": "",
    "mulan.text.model.": "text.",
    "mulan.text.transformer.": "adapter.",
    "mulan.audio.proj.": "audio_proj.",
    "mulan.audio_to_latents.": "audio_latent.",
    "mulan.text_to_latents.": "text_proj.",
}
UNUSED_OF_MUQ = r"pos_conv_embed|inv_freq|^linear|cls_token|pooler|aggregator|contrast"
RAISED = r"value|v_proj|linear_v|to_kv|output|ffn\.out|w_2|block\.4|conv\.linear|out_proj|linear_out|_proj\.weight"


def renamed(tensors, names, unused="^$"):
    for old, new in names.items():
        tensors = {name.replace(old, new): values for name, values in tensors.items()}
    return {
        name: values for name, values in tensors.items() if values.is_floating_point() and not re.search(unused, name)
    }


def mert_tensors(mert):
    torch.nn.utils.parametrize.remove_parametrizations(mert.model.encoder.pos_conv_embed.conv, "weight")
    return renamed(mert.model.state_dict(), MERT_NAMES, "masked_spec_embed")


def contents(name, model):
    """The JSON documents, and tensors that share the model's memory."""
    if name == "clap":
        return {"clap.config": model.settings()}, renamed(model.model.state_dict(), CLAP_NAMES)
    if name == "mert":
        return {"mert.config": model.settings()}, mert_tensors(model)
    if name == "mert2":
        return {"mert2.config": model.settings()}, model.tensors()
    if name == "clamp3":
        towers = {
            f"{kind}_config": getattr(model.model, f"{kind}_model").config.to_dict() for kind in ("text", "audio")
        }
        own = renamed(model.model.state_dict(), {"_model.": "."}, r"pooler|symbolic|audio.*word_embeddings")
        tensors = own | {f"mert.{each}": values for each, values in mert_tensors(model.mert).items()}
        return {"clamp3.config": {"chunk_length": 128, **towers}, "clamp3.mert.config": model.mert.settings()}, tensors
    muq = model if name == "muq" else model.mulan.audio.model
    tensors = renamed(model.state_dict(), {"model.": ""} if name == "muq" else MULAN_NAMES, UNUSED_OF_MUQ)
    documents = {"muq.config": muq.settings()}
    if name == "muq_mulan":
        documents |= {"muq_mulan.config": model.settings(), "muq_mulan.text_config": music.oracles().TEXT}
    return documents, tensors | {"frontend.window": muq.window, "frontend.filters": muq.filters}


def stored_type(name, shape, file_type):
    if len(shape) < 2 or file_type == "F32" or name.endswith((".fb", ".filters")):
        return "F32"
    if file_type == "F16":
        return file_type
    if len(shape) > 2 or (name.startswith("mert.") and file_type != "BF16"):
        return "F32"
    if file_type == "Q4_K_M":
        return "F32" if shape[1] % 256 else "Q6_K" if re.search(RAISED, name) else "Q4_K"
    return "F32" if file_type == "Q8_0" and shape[1] % 32 else file_type


def encoded(values, kind):
    if not kind.name.endswith("_K"):
        return gguf.quants.quantize(values, kind)
    # The gguf package only decodes these.
    command = [PROBES / "recode", "F32", kind.name]
    blocks = subprocess.run(command, input=values.tobytes(), capture_output=True, check=True).stdout
    return np.frombuffer(blocks, np.uint8).reshape(len(values), -1)


def write_file(path, name, model, file_type):
    """Also rounds the model's own weights, so that it is the file's oracle. Gives the types that were used."""
    documents, tensors = contents(name, model)
    if name in music.WITH_TEXT:
        documents[f"{name}.tokenizer"] = music.tokenizer()
    writer = gguf.GGUFWriter(path, name)
    for key, document in documents.items():
        writer.add_string(key, json.dumps(document))
    kinds = set()
    for tensor_name, values in tensors.items():
        kind = gguf.GGMLQuantizationType[stored_type(tensor_name, values.shape, file_type)]
        data = encoded(values.contiguous().numpy(), kind)
        values.copy_(torch.tensor(gguf.quants.dequantize(data, kind)).reshape(values.shape))
        writer.add_tensor(tensor_name, data, raw_dtype=kind)
        kinds.add(kind.name)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return kinds
