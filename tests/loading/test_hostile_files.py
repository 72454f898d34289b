"""Files that are made to do harm. Each gets one line of refusal, soon, and in little memory."""

import json
import os
import re
import resource
import struct

import pytest
import torch
from cli.tiny_models import TEMPLATE, random_folder, random_gguf
from support import program
from support.checkpoints import safetensors_bytes

ONE = {"dtype": "F32", "shape": [1000], "data_offsets": [0, 4000]}
DOUBLE = {"type": "Replace", "pattern": {"String": "a"}, "content": "aa"}
BYTES = {"type": "ByteLevel", "add_prefix_space": False}


def confine():
    resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
    # Processor time, which other work on the machine does not lengthen.
    resource.setrlimit(resource.RLIMIT_CPU, (3, 3))


def refusal(model, **options):
    return program.refusal("run", model, "-p", "a", "-n", 1, "-t", 1, preexec_fn=confine, **options)


@pytest.fixture
def folder(tmp_path):
    return random_folder().write(tmp_path / "model")


def gguf_string(text):
    return struct.pack("<Q", len(text)) + text.encode()


def test_gguf_lists_that_widen_in_memory(tmp_path):
    path = tmp_path / "model.gguf"
    path.write_bytes(b"GGUF" + struct.pack("<IQQ", 3, 0, 1) + gguf_string("a") + struct.pack("<IIQ", 9, 0, 250 << 20))
    os.truncate(path, 255 << 20)
    assert "lists are too long" in refusal(path)


def test_gguf_tensors_that_overlap(tmp_path):
    entries = b"".join(gguf_string(f"t{index}") + struct.pack("<IQIQ", 1, 1000, 0, 0) for index in range(3))
    (path := tmp_path / "model.gguf").write_bytes(b"GGUF" + struct.pack("<IQQ", 3, 3, 0) + entries + bytes(4100))
    assert "tensor t1 overlaps" in refusal(path)


@pytest.mark.parametrize(
    "header, cause",
    [
        ({"a": ONE, "b": ONE}, "tensor b overlaps"),
        ({"a": {**ONE, "shape": [2**50, 0], "data_offsets": [0, 0]}}, "is empty, but has shape"),
    ],
)
def test_safetensors_that_claim_more_than_they_hold(folder, header, cause):
    (folder / "model.safetensors").write_bytes(safetensors_bytes(header, bytes(4000)))
    assert cause in refusal(folder)


def test_one_storage_for_a_thousand_tensors(tmp_path):
    torch.save(dict.fromkeys(map(str, range(1000)), torch.ones(100_000)), tmp_path / "model.pth")
    assert "overlaps" in refusal(tmp_path / "model.pth")


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "tokenizer_config.json"])
@pytest.mark.parametrize("text, count", [("[", 10**6), ("[],", 9 * 10**6)])
def test_json_that_is_deep_or_wide(folder, name, text, count):
    (folder / name).write_text('{"a":[' + text * count)
    assert re.search("nested|values", refusal(folder))


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"])
def test_side_files_without_end(folder, name):
    (folder / name).write_text("{")
    os.truncate(folder / name, 4 << 30)
    assert "over 256 MiB" in refusal(folder)
    (folder / name).unlink()
    os.mkfifo(folder / name)
    assert "not a regular file" in refusal(folder)


@pytest.mark.parametrize(
    "stages, cause",
    [
        ({"normalizer": {"type": "Sequence", "normalizers": [DOUBLE] * 60}}, "times as long"),
        ({"added_tokens": [{"id": 1e300, "content": "é"}]}, "1e+300 in place of an integer"),
        ({"decoder": {"type": "Sequence", "decoders": [DOUBLE] * 60}}, "times as long"),
        ({"normalizer": {**DOUBLE, "content": "a" * 1000}}, "over 64 bytes"),
        ({"normalizer": {"type": "Sequence", "normalizers": [{"type": "NFC"}] * 1000}}, "over 128 normalizers"),
        ({"pre_tokenizer": {"type": "Sequence", "pretokenizers": [BYTES] * 60}}, "over 3 ByteLevel"),
        (
            {
                "post_processor": {
                    "type": "TemplateProcessing",
                    "single": [{"SpecialToken": {"id": "a"}}] * 50_000,
                    "special_tokens": {"a": {"ids": [1] * 50_000}},
                }
            },
            "too many tokens around",
        ),
    ],
)
def test_tokenizer_stages(folder, stages, cause):
    path = folder / "tokenizer.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | stages))
    assert cause in refusal(folder)


@pytest.mark.parametrize("name", ["chat_template.jinja", "config.json", "tokenizer.json", "model.safetensors"])
def test_links_lead_only_to_the_folder_and_the_cache(folder, tmp_path, name):
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    command = ["run", folder, "-p", "a", "-n", 4, "--temp", 0]
    expected = program.inferrel(*command)

    def move_to(place):
        place.parent.mkdir(parents=True, exist_ok=True)
        (folder / name).resolve().rename(place)
        (folder / name).unlink(missing_ok=True)
        (folder / name).symlink_to(place)

    for place in [folder / "store/file", tmp_path / "models--a--b/blobs/file"]:
        move_to(place)
        assert program.inferrel(*command) == expected
    move_to(tmp_path / "model-beside/private")
    assert f"{name} is a link to {tmp_path / 'model-beside/private'}" in refusal(folder)
    assert program.inferrel(*command, env=os.environ | {"INFERREL_FOLLOW_LINKS": "1"}) == expected
    assert program.inferrel(*command, env=os.environ | {"HF_HUB_CACHE": str(tmp_path / "model-beside")}) == expected


def test_a_link_that_the_user_names_is_followed(folder, tmp_path):
    (tmp_path / "links").mkdir()
    for target in [folder, random_gguf(tmp_path / "model.gguf")]:
        (link := tmp_path / "links" / target.name).symlink_to(target)
        assert program.report("inspect", link)["architecture"] == "llama"


@pytest.mark.parametrize(
    "key, value, cause",
    [
        ("rope.dimension_count", 1, "RoPE turns pairs"),
        ("rope.dimension_count", 2**24, "rope.dimension_count is 16777216"),
        ("rope.freq_base", 0.0, "above 0"),
        ("rope.freq_base", float("nan"), "finite"),
        ("attention.layer_norm_rms_epsilon", -1.0, "epsilon is negative"),
        ("attention.head_count", 0, "head_count is 0"),
        ("attention.head_count", 2**20, "from 1 to 65536"),
        ("attention.head_count_kv", 3, "must divide attention.head_count"),
        ("block_count", 5000, "block_count is 5000"),
        ("inferrel.hidden_state", 1, "for the user to choose"),
    ],
)
def test_settings_out_of_range(tmp_path, key, value, cause):
    assert cause in refusal(random_gguf(tmp_path / "model.gguf", {key: value}))
