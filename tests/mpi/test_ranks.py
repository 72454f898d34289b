"""A model over two MPI ranks is held to the same model in one process."""

import contextlib
import importlib
import os
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from architectures.harness import LLAMA_ENDS, LLAMA_KEYS, LLAMA_LAYER, TINY_KEYS
from cli.tiny_models import random_gguf
from server.models import chat_gguf, saved_folder
from server.test_caching import ask, turns
from support import byte_tokenizer
from support.models import write_gguf
from support.program import PROGRAM, id_list, inferrel, logits, refusal
from support.serving import Served, wait_until

ROOT = Path(__file__).parents[2]
MPIRUN = ROOT / ".deps/mpi/bin/mpirun"
TWO_HOSTS = [ROOT / "scripts/two-hosts"]
ONE_HOST = [MPIRUN, "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--mca", "btl", "self,sm"]

pytestmark = pytest.mark.skipif(
    not MPIRUN.exists() or not PROGRAM.with_name("libinferrel-mpi.so").exists(), reason="the build has no MPI"
)


@pytest.fixture(scope="session")
def two_hosts():
    trial = subprocess.run([*TWO_HOSTS, "--version"], capture_output=True, text=True)
    if trial.returncode != 0:
        pytest.skip(f"network namespaces cannot be made here: {trial.stderr}")
    return [*TWO_HOSTS, "-n", 2]


@contextlib.contextmanager
def started(*command, **options):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(list(map(str, command)), errors="replace", **pipes, **options) as job:
        try:
            yield job
        finally:
            job.kill()


def failure(*command):
    with started(*command) as job:
        _, log = job.communicate(timeout=60)
    assert job.returncode != 0
    return log


def ranks_with(model):
    """The folder in /proc of each rank that was given this model, by its number."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            words = (process / "cmdline").read_text().split("\0")
            if words[0] == str(PROGRAM) and str(model) in words:
                found[int(re.search(rb"OMPI_COMM_WORLD_RANK=(\d+)", (process / "environ").read_bytes())[1])] = process
    return found


def read_until(job, start):
    return next(line for line in job.stderr if line.startswith(start))


@pytest.mark.parametrize("name", ["llama", "qwen3moe", "qwen3next"])
def test_two_hosts_give_the_same_bits(two_hosts, tmp_path, name):
    variant = next(iter(importlib.import_module(f"architectures.cases.{name}").VARIANTS.values()))
    saved_folder(tmp_path / "model", variant.model, variant.config)
    tokens = np.random.default_rng(0).integers(byte_tokenizer.VOCABULARY, size=200)
    arguments = ["logits", tmp_path / "model", "-q", "Q8_0", "--tokens", id_list(tokens), "-o", tmp_path / "split.npy"]
    with started(*two_hosts, PROGRAM, *arguments, "-t", 1) as job:
        _, log = job.communicate(timeout=60)
    assert job.returncode == 0, log
    assert "on rank 1" in log
    np.testing.assert_array_equal(np.load(tmp_path / "split.npy"), logits(tmp_path / "model", tokens, "-q", "Q8_0"))


def test_each_host_holds_half_the_weights(two_hosts, tmp_path):
    width, layers = 1024, 8
    shapes = {name: [*shape[:-1], width] for name, shape in LLAMA_ENDS.items()}
    for layer in range(layers):
        shapes |= {f"blk.{layer}.{name}": [width] * len(shape) for name, shape in LLAMA_LAYER.items()}
    keys = {**byte_tokenizer.gguf_keys(), **TINY_KEYS, **LLAMA_KEYS, "attention.head_count_kv": 4}
    keys |= {"embedding_length": width, "feed_forward_length": width, "block_count": layers}
    tensors = {f"{name}.weight": np.full(shape, 0.01, np.float32) for name, shape in shapes.items()}
    model = write_gguf(tmp_path / "large.gguf", "llama", keys, tensors)

    with started(*two_hosts, PROGRAM, "serve", model, "-t", 1) as job:
        read_until(job, "Serving at")
        ranks = ranks_with(model).values()
        assert len({os.readlink(rank / "ns/net") for rank in ranks}) == 2
        for rank in ranks:
            peak = int(re.search(r"VmHWM:\s+(\d+)", (rank / "status").read_text())[1]) * 1024
            assert 0.45 < peak / model.stat().st_size < 0.7  # with the program and MPI
    model.unlink()


@contextlib.contextmanager
def endless_job(two_hosts, model, **options):
    chat_gguf(model)
    with started(*two_hosts, PROGRAM, "run", model, "-p", "Hi", "--ignore-eos", "-t", 1, **options) as job:
        assert job.stdout.read(1)
        yield job


@pytest.mark.parametrize("rank", [0, 1])
def test_a_rank_that_is_killed_ends_the_job(two_hosts, tmp_path, rank):
    model = tmp_path / "tiny.gguf"
    with endless_job(two_hosts, model) as job:
        os.kill(int(ranks_with(model)[rank].name), signal.SIGKILL)
        _, log = job.communicate(timeout=20)
    assert job.returncode != 0
    assert f"rank {rank}" in log, log


def test_a_cut_cable_ends_the_job(two_hosts, tmp_path):
    model = tmp_path / "tiny.gguf"
    with endless_job(two_hosts, model, env={**os.environ, "INFERREL_RANK_TIMEOUT": "2"}) as job:
        as_owner = [] if os.getuid() == 0 else ["--user", "--preserve-credentials"]
        on_first_host = ["nsenter", "--target", ranks_with(model)[0].name, "--net", *as_owner]
        # mpirun itself waits for the other host until TCP gives up.
        cut = "echo 4 >/proc/sys/net/ipv4/tcp_retries2; ip netns exec second ip link set cable down"
        subprocess.run([*on_first_host, "--mount", "sh", "-ec", cut], check=True)
        _, log = job.communicate(timeout=60)
    assert job.returncode != 0
    assert "rank 1 has been silent for 2 s" in log, log


def test_run_answers_as_one_process_does(tmp_path):
    arguments = ["run", chat_gguf(tmp_path / "tiny.gguf"), "-p", "Hi", "-n", 50, "--ignore-eos", "--seed", 3, "-t", 1]
    expected = inferrel(*arguments)
    assert inferrel(*arguments, "--device", "cpu,cpu") == expected
    with started(*ONE_HOST, "-n", 3, PROGRAM, *arguments) as job:
        # Its input stays open, as a terminal would.
        assert job.wait(60) == 0, job.stderr.read()
        assert job.stdout.buffer.read().decode() == expected


def test_a_server_answers_as_one_process_does_and_stops(tmp_path):
    model = chat_gguf(tmp_path / "tiny.gguf")
    chats = [turns("Much the same start. " * 9 + str(number)) for number in range(6)]

    def answers(server):
        with ThreadPoolExecutor(len(chats)) as clients:
            return list(clients.map(lambda chat: ask(server, chat, max_tokens=40, temperature=0.7, seed=7)[0], chats))

    with Served(model) as server:
        expected = answers(server)
    with Served(model, "-md", model, launcher=[*ONE_HOST, "-n", 2]) as server:
        assert answers(server) == expected
        os.kill(int(ranks_with(model)[0].name), signal.SIGTERM)
        wait_until(lambda: server.process.poll() is not None)


def test_ranks_with_different_models_are_refused(tmp_path):
    ours, theirs = (chat_gguf(tmp_path / f"{seed}.gguf", seed=seed) for seed in (0, 1))
    first = [*ONE_HOST, "-n", 1, PROGRAM, "run", ours, "-p", "Hi", ":", "-n", 1, PROGRAM, "run"]
    assert re.search(r"rank 1 \S+ its model differs from rank 0's", failure(*first, theirs))
    assert re.search(r"rank 1: .*absent\.gguf", failure(*first, tmp_path / "absent.gguf"))


def test_what_cannot_use_several_ranks_is_refused(tmp_path):
    model = random_gguf(tmp_path / "tiny.gguf")
    assert "serve one model" in failure(*ONE_HOST, "-n", 2, PROGRAM, "serve", "--models-dir", tmp_path)
    launched = {**os.environ, "PMI_SIZE": "2"}
    convert = ["convert", model, "-o", tmp_path / "copy.gguf"]
    assert "convert cannot use several ranks" in refusal(*convert, env=launched)
    inferrel(*convert, env={**launched, "INFERREL_MPI": "0"})
    assert (tmp_path / "copy.gguf").exists()
    assert "can be split" in refusal("embed", model, "--pooling", "mean", "--text", "Hi", "--device", "cpu,cpu")
