#!/usr/bin/env python3
"""Time the same work through the command, the C interface and the Python package, each as a new process.

Run it with a Python that has the package. They take turns, and must all give the same result. A ratio is the median,
over the rounds, of the ratio within a round.
"""

import argparse
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from serve_client import ROOT, passage

EMBED = """
import sys, inferrel
inferrel.Model(sys.argv[1]).embed(sys.stdin.read().split("\\n")).tofile(sys.argv[2])
"""
CHAT = """
import json, sys, inferrel
for text in inferrel.Model(sys.argv[1]).chat(sys.argv[3], stream=True, **json.loads(sys.argv[2])):
    print(text, end="", flush=True)
print()
"""
PROMPT = "Tell a long story about a lighthouse."

Command = Sequence[object]


def sentences(count: int, most_words: int) -> list[str]:
    chance = random.Random(0)
    return [passage(chance, chance.randint(4, most_words)) for _ in range(count)]


def timed(command: Command, text: str = "") -> tuple[float, bytes]:
    start = time.perf_counter()
    done = subprocess.run(list(map(str, command)), input=text.encode(), stdout=subprocess.PIPE, check=True)
    return time.perf_counter() - start, done.stdout


class Faces:
    def __init__(self, build: Path, work: Path) -> None:
        self.command, self.c, self.output = build.resolve() / "inferrel", work / "bindings", work / "vectors.npy"
        flags = [f"-I{ROOT}/include", f"-L{build}", f"-Wl,-rpath,{build.resolve()}", "-linferrel"]
        subprocess.run(["cc", "-O2", Path(__file__).with_suffix(".c"), "-o", self.c, *flags], check=True)

    def idle(self, imports: str) -> list[float]:
        """The seconds that each takes to start and to end."""
        commands: list[Command] = [[self.command, "--version"], [self.c], [sys.executable, "-c", f"import {imports}"]]
        return [timed(command)[0] for command in commands]

    def embed(self, model: Path, texts: list[str], order: list[int]) -> list[float]:
        commands: list[Command] = [
            [self.command, "embed", model, "-o", self.output],
            [self.c, "embed", model, self.output],
            [sys.executable, "-c", EMBED, model, self.output],
        ]
        runs = {face: (timed(commands[face], "\n".join(texts))[0], self.output.read_bytes()) for face in order}
        assert runs[1][1] == runs[2][1] and runs[0][1].endswith(runs[1][1])
        return [runs[face][0] for face in sorted(order)]

    def chat(self, model: Path, tokens: int, order: list[int]) -> list[float]:
        options = json.dumps({"max_tokens": tokens, "seed": 1, "ignore_eos": True})
        commands: list[Command] = [
            [self.command, "run", model, "-p", PROMPT, "-n", tokens, "--seed", 1, "--ignore-eos"],
            [self.c, "chat", model, options, PROMPT],
            [sys.executable, "-c", CHAT, model, options, PROMPT],
        ]
        runs = {face: timed(commands[face]) for face in order}
        assert runs[0][1] == runs[1][1] == runs[2][1]
        return [runs[face][0] for face in sorted(order)]


def compare(faces: Faces, work: Callable[[list[int]], list[float]], imports: str, rounds: int) -> None:
    whole, idle = [], []
    for number in range(rounds):
        whole.append(work([(number + place) % 3 for place in range(3)]))
        idle.append(faces.idle(imports))
    starts = [statistics.median(times) for times in zip(*idle)]
    for face, name in enumerate(["command", "C", "Python"]):
        seconds = statistics.median(each[face] for each in whole)
        ratio = statistics.median(each[face] / each[0] for each in whole)
        net = sorted((each[face] - starts[face]) / (each[0] - starts[0]) for each in whole)
        print(
            f"{name}: {seconds:.3f} s, {ratio:.3f}x; without its start of {starts[face]:.3f} s, "
            f"{statistics.median(net):.3f}x (middle half {net[rounds // 4]:.3f} to {net[-1 - rounds // 4]:.3f})"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["embed", "chat"])
    parser.add_argument("model", type=Path)
    parser.add_argument("count", type=int, help="texts to embed, or tokens to generate, in each run")
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        faces = Faces(arguments.build, Path(folder))
        if arguments.task == "embed":
            texts = sentences(arguments.count, 8)
            compare(
                faces, lambda order: faces.embed(arguments.model, texts, order), "inferrel, numpy", arguments.rounds
            )
        else:
            compare(
                faces, lambda order: faces.chat(arguments.model, arguments.count, order), "inferrel", arguments.rounds
            )


if __name__ == "__main__":
    main()
