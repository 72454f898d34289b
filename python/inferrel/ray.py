"""Classes for Ray Data's `map_batches`. Each of Ray's workers makes one, and so loads the model once."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from inferrel._model import Model
from inferrel._options import ChatSettings, ModelOptions

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["Embed", "EmbedFiles", "Generate"]


def _open(model: str | os.PathLike[str], options: ModelOptions | None) -> Model:
    """Ray says in OMP_NUM_THREADS how many cores it has given the worker."""
    cores = os.environ.get("OMP_NUM_THREADS", "")
    chosen: ModelOptions = {"threads": int(cores) if cores.isdecimal() else 0, **(options or {})}
    return Model(model, **chosen)


class Embed:
    """Adds `embedding`, for a column of texts or of samples. Further keywords are those of `Model.embed`."""

    def __init__(
        self, model: str | os.PathLike[str], column: str = "text", options: ModelOptions | None = None, **settings: Any
    ) -> None:
        self.model = _open(model, options)
        self.column = column
        self.settings = settings

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        return {**batch, "embedding": self.model.embed(list(batch[self.column]), **self.settings)}


class Generate:
    """Adds `reply` and `finish_reason`, for a column of messages, or of prompts to continue if `chat` is false."""

    def __init__(
        self,
        model: str | os.PathLike[str],
        column: str = "text",
        options: ModelOptions | None = None,
        chat: bool = True,
        **settings: Unpack[ChatSettings],
    ) -> None:
        self.model = _open(model, options)
        self.column = column
        self.answer = self.model.chat_batch if chat else self.model.generate_batch
        self.settings: Any = settings

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        replies = self.answer(list(batch[self.column]), **self.settings)
        return {
            **batch,
            # NumPy's own strings would drop a final NUL, and pad all to the longest.
            "reply": np.array([reply.text for reply in replies], dtype=object),
            "finish_reason": np.array([reply.finish_reason for reply in replies], dtype=object),
        }


class EmbedFiles:
    """Turns a column of names within a folder into the records that `inferrel index --import` takes."""

    def __init__(
        self,
        model: str | os.PathLike[str],
        folder: str | os.PathLike[str],
        column: str = "file",
        options: ModelOptions | None = None,
    ) -> None:
        self.model = _open(model, options)
        self.folder = folder
        self.column = column

    def __call__(self, batch: Mapping[str, Any]) -> Any:
        import pyarrow as pa

        # Stated, since a batch of files that all failed would have no type for its vectors.
        texts = dict.fromkeys(["file", "error", "stamp", "digest", "fingerprint"], pa.string())
        vectors = dict.fromkeys(["embedding", "windows"], pa.list_(pa.float32()))
        places = dict.fromkeys(["start", "end"], pa.list_(pa.float64()))
        lines = self.model._native.index_records(self.folder, list(batch[self.column]))
        records = [json.loads(line) for line in lines.split("\n") if line]
        return pa.Table.from_pylist(records, pa.schema(texts | vectors | places))
