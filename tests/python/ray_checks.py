"""Runs on a local Ray cluster of two workers, in the environment that has Ray: EMBEDDER CHAT_MODEL FOLDER.

It leaves in the folder what test_ray.py judges.
"""

import json
import os
import runpy
import signal
import sys
import time
from pathlib import Path

import inferrel
import numpy as np
import ray
from inferrel.ray import Embed, Generate

embedder, chat_model, folder = sys.argv[1], sys.argv[2], Path(sys.argv[3])
TEXTS = [f"Text {number}" for number in range(480)]
GREEDY = {"temperature": 0, "max_tokens": 8, "ignore_eos": True}


class Mortal(Embed):
    """Notes each start. One worker is killed in the middle of a block."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        (folder / f"worker-{os.getpid()}").touch()

    def __call__(self, batch):
        while len(list(folder.glob("worker-*"))) < 2:
            time.sleep(0.05)
        result = super().__call__(batch)
        if TEXTS[210] in batch["text"] and not (folder / "killed").exists():
            (folder / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return {**result, "worker": np.full(len(batch["text"]), os.getpid())}


def mapped(kind, texts, model, **settings):
    rows = ray.data.from_items([{"text": text} for text in texts], override_num_blocks=12)
    pool = ray.data.ActorPoolStrategy(size=2)
    options = {"fn_constructor_args": (model,), "fn_constructor_kwargs": settings, "compute": pool, "num_cpus": 1}
    return rows.map_batches(kind, batch_size=10, **options).take_all()


ray.init("local", num_cpus=2, num_gpus=0, include_dashboard=False, object_store_memory=200 << 20, log_to_driver=False)
rows = mapped(Mortal, TEXTS, embedder)
alone = dict(zip(TEXTS, inferrel.Model(embedder).embed(TEXTS)))
replies = mapped(Generate, TEXTS[:40], chat_model, **GREEDY)
chat = inferrel.Model(chat_model)
results = {
    "address": ray.nodes()[0]["NodeManagerAddress"],
    "texts": [row["text"] for row in rows],
    "different": sum(not np.array_equal(row["embedding"], alone[row["text"]]) for row in rows),
    "workers": len({row["worker"] for row in rows}),
    "replies": [[row["reply"], chat.chat(row["text"], **GREEDY).text] for row in replies],
}
(folder / "results.json").write_text(json.dumps(results))

example = Path(__file__).parents[2] / "examples/ray/embed_folder.py"
for name, model, pattern in json.loads((folder / "libraries.json").read_text()):
    sys.argv = [str(example), model, str(folder / name), pattern, str(folder / f"{name}-records")]
    runpy.run_path(sys.argv[0])
