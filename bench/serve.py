#!/usr/bin/env python3
"""Time `inferrel serve` beside llama-server on the same GGUF files, through HTTP, and print the ratios.

llama-server first tries all its settings, and keeps the best for each test. Then the servers take turns, each started
afresh so that nothing is cached. A ratio is the median, over the rounds, of the ratio within a round.
"""

import argparse
import os
import random
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from serve_client import CHAT, ROOT, Server, passage, serving, user

Test = Callable[[Server], float]

ATTENTION = ["-fa on", "-fa off"]
SPECULATION = ["--spec-type ngram-mod", "--spec-type ngram-simple", "--spec-type ngram-map-k"]

SOURCE = '''def summarize(path, limit):
    """Count the words of a file."""
    counts = {}
    with open(path) as handle:
        for line in handle:
            for word in line.split():
                counts[word] = counts.get(word, 0) + 1
    ranked = sorted(counts.items(), key=lambda pair: pair[1])
    total = sum(counts.values())
    for word, count in ranked[:limit]:
        print(word, count / total)
    return total
'''
EDITS = [
    *(f"Rename `{old}` to `{new}`" for old, new in [("counts", "tally"), ("handle", "stream"), ("limit", "top")]),
    "Sort in descending order",
    "Make each word lower case",
    *(f"Rename `{old}` to `{new}`" for old, new in [("ranked", "best"), ("total", "size"), ("summarize", "report")]),
    "Open the file as UTF-8",
    "Return 0 if the file is empty",
]


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def generated(server: Server, body: dict[str, Any]) -> int:
    return int(server.lines(CHAT, body)[-1]["usage"]["completion_tokens"])


def many_clients(server: Server) -> float:
    """Tokens a second in all, when 16 clients each stream 96 after a short question of their own."""

    def client(number: int) -> int:
        question = user(f"Write a story about this: {passage(random.Random(number), 6)}")
        settings = {"max_tokens": 96, "ignore_eos": True, "temperature": 0.8, "top_k": 40, "seed": number}
        return generated(
            server, {"messages": question, **settings, "stream": True, "stream_options": {"include_usage": True}}
        )

    with ThreadPoolExecutor(16) as pool:
        seconds, tokens = timed(lambda: sum(pool.map(client, range(16))))
    return float(tokens / seconds)


def editing(server: Server) -> float:
    """Tokens of the answers over the time of the whole conversation, since two engines' answers may differ."""
    messages: list[dict[str, str]] = []
    tokens = 0
    start = time.perf_counter()
    for edit in EDITS:
        shown = "" if messages else f"```python\n{SOURCE}```\n"
        messages += user(f"{shown}{edit}, and write the whole file again.")
        reply = server.lines(CHAT, {"messages": messages, "temperature": 0, "max_tokens": 160})[0]
        messages.append({"role": "assistant", "content": reply["choices"][0]["message"]["content"]})
        tokens += reply["usage"]["completion_tokens"]
    return tokens / (time.perf_counter() - start)


def embeddings(server: Server) -> float:
    """Texts a second, from 8 clients whose requests have 8 texts of 4 to 128 words."""
    chance = random.Random(0)
    requests = [[passage(chance, round(2 ** chance.uniform(2, 7))) for _ in range(8)] for _ in range(64)]

    def client(texts: list[str]) -> int:
        return len(server.lines("/v1/embeddings", {"input": texts, "encoding_format": "base64"})[0]["data"])

    with ThreadPoolExecutor(8) as pool:
        seconds, count = timed(lambda: sum(pool.map(client, requests)))
    return float(count / seconds)


def cached_prompt(server: Server) -> str:
    tokens = server.lines("/tokenize", {"content": passage(random.Random(0), 4000)})[0]["tokens"][:3970]
    messages = user(server.lines("/detokenize", {"tokens": tokens})[0]["content"])

    def seconds_for(count: int) -> float:
        return timed(lambda: generated(server, {"messages": messages, "max_tokens": count, "ignore_eos": True}))[0]

    cold = seconds_for(1)
    pairs = [(seconds_for(1), seconds_for(9)) for _ in range(7)]
    first = statistics.median(one for one, _ in pairs)
    token = statistics.median(nine - one for one, nine in pairs) / 8
    return f"{first * 1e3:.1f} ms, the time of {first / token:.1f} tokens; {cold:.1f} s cold"


def schema_cost(server: Server) -> str:
    """Each schema is new, so the time to compile it counts."""

    def cost(number: int) -> float:
        person = {"name": {"type": "string"}, "age": {"type": "integer"}, "job": {"enum": ["cook", "pilot", "nurse"]}}
        item = {"type": "object", "properties": person, "required": list(person), "additionalProperties": False}
        people = {f"people{number}": {"type": "array", "items": item, "minItems": 30}}
        schema = {"type": "object", "properties": people, "required": list(people), "additionalProperties": False}
        body = {"messages": user("List thirty people in JSON."), "max_tokens": 128, "seed": number}
        form = {"type": "json_schema", "json_schema": {"name": "people", "schema": schema}}
        free = timed(lambda: generated(server, {**body, "ignore_eos": True}))
        bound = timed(lambda: generated(server, {**body, "response_format": form}))
        return float(bound[0] / bound[1] / (free[0] / free[1]) - 1)

    costs = [cost(number) for number in range(6)][1:]
    return f"{statistics.median(costs):+.1%} ({min(costs):+.1%} to {max(costs):+.1%})"


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


class Bench:
    def __init__(self, options: argparse.Namespace, model: Path) -> None:
        self.rounds: int = options.rounds
        self.model = model
        self.ours = [options.inferrel, "serve", "-m", model, "-t", options.threads]
        self.theirs = [options.llama / "llama-server", "-m", model, "-t", options.threads]

    def run_theirs(self, test: Test, settings: str) -> float:
        with serving([*self.theirs, *settings.split()]) as server:
            return test(server)

    def best(self, test: Test, candidates: Sequence[str]) -> str:
        return max(candidates, key=lambda settings: self.run_theirs(test, settings))

    def compare(self, name: str, test: Test, *rivals: str) -> None:
        ours = []
        theirs: dict[str, list[float]] = {settings: [] for settings in rivals}
        for _ in range(self.rounds):
            with serving(self.ours) as server:
                ours.append(test(server))
            for settings, rates in theirs.items():
                rates.append(self.run_theirs(test, settings))
        for settings, rates in theirs.items():
            ratios = [our / their for our, their in zip(ours, rates)]
            print_row(
                f"{name}, {self.model.stem}",
                f"{statistics.median(ours):.0f}",
                f"{statistics.median(rates):.0f} ({settings or 'defaults'})",
                f"{statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})",
            )

    def describe(self, name: str, test: Callable[[Server], str]) -> None:
        """Without speculation, which would blur the time of one token."""
        cells = []
        for command in (self.ours, self.theirs):
            with serving([*command, "--spec-type", "none"]) as server:
                cells.append(test(server))
        print_row(f"{name}, {self.model.stem}", *cells, "")


def main() -> None:
    tests = ["clients", "editing", "embeddings", "cached", "schema"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--chat", type=Path, action="append", default=[], help="a chat model; may be repeated")
    parser.add_argument("--encoder", type=Path, action="append", default=[], help="an embedding model; the same")
    parser.add_argument("--llama", type=Path, required=True, help="the folder that holds llama-server")
    parser.add_argument("--inferrel", type=Path, default=ROOT / "build/inferrel")
    parser.add_argument("--tests", nargs="+", choices=tests, default=tests)
    parser.add_argument("-t", "--threads", type=int, default=os.cpu_count())
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    print_row("Test", "inferrel", "llama-server", "Ratio")
    print_row(*["---"] * 4)
    for bench in (Bench(options, model) for model in options.chat):
        if "clients" in options.tests:
            candidates = [f"-np 16 -c 4096 {each}" for each in ATTENTION]
            bench.compare("16 clients, tokens a second", many_clients, bench.best(many_clients, candidates))
        if "editing" in options.tests:
            bench.compare("Ten edits, tokens a second", editing, "", bench.best(editing, SPECULATION))
        if "cached" in options.tests:
            bench.describe("A cached prompt of 4,000 tokens", cached_prompt)
        if "schema" in options.tests:
            bench.describe("Time added by a JSON schema", schema_cost)
    for bench in (Bench(options, model) for model in options.encoder if "embeddings" in options.tests):
        candidates = [f"--embeddings -np {slots} -c {512 * slots} {each}" for slots in (4, 16) for each in ATTENTION]
        bench.compare("Embeddings a second", embeddings, bench.best(embeddings, candidates))


if __name__ == "__main__":
    main()
