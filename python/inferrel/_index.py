"""Named vectors in a file, and search in them."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from inferrel import _core, _inputs
from inferrel._inputs import Input, Vectors
from inferrel._model import Model
from inferrel._options import to_json


class Hit(NamedTuple):
    """`start` and `end` are its best window's seconds in a recording, or its first and last line in a text."""

    name: str
    score: float
    start: float
    end: float


class IndexReport(NamedTuple):
    embedded: int
    reused: int
    unchanged: int
    dropped: int
    skipped: list[str]  # the reasons


def _encoded(names: Iterable[str]) -> list[bytes]:
    if isinstance(names, str):
        raise TypeError("the names are a str; give a list")
    return [os.fsencode(name) for name in names]


class Index:
    """The index of `inferrel index` and `inferrel search`. `path` is its file, or a folder that has or gets one.

    Without a model, the one that the index names is opened when it is first needed.
    """

    def __init__(self, path: str | os.PathLike[str], model: Model | None = None, *, create: bool = False) -> None:
        self._native = _core.Index(path, model._native if model else None, create)

    def update(self, folder: str | os.PathLike[str], *, extensions: Sequence[str] = ()) -> IndexReport:
        """Brings the index up to date with the files in and under a folder."""
        return IndexReport(**json.loads(self._native.update(folder, to_json({"extensions": extensions}))))

    def add(self, names: Iterable[str], vectors: Vectors) -> None:
        """Stores a row under each name, in place of any that has it."""
        keys = _encoded(names)
        rows = _inputs.floats(vectors, 2, "give a row of floats for each name")
        if len(rows) != len(keys):
            raise ValueError(f"there are {len(keys)} names and {len(rows)} vectors; give one for each")
        self._native.add(keys, rows)

    def remove(self, names: Iterable[str]) -> None:
        self._native.remove(_encoded(names))

    def search(self, query: Input, top_n: int = 10) -> list[Hit]:
        """The best matches for words, for the file at a `pathlib.Path`, or for a vector."""
        is_vector = not isinstance(query, (str, os.PathLike))
        native = (_inputs.floats(query, 1, "give one vector of floats"), 0) if is_vector else query
        return [Hit(os.fsdecode(name), *rest) for name, *rest in self._native.search(native, top_n)]
