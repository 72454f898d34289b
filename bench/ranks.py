#!/usr/bin/env python3
"""Time two ranks of one core each, on the hosts of scripts/two-hosts, beside one process with the same two cores.

They take turns, so that a drift in the machine's speed meets both alike. A ratio is the median, over the rounds, of the
ratio within a round. Further arguments go to `inferrel bench`.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

TWO_HOSTS = str(Path(__file__).resolve().parent.parent / "scripts" / "two-hosts")


def rates(command: list[str]) -> dict[str, float]:
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{result.stderr}")
    print(result.stderr, end="", file=sys.stderr)
    return {
        f"pp{test['n_prompt']}" if test["n_prompt"] else f"tg{test['n_gen']} x {test['n_streams']}": test["avg_ts"]
        for test in json.loads(result.stdout)
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("program")
    parser.add_argument("model")
    parser.add_argument("--rounds", type=int, default=3)
    options, flags = parser.parse_known_args()
    bench = [os.path.abspath(options.program), "bench", os.path.abspath(options.model), "-r", "1", "-o", "json", *flags]
    first, second = sorted(os.sched_getaffinity(0))[:2]

    def on(cores: str, threads: int) -> list[str]:
        return ["taskset", "-c", cores, *bench, "-t", str(threads)]

    split = [TWO_HOSTS, "-n", "1", *on(str(first), 1), ":", "-n", "1", *on(str(second), 1)]
    rounds = [(rates(on(f"{first},{second}", 2)), rates(split)) for _ in range(options.rounds)]
    print("| Test | One process | Two ranks | Ratio | Range |\n|---|---|---|---|---|")
    for test in rounds[0][0]:
        whole, parts = (statistics.median(each[side][test] for each in rounds) for side in (0, 1))
        ratios = [each[1][test] / each[0][test] for each in rounds]
        spread = f"{min(ratios):.0%} to {max(ratios):.0%}"
        print(f"| {test} | {whole:.1f} | {parts:.1f} | {statistics.median(ratios):.0%} | {spread} |")


if __name__ == "__main__":
    main()
