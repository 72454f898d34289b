"""Texts, paths and arrays, as the engine takes them. NumPy is imported late, since that takes long."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Vectors: TypeAlias = "NDArray[np.float32]"
Text: TypeAlias = "str | os.PathLike[str]"
Input: TypeAlias = "Text | NDArray[np.floating[Any]]"


def _holds_numbers(value: Any) -> bool:
    """Also for the arrays of other libraries. NumPy's and pandas' may hold texts or objects instead."""
    return hasattr(value, "shape") and hasattr(value, "dtype") and getattr(value.dtype, "kind", "f") in "biufc"


def is_one(value: object) -> bool:
    return isinstance(value, (str, os.PathLike)) or _holds_numbers(value)


def floats(values: Any, dimensions: int, advice: str) -> Vectors:
    import numpy as np

    array = np.asarray(values)
    if array.dtype.kind != "f" or array.ndim != dimensions:
        raise ValueError(f"an array of {array.dtype} with shape {array.shape} cannot be used; {advice}")
    result: Vectors = np.ascontiguousarray(array, dtype=np.float32)
    return result


def native(value: object, sample_rate: int | None = None) -> object:
    if isinstance(value, (str, os.PathLike)):
        return value
    if not _holds_numbers(value):
        raise TypeError(f"an input is a {type(value).__name__}; give a str, a pathlib.Path or an array of samples")
    samples = floats(value, 1, "give one channel of floats from -1 to 1, or a list of such arrays")
    if sample_rate is None:
        raise ValueError("an array of samples needs its sample_rate")
    return samples, int(sample_rate)


def all_native(values: Iterable[object], sample_rate: int | None = None) -> list[object]:
    if isinstance(values, (str, bytes, Mapping)):
        raise TypeError(f"the inputs are a {type(values).__name__}; give a list")
    return [native(value, sample_rate) for value in values]
