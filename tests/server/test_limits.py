"""Bad requests, and who may send any."""

import json
import re
import socket

import pytest
from server.models import HELLO
from support.serving import Served

CHAT = "/v1/chat/completions"


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        (CHAT, b"", "the body is empty"),
        (CHAT, b'{"messages": [}', "not valid JSON at byte 15"),
        (CHAT, b'{"a": "\xff"}', "not valid JSON"),
        (CHAT, b'{"a": 1, "a": 2}', "twice"),
        (CHAT, [], "the body must be an object"),
        (CHAT, b"[" * 100_000, "nested more than 64"),
        (CHAT, {"messages": []}, "messages"),
        (CHAT, {"messages": [{"content": "x"}]}, "messages[0].role is missing"),
        (CHAT, {"messages": [{"role": "user", "content": 5}]}, "messages[0].content must be a string"),
        (CHAT, {"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "image_url"),
        (CHAT, {"messages": HELLO, "temperature": "hot"}, "temperature must be a number"),
        (CHAT, {"messages": HELLO, "temperature": -1}, "temperature"),
        (CHAT, {"messages": HELLO, "max_tokens": 1.5}, "max_tokens must be a whole number"),
        (CHAT, {"messages": HELLO, "n": 129}, "128 answers"),
        (CHAT, {"messages": HELLO, "mirostat": 2}, "mirostat"),
        (CHAT, {"messages": HELLO, "logit_bias": {"99999": 1}}, "99999"),
        (CHAT, {"messages": HELLO, "grammar": "root ::= (", "stream": True}, "grammar"),
        (CHAT, {"messages": HELLO, "regex": "a", "response_format": {"type": "json_object"}}, "second constraint"),
        (CHAT, {"messages": HELLO, "regex": "a", "logit_bias": {"a": False}}, "every token is forbidden"),
        ("/v1/completions", {"prompt": ""}, "prompt"),
        ("/v1/completions", {"prompt": []}, "prompt"),
        ("/v1/completions", {"prompt": [-1]}, "token ids"),
        ("/v1/completions", {"prompt": [99999], "echo": True, "logprobs": 1}, "99999"),
        ("/v1/responses", {"input": []}, "input"),
        ("/v1/messages", {"messages": []}, "messages"),
        ("/api/generate", {"prompt": "x", "options": []}, "options must be an object"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_requests_name_their_fault(served, path, body, cause):
    assert cause in served.refusal(path, body)


def test_wrong_routes(served):
    served.refusal("/" + "x" * 7000, {}, status=404)
    assert "POST" in served.refusal(CHAT, status=405)


@pytest.mark.parametrize("kind", ["application/x-www-form-urlencoded", "multipart/form-data", "text/plain"])
def test_json_is_taken_under_any_name_and_unknown_fields_are_ignored(served, kind):
    body = {"content": "x", **{f"key{number}": None for number in range(100_000)}}
    assert served.json("/tokenize?x=1", b"\xef\xbb\xbf" + json.dumps(body).encode(), headers={"Content-Type": kind})


def test_a_large_body_is_refused_before_it_is_read(served):
    assert "32.0 MiB" in served.refusal(CHAT, b"", headers={"Content-Length": str(33 << 20)}, status=413)


def test_a_prompt_is_never_cut(chat_model):
    text = "The crate code is 4417.".ljust(900)
    messages = [{"role": "user", "content": text}]
    with Served(chat_model, "-c", 512) as server:
        count = len(server.json("/tokenize", {"content": server.prompt(messages)})["tokens"])
        for path, body, tokens in [
            (CHAT, {"messages": messages}, count),
            ("/v1/messages", {"messages": messages}, count),
            ("/v1/responses", {"input": messages}, count),
            ("/api/chat", {"messages": messages, "options": {"num_ctx": 512}}, count),
            ("/api/generate", {"prompt": text}, count),
            ("/v1/completions", {"prompt": ["x", text]}, 900),
            ("/completion", {"prompt": text}, 900),
        ]:
            assert f"{tokens} tokens > 512" in server.refusal(path, {**body, "stream": True})
        error = server.json("/completion", {"prompt": text}, status=400)["error"]
        assert (error["type"], error["n_prompt_tokens"], error["n_ctx"]) == ("exceed_context_size_error", 900, 512)
        body = {"prompt": text[:500], "ignore_eos": True}
        reply = server.json("/v1/completions", body)
        assert (reply["usage"]["prompt_tokens"], reply["usage"]["total_tokens"]) == (500, 512)
        assert reply["choices"][0]["finish_reason"] == "length"
        assert server.json("/completion", body)["truncated"]


def test_keys(tmp_path, chat_model):
    (tmp_path / "keys").write_bytes(b"\xef\xbb\xbfthird\r\n# note\r\n\r\n")
    with Served(chat_model, "--api-key", "first,second", "--api-key-file", tmp_path / "keys") as server:
        for key in ["first", "second", "third"]:
            server.json("/v1/models", headers={"Authorization": f"Bearer {key}"})
            server.json("/tokenize", {"content": ""}, headers={"x-api-key": key})
        for key in ["", "firs", "firstfirst", "# note"]:
            for path, body in [("/props", None), ("/api/tags", None), ("/v1/messages", {})]:
                server.refusal(path, body, headers={"Authorization": f"Bearer {key}"}, status=401)
        assert server.request("/health").status == server.request("/").status == 200


def test_foreign_pages_and_names_are_refused(served):
    assert "http://127.0.0.1:" in served.log
    for headers in [
        {"Origin": "https://pages.example"},
        {"Origin": "http://localhost:1"},
        {"Origin": "null"},
        {"Host": "pages.example", "Origin": "http://pages.example"},
        {"Host": "127.0.0.1.example"},
        {"Sec-Fetch-Site": "cross-site"},
    ]:
        for method in ["POST", "OPTIONS"]:
            reply = served.request("/tokenize", {"content": "x"}, method, headers)
            assert (reply.status, reply.headers["Access-Control-Allow-Origin"]) == (403, None)
    for headers in [{"Origin": served.url}, {"Host": "localhost:1"}, {"Host": "[::1]:1"}]:
        served.json("/health", headers=headers)


def test_the_body_of_a_refused_request_is_not_read_as_another(served):
    inner = b"GET /api/version HTTP/1.1\r\nHost: localhost\r\n\r\n"
    head = b"POST /tokenize HTTP/1.1\r\nHost: localhost\r\nOrigin: null\r\nContent-Length: %d\r\n\r\n" % len(inner)
    with socket.create_connection(("127.0.0.1", served.port), 60) as connection:
        connection.sendall(head)
        replies = connection.recv(65536)
        connection.sendall(inner)
        connection.shutdown(socket.SHUT_WR)
        replies += connection.makefile("rb").read()
    assert re.findall(rb"HTTP/1.1 (\d+)", replies) == [b"403"]


def test_pages_and_names_can_be_allowed(chat_model):
    flags = ["--cors-origins", "https://pages.example,localhost", "--allow-host", "llm.example", "--api-key", "k"]
    with Served(chat_model, *flags) as server:
        for origin in ["https://pages.example", "http://localhost:3000"]:
            asked = {"Origin": origin, "Access-Control-Request-Headers": "authorization"}
            reply = server.request(CHAT, method="OPTIONS", headers=asked)
            assert (reply.status, reply.headers["Access-Control-Allow-Headers"]) == (204, "authorization")
            assert server.request(CHAT, {}, headers={"Origin": origin}).headers["Access-Control-Allow-Origin"] == origin
        server.refusal("/health", headers={"Origin": "https://pages.example.other.example"}, status=403)
        server.json("/health", headers={"Host": "LLM.example:80"})


def test_a_request_cannot_name_a_file(tmp_path, chat_model):
    with Served("--models-dir", tmp_path, cwd=chat_model.parent) as server:
        for name in [str(chat_model), chat_model.name, f"../{chat_model.parent.name}/tiny"]:
            for path in ["/v1/completions", "/api/generate", "/api/show"]:
                server.refusal(path, {"model": name, "prompt": "x"}, status=404)


def test_no_text_of_a_request_is_logged(served):
    served.json(CHAT, {"model": "marmot", "messages": [{"role": "user", "content": "marmot"}], "max_tokens": 1})
    served.refusal(CHAT, {"messages": [{"role": "marmot", "content": [{"type": "marmot"}]}]})
    served.refusal("/marmot?marmot", b"marmot", status=404)
    assert "prompt tokens" in served.log and "marmot" not in served.log
