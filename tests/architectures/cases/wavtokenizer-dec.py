"""llama.cpp rounds every convolution's input to F16, so the oracle is the plain PyTorch model below."""

import json
import struct
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from architectures.harness import EPSILON, INNER, WIDTH, Built, Differs, Gguf, assert_close
from architectures.tasks import EXACT, Task, random_integers
from support import llama_cpp
from support.models import Folder, write_gguf
from support.program import id_list, inferrel, refusal
from torch.nn import functional

CODES, FEATURES, GROUPS, BLOCKS, WINDOW = 50, 24, 8, 6, 40
HOP = WINDOW // 4

KEYS = {
    "tokenizer.ggml.model": "none",
    "vocab_size": CODES,
    "context_length": 256,
    "embedding_length": WINDOW + 2,
    "features_length": FEATURES,
    "feed_forward_length": INNER,
    "block_count": BLOCKS,
    "attention.head_count": 1,
    "attention.causal": False,
    "attention.layer_norm_epsilon": EPSILON,
    "attention.group_norm_epsilon": 0.05,
    "attention.group_norm_groups": GROUPS,
    **dict.fromkeys(["posnet.embedding_length", "convnext.embedding_length"], WIDTH),
    **dict.fromkeys(["posnet.block_count", "convnext.block_count"], BLOCKS),
}
CONFIG = {
    "architectures": ["WavTokenizerDec"],
    "vocab_size": CODES,
    "max_position_embeddings": 256,
    "hidden_size": WINDOW + 2,
    "n_embd_features": FEATURES,
    "n_ff": INNER,
    "n_layer": BLOCKS,
    "n_head": 1,
    "layer_norm_epsilon": EPSILON,
    "group_norm_epsilon": 0.05,
    "group_norm_groups": GROUPS,
    **dict.fromkeys(["posnet", "convnext"], {"n_embd": WIDTH, "n_layer": BLOCKS}),
}
NAMES = {
    r"^output\.": "head.out.",
    r"^output_norm": "final_layer_norm",
    r"^token_embd_norm": "norm",
    r"^token_embd": "embedding",
    r"^conv1d": "embed",
    r"attn_output": "proj_out",
    r"attn_": "",
    r"\.(dw|pw)": r".\1conv",
    r"^(?!head)": "backbone.",
}


def shapes():
    modules = {"conv1d": [WIDTH, FEATURES, 7], "output": [WINDOW + 2, WIDTH]}
    modules |= dict.fromkeys(["token_embd_norm", "output_norm"], [WIDTH])
    modules |= {f"posnet.{block}.attn_norm": [WIDTH, 1] for block in (2, 5)}
    modules |= {f"posnet.2.attn_{part}": [WIDTH, WIDTH, 1] for part in ("q", "k", "v", "output")}
    for block in (0, 1, 3, 4):
        for stage in "12":
            modules |= {f"posnet.{block}.norm{stage}": [WIDTH, 1], f"posnet.{block}.conv{stage}": [WIDTH, WIDTH, 3]}
    result = {"token_embd": [CODES, FEATURES]}
    for block in range(BLOCKS):
        own = {"dw": [WIDTH, 1, 7], "norm": [WIDTH], "pw1": [INNER, WIDTH], "pw2": [WIDTH, INNER]}
        modules |= {f"convnext.{block}.{name}": shape for name, shape in own.items()}
        result[f"convnext.{block}.gamma"] = [WIDTH]
    for name, shape in modules.items():
        result |= {name: shape, f"{name}.bias": [shape[0], 1] if shape[-1] in (1, 3, 7) else shape[:1]}
    return result


def head_output(tensors, codes):
    def parameters(name):
        return torch.tensor(tensors[f"{name}.weight"]).float(), torch.tensor(tensors[f"{name}.bias"]).flatten()

    def convolve(name, x, groups=1):
        return functional.conv1d(x.T, *parameters(name), padding="same", groups=groups).T

    def group_norm(name, x):
        weight, bias = parameters(name)
        return functional.group_norm(x.T[None], GROUPS, weight.flatten(), bias, CONFIG["group_norm_epsilon"])[0].T

    def layer_norm(name, x):
        return functional.layer_norm(x, [WIDTH], *parameters(name), EPSILON)

    x = convolve("conv1d", torch.tensor(tensors["token_embd.weight"][codes]))
    for block in (f"posnet.{index}" for index in range(5)):
        if block == "posnet.2":
            q, k, v = (convolve(f"{block}.attn_{part}", group_norm(f"{block}.attn_norm", x)) for part in "qkv")
            x = x + convolve(f"{block}.attn_output", torch.softmax(q @ k.T / WIDTH**0.5, -1) @ v)
        else:
            half = convolve(f"{block}.conv1", functional.silu(group_norm(f"{block}.norm1", x)))
            x = x + convolve(f"{block}.conv2", functional.silu(group_norm(f"{block}.norm2", half)))
    x = layer_norm("token_embd_norm", group_norm("posnet.5.attn_norm", x))
    for block in (f"convnext.{index}" for index in range(BLOCKS)):
        up = functional.linear(
            layer_norm(f"{block}.norm", convolve(f"{block}.dw", x, WIDTH)), *parameters(f"{block}.pw1")
        )
        down = functional.linear(functional.gelu(up), *parameters(f"{block}.pw2"))
        x = x + down * torch.tensor(tensors[f"{block}.gamma.weight"])
    return functional.linear(layer_norm("output_norm", x), *parameters("output")).numpy()


def sound(output):
    """A row of samples for each frame."""
    logs, phases = np.split(output.astype(np.float64), 2, axis=1)
    window = np.hanning(WINDOW + 1)[:-1]
    sums, coverage = np.zeros((2, (len(output) - 1) * HOP + WINDOW))
    for frame, piece in enumerate(np.fft.irfft(np.minimum(np.exp(logs), 100) * np.exp(1j * phases))):
        sums[frame * HOP :][:WINDOW] += piece * window
        coverage[frame * HOP :][:WINDOW] += window**2
    kept = slice((WINDOW - HOP) // 2, -(WINDOW - HOP) // 2)
    return (sums[kept] / coverage[kept]).reshape(-1, HOP)


def synthesized(path, *flags, **options):
    with tempfile.TemporaryDirectory() as folder:
        inferrel("synthesize", path, "-o", Path(folder) / "out.wav", *flags, **options)
        data = (Path(folder) / "out.wav").read_bytes()
    ieee_float, channels = 3, 1
    assert struct.unpack_from("<HHI", data, data.index(b"fmt ") + 8) == (ieee_float, channels, 24000)
    return np.frombuffer(data, "<f4", offset=data.index(b"data") + 8).reshape(-1, HOP)


class Sound(Task):
    codes = random_integers(0, CODES, 90)

    def inferrel(self, path, *flags):
        return synthesized(path, "--codes", id_list(self.codes), *flags)

    def rearranged(self, path, *flags):
        yield synthesized(path, *flags, "-t", 2, stdin=json.dumps(self.codes, indent=1))

    def llama_cpp(self, path):
        return sound(llama_cpp.evaluate(path, self.codes, embeddings=True))


@dataclass
class Decoder(Gguf):
    def tensors(self):
        tensors = {name: self.tensor(name, shape) for name, shape in self.shapes(0)}
        tensors["output.bias"][3] = 4.6  # so that this bin's magnitude is often held to 100
        return tensors

    def build(self, architecture, task, path):
        tensors = self.tensors()
        # llama.cpp's converter stores convolutions in F16.
        stored = {name: values.astype(np.float16) if values.ndim == 3 else values for name, values in tensors.items()}
        file = write_gguf(path / "published.gguf", architecture, self.keys, stored)
        expected = sound(head_output(stored, task.codes))
        assert_close(task.inferrel(file, *EXACT), expected)
        # It convolves in F16, and takes GELU from an F16 table of its tanh form.
        assert_close(task.llama_cpp(file), expected, 3e-2)
        folder = Folder(CONFIG, stored, {})
        folder.rename(NAMES)
        folder.tensors["feature_extractor.encodec.quantizer.vq.layers.0._codebook.inited"] = np.ones(1, np.float32)
        return Built(expected, folder=folder.write(path / "folder"))


DECODER = Decoder(
    KEYS,
    shapes(),
    {},
    task=Sound(),
    weights={"conv1d.weight": (0, 0.1), "posnet*conv?.weight": (0, 0.07), "posnet.2.attn_[qkvo]*.weight": (0, 0.12)},
    llama_cpp=Differs("this release of llama.cpp cannot convolve with the F32 kernels that convert writes", rows=0),
)
VARIANTS = {"plain": DECODER}


def check_command(path):
    tensors = DECODER.tensors()
    model = write_gguf(path / "model.gguf", "wavtokenizer-dec", KEYS, tensors)
    (path / "codes.txt").write_text("7\n")
    assert_close(synthesized(model, "-f", path / "codes.txt", *EXACT), sound(head_output(tensors, [7])))

    def refused(*flags, output=path / "out.wav"):
        return refusal("synthesize", model, "-o", output, *flags)

    assert "no codes" in refused()
    assert '"2x" is not a code' in refused("--codes", "1,2x")
    assert f"from 0 to {CODES - 1}" in refused("--codes", CODES)
    assert "context holds 256" in refused("--codes", id_list([1] * 257))
    assert "cannot write" in refused("--codes", 1, output=path / "absent" / "out.wav")
    assert "it has synthesize" in refusal("run", model, "-p", "hello")
    assert not (path / "out.wav").exists()
