"""Files that users keep, as the first release wrote them. The index's sample is in tests/index."""

import hashlib
import json
import shutil
import struct
import tarfile
from pathlib import Path

import numpy as np
import pytest
from durability import sources
from durability.faults import files_in
from index.samples import TEXTS, text_embedder, write_files
from support.byte_tokenizer import encode
from support.program import array, inferrel, json_lines, logits

SAMPLES = Path(__file__).with_name("samples")
EXACT = ["--precision", "f32"]


def test_a_converted_decoder_is_still_its_folder(tmp_path):
    stored, folder = SAMPLES / "decoder-1.gguf", sources.decoder().write(tmp_path)
    np.testing.assert_array_equal(logits(stored, [5, 70, 200], *EXACT), logits(folder, [5, 70, 200], *EXACT))
    chat = ["-s", 1, "-n", 60, *EXACT]
    assert inferrel("run", stored, "-p", "CRÈME", *chat) == inferrel("run", folder, "-p", "crème", *chat)
    # Only our own key names the last of the end tokens.
    assert inferrel("run", stored, "-p", "a", "-l", "4+1000", "-n", 5) == "\n"


@pytest.mark.parametrize("flags", [[], ["--prompt-name", "query"]])
def test_a_converted_embedder_is_still_its_folder(tmp_path, flags):
    stored, folder = SAMPLES / "embedder-1.gguf", sources.embedder().write(tmp_path)
    texts = ["-p", "Owls hunt", "東京", *EXACT, *flags]
    np.testing.assert_array_equal(array("embed", stored, *texts), array("embed", folder, *texts))


def digest(*pieces):
    return hashlib.sha256(b"".join(struct.pack("<Q", len(piece)) + piece for piece in pieces)).digest()


def cached_tokens(folder):
    """The tokens of the one prompt in a model's subfolder, by format 1. The pages' own bytes depend on the build."""
    runs = {}
    for path in folder.iterdir():
        data = path.read_bytes()
        start, checksum, parent, parts, count, tokens = struct.unpack_from("<16s32s32s4sI256s", data)
        name = digest(parent, tokens[: 4 * count])
        assert (start, path.name) == (b"inferrelprfx\1\0\0\0", f"{name.hex()}.state")
        assert checksum == digest(name, parts, data[344:])
        runs[parent] = name, struct.unpack_from(f"<{count}i", tokens)
    name, found = bytes.fromhex(folder.name), []
    while name in runs:
        name, run = runs[name]
        found += run
    return found


def test_the_prefix_cache_keeps_its_format(tmp_path):
    prompt = "0123456789" * 7
    command = ["run", SAMPLES / "decoder-1.gguf", "--raw", "-p", prompt, "-n", 0, "--cache-dir", tmp_path]
    inferrel(*command)
    [stored], [fresh] = (SAMPLES / "prefix-cache-1").iterdir(), tmp_path.iterdir()
    assert cached_tokens(stored) == cached_tokens(fresh) == encode(prompt)
    # A model deletes those files of its own subfolder that it cannot read.
    shutil.copytree(stored, fresh, dirs_exist_ok=True)
    inferrel(*command)
    assert files_in(stored).items() <= files_in(fresh).items()


def test_a_download_cache_serves_its_model_and_resumes_its_update(hub, tmp_path):
    with tarfile.open(SAMPLES / "hub-cache-1.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    assert files_in(Path(inferrel("pull", "owner/model", "--offline").strip())) == sources.FIRST_REVISION
    hub.files, hub.commit = sources.SECOND_REVISION, "b" * 40
    assert files_in(Path(inferrel("pull", "owner/model").strip())) == sources.SECOND_REVISION
    assert hub.downloads() == ["model.safetensors"]
    assert [headers["Range"] for _, headers in hub.store.requests] == ["bytes=1000-"]


def test_records_are_still_imported_and_spare_the_embedding(tmp_path):
    folder, embedder = write_files(tmp_path / "library", TEXTS), text_embedder(tmp_path / "embedder.gguf")
    report = json.loads(inferrel("index", embedder, folder, "--import", SAMPLES / "records-1.jsonl"))
    assert (report["imported"], report["reused"], report["embedded"]) == (3, 3, 0)
    best = json_lines("search", folder, "Owls hunt at night.")[0]
    assert (best["file"], best["score"]) == (str(folder / "owls.txt"), pytest.approx(1))
