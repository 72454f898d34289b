#!/usr/bin/env python3
"""Time what schemas and tools add to generation, through `inferrel serve`.

Each constrained request is paired with a free one that has the same prompt and generates as many tokens, and the two
take turns to go first. The prompt is cached and speculation is off, so only the constraint differs. Every schema is
new to the server, so the time to compile it counts.
"""

import argparse
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from serve_client import CHAT, ROOT, Server, serving, user

Body = dict[str, Any]


def record(**properties: Body) -> Body:
    return {"type": "object", "properties": properties, "required": list(properties)}


PERSON = record(
    name={"type": "string", "maxLength": 24},
    age={"type": "integer", "minimum": 0, "maximum": 120},
    job={"enum": ["cook", "pilot", "nurse"]},
    born={"type": "string", "format": "date"},
)


def people(number: int) -> Body:
    return {"json_schema": record(**{f"people{number}": {"type": "array", "items": PERSON, "minItems": 30}})}


def story(number: int) -> Body:
    return {"json_schema": record(**{f"story{number}": {"type": "string", "minLength": 2000}})}


def tools(_: int) -> Body:
    """As an agent does, it sends the same tools each time."""
    functions = [{"name": f"add_{name}", "parameters": PERSON} for name in ["friend", "guest", "pupil", "member"]]
    return {"tools": [{"type": "function", "function": each} for each in functions]}


TESTS: dict[str, tuple[str, Callable[[int], Body]]] = {
    "records": ("List thirty people in JSON.", people),
    "text": ("Write a long story in JSON.", story),
    "tools": ("Write a long story.", tools),
}


def timed(server: Server, path: str, body: Body) -> tuple[float, int]:
    start = time.perf_counter()
    reply = server.lines(path, body)[0]
    return time.perf_counter() - start, reply["usage"]["completion_tokens"]


def cost(server: Server, test: str, number: int, tokens: int) -> tuple[float, float]:
    """Seconds for a token, free and constrained."""
    question, constraint = TESTS[test]
    settings = {"max_tokens": tokens, "seed": number, "ignore_eos": True}
    chat = {"messages": user(question), **constraint(number)}
    free = {"prompt": server.lines("/apply-template", chat)[0]["prompt"], **settings}
    timed(server, "/v1/completions", {**free, "max_tokens": 1})
    requests = [("/v1/completions", free), (CHAT, {**chat, **settings})]
    order = -1 if number % 2 else 1
    without, within = [timed(server, *request) for request in requests[::order]][::order]
    return without[0] / without[1], within[0] / within[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", type=Path, nargs="+", help="chat models")
    parser.add_argument("--inferrel", type=Path, default=ROOT / "build/inferrel")
    parser.add_argument("--tests", nargs="+", choices=list(TESTS), default=list(TESTS))
    parser.add_argument("-t", "--threads", type=int, default=os.cpu_count())
    parser.add_argument("-n", "--tokens", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()

    print("| Model | Test | Free, ms a token | Added: median (range) |\n|---|---|---|---|")
    for model in options.models:
        command = [options.inferrel, "serve", "-m", model, "-t", options.threads, "-c", 4096, "--spec-type", "none"]
        with serving(command) as server:
            cost(server, "records", options.rounds, 1)  # the first constraint also sorts the vocabulary
            for test in options.tests:
                pairs = [cost(server, test, number, options.tokens) for number in range(options.rounds)]
                added = [within / without - 1 for without, within in pairs]
                token = statistics.median(without for without, _ in pairs)
                print(
                    f"| {model.stem} | {test} | {token * 1e3:.1f} "
                    f"| {statistics.median(added):+.1%} ({min(added):+.1%} to {max(added):+.1%}) |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
