"""The forms that a model's files take, sound and damaged, as the commands see them."""

import json
import os

import numpy as np
import pytest
import torch
from architectures.harness import assert_close
from cli.tiny_models import WIDTH, random_folder, random_gguf
from safetensors.torch import save_file
from support.byte_tokenizer import encode
from support.mock_hub import MockHub
from support.models import write_gguf
from support.program import attempt, inferrel, logits, refusal, report

TOKENS = encode("A short text, but long enough to fill more than one page of the cache, and then some.")
EXACT = ("--precision", "f32")
UP = "model.layers.1.mlp.up_proj.weight"


def assert_same_logits(model, other, *flags):
    np.testing.assert_array_equal(logits(model, TOKENS, *flags), logits(other, TOKENS))


def write_shards(path, dtype):
    """The random model in three shards of this type, and in one F32 file with the same rounding."""
    whole = random_folder()
    tensors = {name: torch.from_numpy(values.copy()).to(dtype) for name, values in whole.tensors.items()}
    whole.tensors = {name: values.float().numpy() for name, values in tensors.items()}
    sharded = whole.write(path / "sharded")
    (sharded / "model.safetensors").unlink()
    places = {name: f"model-{index % 3 + 1:05}-of-00003.safetensors" for index, name in enumerate(tensors)}
    for file in set(places.values()):
        save_file({name: tensors[name] for name in places if places[name] == file}, sharded / file)
    (sharded / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    return sharded, whole.write(path / "whole")


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
def test_sharded_folders_of_each_float_type(tmp_path, dtype):
    sharded, whole = write_shards(tmp_path, dtype)
    expected = logits(whole, TOKENS, *EXACT)
    assert_close(logits(sharded, TOKENS, *EXACT), expected)
    assert_close(logits(sharded, TOKENS), expected, 0.1 if dtype == torch.bfloat16 else 0.01)


def test_a_missing_shard_is_named(tmp_path):
    sharded, _ = write_shards(tmp_path, torch.float32)
    (sharded / "model-00002-of-00003.safetensors").unlink()
    assert "model-00002-of-00003.safetensors is missing" in refusal("run", sharded, "-p", "x")


def test_any_part_of_a_split_gguf_names_the_whole(tmp_path, model):
    random_gguf(tmp_path / "m.gguf", split_max_tensors=8)
    assert_same_logits(tmp_path / "m-00002-of-00003.gguf", model)
    (tmp_path / "m-00003-of-00003.gguf").unlink()
    assert "m-00003-of-00003.gguf" in refusal("run", tmp_path / "m-00002-of-00003.gguf", "-p", "x")


def test_an_ollama_blob_with_a_vision_tower(tmp_path, model):
    tower = {name: np.ones((4, 32), np.float32) for name in ("v.blk.0.attn_q.weight", "mm.0.weight")}
    assert_same_logits(random_gguf(tmp_path / f"sha256-{'0' * 64}", tensors=tower), model)


# The bits in each value of a type. A mix has those of its coarsest type.
BITS = {"F16": 11, "BF16": 8, "Q8_0": 8, "Q6_K": 6}
BITS |= {f"Q{bits}_{form}": bits for bits in (4, 5) for form in ("0", "1", "K", "K_M")}


@pytest.mark.parametrize("name", BITS)
def test_quantizing_while_loading(tmp_path, folder, name):
    exact = logits(folder, TOKENS, *EXACT)
    for precision in ("auto", "f32"):
        error = (logits(folder, TOKENS, "-q", name, "--precision", precision) - exact).std() / exact.std()
        assert 0.5 < error * 2 ** BITS[name] < 8
    inferrel("convert", folder, "-q", name, "-o", tmp_path / "m.gguf")
    assert name.removesuffix("_M") in report("inspect", tmp_path / "m.gguf")["types"]
    assert_same_logits(folder, tmp_path / "m.gguf", "-q", name.lower())


def test_f32_weights_stay_as_they_are(model):
    assert_same_logits(model, model, "-q", "F32")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda folder: folder.config.update(architectures=["OwlForCausalLM"]), '"OwlForCausalLM" is not supported'),
        (lambda folder: folder.config.update(hidden_act="owl"), 'activation "owl" is not supported'),
        (lambda folder: folder.config.update(rope_scaling={"type": "owl"}), 'type "owl" is not supported'),
        (lambda folder: folder.config.update(num_attention_heads=0), "num_attention_heads is 0"),
        (lambda folder: folder.config.update(num_hidden_layers=1), "model.layers.1."),
        (lambda folder: folder.tensors.pop(UP), f"tensor {UP} is missing"),
        (lambda folder: folder.tensors.pop("lm_head.weight"), "tensor lm_head.weight is missing"),
        (lambda folder: folder.tensors.update({UP: folder.tensors[UP][1:]}), f"{UP} has shape [{WIDTH - 1}, {WIDTH}]"),
        (lambda folder: folder.tensors.update(owl=np.ones(2, np.float32)), "tensor owl has no place"),
        (lambda folder: folder.tensors[UP].fill(np.nan), "not finite"),
        (lambda folder: folder.files.pop("tokenizer.json"), "no tokenizer.json"),
        (lambda folder: folder.files.update({"config.json": '{"vocab_size": '}), "config.json"),
    ],
)
def test_damaged_folders(tmp_path, damage, cause):
    folder = random_folder()
    damage(folder)
    message = refusal("run", folder.write(tmp_path), "-p", "x")
    assert cause in message and "; " in message


def test_an_unknown_gguf_architecture_is_refused_but_can_be_inspected(tmp_path):
    path = write_gguf(tmp_path / "m.gguf", "owl", {}, {"feather": np.ones(2, np.float32)})
    assert '"owl" is not supported; `inferrel architectures`' in refusal("run", path, "-p", "x")
    result = attempt("inspect", path, "--tensors")
    assert result.returncode == 1 and "feather" in result.stdout and '"owl"' in result.stderr


@pytest.mark.parametrize("format", ["gguf", "safetensors"])
@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"", "empty"),
        (lambda data: data[:100], "truncated"),
        (lambda data: data[:-100], "truncated"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n", "Git LFS"),
        (lambda data: b"<!DOCTYPE html><html></html>", "web page"),
    ],
    ids=["empty", "in_header", "in_tensor", "lfs", "html"],
)
def test_broken_downloads(tmp_path, format, damage, cause):
    random_gguf(random_folder().write(tmp_path) / "model.gguf")
    file = tmp_path / f"model.{format}"
    file.write_bytes(damage(file.read_bytes()))
    message = refusal("run", file if format == "gguf" else tmp_path, "-p", "x")
    assert str(file) in message and cause in message.replace(str(file), "")


def test_a_mistyped_path(tmp_path):
    assert str(tmp_path / "absent.gguf") in refusal("run", tmp_path / "absent.gguf", "-p", "x")


def test_pull_then_run_without_a_network(tmp_path, folder):
    hub = MockHub({file.name: file.read_bytes() for file in folder.iterdir()})

    def home(name):
        kept = {key: value for key, value in os.environ.items() if key == "LD_LIBRARY_PATH"}
        return {**kept, "HF_ENDPOINT": hub.api.url, "HOME": str(tmp_path / name), "OLLAMA_MODELS": str(tmp_path)}

    prompt = ["-p", "x", "-n", 9, "--temp", 0]
    try:
        assert "offline" in refusal("run", "owner/model", "--offline", *prompt, env=home("first"))
        pulled = attempt("pull", "owner/model", env=home("first"))
    finally:
        hub.stop()
    assert "Downloading model.safetensors" in pulled.stderr
    assert_same_logits(pulled.stdout.rstrip("\n"), folder)
    assert inferrel("run", "owner/model", *prompt, env=home("first")) == inferrel("run", folder, *prompt)
    assert "127.0.0.1" in refusal("run", "owner/model", *prompt, env=home("second"))
