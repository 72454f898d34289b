"""Prints docs/architectures.md, from the registry and the cases."""

import importlib
import statistics
from pathlib import Path

from architectures.harness import Gguf, Music
from support.program import report

ROOT = Path(__file__).parents[2]
COMMAND = "PYTHONPATH=tests .deps/oracles/bin/python -m architectures.table > docs/architectures.md"
# What tests/test_real_*.py run.
REAL = {
    "bert": "MiniLM, e5, ms-marco, BERT, RoBERTa, XLM-R",
    "gpt2": "gpt2",
    "llama": "SmolLM2",
    "modern-bert": "granite-embedding-small-english-r2",
    "t5": "t5-small, flan-t5-small",
}

INTRODUCTION = """# Architectures

This page is generated from the registry and the tests:

```sh
{command}
```

There are {count}, with a median of {lines} lines in a file. Each is tested on tiny checkpoints with random weights.
Its largest error with `--precision f32` is under 1e-4 of the standard deviation of the oracle's result, and its bits do
not depend on batches or threads. "Converted" means that `inferrel convert` wrote the GGUF file from the folder, and
that llama.cpp agrees on it. The differences listed below loosen or skip comparisons with llama.cpp. Published weights
were tried only where the last column says so. [Adding one](adding-an-architecture.md) takes one file.

| Name | Can | Hugging Face classes | Oracle | Tried as | Real checkpoints |
|---|---|---|---|---|---|"""

DIFFERENCES = """
## Where llama.cpp differs

In each of these, inferrel follows the model's own reference.

| Name | Difference |
|---|---|"""


def oracle(variant, classes):
    if isinstance(variant, Music):
        return "a PyTorch model; see [music](music.md)"
    if isinstance(variant, Gguf):
        return "llama.cpp" if type(variant) is Gguf else "a plain model in the test"
    return "transformers" if variant.model in classes else "a like class of transformers"


def row(entry, variants):
    written = [variant for variant in variants if isinstance(variant, Gguf)]
    stock = [variant for variant in variants if not isinstance(variant, Gguf)]
    oracles = {oracle(variant, entry["hf_classes"]) for variant in variants}
    has_folder = stock or any(variant.folder or type(variant) is not Gguf for variant in written)
    forms = ["GGUF"] * bool(written) + ["folder", "converted"] * bool(has_folder)
    cells = [entry["capabilities"], entry["hf_classes"], sorted(oracles, reverse=True), forms]
    return f"| {entry['name']} | {' | '.join(', '.join(cell) for cell in cells)} | {REAL.get(entry['name'], '')} |"


def page():
    entries = report("architectures")
    lengths = [len((ROOT / f"src/architectures/{entry['name']}.cpp").read_text().splitlines()) for entry in entries]
    rows = [INTRODUCTION.format(command=COMMAND, count=len(entries), lines=statistics.median_high(lengths))]
    differences = [DIFFERENCES]
    for entry in entries:
        variants = list(importlib.import_module(f"architectures.cases.{entry['name']}").VARIANTS.values())
        rows.append(row(entry, variants))
        if reasons := sorted({variant.llama_cpp.reason for variant in variants} - {"none"}):
            differences.append(f"| {entry['name']} | {'; '.join(reasons)} |")
    return "\n".join(rows + differences) + "\n"


if __name__ == "__main__":
    print(page(), end="")
