#!/usr/bin/env python3
"""Time inferrel beside llama.cpp's CUDA build on the same GGUF files, and beside the GPU's measured limits.

llama.cpp first tries all its settings, and keeps the best for each test. Then the engines take turns. A ratio is the
median, over the rounds, of the ratio within a round. It needs PyTorch, to measure the limits, and the gguf package.
"""

import argparse
import json
import math
import re
import statistics
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import gguf
import torch

PROMPT = 2048
GENERATED = 128
STREAMS = 32


@dataclass(frozen=True)
class Limits:
    bytes_per_second: float
    multiply_adds_per_second: float


@dataclass(frozen=True)
class Test:
    name: str
    tokens: int  # evaluated at once
    ours: str
    peer: str
    peer_settings: list[str]


TESTS = [
    Test(
        "generate", 1, f"-p 0 -n {GENERATED} -r 3", f"llama-bench -p 0 -n {GENERATED} -r 3 -o json", ["-fa 1", "-fa 0"]
    ),
    Test(
        f"prompt of {PROMPT}",
        PROMPT,
        f"-p {PROMPT} -n 0 -r 3",
        f"llama-bench -p {PROMPT} -n 0 -r 3 -o json -fa 1",
        [f"-ub {PROMPT}", "-ub 512"],
    ),
    # The peer's tool has no repetitions, so its first run warms it up.
    Test(
        f"{STREAMS} streams",
        STREAMS,
        f"-p 0 -n {GENERATED} -r 1 --streams {STREAMS}",
        f"llama-batched-bench -c 8192 -npp 1 -ntg 16,{GENERATED} -npl {STREAMS} --output-format jsonl -fa on",
        ["", "-kvu"],
    ),
]


def shortest_time(work: Callable[[], object]) -> float:
    times = []
    for _ in range(20):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        work()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) / 1000)
    return float(min(times))


def measure_limits() -> Limits:
    source = torch.rand(1 << 30, device="cuda")
    target = torch.empty_like(source)
    read = source.nbytes / shortest_time(source.sum)
    copied = 2 * source.nbytes / shortest_time(lambda: target.copy_(source))
    square = torch.randn(8192, 8192, device="cuda", dtype=torch.float16)
    return Limits(max(read, copied), len(square) ** 3 / shortest_time(lambda: square @ square))


def output_of(command: list[str]) -> str:
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{result.stderr[-2000:]}")
    return result.stdout


def rate_of(command: list[str]) -> float:
    return float(re.findall(r'"(?:avg_ts|speed_tg)":\s*([\d.e+]+)', output_of(command))[-1])


def limit_of(inferrel: Path, model: Path, test: Test, limits: Limits) -> float:
    """Tokens a second, counting the weights alone: their bytes, or their products, whichever take longer."""
    report = json.loads(output_of([str(inferrel), "inspect", str(model), "--tensors", "--json"]))
    tensors = {tensor["name"]: tensor for tensor in report["tensors"]}
    output = "output.weight" if "output.weight" in tensors else "token_embd.weight"
    size = products = 0.0
    for name, tensor in tensors.items():
        if name == "token_embd.weight" != output:
            continue
        share = report["expert_used_count"] / report["expert_count"] if "_exps" in name else 1
        block_values, block_bytes = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[tensor["type"]]]
        values = math.prod(tensor["shape"])
        size += values / block_values * block_bytes * (1 - (1 - share) ** test.tokens)
        products += values * share * (1 if name == output and test.tokens == PROMPT else test.tokens)
    return test.tokens / max(size / limits.bytes_per_second, products / limits.multiply_adds_per_second)


def print_row(cells: list[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def compare(model: Path, test: Test, limits: Limits, options: argparse.Namespace) -> list[str]:
    def peer_rate(setting: str) -> float:
        tool, *flags = f"{test.peer} {setting} -ngl 99".split()
        return rate_of([str(options.llama / tool), "-m", str(model), *flags])

    ours = [str(options.inferrel), "bench", str(model), "--device", "cuda:0", "-o", "json", *test.ours.split()]
    tried = {setting: peer_rate(setting) for setting in test.peer_settings}
    best = max(tried, key=lambda setting: tried[setting])
    rounds = [(rate_of(ours), peer_rate(best) if index else tried[best]) for index in range(options.rounds)]
    our_rate, their_rate = map(statistics.median, zip(*rounds))
    ratio = statistics.median(mine / theirs for mine, theirs in rounds)
    share = our_rate / limit_of(options.inferrel, model, test, limits)
    return [
        model.stem,
        test.name,
        f"{our_rate:.0f}",
        f"{their_rate:.0f} ({best or 'defaults'})",
        f"{ratio:.2f}x",
        f"{share:.0%}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path, help="GGUF files")
    parser.add_argument(
        "--llama", type=Path, required=True, help="the folder that holds llama-bench and llama-batched-bench"
    )
    parser.add_argument("--inferrel", type=Path, default=Path(__file__).resolve().parent.parent / "build/inferrel")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", help="run only the tests whose names contain this")
    options = parser.parse_args()

    limits = measure_limits()
    print(
        f"{torch.cuda.get_device_name()}: {limits.bytes_per_second / 1e9:.0f} GB/s,"
        f" {limits.multiply_adds_per_second / 1e12:.0f} T multiply-adds a second in F16\n"
    )
    header = ["Model", "Test", "inferrel", "llama.cpp", "Ratio", "Share of the limit"]
    print_row(header)
    print_row(["---"] * len(header))
    for model in options.models:
        for test in TESTS:
            if options.only in test.name:
                print_row(compare(model, test, limits, options))


if __name__ == "__main__":
    main()
