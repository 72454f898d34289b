"""What the cases of text encoders share: scores as a task, and a plain reference for models with no stock class."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from math import erf

import numpy as np
from architectures.harness import EPSILON, HEADS, TINY_KEYS, WIDTH, Built, Gguf
from architectures.tasks import LENGTH, Task, random_integers
from support import llama_cpp
from support.byte_tokenizer import VOCABULARY, encode
from support.program import json_lines

KEYS = {"attention.layer_norm_epsilon": EPSILON, "attention.causal": False, "tokenizer.ggml.token_type_count": 2}
ENDS = {"token_embd": [VOCABULARY, WIDTH], "token_types": [2, WIDTH], "token_embd_norm+bias": [WIDTH]}
NORMS = {"attn_output_norm+bias": [WIDTH], "layer_output_norm+bias": [WIDTH]}


@dataclass
class LabelLogits(Task):
    """A row for each of several texts, with a logit for each label."""

    def __post_init__(self):
        self.texts = [bytes(random_integers(ord("a"), ord("z") + 1, count)).decode() for count in (LENGTH, 1, 70, 9)]

    def classify(self, path, texts, *flags):
        lines = json_lines("classify", path, *flags, stdin="\n".join(texts))
        in_order = [sorted(line["labels"], key=lambda each: each["label"]) for line in lines]
        return np.array([[each["logit"] for each in labels] for labels in in_order])

    def inferrel(self, path, *flags):
        return self.classify(path, self.texts, *flags)

    def rearranged(self, path, *flags):
        yield self.classify(path, self.texts[::-1], *flags, "-t", 2)[::-1]

    def transformers(self, model):
        import torch

        return np.array([model(input_ids=torch.tensor([encode(text)])).logits[0].numpy() for text in self.texts])

    def llama_cpp(self, path):
        return np.array([llama_cpp.label_logits(path, encode(text)) for text in self.texts])


def gelu(x):
    return x * (1 + np.vectorize(erf)(x / 2**0.5)) / 2


def softmax(x):
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def attend(queries, keys, values, bias=0, position=np.asarray):
    """Takes and gives [tokens, WIDTH]. `position` acts on [heads, tokens, head width]."""
    queries, keys, values = (each.reshape(len(each), HEADS, -1).swapaxes(0, 1) for each in (queries, keys, values))
    scores = position(queries) @ position(keys).swapaxes(1, 2) / keys.shape[-1] ** 0.5
    return (softmax(scores + bias) @ values).swapaxes(0, 1).reshape(-1, WIDTH)


@dataclass
class Weights:
    tensors: dict
    prefix: str = ""

    def __getitem__(self, name):
        return self.tensors[self.prefix + name].astype(np.float64)

    def __contains__(self, name):
        return self.prefix + name in self.tensors

    def bias(self, name):
        return self.tensors.get(f"{self.prefix}{name}.bias", 0)

    def linear(self, name, x):
        return x @ self[f"{name}.weight"].T + self.bias(name)

    def norm(self, name, x):
        x = (x - x.mean(axis=-1, keepdims=True)) / np.sqrt(x.var(axis=-1, keepdims=True) + EPSILON)
        return x * self[f"{name}.weight"] + self.bias(name)


@dataclass
class Referenced(Gguf):
    """A folder whose oracle is NumPy in F64, where llama.cpp's table of GELU is too coarse or its result is wrong."""

    _: KW_ONLY
    block: Callable = field()  # from a layer's Weights and its input, to its output

    def build(self, architecture, task, path):
        layers = {**TINY_KEYS, **self.keys}["block_count"]
        tensors = {name: self.tensor(name, shape) for name, shape in self.shapes(layers)}
        model = Weights(tensors)
        x = model.norm(
            "token_embd_norm", model["token_embd.weight"][encode(task.content)] + model["token_types.weight"][0]
        )
        for index in range(layers):
            x = self.block(Weights(tensors, f"blk.{index}."), x)
        return Built(x, folder=self.folder(tensors).write(path / "folder"))
