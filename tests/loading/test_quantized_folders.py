"""Folders that are published quantized, against `transformers` on the weights that it decodes from them."""

import gguf
import numpy as np
import pytest
import torch
from architectures.cases import deepseek2, mistral4
from architectures.harness import Transformers, assert_close
from architectures.tasks import EXACT, Logits
from safetensors.torch import load_file, save_file
from support.models import Folder
from support.program import inferrel, refusal, report
from transformers.integrations.finegrained_fp8 import Fp8Dequantize
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

TASK = Logits(40)
QUERIES = "model.layers.0.self_attn.q_proj.weight"


def publish(path, model, quantize, settings):
    """Saves `model`, with what `quantize` makes of each tensor, and returns `transformers`' result on the decoded."""
    model.save_pretrained(path)
    stored, decoded = {}, {}
    for name, values in load_file(path / "model.safetensors").items():
        parts, decoded[name] = quantize(name, values)
        stored |= {name + ending: part.contiguous() for ending, part in parts.items()}
    save_file(decoded, path / "model.safetensors")
    reference = type(model).from_pretrained(path, dtype=torch.float32, attn_implementation="eager")
    expected = TASK.transformers(reference.requires_grad_(False))
    folder = Folder.read(path)
    folder.config["quantization_config"] = settings
    folder.write(path)
    save_file(stored, path / "model.safetensors")
    return expected


def fp8(block):
    def quantize(name, values):
        if "_proj" not in name or values.ndim < 2:
            return {"": values}, values
        rows, columns = values.shape[-2:]
        height, width = block or (rows, columns)
        scales = 2e-3 + 8e-3 * torch.rand(*values.shape[:-2], -(-rows // height), -(-columns // width))
        codes = (values * 150).clamp(-448, 448).to(torch.float8_e4m3fn)
        # That function takes only whole blocks.
        padded = torch.nn.functional.pad(codes.float(), (0, -columns % width, 0, -rows % height))
        decoded = Fp8Dequantize(None)._dequantize_one(padded, scales, torch.float16)[..., :rows, :columns].float()
        if block:
            return {"": codes, "_scale_inv": scales}, decoded.contiguous()
        alone = scales if values.ndim == 3 else scales.squeeze()
        return {"": codes, "_scale_inv": alone, "_activation_scale": torch.ones(())}, decoded.contiguous()

    return quantize, {"quant_method": "fp8", "weight_block_size": block}


def mxfp4(name, values):
    if not name.endswith(("experts.gate_up_proj", "experts.down_proj")):
        return {"": values}, values
    experts, inputs, outputs = values.shape
    blocks = torch.randint(256, (experts, outputs, inputs // 32, 16), dtype=torch.uint8)
    scales = torch.randint(120, 124, blocks.shape[:-1], dtype=torch.uint8)
    return {"_blocks": blocks, "_scales": scales}, convert_moe_packed_tensors(blocks, scales, dtype=torch.float32)


def assert_converts(folder, expected, tolerance):
    converted = folder / "converted.gguf"
    inferrel("convert", folder, "-o", converted)
    assert_close(TASK.inferrel(converted, *EXACT), expected)
    assert np.median(np.abs(TASK.llama_cpp(converted) - expected)) < tolerance * expected.std()
    return {tensor["name"]: tensor["type"] for tensor in report("inspect", converted, "--tensors")["tensors"]}


@pytest.mark.parametrize(
    ("variant", "block"),
    [(deepseek2.VARIANTS["v3"], [16, 48]), (mistral4.VARIANTS["text"], [16, 32]), (mistral4.VARIANTS["text"], None)],
    ids=["each expert's blocks", "a stack's blocks", "a scale for each matrix"],
)
def test_fp8(tmp_path, variant, block):
    expected = publish(tmp_path, variant.instantiate(), *fp8(block))
    assert_close(TASK.inferrel(tmp_path, *EXACT), expected)
    types = assert_converts(tmp_path, expected, 5e-3)  # llama.cpp rounds activations to F16
    assert types["blk.1.ffn_down_exps.weight"] == "F16"


def test_every_fp8_code(tmp_path):
    codes = torch.arange(256, dtype=torch.uint8).repeat(16).view(torch.float8_e4m3fn).reshape(64, 64)

    def quantize(name, values):
        return {"": codes, "_scale_inv": torch.tensor(0.5)} if name == QUERIES else {"": values}, values

    publish(tmp_path, Transformers("LlamaForCausalLM").instantiate(), quantize, {"quant_method": "fp8"})
    inferrel("convert", tmp_path, "-o", tmp_path / "model.gguf")
    (stored,) = [
        each for each in gguf.GGUFReader(tmp_path / "model.gguf").tensors if each.name == "blk.0.attn_q.weight"
    ]
    # RoPE's pairing moves whole rows, and a row is known by its second value.
    rows = {row[1]: row for row in codes.float().numpy() / 2}
    assert len({row[1] for row in stored.data}) == len(rows) == 4
    for row in stored.data:
        np.testing.assert_array_equal(row, rows[row[1]])


def test_mxfp4(tmp_path):
    model = Transformers("GptOssForCausalLM", {"num_local_experts": 6, "num_experts_per_tok": 2, "head_dim": 32})
    model.config["rope_parameters"] = {"rope_type": "default", "rope_theta": 500.0}
    model.weights["*_proj_bias"] = (0, 0.5)
    expected = publish(tmp_path, model.instantiate(), mxfp4, {"quant_method": "mxfp4"})
    assert_close(TASK.inferrel(tmp_path, *EXACT), expected)
    types = assert_converts(tmp_path, expected, 3e-2)  # llama.cpp rounds activations to 8 bits
    assert {types[f"blk.0.ffn_{part}_exps.weight"] for part in ("gate", "up", "down")} == {"MXFP4"}
    inferrel("convert", tmp_path, "-q", "Q8_0", "-o", tmp_path / "smaller.gguf")
    types = {
        each["name"]: each["type"] for each in report("inspect", tmp_path / "smaller.gguf", "--tensors")["tensors"]
    }
    assert (types["blk.0.ffn_up_exps.weight"], types["blk.0.attn_q.weight"]) == ("MXFP4", "Q8_0")
    (tmp_path / "smaller.gguf").unlink()


@pytest.mark.parametrize(
    ("settings", "changes", "message"),
    [
        ({"quant_method": "gptq"}, {}, "quantized with gptq"),
        ({"quant_method": "compressed-tensors"}, {}, "quantized with compressed-tensors"),
        ({"bits": 4}, {}, "quantized with another tool"),
        ({"quant_method": "fp8", "weight_block_size": [32, 32]}, {}, "do not fit"),
        ({"quant_method": "fp8", "weight_block_size": [0, 16]}, {}, "do not fit"),
        (None, {QUERIES: None}, "q_proj.weight is missing"),
        (None, {QUERIES + "_scale_inv": None}, "F8_E4M3"),
        (None, {QUERIES + "_scale_inv": torch.full((4, 4), 1e6)}, "beyond the range"),
    ],
)
def test_refusals(tmp_path, settings, changes, message):
    quantize, usual = fp8([16, 16])
    publish(tmp_path, Transformers("LlamaForCausalLM").instantiate(), quantize, settings or usual)
    tensors = {name: values.clone() for name, values in load_file(tmp_path / "model.safetensors").items()} | changes
    save_file({name: each for name, each in tensors.items() if each is not None}, tmp_path / "model.safetensors")
    assert message in refusal("logits", tmp_path, "--tokens", "5", "-o", tmp_path / "out.npy")
