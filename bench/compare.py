#!/usr/bin/env python3
"""Time inferrel beside llama.cpp and ik_llama.cpp on the same GGUF files, and print the ratios.

Each peer first tries all its settings, and keeps the best for each test. Then the engines take turns, so that a
drift in the machine's speed meets all alike. A ratio is the median, over the rounds, of the ratio within a round.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Optional

PEER_SETTINGS = {
    "llama.cpp": ["-fa 0", "-fa 1"],
    "ik_llama.cpp": ["", "-rtr 1", "-thp 1", "-rtr 1 -thp 1"],
}


@dataclass(frozen=True)
class Test:
    name: str
    flags: list[str]


@dataclass(frozen=True)
class Result:
    tokens_per_second: float
    peak_bytes: int


def measure(command: list[str], model: Path, test: Test, threads: int, repetitions: int) -> Result:
    arguments = [*command, "-m", str(model), *test.flags, "-t", str(threads), "-r", str(repetitions), "-o", "json"]
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as log:
        _, status, usage = os.wait4(subprocess.Popen(arguments, stdout=output, stderr=log).pid, 0)
        output.seek(0)
        log.seek(0)
        if status != 0:
            sys.exit(f"{' '.join(arguments)} failed:\n{log.read()[-2000:]}")
        text = output.read()
    # ik_llama.cpp writes notes of its own among the JSON.
    rate = json.JSONDecoder().raw_decode(text.split('"avg_ts":')[1].lstrip())[0]
    return Result(rate, usage.ru_maxrss * 1024)


def compare(inferrel: Path, peers: dict[str, Path], model: Path, test: Test, options: argparse.Namespace) -> list[str]:
    def run(command: list[str], repetitions: Optional[int] = None) -> Result:
        return measure(command, model, test, options.threads, repetitions or options.repetitions)

    commands = {"inferrel": [str(inferrel), "bench"]}
    for name, folder in peers.items():
        candidates = [[str(folder / "llama-bench"), *setting.split()] for setting in PEER_SETTINGS[name]]
        commands[name] = max(candidates, key=lambda command: run(command, 1).tokens_per_second)
    rounds = [{name: run(command) for name, command in commands.items()} for _ in range(options.rounds)]

    def median_rate(name: str) -> float:
        return statistics.median(results[name].tokens_per_second for results in rounds)

    row = [model.stem, test.name, f"{median_rate('inferrel'):.1f}"]
    for name in peers:
        ratios = [results["inferrel"].tokens_per_second / results[name].tokens_per_second for results in rounds]
        row.append(f"{median_rate(name):.1f} ({' '.join(commands[name][1:]) or 'defaults'})")
        row.append(f"{statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})")
    peak = max(results["inferrel"].peak_bytes for results in rounds)
    return [*row, f"{peak / 1e6:.0f} of a {model.stat().st_size / 1e6:.0f} MB file"]


def print_row(cells: list[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path, help="GGUF files")
    parser.add_argument("--llama", type=Path, help="the folder that holds llama.cpp's llama-bench")
    parser.add_argument("--ik", type=Path, help="the folder that holds ik_llama.cpp's llama-bench")
    parser.add_argument("--inferrel", type=Path, default=Path(__file__).resolve().parent.parent / "build/inferrel")
    parser.add_argument("-p", "--prompt", type=int, default=512, help="prompt length; 0 skips the test")
    parser.add_argument("-n", "--generate", type=int, default=128, help="tokens to generate; 0 skips the test")
    parser.add_argument("-t", "--threads", type=int, default=os.cpu_count())
    parser.add_argument("-r", "--repetitions", type=int, default=1, help="runs of a test within a turn")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    peers = {name: folder for name, folder in zip(PEER_SETTINGS, [options.llama, options.ik]) if folder}
    if not peers:
        parser.error("give --llama, --ik or both")

    tests = []
    if options.prompt:
        tests.append(Test(f"prompt of {options.prompt}", ["-p", str(options.prompt), "-n", "0"]))
    if options.generate:
        tests.append(Test(f"generate {options.generate}", ["-p", "0", "-n", str(options.generate)]))
    header = ["Model", "Test", "inferrel", *(cell for name in peers for cell in (name, "Ratio")), "Peak MB"]
    print_row(header)
    print_row(["---"] * len(header))
    for model in options.models:
        for test in tests:
            print_row(compare(options.inferrel, peers, model, test, options))


if __name__ == "__main__":
    main()
