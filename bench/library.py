#!/usr/bin/env python3
"""Measure the library: search over a million stored windows, and the memory of indexing against a catalogue's size.

Needs NumPy, and a build with the tests, whose index_probe stores and searches vectors from elsewhere.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
import wave
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

BUILD = Path(__file__).resolve().parent.parent / "build"
QUERIES, TOP = 20, 10


@dataclass(frozen=True)
class Catalogue:
    """A window is a sum of random directions, with these lengths: one for all, its genre's, its song's, its own."""

    name: str
    width: int
    windows_in_song: int
    lengths: tuple[float, float, float, float]


CATALOGUES = [
    Catalogue("Songs in genres", 512, 25, (0.5, 0.6, 0.5, 0.35)),
    Catalogue("One window a file, no structure", 512, 1, (0, 0, 0, 1)),
    Catalogue("Crowded: all cosines over 0.95", 1024, 25, (1, 0.1, 0.1, 0.07)),
]


def songs(catalogue: Catalogue, count: int, seed: int) -> Iterator[Any]:
    """Blocks of unit vectors, [song, window, value]."""
    shared = np.random.default_rng(0)
    common, genres = shared.standard_normal(catalogue.width, "f4"), shared.standard_normal((50, catalogue.width), "f4")
    random = np.random.default_rng(seed)
    step = 10_000 // catalogue.windows_in_song
    for first in range(0, count, step):
        size = min(step, count - first)
        parts = [
            common,
            genres[random.integers(len(genres), size=(size, 1))],
            random.standard_normal((size, 1, catalogue.width), "f4"),
            random.standard_normal((size, catalogue.windows_in_song, catalogue.width), "f4"),
        ]
        block = sum(np.float32(length) * part for length, part in zip(catalogue.lengths, parts))
        yield block / np.linalg.norm(block, axis=2, keepdims=True)


def measure_search(catalogue: Catalogue, options: argparse.Namespace, folder: Path) -> list[str]:
    probe, index = options.build / "tests" / "index_probe", folder / "index"
    queries = next(songs(catalogue, QUERIES, seed=2))[:, 0].copy()
    scores = []
    command = [probe, "put", index, str(catalogue.width), str(catalogue.windows_in_song)]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as writer:
        assert writer.stdin
        for block in songs(catalogue, options.windows // catalogue.windows_in_song, seed=1):
            writer.stdin.write(block.tobytes())
            scores.append((block.reshape(-1, catalogue.width) @ queries.T).reshape(len(block), -1, QUERIES).max(axis=1))
    best = np.argsort(-np.concatenate(scores), axis=0)[:TOP].T

    command = [*options.timed.split(), probe, "search", index, str(TOP)]
    output = subprocess.run(command, input=queries.tobytes(), stdout=subprocess.PIPE, check=True).stdout
    (opening,), *lines = [line.split() for line in output.decode().splitlines()]
    seconds = [float(line[0]) for line in lines]
    recall = statistics.mean(len(set(map(int, line[1:])) & set(row)) / TOP for line, row in zip(lines, best))
    return [
        f"{catalogue.name}, {catalogue.width} values",
        f"{index.stat().st_size / 1e9:.2f} GB",
        f"{float(opening):.2f} s",
        f"{1000 * statistics.median(seconds):.0f} ms",
        f"{1000 * max(seconds):.0f} ms",
        f"{recall:.3f}",
    ]


def measure_indexing(files: int, options: argparse.Namespace, folder: Path) -> list[str]:
    rate = 8000
    random = np.random.default_rng(0)
    for number in range(files):
        (folder / str(number // 100)).mkdir(exist_ok=True)
        with wave.open(str(folder / str(number // 100) / f"{number}.wav"), "wb") as file:
            file.setparams((1, 2, rate, 0, "NONE", ""))
            file.writeframes(random.integers(-8000, 8000, round(options.seconds * rate), "<i2").tobytes())
    command = [options.build / "inferrel", "index", options.model, folder]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    # wait4's peak would count this program's memory, which the child shares until it starts inferrel.
    peak = 0
    while process.poll() is None:
        for kibibytes in re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
            peak = int(kibibytes)
        time.sleep(0.02)
    if process.returncode != 0 or not process.stdout or json.load(process.stdout)["embedded"] != files:
        sys.exit(f"indexing failed; run `inferrel index {options.model} FOLDER` to see why")
    return [f"{files:,}", f"{peak / 1024:.1f} MiB"]


def print_row(cells: list[str]) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=BUILD)
    commands = parser.add_subparsers(dest="command", required=True)
    search = commands.add_parser("search", help="time searches, and compare them with NumPy's in F32")
    search.add_argument("--windows", type=int, default=1_000_000)
    search.add_argument("--timed", default="", help="a command to put before the timed one, such as 'taskset -c 0,1'")
    memory = commands.add_parser("memory", help="index catalogues of noise, and give the peak resident memory")
    memory.add_argument("model")
    memory.add_argument("--files", type=int, nargs="+", default=[100, 1000, 10_000])
    memory.add_argument("--seconds", type=float, default=2, help="of each file")
    options = parser.parse_args()

    searching = options.command == "search"
    names = ["Vectors", "File", "Opening", "Median", "Slowest", "Recall"] if searching else ["Files", "Peak memory"]
    print_row(names)
    print_row(["---"] * len(names))
    for case in CATALOGUES if searching else options.files:
        with tempfile.TemporaryDirectory() as folder:
            measure: Any = measure_search if searching else measure_indexing
            print_row(measure(case, options, Path(folder)))


if __name__ == "__main__":
    main()
