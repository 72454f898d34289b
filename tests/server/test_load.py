"""Queues, memory, several models, and stopping."""

import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from server.models import ENDLESS, HELLO, chat_gguf
from support.byte_tokenizer import encode
from support.program import GPU, logits, needs_gpu, refusal
from support.serving import Served, events, wait_until

CHAT = "/v1/chat/completions"
SHORT = {"prompt": "x", "n_predict": 8, "temperature": 0, "ignore_eos": True}


def loaded(server):
    return [model["id"] for model in server.json("/v1/models")["data"] if model["status"]["value"] == "loaded"]


def test_requests_wait_their_turn_and_a_full_queue_answers_429(chat_model):
    with Served(chat_model, "-np", 1, "--max-queue", 1, "--metrics") as server:
        first = server.send(CHAT, ENDLESS)
        wait_until(lambda: server.metric("requests_processing") == 1)
        second = server.send("/completion", SHORT)
        wait_until(lambda: server.metric("requests_deferred") == 1)
        for path in [CHAT, "/v1/messages", "/api/chat"]:
            reply = server.request(path, {"messages": HELLO, "stream": True})
            assert (reply.status, reply.headers["Retry-After"]) == (429, "1")
        assert server.json("/health")["status"] == "ok"
        first.close()
        assert json.load(second.getresponse())["tokens_predicted"] == 8


def test_a_burst_of_streams_all_start(served):
    connections = [served.send(CHAT, {**ENDLESS, "stream": True}) for _ in range(100)]
    assert [connection.getresponse().status for connection in connections] == [200] * 100
    assert served.json("/health")["status"] == "ok"
    for connection in connections:
        connection.close()
    wait_until(lambda: served.metric("requests_processing") + served.metric("requests_deferred") == 0)


def test_a_silent_stream_gets_keep_alives(chat_model):
    signs = {CHAT: b": keep-alive", "/v1/messages": b"event: ping", "/api/chat": b'"done":false'}
    with Served(chat_model, "-np", 1, "--sse-ping-interval", 0.05) as server, closing(server.send(CHAT, ENDLESS)):
        wait_until(lambda: server.json("/slots")[0]["is_processing"])
        for path, sign in signs.items():
            with closing(server.send(path, {"messages": HELLO, "stream": True})) as connection:
                reply = connection.getresponse()
                assert any(sign in reply.readline() for _ in range(6))


def test_a_long_prompt_does_not_stall_a_short_request(served):
    with closing(served.send("/completion", {"prompt": "long " * 40_000, "cache_prompt": False})):
        wait_until(lambda: served.json("/slots")[0].get("n_evaluated"))
        assert served.json("/completion", SHORT)["tokens_predicted"] == 8
        assert served.json("/slots")[0]["n_evaluated"] < 200_000


def test_sigterm_lets_open_requests_finish(chat_model):
    with Served(chat_model, "--shutdown-timeout", 100) as server:
        reply = server.send(CHAT, {**ENDLESS, "stream": True, "max_tokens": 3000}).getresponse()
        server.process.terminate()
        assert events(reply.read().decode())[-1]["timings"]["predicted_n"] == 3000
        assert server.process.wait(60) == 0


def test_sigterm_ends_the_rest_with_an_error_of_their_dialect(chat_model):
    body = {**ENDLESS, "input": "x", "options": {"ignore_eos": True}, "stream": True}
    with Served(chat_model, "--shutdown-timeout", 0.2, "--metrics") as server:
        streams = [server.send(path, body) for path in (CHAT, "/v1/messages", "/v1/responses", "/api/chat")]
        whole = server.send(CHAT, ENDLESS)
        stalled = server.send(CHAT, b"{", headers={"Content-Length": "9"})
        wait_until(lambda: server.metric("requests_processing") == 5)
        server.process.terminate()
        chat, anthropic, responses, ollama = (stream.getresponse().read().decode() for stream in streams)
        assert events(chat)[-1]["error"]["code"] == whole.getresponse().status == 503
        assert events(anthropic)[-1]["error"]["type"] == "overloaded_error"
        assert events(responses)[-1]["type"] == "response.failed"
        assert "shutting down" in json.loads(ollama.split("\n")[-2])["error"]
        assert server.process.wait(60) == 0
        stalled.close()


def test_the_context_is_fitted_to_memory(chat_model):
    with Served(chat_model, "--memory", 24, "--metrics") as server, ThreadPoolExecutor(8) as pool:
        length = server.json("/props")["default_generation_settings"]["n_ctx"]
        assert f"context of {length} tokens of its 262144" in server.log
        prompts = [f"{number} " * 100 for number in range(500)]
        assert sum(map(len, prompts)) > 3 * length
        list(pool.map(lambda prompt: server.json("/completion", {**SHORT, "prompt": prompt}), prompts))
        assert 0 < server.metric("state_bytes") < 24 << 20
        peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())
        assert int(peak[1]) < 100 << 10
    assert re.search(
        r"262144 tokens needs \S+ MiB.* \S+ MiB is free",
        refusal("serve", chat_model, "--memory", 24, "-c", 262144, "--port", 0),
    )


def test_requests_that_do_not_fit_together_all_finish(chat_model, served):
    def ask(server, number):
        return server.json("/completion", {**SHORT, "prompt": f"{number} " * 500, "n_predict": 300})["content"]

    with Served(chat_model, "--memory", 4, "-b", 64) as small, ThreadPoolExecutor(12) as pool:
        assert small.json("/props")["default_generation_settings"]["n_ctx"] < 12 * 1000
        crowded = list(pool.map(lambda number: ask(small, number), range(12)))
    assert crowded == [ask(served, number) for number in range(12)]


@pytest.mark.parametrize(
    ("device", "memory", "batch"),
    [pytest.param("cpu", 32, 4096, id="cpu"), pytest.param(GPU, 1024, 65536, marks=needs_gpu, id="gpu")],
)
def test_running_out_of_memory_fails_only_that_request(tmp_path, device, memory, batch):
    # The values of a whole batch in this wide model take more than there is.
    model = chat_gguf(tmp_path / "m.gguf", inner=8192)
    with Served(model, "--device", device, "--memory", memory, "-b", batch, "-c", batch) as server:
        assert f" on {device}" in server.log
        before = server.json("/completion", SHORT)["content"]
        assert "memory" in server.refusal("/completion", {"prompt": "x" * (batch - 96)}, status=503)
        stream = server.request("/completion", {"prompt": "y" * (batch - 96), "stream": True})
        assert "memory" in events(stream.text)[-1]["error"]["message"]
        assert server.json("/completion", SHORT)["content"] == before


@pytest.mark.parametrize("device", ["cpu", pytest.param(GPU, marks=needs_gpu, id="gpu")])
def test_activations_may_pass_the_range_of_f16(tmp_path, device):
    def enlarge(tensors):
        tensors["blk.0.attn_v.weight"] *= 5e4
        tensors["blk.0.ffn_norm.weight"] *= 1e3

    model = chat_gguf(tmp_path / "m.gguf", edit=enlarge)
    for tokens in [[5], [5 + index * 7 % 200 for index in range(512)]]:
        assert np.abs(logits(model, tokens, "--hidden-state", 1)).max() > 65504
        exact = logits(model, tokens, "-q", "F16", "--precision", "f32")
        assert np.abs(logits(model, tokens, "-q", "F16", "--device", device) - exact).max() < 2e-2 * exact.std()


def test_a_result_that_is_not_finite_fails_only_that_request(tmp_path):
    def poison(tensors):
        tensors["token_embd.weight"][encode("\x01")] = np.nan

    body = {"prompt": "abc" * 40, "n_predict": 20, "grammar": "root ::= [a-z]+", "temperature": 0}
    with Served(chat_gguf(tmp_path / "m.gguf", edit=poison)) as server:
        before = server.json("/completion", body)["content"]
        assert "finite" in server.refusal("/completion", {**body, "prompt": body["prompt"] + "\x01"}, status=500)
        assert server.json("/completion", body)["content"] == before


@pytest.fixture
def folder(tmp_path):
    """Models of 12 MiB, in each layout that a folder may have."""
    (tmp_path / "b").mkdir()
    chat_gguf(tmp_path / "a.gguf", inner=8192, seed=1)
    chat_gguf(tmp_path / "b/model-F32.gguf", inner=8192, seed=2)
    for stray in ["b/mmproj-F16.gguf", "notes.txt"]:
        (tmp_path / stray).write_text("x")
    return tmp_path


def complete(server, name):
    return server.json("/completion", {**SHORT, "model": name})["content"]


def test_models_load_on_demand_and_go_when_idle(folder):
    with Served("--models-dir", folder, "--sleep-idle-seconds", 1) as server:
        assert ([model.id for model in server.openai.models.list()], loaded(server)) == (["a", "b"], [])
        assert "model is missing" in server.refusal("/completion", SHORT)
        assert "not found" in server.refusal("/completion", {**SHORT, "model": "c"}, status=404)
        shutil.copy(folder / "a.gguf", folder / "c.gguf")
        assert complete(server, "c") == complete(server, "a") != complete(server, "b")
        assert "b" in loaded(server)
        wait_until(lambda: not loaded(server))


@pytest.mark.parametrize("flags", [["--models-max", 1], ["--memory", 24]])
def test_models_take_turns_when_only_one_fits(folder, flags):
    with Served(folder / "a.gguf", folder / "b/model-F32.gguf", "-a", "a", "-a", "b,c", *flags) as server:
        expected = {name: complete(server, name) for name in "abc"}
        assert loaded(server) == ["b"]
        with ThreadPoolExecutor(6) as pool:
            names = "aabacbab" * 3
            assert list(pool.map(lambda name: complete(server, name), names)) == [expected[name] for name in names]


def test_a_model_that_cannot_load_leaves_the_others_alone(folder):
    chat_gguf(folder / "huge.gguf", inner=32768)
    (folder / "cut.gguf").write_bytes((folder / "a.gguf").read_bytes()[:-1])
    with Served("--models-dir", folder, "--memory", 32) as server:
        before = complete(server, "a")
        assert re.search("huge.*MiB of memory", server.refusal("/completion", {**SHORT, "model": "huge"}, status=503))
        assert "cut.gguf" in server.refusal("/completion", {**SHORT, "model": "cut"}, status=500)
        assert (loaded(server), len(server.ollama.list().models)) == (["a"], 4)
        assert complete(server, "a") == before
