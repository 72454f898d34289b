"""A loaded model, and all that it can be asked."""

from __future__ import annotations

import functools
import os
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias, overload

from inferrel import _core, _inputs
from inferrel._errors import Error
from inferrel._inputs import Input, Text, Vectors
from inferrel._options import ChatSettings, ModelOptions, Settings, to_json
from inferrel._reply import Reply, Stream

if TYPE_CHECKING:
    from typing_extensions import Unpack

Prompt: TypeAlias = "str | Sequence[int]"
Messages: TypeAlias = "str | Sequence[Mapping[str, Any]]"

MOST_STARTED = 256  # replies of one batch, of which `parallel` run at once


class Score(NamedTuple):
    index: int  # type: ignore[assignment]  # it hides the method of tuples
    score: float
    logit: float


def _start(submit: Callable[[str], _core.Stream], settings: Mapping[str, Any], **subject: Any) -> Stream:
    request = {**settings, **subject}
    schema = request.pop("schema", None)
    if isinstance(schema, type) and not hasattr(schema, "model_json_schema"):
        raise TypeError(f"the schema is the class {schema.__name__}; give a Pydantic class, or a JSON Schema as a dict")
    if schema is not None:
        request["json_schema"] = getattr(schema, "model_json_schema", lambda: schema)()
    return Stream(submit(to_json(request)), schema)


def _run_all(start: Callable[[Any], Stream], subjects: Iterable[Any]) -> list[Reply]:
    if isinstance(subjects, str):
        raise TypeError("the batch is a str; give a list")
    replies = []
    started: deque[Stream] = deque()
    try:
        for number, subject in enumerate(subjects, 1):
            try:
                started.append(start(subject))
            except Error as error:
                raise type(error)(f"input {number}: {error}") from None
            # Several at a time, so that the threads are not woken in turn for each.
            if len(started) == MOST_STARTED:
                replies += [started.popleft().reply() for _ in range(MOST_STARTED // 4)]
        while started:
            replies.append(started.popleft().reply())
    finally:
        for stream in started:
            stream.cancel()
    return replies


class Model:
    """A GGUF file, a folder, owner/name[:quant] on the Hugging Face hub, or a name that Ollama has stored.

    Threads may share a model, and their calls then share its batches.
    """

    def __init__(self, name: str | os.PathLike[str], **options: Unpack[ModelOptions]) -> None:
        self.name = os.fspath(name)
        self._options = options
        self._open: _core.Model | None = _core.Model(self.name, to_json(options))
        info = self._native.describe()
        self.architecture: str = info["architecture"]
        self.capabilities: frozenset[str] = frozenset(info["capabilities"])
        self.context_length: int = info["context_length"]
        self.vocabulary: int = info["vocabulary"]
        self.width: int = info["width"]
        self.sample_rate: int = info["sample_rate"]
        if licence := info["noncommercial_licence"]:
            warnings.warn(f"{self.name} is under {licence}, which does not allow commercial use", stacklevel=2)

    @property
    def _native(self) -> _core.Model:
        if (native := self._open) is None:
            raise Error(f"{self.name} has been closed; open it again")
        return native

    def close(self) -> None:
        """Frees the weights, once the calls, streams and indexes that use them have ended."""
        self._open = None

    def __enter__(self) -> Model:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"inferrel.Model({self.name!r})"

    def __reduce__(self) -> tuple[Callable[[str], Model], tuple[str]]:
        """A pickle holds the name and the options, and loads the model again."""
        return functools.partial(type(self), **self._options), (self.name,)

    def tokenize(self, text: str, *, add_special: bool = True, parse_special: bool = False) -> list[int]:
        return self._native.tokenize(text, add_special, parse_special)

    def detokenize(self, tokens: Sequence[int]) -> str:
        return self._native.detokenize(tokens)

    @overload
    def generate(self, prompt: Prompt, *, stream: Literal[False] = False, **settings: Unpack[Settings]) -> Reply: ...
    @overload
    def generate(self, prompt: Prompt, *, stream: Literal[True], **settings: Unpack[Settings]) -> Stream: ...
    def generate(self, prompt: Prompt, *, stream: bool = False, **settings: Unpack[Settings]) -> Reply | Stream:
        """Continues a text, in which special tokens are read as such, or a list of token ids."""
        if not isinstance(prompt, str) and any(isinstance(part, str) for part in prompt):
            raise TypeError("the prompt is a list of texts; use generate_batch")
        started = _start(self._native.generate, settings, prompt=prompt)
        return started if stream else started.reply()

    @overload
    def chat(
        self, messages: Messages, *, stream: Literal[False] = False, **settings: Unpack[ChatSettings]
    ) -> Reply: ...
    @overload
    def chat(self, messages: Messages, *, stream: Literal[True], **settings: Unpack[ChatSettings]) -> Stream: ...
    def chat(self, messages: Messages, *, stream: bool = False, **settings: Unpack[ChatSettings]) -> Reply | Stream:
        """Writes the assistant's next turn. Messages and tools are as in OpenAI's API; a str is the user's message."""
        turns = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
        started = _start(self._native.chat, settings, messages=turns)
        return started if stream else started.reply()

    def generate_batch(self, prompts: Iterable[Prompt], **settings: Unpack[Settings]) -> list[Reply]:
        """`generate` for each prompt, many at once."""
        return _run_all(lambda prompt: self.generate(prompt, stream=True, **settings), prompts)

    def chat_batch(self, conversations: Iterable[Messages], **settings: Unpack[ChatSettings]) -> list[Reply]:
        """`chat` for each conversation, many at once."""
        return _run_all(lambda messages: self.chat(messages, stream=True, **settings), conversations)

    def embed(
        self,
        inputs: Input | Iterable[Input],
        *,
        sample_rate: int | None = None,
        normalize: bool | None = None,
        prompt_name: str | None = None,
        truncate: bool = False,
    ) -> Vectors:
        """A vector for one input, or a row for each of many.

        A str is always a text. A `pathlib.Path` is a recording if the model hears, and else a text file. An array is
        one channel's samples, at `sample_rate`. By default, vectors of texts have length 1 and others are left as is.
        """
        is_one = _inputs.is_one(inputs)
        many: Any = [inputs] if is_one else inputs
        options = to_json({"normalize": normalize, "prompt_name": prompt_name, "truncate": truncate})
        vectors = self._native.embed(_inputs.all_native(many, sample_rate), options)
        return vectors[0] if is_one else vectors

    def rerank(self, query: Text, documents: Iterable[Text], *, top_n: int | None = None) -> list[Score]:
        """How well each document answers the query, best first."""
        if top_n is not None and top_n < 0:
            raise ValueError(f"top_n is {top_n}; give a count")
        scores = self._native.rerank(_inputs.native(query), _inputs.all_native(documents))
        return [Score(*score) for score in scores[:top_n]]
