#!/usr/bin/env python3
"""Put `inferrel serve` under mixed load with cancels, and check every answer, its memory and its exit.

The right answers come first, one at a time, from a server with neither a cache nor speculation. Other flags go to the
server under load. The exit status is 1 for an error, a wrong answer, or memory that grows over the second half.
"""

import argparse
import functools
import random
import re
import statistics
import sys
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

from serve_client import CHAT, ROOT, Server, passage, serving, user

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}, "s": {"type": "string"}}, "required": ["n", "s"]}
LARGEST_GROWTH = 1.05

# For each way to ask, its route and the text in one line of its reply.
DIALECTS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "whole": (CHAT, lambda line: line["choices"][0]["message"]["content"]),
    "streamed": (CHAT, lambda line: line["choices"][0]["delta"].get("content")),
    "anthropic": ("/v1/messages", lambda line: line.get("delta", {}).get("text")),
    "responses": ("/v1/responses", lambda line: line.get("delta")),
    "ollama": ("/api/chat", lambda line: line["message"]["content"]),
}


def chat_body(number: int) -> dict[str, Any]:
    """Chats come in families that share their first turns, so that the cache has something to find."""
    family, own = random.Random(number % 12), random.Random(1000 + number)
    messages = [*user(passage(family, family.randrange(5, 150))), {"role": "assistant", "content": passage(family, 9)}]
    messages += user(passage(own, own.randrange(1, 80)))
    settings = {"max_tokens": own.randrange(1, 100), "seed": number, "temperature": own.choice([0, 0.3, 0.9])}
    options = {**settings, "json_schema": SCHEMA} if number % 5 == 0 else settings
    return {"model": "chat", "messages": messages, "input": messages, **options, "options": options}


def ask(server: Server, dialect: str, number: int) -> str:
    path, text_of = DIALECTS[dialect]
    lines = server.lines(path, {**chat_body(number), "stream": dialect != "whole"})
    return "".join(text_of(line) or "" for line in lines)


def embedding_body(number: int) -> dict[str, Any]:
    chance = random.Random(number)
    texts = [passage(chance, chance.randrange(1, 20)) for _ in range(chance.randrange(1, 9))]
    return {"model": "encoder", "input": texts, "encoding_format": "base64"}


def embed(server: Server, number: int) -> Any:
    return server.lines("/v1/embeddings", embedding_body(number))[0]["data"]


def cancel(server: Server, chance: random.Random, number: int) -> None:
    endless = {**chat_body(number), "max_tokens": -1, "ignore_eos": True, "json_schema": None}
    path, body = chance.choice([(CHAT, endless)] * 4 + [("/v1/embeddings", embedding_body(number))])
    with closing(server.send(path, {**body, "stream": chance.random() < 0.5})):
        time.sleep(chance.uniform(0, 0.05))


def client(server: Server, options: argparse.Namespace, expected: dict[str, list[Any]], seed: int) -> Counter[str]:
    chance = random.Random(seed)
    counts: Counter[str] = Counter()
    end = time.monotonic() + options.seconds
    while time.monotonic() < end:
        kind = chance.choice([*DIALECTS, "embeddings", "cancel", "cancel", "status"])
        number = chance.randrange(options.requests)
        if kind == "cancel":
            cancel(server, chance, number)
        elif kind == "status":
            server.lines(chance.choice(["/health", "/metrics", "/v1/models", "/api/ps", "/props?model=chat"]))
            if options.unload and chance.random() < 0.3:
                server.lines("/api/generate", {"model": chance.choice(list(expected)), "keep_alive": 0})
        elif kind == "embeddings":
            counts["WRONG"] += embed(server, number) != expected["encoder"][number]
        else:
            counts["WRONG"] += ask(server, kind, number) != expected["chat"][number]
        counts[kind] += 1
        # Clients pause until the same moments, so that their requests overlap even when they are few.
        time.sleep(-time.monotonic() % options.period)
    return counts


def resident_mebibytes(server: Server) -> float:
    return int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[0]) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--chat", type=Path, required=True, help="a chat model that does not think")
    parser.add_argument("--encoder", type=Path, required=True, help="an embedding model")
    parser.add_argument("--inferrel", type=Path, default=ROOT / "build/inferrel")
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--clients", type=int, default=8)
    parser.add_argument("--period", type=float, default=0.5, help="seconds between a client's requests, at least")
    parser.add_argument("--requests", type=int, default=120, help="how many different ones there are")
    parser.add_argument("--unload", action="store_true", help="also unload the models now and then")
    options, flags = parser.parse_known_args()

    command = [options.inferrel, "serve", options.chat, options.encoder, "-a", "chat", "-a", "encoder", "--metrics"]
    with serving([*command, "--no-cache-prompt", "--no-speculation"]) as server:
        numbers = range(options.requests)
        expected = {"chat": [ask(server, "whole", n) for n in numbers], "encoder": [embed(server, n) for n in numbers]}

    with serving([*command, "--shutdown-timeout", 1, *flags]) as server, ThreadPoolExecutor(options.clients) as pool:
        results = pool.map(functools.partial(client, server, options, expected), range(options.clients))
        samples = []
        for _ in range(100):
            time.sleep(options.seconds / 100)
            samples.append(resident_mebibytes(server))
        counts = sum(results, Counter[str]())
        with closing(
            server.send(CHAT, {"model": "chat", "messages": user("x"), "ignore_eos": True, "stream": True})
        ) as last:
            stream = last.getresponse()
            server.process.terminate()
            ending = stream.read().decode().splitlines()[-2]
        status = server.process.wait()
        log = server.log.read_text()

    tenths = [statistics.median(samples[start : start + 10]) for start in range(0, 100, 10)]
    print(f"Requests: {dict(counts)}\nWrong answers: {counts['WRONG']}")
    print("Resident MiB in each tenth:", " ".join(f"{size:.1f}" for size in tenths))
    print(f"After SIGTERM: exit status {status}, and the open stream ended with {ending}")
    if status != 0:
        print(log[max(0, log.find("WARNING")) :][:20000])
    grows = not options.unload and tenths[-1] > LARGEST_GROWTH * tenths[4]
    sys.exit(1 if counts["WRONG"] or status != 0 or grows else 0)


if __name__ == "__main__":
    main()
