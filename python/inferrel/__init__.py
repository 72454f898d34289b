"""Runs open language, embedding and music models on your own hardware."""

import os
import sys

if sys.platform == "win32":
    os.add_dll_directory(os.path.join(os.path.dirname(__file__), "bin"))

from inferrel import _core
from inferrel._core import architectures
from inferrel._errors import Error, OutOfMemoryError, PromptTooLongError
from inferrel._index import Hit, Index, IndexReport
from inferrel._model import Model, Score
from inferrel._options import ChatSettings, ModelOptions, Settings
from inferrel._reply import Piece, Reply, Stream, ToolCall

__all__ = [
    "ChatSettings",
    "Error",
    "Hit",
    "Index",
    "IndexReport",
    "Model",
    "ModelOptions",
    "OutOfMemoryError",
    "Piece",
    "PromptTooLongError",
    "Reply",
    "Score",
    "Settings",
    "Stream",
    "ToolCall",
    "architectures",
]
__version__ = _core.version()

if sys.platform != "win32":
    os.register_at_fork(after_in_child=_core.after_fork)
