"""A text embedder, texts and sounds that are the same in every release, since a stored index depends on them."""

import sqlite3
from contextlib import closing

import numpy as np
from support import byte_tokenizer
from support.models import write_gguf

INDEX = "inferrel-index.sqlite"
TEXTS = {
    "owls.txt": "Owls hunt at night.\n",
    "notes/kettle.md": "# Kettles\n\n" + "Water boils at 100 C. " * 4 + "\n\nZZZ 999 ZZZ 999 ZZZ 999 ZZZ 999 ZZZ 999\n",
    "東京.txt": "東京の天気は晴れです。\n",
}


def text_embedder(path, seed=1, keys=None):
    """One layer of BERT, which takes 128 bytes at once."""
    width, context = 32, 128
    random = np.random.RandomState(seed)  # unlike default_rng, its stream is frozen
    tensors = {
        "token_embd.weight": random.randn(byte_tokenizer.VOCABULARY, width),
        "position_embd.weight": random.randn(context, width) / 8,
    }
    for name in ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_up", "ffn_down"]:
        tensors |= {f"blk.0.{name}.weight": random.randn(width, width) / 8, f"blk.0.{name}.bias": np.zeros(width)}
    for name in ["token_embd_norm", "blk.0.attn_output_norm", "blk.0.layer_output_norm"]:
        tensors |= {f"{name}.weight": np.ones(width), f"{name}.bias": np.zeros(width)}
    settings = {
        **byte_tokenizer.gguf_keys(),
        "context_length": context,
        "embedding_length": width,
        "feed_forward_length": width,
        "block_count": 1,
        "attention.head_count": 2,
        "attention.layer_norm_epsilon": 1e-12,
        **(keys or {}),
    }
    return write_gguf(path, "bert", settings, {name: values.astype("f4") for name, values in tensors.items()})


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def sound(kind, seconds, rate=48000):
    """One of five bands of tones under 9 kHz, each beating at its own pace. It is the same sound at any rate."""
    random = np.random.RandomState(kind)
    time = np.arange(round(seconds * rate)) / rate
    lowest = 120 * 2.2**kind
    tones = sum(np.sin(2 * np.pi * hertz * time) for hertz in lowest * random.uniform(1, 2.5, 8))
    return (0.06 * tones * (1 + 0.5 * np.sin(2 * np.pi * (kind + 1) * time))).astype(np.float32)


def contents(index):
    """Each name's vectors and codes, from a file that must be sound."""
    with closing(sqlite3.connect(index)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        found = {
            name: [vector, codes]
            for name, vector, codes in database.execute(
                "SELECT name, vector, codes FROM items LEFT JOIN codes ON item = id"
            )
        }
        for name, *window in database.execute(
            "SELECT name, start, end, windows.vector FROM windows LEFT JOIN items ON items.id = windows.id >> 24"
        ):
            found[name].append(window)
        return found
