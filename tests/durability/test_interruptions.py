"""A kill or a full disk spoils nothing that was there, and a second run finishes. The index has its own such tests."""

import importlib
import os
import random
import time
from pathlib import Path

import pytest
from durability.faults import failure_with_room, files_in, kill_when, room_for
from index.samples import text_embedder
from support.models import write_gguf
from support.program import attempt, inferrel
from support.serving import Served, wait_until

PULL = ["pull", "owner/model"]


def revision(seed):
    content = random.Random(seed).randbytes(300_000)
    return {"config.json": b'{"seed": %d}' % seed, "tokenizer.json": b"{}", "model.safetensors": content}


def in_use():
    return files_in(Path(inferrel(*PULL, "--offline").strip()))


def assert_tidy(folder):
    assert not [name for name in files_in(folder) if name.endswith((".incomplete", ".part"))]


def test_an_update_killed_at_any_request_leaves_a_whole_revision(hub, tmp_path):
    hub.files = revision(0)
    inferrel(*PULL)
    for number in range(1, 7):
        earlier, hub.files, hub.commit = hub.files, revision(number), f"{number:040}"
        last = len(hub.api.requests) + len(hub.store.requests) + min(number, 5)
        kill_when(lambda last=last: len(hub.api.requests) + len(hub.store.requests) >= last, *PULL)
        assert in_use() in (earlier, hub.files)
        inferrel(*PULL)
        assert in_use() == hub.files
    assert_tidy(tmp_path)


@pytest.mark.parametrize("room", [5, 123_456])
def test_an_update_without_room_keeps_the_earlier_revision_and_resumes(hub, tmp_path, room):
    hub.files = revision(0)
    inferrel(*PULL)
    hub.files, hub.commit = revision(1), "b" * 40
    assert "File too large" in failure_with_room(room, *PULL)
    assert in_use() == revision(0)
    inferrel(*PULL)
    assert in_use() == revision(1)
    assert f"bytes={room}-" in [headers["Range"] for _, headers in hub.api.requests + hub.store.requests]
    assert_tidy(tmp_path)


def test_quantizing_killed_at_any_moment_leaves_the_old_file_or_the_new(model, tmp_path):
    output = tmp_path / "small.gguf"
    command = ["quantize", model, output, "Q4_K_M"]
    start = time.monotonic()
    inferrel(*command)
    duration, whole = time.monotonic() - start, output.read_bytes()
    moments = random.Random(1)
    for _ in range(8):
        output.write_bytes(b"old")
        due = time.monotonic() + moments.uniform(0, duration)
        kill_when(lambda due=due: time.monotonic() > due, *command)
        assert output.read_bytes() in (b"old", whole)
    inferrel(*command)
    assert output.read_bytes() == whole


def writing_command(name, model, folder):
    if name == "logits":
        return [name, model, "--tokens", "5,6,7"]
    if name == "embed":
        return [name, text_embedder(folder / "embedder.gguf"), "-p", *"abcdefghijkl"]
    codec = importlib.import_module("architectures.cases.wavtokenizer-dec")
    path = write_gguf(folder / "codec.gguf", "wavtokenizer-dec", codec.KEYS, codec.DECODER.tensors())
    return [name, path, "--codes", "1," * 200]


@pytest.mark.parametrize("name", ["logits", "embed", "synthesize"])
def test_an_output_without_room_leaves_the_old_file_and_nothing_else(model, tmp_path, name):
    output = tmp_path / "out" / "result"
    output.parent.mkdir()
    output.write_bytes(b"old")
    error = failure_with_room(1000, *writing_command(name, model, tmp_path), "-o", output)
    assert f"cannot write {output}: File too large" in error
    assert files_in(output.parent) == {"result": b"old"}


def question(seed):
    prompt = random.Random(seed).choices(range(4, 260), k=600)
    return {"prompt": prompt, "n_predict": 8, "temperature": 0, "return_tokens": True}


def test_a_server_killed_while_it_saves_answers_alike_afterwards(model, tmp_path):
    moments = random.Random(2)
    for seed in range(3):
        server = Served(model, "--cache-dir", tmp_path, "-b", 64)
        with server.process, server.folder:
            try:
                enough = len(list(tmp_path.rglob("*.state"))) + moments.randint(1, 8)
                connection = server.send("/completion", question(seed))
                wait_until(lambda enough=enough: len(list(tmp_path.rglob("*.state"))) >= enough)
            finally:
                server.process.kill()
        connection.close()
    assert_tidy(tmp_path)
    with Served(model, "--cache-dir", tmp_path) as server:
        for seed in range(3):
            warm = server.json("/completion", question(seed))
            cold = server.json("/completion", {**question(seed), "cache_prompt": False})
            assert warm["tokens"] == cold["tokens"] and warm["timings"]["cache_n"] >= 64


def test_a_cache_without_room_is_done_without(model, tmp_path):
    command = ["run", model, "-p", "abc " * 50, "-n", 8, "--temp", 0]
    result = attempt(*command, "--cache-dir", tmp_path, preexec_fn=room_for(1000))
    assert (result.returncode, result.stdout) == (0, inferrel(*command))
    assert files_in(tmp_path) == {}


def test_only_the_caches_own_old_drafts_are_cleared(model, tmp_path):
    folder = tmp_path / ("a" * 64)
    folder.mkdir()
    old, recent, foreign = (folder / f"{name}.state.0123abcd.part" for name in ("b" * 64, "c" * 64, "film"))
    for path in (old, recent, foreign):
        path.touch()
    for path in (old, foreign):
        os.utime(path, (0, time.time() - 7200))
    inferrel("run", model, "-p", "a", "-n", 1, "--cache-dir", tmp_path)
    assert set(folder.iterdir()) == {recent, foreign}
