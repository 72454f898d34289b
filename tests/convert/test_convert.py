"""`convert` and `quantize`. What each architecture's file computes is tested with the architectures."""

import subprocess
import sys
from pathlib import Path

import gguf
import numpy as np
import pytest
from cli.tiny_models import random_gguf
from durability.faults import failure_with_room
from gguf import GGUFValueType as Type
from support import byte_tokenizer, llama_cpp
from support.models import Folder
from support.program import attempt, inferrel, logits, refusal

MIXES = [
    "F32",
    "F16",
    "BF16",
    "Q8_0",
    "Q6_K",
    "Q5_K_M",
    "Q5_K_S",
    "Q5_1",
    "Q5_0",
    "Q4_K_M",
    "Q4_K_S",
    "Q4_1",
    "Q4_0",
    "Q3_K_L",
    "Q3_K_M",
    "Q3_K_S",
    "Q2_K",
]
TOKENS = [5, 80, 200, 7]


def llama(width=32, layers=2, feed_forward=32, experts=0):
    rows = byte_tokenizer.VOCABULARY
    config = {"architectures": ["LlamaForCausalLM"], "vocab_size": rows, "rms_norm_eps": 1e-5, "rope_theta": 50000}
    config |= dict(hidden_size=width, intermediate_size=feed_forward, num_hidden_layers=layers)
    config |= dict(num_attention_heads=4, num_key_value_heads=1, max_position_embeddings=64)
    block = {"input_layernorm": [width], "post_attention_layernorm": [width]}
    block |= {f"self_attn.{name}_proj": [width // 4 if name in "kv" else width, width] for name in "qkvo"}
    if experts:
        config |= dict(num_local_experts=experts, num_experts_per_tok=2)
        block["mlp.gate"] = [experts, width]
    for mlp in [f"mlp.experts.{expert}" for expert in range(experts)] or ["mlp"]:
        block |= {f"{mlp}.{name}_proj": [feed_forward, width] for name in ("gate", "up")}
        block[f"{mlp}.down_proj"] = [width, feed_forward]
    shapes = {"model.embed_tokens": [rows, width], "model.norm": [width], "lm_head": [rows, width]}
    shapes |= {f"model.layers.{layer}.{name}": shape for layer in range(layers) for name, shape in block.items()}
    random = np.random.default_rng(0)
    return Folder(
        config,
        {f"{name}.weight": (0.1 * random.normal(size=shape)).astype(np.float16) for name, shape in shapes.items()},
    )


def converted(model, path, *flags):
    inferrel("convert", model, "-o", path, *flags)
    return path


def types_of(path):
    return {tensor.name: tensor.tensor_type.name for tensor in gguf.GGUFReader(path).tensors}


def keys_of(path):
    fields = gguf.GGUFReader(path).fields.items()
    return {name: (field.types, field.contents()) for name, field in fields if not name.startswith("GGUF.")}


@pytest.fixture
def folder(tmp_path):
    return llama(experts=4).write(tmp_path / "tiny")


def test_matrices_keep_their_precision_and_the_rest_becomes_f32(folder, tmp_path):
    model = converted(folder, tmp_path / "out.gguf")
    types = types_of(model)
    assert types == {name: "F32" if "norm" in name or "gate_inp" in name else "F16" for name in types}
    np.testing.assert_array_equal(logits(model, TOKENS), logits(folder, TOKENS))


def test_keys_have_the_types_that_llama_cpp_demands(tmp_path):
    source = llama()
    source.config["rope_scaling"] = {"rope_type": "linear", "factor": 2}
    source.files["generation_config.json"] = {"do_sample": True, "temperature": 1, "top_k": 20}
    keys = keys_of(converted(source.write(tmp_path / "tiny"), tmp_path / "out.gguf"))
    expected = {
        "general.name": ([Type.STRING], "tiny"),
        "general.file_type": ([Type.UINT32], 1),
        "general.sampling.temp": ([Type.FLOAT32], 1),
        "general.sampling.top_k": ([Type.INT32], 20),
        "llama.block_count": ([Type.UINT32], 2),
        "llama.rope.freq_base": ([Type.FLOAT32], 50000),
        "llama.rope.scaling.factor": ([Type.FLOAT32], 2),
        "tokenizer.ggml.add_bos_token": ([Type.BOOL], False),
    }
    assert {name: keys[name] for name in expected} == expected


def test_a_folder_without_a_tokenizer_converts(tmp_path):
    source = llama()
    source.files = {}
    result = attempt("convert", source.write(tmp_path / "tiny"), "-o", tmp_path / "out.gguf")
    assert "no tokenizer" in result.stderr
    ours = logits(tmp_path / "out.gguf", TOKENS)
    np.testing.assert_allclose(llama_cpp.evaluate(tmp_path / "out.gguf", TOKENS), ours, atol=0.01 * ours.std())


@pytest.fixture(scope="module")
def deep(tmp_path_factory):
    """A model deep enough for every rule of a mix, and one whose experts have rows too short for the K types."""
    place = tmp_path_factory.mktemp("deep")
    converted(llama(width=256, layers=16, feed_forward=256).write(place / "deep"), place / "deep.gguf")
    converted(llama(width=256, layers=1, feed_forward=96, experts=8).write(place / "wide"), place / "experts.gguf")
    return place


@pytest.mark.parametrize(
    ("name", "mix"), [*(("deep", mix) for mix in MIXES), ("experts", "Q4_K_M"), ("experts", "Q2_K")]
)
def test_a_mix_chooses_the_types_that_llama_quantize_does(deep, tmp_path, name, mix):
    source, ours, theirs = deep / f"{name}.gguf", tmp_path / "ours.gguf", tmp_path / "theirs.gguf"
    inferrel("quantize", source, ours, mix)
    subprocess.run(
        [Path(sys.executable).with_name("llama-quantize"), source, theirs, mix, "1"], check=True, capture_output=True
    )
    assert types_of(ours) == types_of(theirs)
    assert keys_of(ours) == keys_of(theirs)


def test_every_way_to_quantize_gives_the_same_weights(deep, tmp_path):
    direct = converted(deep / "wide", tmp_path / "direct.gguf", "-q", "q4_k_m", "-t", "1")
    inferrel("quantize", deep / "experts.gguf", "-o", tmp_path / "later.gguf", "-q", "Q4_K_M", "-t", "2")
    assert direct.read_bytes() == (tmp_path / "later.gguf").read_bytes()
    ours = logits(direct, TOKENS)
    np.testing.assert_array_equal(ours, logits(deep / "wide", TOKENS, "-q", "Q4_K_M"))
    assert np.corrcoef(llama_cpp.evaluate(direct, TOKENS).ravel(), ours.ravel())[0, 1] > 0.99


def test_quantize_keeps_keys_and_skipped_tensors(tmp_path):
    first = gguf.GGUFReader(converted(llama().write(tmp_path / "tiny"), tmp_path / "first.gguf"))
    writer = gguf.GGUFWriter(tmp_path / "source.gguf", "llama")
    writer.add_custom_alignment(64)
    for name, field in first.fields.items():
        if not name.startswith(("GGUF.", "general.architecture")):
            writer.add_key_value(name, field.contents(), *field.types)
    writer.add_uint32("llama.nextn_predict_layers", 1)
    writer.add_uint8("own.small", 7)
    writer.add_float64("own.precise", 0.1)
    writer.add_key_value("own.shorts", [1, 2], Type.ARRAY, Type.INT16)
    for tensor in first.tensors:
        writer.add_tensor(tensor.name, tensor.data)
    writer.add_tensor("v.blk.0.attn_q.weight", np.ones((32, 32), np.float16))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

    inferrel("quantize", tmp_path / "source.gguf", "Q8_0")
    result = tmp_path / "ggml-model-Q8_0.gguf"
    expected = keys_of(tmp_path / "source.gguf") | {"general.file_type": ([Type.UINT32], 7)}
    del expected["general.alignment"]
    assert keys_of(result) == expected
    types = types_of(result)
    assert [types[f"{name}.weight"] for name in ("v.blk.0.attn_q", "blk.1.attn_q", "blk.1.attn_norm")] == [
        "F16",
        "Q8_0",
        "F32",
    ]


@pytest.mark.parametrize("arguments", ["out.gguf Q8_0 2", "out.gguf 7", "-q q8_0 out.gguf", "Q8_0 -o out.gguf"])
def test_quantize_takes_the_order_of_llama_quantize(folder, tmp_path, arguments):
    inferrel("quantize", folder, *arguments.split(), cwd=tmp_path)
    assert types_of(tmp_path / "out.gguf")["output.weight"] == "Q8_0"


def test_quantizing_twice_is_pointed_out(folder, tmp_path):
    first = converted(folder, tmp_path / "first.gguf", "-q", "Q8_0")
    assert "quantized already" in attempt("quantize", first, tmp_path / "second.gguf", "Q4_0").stderr


def test_refusals(folder, tmp_path):
    model = converted(folder, tmp_path / "model.gguf")
    assert "Q4_K_M" in refusal("quantize", model, tmp_path / "out.gguf", "IQ2_XS")
    assert "no type" in refusal("quantize", model, "-o", tmp_path / "out.gguf")
    assert "no type" in refusal("quantize", model, tmp_path / "out.gguf")
    assert "the model itself" in refusal("quantize", model, model, "Q8_0")
    assert "the model itself" in refusal("convert", folder, "-o", folder / "model.safetensors")
    assert "cannot write" in refusal("convert", folder, "-o", tmp_path / "missing" / "out.gguf")
    assert "not an ordinary file" in refusal("convert", folder, "-o", tmp_path)


def test_no_part_of_a_split_model_is_written_over(tmp_path):
    random_gguf(tmp_path / "m.gguf", split_max_tensors=12)
    first, second = sorted(tmp_path.iterdir())  # as the shell expands m-*.gguf
    assert "the model itself" in refusal("quantize", first, second, "Q8_0")


def test_an_unfinished_conversion_leaves_the_old_file_and_nothing_else(folder, tmp_path):
    output = tmp_path / "out" / "model.gguf"
    output.parent.mkdir()
    output.write_text("old")
    assert "File too large" in failure_with_room(40_000, "convert", folder, "-o", output)
    assert output.read_text() == "old"
    assert list(output.parent.iterdir()) == [output]


def test_the_head_is_rounded_with_care_where_the_gain_of_its_norm_is_large(tmp_path):
    source = llama(width=256, layers=1)
    source.tensors["model.norm.weight"][:] = 1
    source.tensors["model.norm.weight"][::50] = 20
    model = converted(source.write(tmp_path / "tiny"), tmp_path / "out.gguf", "-q", "Q4_K_M")
    [head] = [tensor for tensor in gguf.GGUFReader(model).tensors if tensor.name == "output.weight"]
    errors = np.square(gguf.quants.dequantize(head.data, head.tensor_type) - source.tensors["lm_head.weight"]).mean(0)
    assert errors[::50].mean() < 0.25 * np.median(errors)
