"""Runs `inferrel serve` as a user would, and talks to it."""

import http.client
import json
import re
import subprocess
import tempfile
import time
from functools import cached_property
from pathlib import Path

from support.program import PROGRAM


def wait_until(condition, seconds=60):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.005)
    return value


def events(text):
    """The data of each server-sent event."""
    data = [line.removeprefix("data: ") for line in text.split("\n") if line.startswith("data: ")]
    return [json.loads(each) for each in data if each != "[DONE]"]


def saying(text):
    """A grammar that makes any model say this."""
    return "root ::= " + json.dumps(text, ensure_ascii=False)


class Served:
    """A server on a free port of the loopback address, until the end of a `with` block."""

    def __init__(self, *arguments, launcher=(), **options):
        self.folder = tempfile.TemporaryDirectory()
        with open(Path(self.folder.name) / "log", "w") as log:
            command = [*launcher, PROGRAM, "serve", "--port", 0, "-t", 1, *arguments]
            self.process = subprocess.Popen(list(map(str, command)), stderr=log, **options)
        wait_until(lambda: "Serving at" in self.log or self.process.poll() is not None)
        assert self.process.poll() is None, self.log
        self.port = int(re.search(r"Serving at http://\S+:(\d+)", self.log)[1])
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        try:
            assert self.process.wait(60) == 0, self.log
        finally:
            self.process.kill()
            self.folder.cleanup()

    @property
    def log(self):
        return (Path(self.folder.name) / "log").read_text()

    @cached_property
    def openai(self):
        import openai

        # Strict validation makes the client check each reply against the API's schema.
        return openai.OpenAI(base_url=f"{self.url}/v1", api_key="k", max_retries=0, _strict_response_validation=True)

    @cached_property
    def anthropic(self):
        import anthropic

        return anthropic.Anthropic(base_url=self.url, api_key="k", max_retries=0, _strict_response_validation=True)

    @cached_property
    def ollama(self):
        import ollama

        return ollama.Client(self.url)

    def send(self, path, body=None, method=None, headers=None):
        """The connection, with the reply yet to be read. A body that is not bytes is sent as JSON."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        connection.request(method or ("GET" if body is None else "POST"), path, data, headers or {})
        return connection

    def request(self, *arguments, **options):
        """The reply, with its body as `text`."""
        connection = self.send(*arguments, **options)
        reply = connection.getresponse()
        reply.text = reply.read().decode()
        connection.close()
        return reply

    def json(self, *arguments, status=200, **options):
        reply = self.request(*arguments, **options)
        assert reply.status == status, reply.text
        return json.loads(reply.text)

    def refusal(self, *arguments, status=400, **options):
        """The message of an error, in any dialect."""
        error = self.json(*arguments, status=status, **options)["error"]
        return error if isinstance(error, str) else error["message"]

    def metric(self, name):
        return float(re.search(rf"^\w+:{name} (\S+)$", self.request("/metrics").text, re.MULTILINE)[1])

    def prompt(self, messages, **more):
        return self.json("/apply-template", {"messages": messages, **more})["prompt"]
