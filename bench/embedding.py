#!/usr/bin/env python3
"""Time the Python package's `embed` beside sentence-transformers and ONNX Runtime, on all-MiniLM-L6-v2.

Each goes from texts to unit vectors. The peers first try several batch sizes, and keep the best. Then all take turns,
and a ratio is the median, over the rounds, of the ratio within a round.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import inferrel
import numpy as np
import onnxruntime
import torch
from bindings import sentences
from huggingface_hub import hf_hub_download
from music import measure_peaks
from sentence_transformers import SentenceTransformer
from tokenizers import Tokenizer

MODEL, EXPORTS = "sentence-transformers/all-MiniLM-L6-v2", "Xenova/all-MiniLM-L6-v2"
WIDTH, INNER, LAYERS = 384, 1536, 6
BATCH_SIZES = [8, 16, 32]

Embed = Callable[[list[str]], Any]


class Onnx:
    """Batches texts of like length, as sentence-transformers does."""

    def __init__(self, file: str, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self.session = onnxruntime.InferenceSession(hf_hub_download(EXPORTS, f"onnx/{file}"), options)
        self.tokenizer = Tokenizer.from_pretrained(MODEL)
        self.tokenizer.no_padding()

    def encode(self, texts: list[str], batch_size: int) -> Any:
        tokens = [encoding.ids for encoding in self.tokenizer.encode_batch_fast(texts)]
        order = np.argsort([len(ids) for ids in tokens])
        vectors = np.empty((len(texts), WIDTH), np.float32)
        for first in range(0, len(texts), batch_size):
            rows = order[first : first + batch_size]
            ids = np.zeros((len(rows), len(tokens[rows[-1]])), np.int64)
            for place, row in enumerate(rows):
                ids[place, : len(tokens[row])] = tokens[row]
            inputs = {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": np.zeros_like(ids)}
            vectors[rows] = np.einsum("btw,bt->bw", self.session.run(None, inputs)[0], np.sign(ids).astype(np.float32))
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def seconds(embed: Embed, texts: list[str]) -> float:
    time.sleep(0.2)  # until the last one's threads have stopped spinning
    start = time.perf_counter()
    embed(texts)
    return time.perf_counter() - start


def at_its_best(encode: Callable[..., Any], texts: list[str]) -> Embed:
    encode(texts[:32], batch_size=32)
    return min((partial(encode, batch_size=size) for size in BATCH_SIZES), key=lambda embed: seconds(embed, texts))


def latency(embed: Embed, text: str) -> float:
    """Of one text, asked again and again."""
    return seconds(lambda texts: [embed(texts) for _ in range(20)], [text]) / 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="build/inferrel", help="which measures the processor's peaks")
    parser.add_argument("--texts", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    texts = sentences(arguments.texts, 24)
    ours = inferrel.Model(MODEL, threads=arguments.threads)
    reference = SentenceTransformer(MODEL, device="cpu")
    trial = texts[:100]
    engines: dict[str, Embed] = {
        "sentence-transformers": at_its_best(reference.encode, trial),
        "ONNX Runtime": at_its_best(Onnx("model.onnx", arguments.threads).encode, trial),
        "ONNX Runtime, int8": at_its_best(Onnx("model_quantized.onnx", arguments.threads).encode, trial),
        "inferrel": ours.embed,
        **{
            f"inferrel, {kind}": inferrel.Model(MODEL, threads=arguments.threads, quantize=kind).embed
            for kind in ["F16", "Q8_0"]
        },
    }
    expected = reference.encode(trial).astype(np.float64)
    rounds = [{name: seconds(embed, texts) for name, embed in engines.items()} for _ in range(arguments.rounds)]

    lengths = [len(ours.tokenize(text)) for text in texts]
    work = LAYERS * sum(length * (4 * WIDTH**2 + 2 * WIDTH * INNER + 2 * length * WIDTH) for length in lengths)
    peaks = measure_peaks(arguments.program, arguments.threads)
    limits = {kind: round(peak * len(texts) / work) for kind, peak in peaks.items()}
    print(f"{statistics.mean(lengths):.1f} tokens a text. The processor's peaks allow, in texts a second: {limits}")
    print(
        "| Engine | Texts a second | Against sentence-transformers | One text | 1 − cosine, worst |\n"
        + "|---" * 5
        + "|"
    )
    for name, embed in engines.items():
        vectors = embed(trial).astype(np.float64)
        cosines = (vectors * expected).sum(axis=1) / np.linalg.norm(vectors, axis=1) / np.linalg.norm(expected, axis=1)
        rate = len(texts) / statistics.median(each[name] for each in rounds)
        ratio = statistics.median(each["sentence-transformers"] / each[name] for each in rounds)
        one = latency(embed, "How long should an egg be boiled?")
        print(f"| {name} | {rate:.0f} | {ratio:.2f}x | {one * 1e3:.2f} ms | {1 - cosines.min():.0e} |")


if __name__ == "__main__":
    main()
