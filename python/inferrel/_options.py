"""The keyword arguments that pass to the engine, as JSON. docs/c.md says what each means."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict


class ModelOptions(TypedDict, total=False):
    quantize: str
    context: int
    threads: int
    device: str
    gpu_layers: int
    memory: int
    precision: Literal["auto", "f32"]
    parallel: int
    pooling: Literal["mean", "cls", "last"]
    layer: int
    lora: str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
    chat_template: str
    offline: bool


class Settings(TypedDict, total=False):
    max_tokens: int
    stop: str | Sequence[str]
    logprobs: bool
    cache_prompt: bool
    temperature: float
    top_k: int
    top_p: float
    min_p: float
    seed: int
    repeat_penalty: float
    repeat_last_n: int
    presence_penalty: float
    frequency_penalty: float
    logit_bias: Mapping[int, float] | Mapping[str, float]
    ignore_eos: bool
    dry_multiplier: float
    dry_base: float
    dry_allowed_length: int
    dry_penalty_last_n: int
    dry_sequence_breakers: Sequence[str]
    samplers: Sequence[str]
    schema: Mapping[str, Any] | type[Any]  # a JSON Schema, or a Pydantic class
    regex: str
    grammar: str
    response_format: Mapping[str, Any]


class ChatSettings(Settings, total=False):
    tools: Sequence[Mapping[str, Any]]
    tool_choice: Literal["auto", "none", "required"] | Mapping[str, Any]
    parallel_tool_calls: bool
    reasoning_effort: str
    chat_template_kwargs: Mapping[str, Any]
    continue_final_message: bool


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} cannot be an option or part of a message")


def to_json(options: Mapping[str, Any]) -> str:
    return json.dumps(options, default=_plain, allow_nan=False)
