"""What a model answers, whole or as it comes."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from inferrel import _core
from inferrel._errors import Error

Kind = Literal["text", "reasoning", "tool_name", "tool_arguments"]
KINDS: dict[int, Kind] = {1: "text", 2: "reasoning", 3: "tool_name", 4: "tool_arguments"}  # inferrel_piece_kind


class Piece(NamedTuple):
    kind: Kind
    text: str


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments_json: str

    @property
    def arguments(self) -> dict[str, Any]:
        try:
            arguments: dict[str, Any] = json.loads(self.arguments_json)
        except ValueError:
            raise Error(f"the call of {self.name} was cut short; raise max_tokens or the context") from None
        return arguments


@dataclass(frozen=True)
class Reply:
    text: str
    reasoning: str
    tool_calls: list[ToolCall]
    finish_reason: Literal["stop", "length", "tool_calls", "cancelled"]
    tokens: list[int]
    logprobs: list[float]
    prompt_tokens: int
    cached_tokens: int
    prompt_seconds: float
    generation_seconds: float
    schema: Mapping[str, Any] | type[Any] | None = None

    def __str__(self) -> str:
        return self.text

    @property
    def parsed(self) -> Any:
        """The text as JSON, or as an instance of the Pydantic class that was its schema."""
        if self.finish_reason != "stop":
            raise Error(f"the reply ended with '{self.finish_reason}', so it holds no whole JSON value")
        if isinstance(self.schema, type):
            model: Any = self.schema
            return model.model_validate_json(self.text)
        return json.loads(self.text)

    @property
    def message(self) -> dict[str, Any]:
        """To append to the conversation."""
        message: dict[str, Any] = {"role": "assistant", "content": self.text}
        if self.reasoning:
            message["reasoning_content"] = self.reasoning
        if self.tool_calls:
            message["tool_calls"] = [
                {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments_json}}
                for call in self.tool_calls
            ]
        return message


class Stream(Iterator[str]):
    """A reply that is being written, as an iterator over its text. Dropping it, or leaving its `with`, cancels it."""

    def __init__(self, native: _core.Stream, schema: Mapping[str, Any] | type[Any] | None) -> None:
        self._native = native
        self._schema = schema

    def __next__(self) -> str:
        return next(piece.text for piece in self.pieces() if piece.kind == "text")

    def __enter__(self) -> Stream:
        return self

    def __exit__(self, *exception: object) -> None:
        self.cancel()

    def pieces(self) -> Iterator[Piece]:
        """With the reasoning and the tool calls too."""
        try:
            while piece := self._native.next():
                yield Piece(KINDS[piece[0]], piece[1])
        except KeyboardInterrupt:
            self.cancel()
            raise

    def reply(self) -> Reply:
        """Waits for the end. The reply is whole, whatever has been read."""
        try:
            fields = self._native.wait()
        except BaseException:
            # A traceback may keep the stream alive for long.
            self.cancel()
            raise
        fields["tool_calls"] = [ToolCall(*call) for call in fields["tool_calls"]]
        return Reply(**fields, schema=self._schema)

    def cancel(self) -> None:
        """Ends the reply at the model's next step. Any thread may call it."""
        self._native.cancel()
