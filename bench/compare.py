#!/usr/bin/env python3
"""Time inferrel beside llama.cpp and ik_llama.cpp on the same GGUF files, and print the ratios as JSON lines.

The engines take turns, so that a drift in the machine's speed meets all alike. In the first round each peer tries all
its settings, and it keeps the best for each test. A ratio is the median, over the rounds, of inferrel's rate over the
faster peer's in that round. chart.py makes a table and a chart of the lines.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Optional

PEER_SETTINGS = {
    "llama.cpp": ["-fa 1", "-fa 0"],
    "ik_llama.cpp": ["-thp 1", "-rtr 1 -thp 1", "", "-rtr 1"],
}


@dataclass(frozen=True)
class Test:
    """As `inferrel bench` names it: pp512, tg128, tg32@4096 at a depth, or tg32x16 with streams. Or else `start`."""

    name: str
    prompt: int = 0
    generation: int = 0
    depth: int = 0
    streams: int = 1


def parse_test(name: str) -> Test:
    if name == "start":
        return Test(name, prompt=1)
    parts = re.fullmatch(r"(?:pp(\d+)|tg(\d+))(?:@(\d+))?(?:x(\d+))?", name)
    if not parts:
        raise argparse.ArgumentTypeError(Test.__doc__)
    prompt, generation, depth, streams = (int(part or 0) for part in parts.groups())
    return Test(name, prompt, generation, depth, streams or 1)


@dataclass(frozen=True)
class Result:
    rate: float  # tokens a second; for `start`, whole runs a second
    peak_bytes: int
    limit: Optional[float]


def command_for(engine: str, folder: Path, test: Test, repetitions: int) -> list[object]:
    sizes = ["-p", test.prompt, "-n", test.generation]
    if engine == "inferrel" and test.name == "start":
        return [folder / "inferrel", "run", "--raw", "-p", "a", "-n", 1, "-c", 512]
    if engine == "inferrel":
        return [folder / "inferrel", "bench", *sizes, "-d", test.depth, "--streams", test.streams, "-r", repetitions]
    if test.streams > 1:
        room = max(512, test.streams * (test.generation + 2))
        return [folder / "llama-batched-bench", "-c", room, "-npp", 1, "-ntg", test.generation, "-npl", test.streams]
    if engine == "ik_llama.cpp":
        sizes = ["-p", 0, "-n", 0, "-gp", f"{test.depth},{test.generation}"] if test.depth else sizes
        return [folder / "llama-bench", *sizes, "-r", repetitions, "-w", int(test.name != "start")]
    # It would warm up with the whole prompt, and a long one needs no warming.
    warming = ["--no-warmup"] if test.name == "start" or test.prompt > 512 else []
    return [folder / "llama-bench", *sizes, "-d", test.depth, "-r", repetitions, *warming]


def measure(command: list[object], setting: str, test: Test) -> Result:
    is_batched = str(command[0]).endswith("batched-bench")
    if is_batched:
        setting = setting.replace("-rtr 1", "-rtr").replace("-thp 1", "-thp")
    arguments = [*map(str, command), *setting.split(), *([] if is_batched or "run" in command else ["-o", "json"])]
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        started = time.perf_counter()
        process = subprocess.Popen(arguments, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        output.seek(0)
        text = output.read()
    if status != 0:
        sys.exit(f"{' '.join(arguments)} failed:\n{text[-2000:]}")

    def field(name: str) -> Optional[float]:
        found = re.search(rf'"{name}":\s*([\d.e+]+)', text)  # the peers write notes of their own among the JSON
        return float(found[1]) if found else None

    if is_batched:
        rate = float([line for line in text.splitlines() if line.startswith("|")][-1].split("|")[8])
    else:
        rate = 1 / seconds if test.name == "start" else field("avg_ts") or 0
    return Result(rate, usage.ru_maxrss * 1024, field("limit_ts"))


def compare(folders: dict[str, Path], model: Path, test: Test, options: argparse.Namespace) -> dict[str, object]:
    def run(engine: str, setting: str) -> Result:
        command = command_for(engine, folders[engine], test, 1 if test.name == "start" else options.repetitions)
        return measure([*command, "-m", model, "-t", options.threads], setting, test)

    peers = [engine for engine in folders if engine != "inferrel"]
    settings = {"inferrel": ""}
    profiled = "" if test.name == "start" else "--profile"
    rounds = [{"inferrel": run("inferrel", profiled)}]
    for peer in peers:
        tried = {setting: run(peer, setting) for setting in PEER_SETTINGS[peer][: options.settings]}
        settings[peer], rounds[0][peer] = max(tried.items(), key=lambda entry: entry[1].rate)
    # A peer this far behind the other will not be the faster in any round.
    fastest = max(rounds[0][peer].rate for peer in peers)
    rivals = [peer for peer in peers if rounds[0][peer].rate > 0.7 * fastest]
    for index in range(2, options.rounds + 1):
        # The last round shows the memory that is needed without a profile.
        settings["inferrel"] = profiled if index < options.rounds else ""
        rounds.append({engine: run(engine, settings[engine]) for engine in ["inferrel", *rivals]})

    ratios = [results["inferrel"].rate / max(results[peer].rate for peer in rivals) for results in rounds]
    return {
        "model": model.stem,
        "test": test.name,
        "rates": {name: statistics.median(each[name].rate for each in rounds if name in each) for name in folders},
        "settings": settings,
        "ratio": statistics.median(ratios),
        "ratios": ratios,
        "limit": max(results["inferrel"].limit or 0 for results in rounds),
        "peak_bytes": rounds[-1]["inferrel"].peak_bytes,
        "file_bytes": model.stat().st_size,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path, help="GGUF files")
    parser.add_argument(
        "--tests", nargs="+", type=parse_test, default=map(parse_test, ["pp512", "tg128"]), help=Test.__doc__
    )
    parser.add_argument("--llama", type=Path, help="the folder that holds llama.cpp's llama-bench")
    parser.add_argument("--ik", type=Path, help="the folder that holds ik_llama.cpp's llama-bench")
    parser.add_argument("--inferrel", type=Path, default=Path(__file__).resolve().parent.parent / "build")
    parser.add_argument("-t", "--threads", type=int, default=os.cpu_count())
    parser.add_argument("-r", "--repetitions", type=int, default=1, help="runs of a test within a turn")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--settings", type=int, help="try only so many of each peer's settings, the likeliest first")
    options = parser.parse_args()
    peers = {name: folder for name, folder in zip(PEER_SETTINGS, [options.llama, options.ik]) if folder}
    if not peers:
        parser.error("give --llama, --ik or both")
    tests = list(options.tests)
    for model in options.models:
        for test in tests:
            print(json.dumps(compare({"inferrel": options.inferrel, **peers}, model, test, options)), flush=True)


if __name__ == "__main__":
    main()
