"""Starts a server on loopback and talks to it, for serve.py and serve_soak.py."""

import http.client
import json
import random
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
CHAT = "/v1/chat/completions"
WORDS = (ROOT / "docs/design.md").read_text(encoding="utf-8").split()


def passage(chance: random.Random, words: int) -> str:
    """Prose in runs of a dozen words, so that two passages are hardly ever the same."""
    starts = [chance.randrange(len(WORDS) - 12) for _ in range(words // 12 + 1)]
    return " ".join([word for start in starts for word in WORDS[start : start + 12]][:words])


def user(text: str) -> list[dict[str, str]]:
    return [{"role": "user", "content": text}]


@dataclass
class Server:
    process: "subprocess.Popen[bytes]"
    port: int
    log: Path

    def send(self, path: str, body: Any = None) -> http.client.HTTPConnection:
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=600)
        connection.request("GET" if body is None else "POST", path, None if body is None else json.dumps(body).encode())
        return connection

    def lines(self, path: str, body: Any = None) -> list[Any]:
        """The reply, or each event of a stream."""
        with closing(self.send(path, body)) as connection:
            reply = connection.getresponse()
            text = reply.read().decode()
        found = [json.loads(line) for each in text.split("\n") if (line := each.removeprefix("data: ")).startswith("{")]
        if reply.status != 200 or any(line.get("error") for line in found):
            raise http.client.HTTPException(f"{path} answered {reply.status}: {text[-500:]}")
        return found

    def is_ready(self) -> bool:
        with suppress(ConnectionError, http.client.HTTPException):
            return bool(self.lines("/health"))
        return False


@contextmanager
def serving(command: Sequence[object]) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen([*map(str, command), "--port", str(port)], stdout=log, stderr=log)
        server = Server(process, port, Path(log.name))
        try:
            while not server.is_ready():
                if process.poll() is not None:
                    sys.exit(f"{' '.join(map(str, command))} failed:\n{server.log.read_text()[-2000:]}")
                time.sleep(0.05)
            yield server
        finally:
            process.terminate()
            process.wait()
