#!/usr/bin/env python3
"""Print compare.py's JSON lines as a Markdown table, and draw their ratios as an SVG chart."""

import argparse
import html
import json
from pathlib import Path
from typing import Any

PEERS = ["llama.cpp", "ik_llama.cpp"]
LEFT, STEP, UNIT, LONGEST = 300, 16, 130, 3.2  # of the chart: in pixels, but the last, which is a ratio


def table(results: list[Any]) -> str:
    rows = [["Model", "Test", "inferrel", *PEERS, "Ratio", "Rounds", "Share of limit"], ["---"] * 8]
    for result in results:
        rates, limit = result["rates"], result["limit"]
        shown = [rates.get(name) for name in ["inferrel", *PEERS]]
        rows.append(
            [
                result["model"],
                result["test"],
                *("" if not rate else f"{1 / rate:.2f} s" if not limit else f"{rate:,.0f}" for rate in shown),
                f"{result['ratio']:.2f}",
                f"{min(result['ratios']):.2f}–{max(result['ratios']):.2f}",
                f"{rates['inferrel'] / limit:.0%}" if limit else "",
            ]
        )
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def chart(results: list[Any]) -> str:
    width, height = LEFT + UNIT * LONGEST + 40, STEP * (len(results) + 3)
    parts = [f'<rect width="{width}" height="{height}" fill="white"/>']
    for ratio, label in [(1, "the faster peer"), (2, "twice that")]:
        x = LEFT + UNIT * ratio
        parts.append(f'<path d="M{x} {STEP + 4}V{height - STEP}" stroke="#999"/>')
        parts.append(f'<text x="{x}" y="{STEP}" text-anchor="middle">{label}</text>')
    for index, result in enumerate(results):
        y, length = STEP * (index + 2), UNIT * min(result["ratio"], LONGEST)
        name = html.escape(f"{result['model']}, {result['test']}")
        colour = "#c55" if result["ratio"] < 1 else "#37a"
        parts.append(f'<text x="{LEFT - 6}" y="{y + 4}" text-anchor="end">{name}</text>')
        parts.append(f'<rect x="{LEFT}" y="{y - 6}" width="{length:.0f}" height="12" fill="{colour}"/>')
        parts.append(f'<text x="{LEFT + length + 4:.0f}" y="{y + 4}">{result["ratio"]:.2f}</text>')
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" style="font: 11px sans-serif">'
    return "\n".join([head, *parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True, help="the SVG file to write")
    options = parser.parse_args()
    results = [json.loads(line) for line in options.results.read_text(encoding="utf-8").splitlines()]
    print(table(results))
    options.output.write_text(chart(results), encoding="utf-8")


if __name__ == "__main__":
    main()
