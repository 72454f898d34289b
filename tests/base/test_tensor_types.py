"""Block formats against the gguf package, and the quantizer's error against llama-quantize."""

import ctypes
import subprocess
import sys
from pathlib import Path

import gguf
import numpy as np
import pytest
from support.checkpoints import PROBES, write_gguf

QUANTIZED = ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K"]
CODEBOOK_TYPES = ["IQ1_S", "IQ1_M", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S"]
ROOT = Path(__file__).parents[2]


def recode(data, source, target):
    command = [PROBES / "recode", source, target]
    return np.frombuffer(
        subprocess.run(command, input=data.tobytes(), capture_output=True, check=True).stdout, np.uint8
    )


def decode(data, name):
    with np.errstate(all="ignore"):
        return gguf.quants.dequantize(data, gguf.GGMLQuantizationType[name]).ravel()


def make_weights():
    random = np.random.default_rng(1)
    shape = (128, 1024)
    normal = random.normal(size=shape)
    weights = {
        "normal": 0.02 * normal,
        "heavy_tails": 0.02 * random.standard_t(3, size=shape),
        "uniform": random.uniform(-1, 1, size=shape),
        "outlier_columns": 0.02 * normal * np.where(random.random(shape[1]) < 0.02, 30, 1),
        "uneven_groups": normal * np.exp(random.normal(size=shape[1] // 32)).repeat(32),
        "positive": 1 + 0.1 * normal,
        "negative": -1 + 0.1 * normal,
        "sparse": normal * (random.random(shape) < 0.1),
        "tiny": 1e-4 * normal,
    }
    return {name: values.astype(np.float32) for name, values in weights.items()}


WEIGHTS = make_weights()


def llama_quantize(folder, name):
    """WEIGHTS as llama-quantize encodes them, each posing as one layer of a model."""
    tensor_names = {f"blk.{layer}.ffn_up.weight": kind for layer, kind in enumerate(WEIGHTS)}

    def describe(writer):
        writer.add_block_count(len(WEIGHTS))
        writer.add_context_length(16)
        writer.add_embedding_length(1024)
        writer.add_head_count(8)
        writer.add_layer_norm_rms_eps(1e-5)

    write_gguf(folder / "f32.gguf", {tensor: WEIGHTS[kind] for tensor, kind in tensor_names.items()}, describe)
    program = Path(sys.executable).with_name("llama-quantize")
    subprocess.run([program, "--pure", folder / "f32.gguf", folder / "out.gguf", name, "1"], check=True)
    tensors = gguf.GGUFReader(folder / "out.gguf").tensors
    assert {tensor.tensor_type.name for tensor in tensors} == {name}
    return {tensor_names[tensor.name]: tensor.data for tensor in tensors}


@pytest.mark.parametrize("name", [*QUANTIZED, "TQ1_0", "TQ2_0", "IQ4_NL", "IQ4_XS", *CODEBOOK_TYPES, "F16", "BF16"])
def test_random_bytes_decode_as_in_the_gguf_package(name):
    _, block_bytes = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[name]]
    data = np.random.default_rng(0).integers(256, size=4099 * block_bytes, dtype=np.uint8)
    np.testing.assert_array_equal(recode(data, name, "F32").view(np.float32), decode(data, name))


@pytest.mark.parametrize(("name", "values", "block_bytes"), [("MXFP4", 32, 17), ("NVFP4", 64, 36), ("Q1_0", 128, 18)])
def test_types_that_the_package_lacks_decode_as_in_ggml(name, values, block_bytes):
    ggml = ctypes.CDLL(next(Path(sys.prefix, "lib").glob("libggml-base.*")))
    data = np.random.default_rng(0).integers(256, size=4099 * block_bytes, dtype=np.uint8)
    expected = np.empty(4099 * values, np.float32)
    ggml[f"dequantize_row_{name.lower()}"](data.ctypes, expected.ctypes, ctypes.c_int64(expected.size))
    np.testing.assert_array_equal(recode(data, name, "F32").view(np.float32), expected)


def test_q2_0_is_a_scale_and_a_string_of_two_bit_codes():
    # Neither oracle is recent enough to have this type.
    blocks = np.random.default_rng(0).integers(256, size=(99, 18), dtype=np.uint8)
    codes = (blocks[:, 2:, None] >> np.arange(0, 8, 2) & 3).reshape(-1, 64).astype(np.float32)
    with np.errstate(all="ignore"):
        expected = blocks[:, :2].view(np.float16) * (codes - 1)
    np.testing.assert_array_equal(recode(blocks, "Q2_0", "F32").view(np.float32), expected.ravel())


def test_the_generated_codebooks_are_current():
    generated = subprocess.check_output([sys.executable, ROOT / "scripts/generate_codebooks.py"], text=True)
    assert generated == (ROOT / "src/base/codebook_entries.h").read_text()


@pytest.mark.parametrize("name", ["F16", "BF16"])
def test_floats_round_as_in_the_gguf_package(name):
    # Every pattern of the high 20 bits, which includes every tie, and its neighbours on both sides.
    ties = np.arange(1 << 20, dtype=np.uint32) << 12
    values = np.concatenate([ties - 1, ties, ties + 1]).view(np.float32)
    with np.errstate(all="ignore"):
        expected = gguf.quants.quantize(values, gguf.GGMLQuantizationType[name]).view(np.uint8)
    np.testing.assert_array_equal(decode(recode(values, "F32", name), name), decode(expected, name))


@pytest.mark.parametrize("name", QUANTIZED)
def test_error_is_no_larger_than_that_of_llama_quantize(name, tmp_path):
    def error(data, kind):
        return np.square(decode(data, name) - WEIGHTS[kind].ravel(), dtype=np.float64).sum()

    ratios = {
        kind: error(recode(WEIGHTS[kind], "F32", name), kind) / error(theirs, kind)
        for kind, theirs in llama_quantize(tmp_path, name).items()
    }
    print("squared error ratios", name, {kind: round(float(ratio), 3) for kind, ratio in ratios.items()})
    assert max(ratios.values()) <= 1
