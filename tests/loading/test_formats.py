"""GGUF files and Hugging Face folders, as their own libraries write them and as accidents leave them."""

import json
import random
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import gguf
import numpy as np
import pytest
from safetensors.numpy import save_file
from support.checkpoints import described, dump, refusal, run_probe, safetensors_bytes, write_gguf

TENSORS = {f"t{i}": np.arange(i, i + 64, dtype=np.float32).reshape(2, 32) for i in range(3)}
DESCRIBED = {name: described("F32", values) for name, values in TENSORS.items()}
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n"


def string(text):
    return struct.pack("<Q", len(text)) + text


def raw_gguf(keys=(), tensors=(), version=3):
    return b"GGUF" + struct.pack("<IQQ", version, len(tensors), len(keys)) + b"".join([*keys, *tensors]) + bytes(256)


def raw_tensor(extents, type_number=0, offset=0):
    return string(b"t") + struct.pack(f"<I{len(extents)}QIQ", len(extents), *extents, type_number, offset)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "config.json").write_text('{"hidden_size": 32}')
    save_file(TENSORS, tmp_path / "model.safetensors", {"format": "pt"})
    return tmp_path


@pytest.fixture(params=["model.gguf", "model.safetensors"])
def model_file(request, folder):
    write_gguf(folder / "model.gguf", TENSORS)
    return folder / request.param


def test_gguf_values_and_alignment(tmp_path):
    def prepare(writer):
        writer.add_custom_alignment(256)
        for kind in ["uint8", "uint16", "uint32", "uint64"]:
            getattr(writer, f"add_{kind}")(kind, 200)
            getattr(writer, f"add_{kind[1:]}")(kind[1:], -100)
        writer.add_float32("float32", 0.5)
        writer.add_float64("float64", 0.1)
        writer.add_bool("flag", True)
        writer.add_array("flags", [True, False])
        writer.add_array("nested", [[1, 2], [3]])
        writer.add_array("vocabulary", [f"w{i}" for i in range(128000)])

    loaded = dump(write_gguf(tmp_path / "sha256-blob-without-extension", TENSORS, prepare))
    assert loaded.tensors == DESCRIBED
    assert loaded.keys == {
        "general.architecture": '"llama"',
        "general.alignment": "256",
        **{f"uint{bits}": "200" for bits in (8, 16, 32, 64)},
        **{f"int{bits}": "-100" for bits in (8, 16, 32, 64)},
        "float32": "0.5",
        "float64": "0.1",
        "flag": "true",
        "flags": "[1, 0]",
        "nested.0": "[1, 2]",
        "nested.1": "[3]",
        "vocabulary": '["w0", "w1", "w2", "w3", "w4", "w5"]... (128000 items)',
    }


def test_gguf_lists_every_type(tmp_path):
    # Q8_1 is never stored, and the package's size for it is out of date.
    sizes = {kind: size for kind, size in gguf.GGML_QUANT_SIZES.items() if kind.name != "Q8_1"}

    def prepare(writer):
        for kind, (_, size) in sizes.items():
            writer.add_tensor(kind.name, np.ones((2, size), np.uint8), raw_dtype=kind)

    assert dump(write_gguf(tmp_path / "m.gguf", {}, prepare)).tensors == {
        kind.name: (kind.name, [2, values], zlib.crc32(b"\1" * 2 * size)) for kind, (values, size) in sizes.items()
    }


@pytest.mark.parametrize("shape", [(), (0, 4), (4, 0)])
def test_gguf_version_2_with_scalar_and_empty_tensors(tmp_path, shape):
    (tmp_path / "m.gguf").write_bytes(raw_gguf(tensors=[raw_tensor(shape[::-1])], version=2))
    assert dump(tmp_path / "m.gguf").tensors == {"t": described("F32", np.zeros(shape, np.float32))}


BAD_GGUF = {
    "version 1": raw_gguf(version=1),
    "big-endian": raw_gguf(version=3 << 24),
    "preceded GGUF": b"tjgg" + bytes(100),
    "PyTorch": b"PK\3\4" + bytes(100),
    "inside its header": raw_gguf([string(b"k") + struct.pack("<IIQ", 9, 8, 1 << 60)]),
    "truncated": raw_gguf([struct.pack("<Q", (1 << 64) - 1)]),
    "nested": raw_gguf([string(b"k") + struct.pack("<I", 9) + struct.pack("<IQ", 9, 1) * 10000]),
    "key k has an unknown type": raw_gguf([string(b"k") + struct.pack("<I", 99)]),
    "key k appears twice": raw_gguf([string(b"k") + struct.pack("<IB", 0, 1)] * 2),
    "general.alignment is 0": raw_gguf([string(b"general.alignment") + struct.pack("<II", 4, 0)]),
    "tensor t appears twice": raw_gguf(tensors=[raw_tensor([1])] * 2),
    "cannot have shape": raw_gguf(tensors=[raw_tensor([1 << 32, 1 << 32])]),
    "[33] in Q4_0": raw_gguf(tensors=[raw_tensor([33], 2)]),
    "unknown type 65536": raw_gguf(tensors=[raw_tensor([1], 65536)]),
    "not aligned": raw_gguf(tensors=[raw_tensor([1], offset=4)]),
    "end of tensor t": raw_gguf(tensors=[raw_tensor([1], offset=(1 << 64) - 32)]),
}


@pytest.mark.parametrize("fault", BAD_GGUF)
def test_bad_gguf(tmp_path, fault):
    (tmp_path / "m.gguf").write_bytes(BAD_GGUF[fault])
    message = refusal("m.gguf", cwd=tmp_path)
    assert message.startswith("m.gguf") and fault in message


def test_split_gguf(tmp_path):
    whole = write_gguf(tmp_path / "whole.gguf", TENSORS)
    program = Path(sys.executable).with_name("llama-gguf-split")
    subprocess.run([program, "--split-max-tensors", "1", whole, tmp_path / "m"], check=True)
    parts = sorted(tmp_path.glob("m-*.gguf"))
    assert len(parts) == 3
    for part in parts:
        assert (dump(part).keys, dump(part).tensors) == (dump(whole).keys, DESCRIBED)

    renamed = parts[2].rename(tmp_path / "renamed.gguf")
    assert "m-00003-of-00003.gguf is missing" in refusal(parts[1])
    assert "one of 3 parts" in refusal(renamed)
    parts[2].write_bytes(parts[1].read_bytes())
    assert "not part 3 of 3" in refusal(parts[0])


@pytest.mark.parametrize(
    ("size", "fault"), [(0, "is empty"), (2, "its header"), (50, "its header"), (-255, "tensor t2"), (-1, "tensor t2")]
)
def test_cut_files(model_file, size, fault):
    model_file.write_bytes(model_file.read_bytes()[:size])
    message = refusal(model_file)
    assert str(model_file) in message and fault in message


@pytest.mark.parametrize(("content", "fault"), [(LFS_POINTER, "Git LFS"), (b"\n<!DOCTYPE html><html>", "HTML")])
def test_files_that_stand_in_for_a_model(model_file, content, fault):
    model_file.write_bytes(content)
    message = refusal(model_file)
    assert str(model_file) in message and fault in message


def test_random_damage_never_crashes(model_file):
    original = model_file.read_bytes()
    generator = random.Random(0)
    for _ in range(200):
        damaged = bytearray(original)
        damaged[generator.randrange(len(original) - 768)] = generator.choice(b'\0\1\x7f\xff\n9-"')
        model_file.write_bytes(damaged)
        result = run_probe(model_file)
        assert (result.returncode, result.stderr.count("\n")) in [(0, 0), (1, 1)], result.stderr


@pytest.mark.parametrize("name", [".", "config.json", "model.safetensors"])
def test_folder_opens_from_its_files(folder, name):
    loaded = dump(name, cwd=folder)
    assert (loaded.keys, loaded.tensors) == ({"hidden_size": "32"}, DESCRIBED)


def test_named_weights_are_the_ones_loaded(folder):
    save_file({"t0": TENSORS["t1"]}, folder / "tuned.safetensors")
    assert dump(folder / "tuned.safetensors").tensors == {"t0": DESCRIBED["t1"]}


def test_folder_lists_types_that_cannot_be_read(folder):
    sizes = {"F16": 2, "BF16": 2, "I64": 8, "U8": 1, "BOOL": 1, "F8_E4M3": 1}
    header = {name: {"dtype": name, "shape": [], "data_offsets": [0, size]} for name, size in sizes.items()}
    (folder / "model.safetensors").write_bytes(safetensors_bytes(header, bytes(8)))
    assert dump(folder).tensors == {name: (name, [], zlib.crc32(bytes(size))) for name, size in sizes.items()}


def test_side_files_and_modules(folder):
    (folder / "generation_config.json").write_text('\ufeff{"temperature": 0.5}', encoding="utf-8")
    modules = [{"type": "Transformer", "path": ""}, {"type": "Dense", "path": "1_Dense"}]
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "1_Dense").mkdir()
    (folder / "1_Dense/config.json").write_text('{"bias": false}')
    save_file({"linear.weight": TENSORS["t0"]}, folder / "1_Dense/model.safetensors")
    loaded = dump(folder)
    assert loaded.keys["generation_config.temperature"] == "0.5"
    assert loaded.keys["modules.1.type"] == '"Dense"'
    assert loaded.keys["modules.1.config.bias"] == "false"
    assert loaded.tensors == {**DESCRIBED, "modules.1.linear.weight": DESCRIBED["t0"]}


def test_shards(folder):
    (folder / "model.safetensors").unlink()
    shards = {name: f"model-0000{i + 1}-of-00003.safetensors" for i, name in enumerate(TENSORS)}
    for name, shard in shards.items():
        save_file({name: TENSORS[name]}, folder / shard)
    assert dump(folder).tensors == DESCRIBED
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    assert dump(folder / shards["t1"]).tensors == DESCRIBED

    save_file(TENSORS, folder / shards["t2"])
    assert "tensor t0 appears twice" in refusal(folder)
    (folder / shards["t2"]).unlink()
    assert f"{shards['t2']} is missing" in refusal(folder)


@pytest.mark.parametrize("path", ["../model.safetensors", "a/../../model.safetensors", "{folder}/model.safetensors"])
def test_listed_paths_stay_inside_the_folder(folder, path):
    path = path.format(folder=folder)
    inner = folder / "inner"
    inner.mkdir()
    (inner / "model.safetensors.index.json").write_text(json.dumps({"weight_map": {"t0": path}}))
    assert "not a path inside its folder" in refusal(inner)
    (folder / "modules.json").write_text(json.dumps([{"type": "Dense", "path": path}]))
    assert "not a path inside its folder" in refusal(folder)


ENTRY = {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}
BAD_SAFETENSORS = {
    "appears twice": f'{{"t": {json.dumps(ENTRY)}, "t": {json.dumps(ENTRY)}}}',
    "need 8": {"t": {**ENTRY, "shape": [2]}},
    "cannot have shape": {"t": {**ENTRY, "shape": [-1]}},
    "no valid shape": {"t": {**ENTRY, "shape": "wide"}},
    "no valid data_offsets": {"t": {**ENTRY, "data_offsets": [-4, 0]}},
    "end of tensor t": {"t": {**ENTRY, "data_offsets": [2**63 - 5, 2**63 - 1]}},
    "unknown type F7": {"t": {**ENTRY, "dtype": "F7"}},
    "invalid JSON": "{",
}


@pytest.mark.parametrize("fault", BAD_SAFETENSORS)
def test_bad_safetensors(folder, fault):
    (folder / "model.safetensors").write_bytes(safetensors_bytes(BAD_SAFETENSORS[fault], bytes(16)))
    message = refusal(".", cwd=folder)
    assert "model.safetensors" in message and fault in message


@pytest.mark.parametrize(
    ("old", "new", "advice"),
    [
        ("model.safetensors", "pytorch_model.bin", "pickle"),
        ("model.safetensors", "m.gguf", "name one of them"),
        ("model.safetensors", "notes.txt", "has neither"),
        ("config.json", "notes.txt", "config.json is missing"),
        ("config.json", "adapter_config.json", "an adapter"),
    ],
)
def test_folders_of_another_kind(folder, old, new, advice):
    (folder / old).rename(folder / new)
    assert advice in refusal(folder)
