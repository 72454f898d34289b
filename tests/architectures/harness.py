"""Tiny random models, and what an oracle computes from them.

To add an architecture, write cases/<its GGUF name>.py with a dict VARIANTS, and run
`pytest tests/architectures -k NAME`; `--variant NAME` narrows that. test_parity.py has the checks.

With a stock class, name it and give the settings that differ from TINY_CONFIG and from its defaults:

    VARIANTS = {
        "plain": Transformers("Qwen3ForCausalLM", {"head_dim": 32}),
        "published": Transformers("Qwen3ForCausalLM", {"head_dim": 32}, publish=[legacy_rope]),
    }

Without one, describe a GGUF file, and llama.cpp is the oracle (cases/llama.py has an example with a folder):

    VARIANTS = {"plain": Gguf(LLAMA_KEYS, LLAMA_ENDS, {**LLAMA_LAYER, "attn_output.bias": [WIDTH]})}

A setting must matter to be tested: keep windows under tasks.LENGTH tokens, soft caps near 2, scales far from 1, and
RoPE's base off its default. Functions of the case named `check_*` are run too, each with an empty folder.
"""

import copy
import fnmatch
import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from pathlib import Path
from typing import Optional, Union

import numpy as np
from support import byte_tokenizer, music
from support.byte_tokenizer import BOS, EOS, PAD, VOCABULARY
from support.models import Folder, write_gguf

TOLERANCE = 1e-4  # for the largest error, as a share of the reference's standard deviation

WIDTH, INNER, LAYERS, HEADS, KV_HEADS, CONTEXT = 64, 96, 2, 4, 2, 256
HEAD_WIDTH = WIDTH // HEADS
KV_WIDTH = KV_HEADS * HEAD_WIDTH
EPSILON = 1e-3  # large enough to be missed

# A class is given those of these that it has.
TINY_CONFIG = {
    "vocab_size": VOCABULARY,
    "hidden_size": WIDTH,
    "intermediate_size": INNER,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": HEADS,
    "num_key_value_heads": KV_HEADS,
    "max_position_embeddings": CONTEXT,
    "pad_token_id": PAD,
    "bos_token_id": BOS,
    "eos_token_id": EOS,
    **dict.fromkeys(["rms_norm_eps", "layer_norm_eps", "layer_norm_epsilon", "norm_eps", "norm_epsilon"], EPSILON),
}

TINY_KEYS = {
    "context_length": CONTEXT,
    "embedding_length": WIDTH,
    "feed_forward_length": INNER,
    "block_count": LAYERS,
    "attention.head_count": HEADS,
}
LLAMA_KEYS = {"attention.head_count_kv": KV_HEADS, "attention.layer_norm_rms_epsilon": EPSILON, "rope.freq_base": 500.0}
LLAMA_ENDS = {"token_embd": [VOCABULARY, WIDTH], "output_norm": [WIDTH], "output": [VOCABULARY, WIDTH]}
LLAMA_LAYER = {
    "attn_norm": [WIDTH],
    "attn_q": [WIDTH, WIDTH],
    "attn_k": [KV_WIDTH, WIDTH],
    "attn_v": [KV_WIDTH, WIDTH],
    "attn_output": [WIDTH, WIDTH],
    "ffn_norm": [WIDTH],
    "ffn_gate": [INNER, WIDTH],
    "ffn_up": [INNER, WIDTH],
    "ffn_down": [WIDTH, INNER],
}

# Decay rates at which a recurrent state lasts for many tokens.
SLOW_DECAY = {"*A_log": (-3, 0.7), "*.ssm_a": (-0.1, 0.02)}


@dataclass
class Differs:
    """A known difference in llama.cpp. It loosens the comparisons with llama.cpp and no others."""

    reason: str
    tolerance: float = TOLERANCE
    rows: Optional[int] = None  # compare only the first positions; 0 if llama.cpp cannot run the file
    correction: Callable = np.asarray  # applied to llama.cpp's result


IGNORED_WINDOW = Differs("llama.cpp ignores the window", rows=41)  # for a window of 41
NO_AUDIO = Differs("llama.cpp has no such architecture", rows=0)
GELU_TABLE = Differs("llama.cpp takes GELU from an F16 table of its tanh form", tolerance=1e-2)


@dataclass
class Variant:
    _: KW_ONLY
    task: Optional[object] = None  # from tasks.py; by default, that of the architecture's first capability
    weights: dict = field(default_factory=dict)  # (mean, deviation) by a glob of tensor names, in place of the usual
    llama_cpp: Differs = field(default_factory=lambda: Differs("none"))
    seed: int = 0

    def random(self, name, shape, mean, deviation):
        for pattern, moments in {**SLOW_DECAY, **self.weights}.items():
            if fnmatch.fnmatchcase(name, pattern):
                mean, deviation = moments
        noise = np.random.default_rng([self.seed, zlib.crc32(name.encode())]).normal(size=shape)
        return np.asarray(mean + deviation * noise, np.float32)


@dataclass
class Built:
    expected: np.ndarray  # the oracle's result
    folder: Optional[Path] = None
    gguf: Optional[Path] = None


def is_vector(shape):
    return math.prod(shape) == max(shape, default=1)


def tiny_config(kind, settings):
    known = {each.name for each in fields(kind)}
    own_names = {kind.attribute_map.get(key, key): value for key, value in TINY_CONFIG.items()}
    config = {**{key: value for key, value in own_names.items() if key in known}, **copy.deepcopy(settings)}
    if isinstance(config.get("text_config"), dict):
        config["text_config"] = {**TINY_CONFIG, **config["text_config"]}
    return kind(**config)


@dataclass
class Transformers(Variant):
    """A folder saved by a class of `transformers`, which is also the oracle."""

    model: Union[str, type]
    config: dict = field(default_factory=dict)
    _: KW_ONLY
    publish: Sequence[Callable] = ()  # each edits the saved Folder; publishing.py has the common ones
    prepare: Optional[Callable] = None  # edits the torch model after its weights are randomised
    original_format: bool = True  # False saves tensors as the class holds them, with experts stacked

    def instantiate(self):
        import torch
        import transformers

        kind = getattr(transformers, self.model) if isinstance(self.model, str) else self.model
        config = tiny_config(kind.config_class, self.config)
        config._attn_implementation = "eager"  # the others leave out soft caps and sinks
        torch.manual_seed(self.seed)
        model = kind(config).eval().requires_grad_(False)
        for name, tensor in model.state_dict().items():
            if not tensor.is_floating_point():
                continue
            shape = tuple(tensor.shape)
            module = model.get_submodule(name.rpartition(".")[0])
            if is_vector(shape):
                moments = tensor.numpy(), 0.3  # around its first value, so that a norm's weight stays a scale
            elif isinstance(module, torch.nn.Embedding):
                moments = 0, 0.5
            else:
                moments = 0, math.prod(shape[1:] if isinstance(module, torch.nn.Conv1d) else shape[-1:]) ** -0.5
            tensor.copy_(torch.from_numpy(self.random(name, shape, *moments)))
        if self.prepare:
            self.prepare(model)
        return model

    def build(self, architecture, task, path):
        model = self.instantiate()
        expected = task.transformers(model)
        model.save_pretrained(path / "folder", save_original_format=self.original_format)
        folder = Folder.read(path / "folder")
        for step in self.publish:
            step(folder)
        return Built(expected, folder=folder.write(path / "folder"))


@dataclass
class Gguf(Variant):
    """A GGUF file, with llama.cpp as the oracle.

    A tensor is described by its shape in NumPy's order, by an array, or by None to leave it out. The name "x" stands
    for x.weight, "x+bias" for that and x.bias, and "x." for x with no suffix; "x.bias" stands for itself.
    """

    keys: dict  # besides TINY_KEYS and the tokenizer's; None removes one
    ends: dict  # the tensors outside the layers
    layer: Union[dict, Callable]  # those of each layer, or a function from its index to them
    _: KW_ONLY
    folder: Optional[Callable] = None  # from the tensors by full name, to a Folder as the publisher has them

    def shapes(self, layers):
        described = dict(self.ends)
        for index in range(layers):
            own = self.layer(index) if callable(self.layer) else self.layer
            described |= {f"blk.{index}.{name}": shape for name, shape in own.items()}
        for name, shape in described.items():
            if shape is None:
                continue
            if name.endswith("+bias"):
                name = name.removesuffix("+bias")
                yield f"{name}.bias", shape[:1]
            yield name.rstrip(".") if name.endswith((".", ".weight", ".bias")) else f"{name}.weight", shape

    def tensor(self, name, shape):
        if isinstance(shape, np.ndarray):
            return shape
        if is_vector(shape):
            return self.random(name, shape, "norm" in name and name.endswith(".weight"), 0.3)
        return self.random(name, shape, 0, 0.5 if name == "token_embd.weight" else shape[-1] ** -0.5)

    def build(self, architecture, task, path):
        keys = {**TINY_KEYS, **self.keys}
        tensors = {name: self.tensor(name, shape) for name, shape in self.shapes(keys["block_count"])}
        keys = {**byte_tokenizer.gguf_keys(len(tensors["token_embd.weight"])), **keys}
        keys = {key: value for key, value in keys.items() if value is not None}
        file = write_gguf(path / "model.gguf", architecture, keys, tensors)
        folder = self.folder(dict(tensors)).write(path / "folder") if self.folder else None
        return Built(task.llama_cpp(file), folder=folder, gguf=file)


@dataclass
class Music(Variant):
    """One of support/music.py's models, on a recording that is one clip at most. test_music.py has the rest."""

    llama_cpp: Differs = field(default_factory=lambda: NO_AUDIO, kw_only=True)

    def build(self, architecture, task, path):
        import torch

        model = music.tiny_model(architecture)
        clip = torch.from_numpy(task.content)[None]
        expected = model.states(clip)[-1][0] if task.frames else model.song(model(model.clips(clip)))[None]
        return Built(expected.numpy(), folder=music.tiny_folder(architecture, path / "folder"))


def assert_close(actual, expected, tolerance=TOLERANCE):
    assert actual.shape == expected.shape
    errors = np.abs(actual - expected).reshape(len(expected), -1).max(axis=1) / expected.std()
    wrong = np.flatnonzero(~(errors < tolerance))
    if wrong.size:
        raise AssertionError(
            f"the largest error is {errors.max():.2e} of a standard deviation, not under {tolerance}; "
            f"{wrong.size} of {errors.size} rows are off, first row {wrong[0]} by {errors[wrong[0]]:.2e}"
        )
