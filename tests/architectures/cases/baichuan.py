import numpy as np
from architectures.harness import (
    CONTEXT,
    HEAD_WIDTH,
    HEADS,
    LLAMA_ENDS,
    LLAMA_KEYS,
    LLAMA_LAYER,
    WIDTH,
    Differs,
    Gguf,
    Transformers,
)
from architectures.publishing import llama_folder, rope_in_halves, settings
from architectures.tasks import Logits


def pack(folder):
    for name in [name for name in folder.tensors if "q_proj" in name]:
        parts = [folder.tensors.pop(name.replace("q_proj", f"{part}_proj")) for part in "qkv"]
        folder.tensors[name.replace("q_proj", "W_pack")] = np.concatenate(parts)


def baichuan(layers, class_name, **config):
    def folder(tensors):
        tensors = rope_in_halves(tensors, HEAD_WIDTH)
        result = llama_folder(tensors, class_name, num_hidden_layers=layers, num_key_value_heads=None, **config)
        pack(result)
        return result

    keys = {**LLAMA_KEYS, "block_count": layers, "attention.head_count_kv": HEADS}
    layer = {**LLAMA_LAYER, "attn_k": [WIDTH, WIDTH], "attn_v": [WIDTH, WIDTH]}
    return Gguf(keys, LLAMA_ENDS, layer, folder=folder, task=Logits(70))


def normalize_head(model):
    model.lm_head.weight /= model.lm_head.weight.norm(dim=1, keepdim=True)


def stretch_head(folder):
    head = folder.tensors["lm_head.weight"]
    folder.tensors["lm_head.weight"] = head * np.linspace(0.5, 3, len(head), dtype=np.float32)[:, None]


VARIANTS = {
    "7b": baichuan(32, "BaiChuanForCausalLM"),
    "13b": baichuan(40, "BaichuanForCausalLM", max_position_embeddings=None, model_max_length=CONTEXT),
    "second": Transformers(
        "LlamaForCausalLM",
        {"vocab_size": 125696, "hidden_size": 8, "num_attention_heads": 2},
        task=Logits(4),
        prepare=normalize_head,
        publish=[pack, stretch_head, settings(architectures=["BaichuanForCausalLM"])],
        llama_cpp=Differs("llama.cpp runs only models of 32 or 40 layers", rows=0),
    ),
}
