#!/usr/bin/env python3
"""Check that speed has not cost accuracy: how far inferrel and llama.cpp each stray from an F32 run of the same file.

The measure is the mean KL divergence of the next-token distributions. Use a real model, since random weights have no
outliers. Needs NumPy, which the oracles' Python has.
"""

import argparse
import importlib
import subprocess
import tempfile
from pathlib import Path
from typing import Any

np = importlib.import_module("numpy")

WINDOW = 512
# llama-perplexity saves log-probabilities only this far below the largest, so all runs are read that way.
RANGE = 16


def llama_cpp_run(folder: Path, model: Path, text: Path, windows: int, output: Path) -> tuple[Any, Any]:
    """The tokens of each window, and the log-probabilities that follow those of its second half."""
    options = ["-m", model, "-f", text, "-c", WINDOW, "--chunks", windows, "--save-all-logits", output]
    subprocess.run([folder / "llama-perplexity", *map(str, options)], check=True, capture_output=True)
    _, vocabulary, windows = np.fromfile(output, np.int32, 3, offset=8).tolist()
    tokens = np.fromfile(output, np.int32, windows * WINDOW, offset=20).reshape(windows, WINDOW)
    row = np.dtype([("scale", np.float32), ("lowest", np.float32), ("steps", np.uint16, (vocabulary + 1) // 2 * 2)])
    rows = np.fromfile(output, row, offset=20 + tokens.nbytes)
    return tokens, rows["lowest"][:, None] + rows["scale"][:, None] * rows["steps"][:, :vocabulary]


def inferrel_run(program: Path, model: Path, tokens: Any, precision: str, output: Path) -> Any:
    parts = []
    for window in tokens:
        options = ["--tokens", ",".join(map(str, window)), "--precision", precision, "-o", str(output)]
        subprocess.run([program, "logits", model, *options], check=True)
        parts.append(np.load(output)[WINDOW // 2 : -1])
    return np.concatenate(parts)


def log_probabilities(logits: Any) -> Any:
    relative = np.maximum(logits - logits.max(axis=1, keepdims=True), -RANGE).astype(np.float64)
    return relative - np.log(np.exp(relative).sum(axis=1, keepdims=True))


def divergence(reference: Any, logits: Any) -> float:
    return float((np.exp(reference) * (reference - log_probabilities(logits))).sum(axis=1).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path, help="GGUF files of a model that adds no token before a text")
    parser.add_argument("--llama", type=Path, required=True, help="the folder that holds llama-perplexity")
    parser.add_argument("--text", type=Path, required=True, help=f"at least {2 * WINDOW} tokens")
    parser.add_argument("--windows", type=int, default=2, help=f"of {WINDOW} tokens")
    parser.add_argument("--inferrel", type=Path, default=Path(__file__).resolve().parent.parent / "build/inferrel")
    options = parser.parse_args()

    print("| Model | inferrel | llama.cpp | Ratio |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch) / "logits.npy"
        for model in options.models:
            tokens, their_logits = llama_cpp_run(options.llama, model, options.text, options.windows, output)
            reference = log_probabilities(inferrel_run(options.inferrel, model, tokens, "f32", output))
            ours = divergence(reference, inferrel_run(options.inferrel, model, tokens, "auto", output))
            theirs = divergence(reference, their_logits)
            print(f"| {model.stem} | {ours:.2e} | {theirs:.2e} | {ours / theirs:.2f} |", flush=True)


if __name__ == "__main__":
    main()
