"""Ollama's API, through its client."""

import json
import os

import jsonschema
import ollama
import pytest
from server.models import CHOICE, HELLO, PATHS, STAT, TEMPLATE, THOUGHT, calls, chat_gguf
from support.mock_hub import MockHub
from support.serving import Served, saying, wait_until


def both_ways(server, forced, **options):
    """The lines of a whole reply, which are one, then those of a stream."""
    options = {"model": "tiny:latest", "messages": HELLO, "options": {"grammar": saying(forced)}, **options}
    yield [server.ollama.chat(**options)]
    yield list(server.ollama.chat(stream=True, **options))


def test_chat(served):
    text = "a\u2028b\x85c"  # the client would split a line at either
    for lines in both_ways(served, text):
        assert "".join(line.message.content for line in lines) == text
        assert [line.done for line in lines] == [False] * (len(lines) - 1) + [True]
        last = lines[-1]
        assert (last.model, last.done_reason, last.eval_count) == ("tiny:latest", "stop", len(text.encode()) + 1)
        assert last.total_duration >= last.prompt_eval_duration + last.eval_duration > 0


def test_it_streams_by_default(served):
    reply = served.request("/api/generate", {"prompt": "x", "options": {"grammar": saying("abc")}})
    assert reply.headers["Content-Type"] == "application/x-ndjson"
    assert [json.loads(line)["response"] for line in reply.text.splitlines()] == ["a", "b", "c", ""]


def test_thinking(served):
    for lines in both_ways(served, THOUGHT, think=True):
        assert "".join(line.message.thinking or "" for line in lines) == "maybe use <tool_call> here"
        assert "".join(line.message.content for line in lines) == "Done."


def test_calls_and_their_results(served):
    for lines in both_ways(served, calls("stat", *PATHS), tools=[STAT]):
        made = [call for line in lines for call in line.message.tool_calls or []]
        assert [(call.function.name, call.function.arguments) for call in made] == [("stat", each) for each in PATHS]
    turns = [*HELLO, ollama.Message(role="assistant", tool_calls=made)]
    turns += [{"role": "tool", "tool_name": "stat", "content": "ok"}] * 2
    assert served.ollama.chat("tiny", turns, tools=[STAT], options={"num_predict": 1}).done


def test_generate(served):
    options = {"num_predict": 6, "seed": 3, "temperature": 0.7, "num_ctx": 4096, "ignore_eos": True}
    raw = served.ollama.generate("tiny", "Hello", raw=True, options=options)
    assert (raw.prompt_eval_count, raw.eval_count, raw.done_reason) == (5, 6, "length")
    templated = served.ollama.generate("tiny", "Hello", system="Be brief.", options=options)
    chat = served.ollama.chat("tiny", [{"role": "system", "content": "Be brief."}, *HELLO], options=options)
    assert (templated.response, templated.prompt_eval_count) == (chat.message.content, chat.prompt_eval_count)
    jsonschema.validate(json.loads(served.ollama.generate("tiny", "Hello", format=CHOICE).response), CHOICE)
    assert served.ollama.generate("tiny", "Hello", format="json", options=options).response.lstrip()[0] == "{"


def test_images_are_refused(served):
    with pytest.raises(ollama.ResponseError, match="images") as caught:
        served.ollama.chat("tiny", [{**HELLO[0], "images": [b"not a picture"]}])
    assert caught.value.status_code == 400


def test_listing_and_showing(served):
    (model,) = served.ollama.list().models
    assert (model.model, model.details.family, model.details.quantization_level) == ("tiny:latest", "llama", "F32")
    shown = served.ollama.show("tiny")
    assert shown.capabilities == ["completion", "tools", "thinking"]
    assert (shown.template, shown.modelinfo["llama.context_length"]) == (TEMPLATE, 262144)
    assert "Ollama is running" in served.request("/").text
    assert served.request("/", method="HEAD").status == 200
    assert served.json("/api/version")["version"]
    assert served.ollama.pull("tiny").status == "success"


def test_an_empty_request_loads_and_keep_alive_unloads(chat_model):
    with Served("--models-dir", chat_model.parent) as server:
        client = server.ollama
        assert client.ps().models == []
        assert (client.chat("tiny", []).done_reason, client.generate("TINY:latest").done) == ("load", True)
        assert [model.context_length for model in client.ps().models] == [262144]
        assert client.generate("tiny", keep_alive=0).done_reason == "unload"
        assert client.ps().models == []
        client.generate("tiny", "x", keep_alive="50ms", options={"num_predict": 1})
        wait_until(lambda: not client.ps().models)
        assert "keep_alive" in server.refusal("/api/generate", {"model": "tiny", "keep_alive": "soon"})


def test_ollamas_store_is_served_by_its_names(tmp_path):
    (tmp_path / "blobs").mkdir()
    chat_gguf(tmp_path / "blobs/sha256-ab")
    layers = [{"mediaType": "application/vnd.ollama.image.model", "digest": "sha256:ab"}]
    for name, manifest in {"library/tin/latest": layers, "someone/lead/1b": layers, "library/far/cloud": []}.items():
        path = tmp_path / "manifests/registry.ollama.ai" / name
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps({"layers": manifest}))
    with Served("--models-dir", tmp_path) as server:
        assert [model.model for model in server.ollama.list().models] == ["someone/lead:1b", "tin:latest"]
        assert server.ollama.generate("someone/lead:1b", "x", options={"num_predict": 1}).done


def test_pulling_needs_permission_and_takes_only_hub_names(tmp_path, chat_model):
    hub = MockHub({"tiny-Q8_0.gguf": chat_model.read_bytes()})
    kept = {key: value for key, value in os.environ.items() if key == "LD_LIBRARY_PATH"}
    environment = {**kept, "HF_ENDPOINT": hub.api.url, "HOME": str(tmp_path)}
    name = "hf.co/owner/model:Q8_0"
    try:
        with Served("--models-dir", tmp_path, env=environment) as server:
            assert "--allow-pull" in server.refusal("/api/pull", {"model": name}, status=403)
        assert hub.api.requests == []
        with Served("--allow-pull", env=environment) as server:
            *progress, last = server.ollama.pull(name, stream=True)
            assert (progress[-1].completed, last.status) == (chat_model.stat().st_size, "success")
            assert server.ollama.generate(name, "x", options={"num_predict": 1}).done
            assert "not the name" in server.refusal("/api/pull", {"model": str(chat_model), "stream": False})
    finally:
        hub.stop()
