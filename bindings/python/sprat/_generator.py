"""Generating text with a language model that is loaded once."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ParamSpec

import numpy as np

from . import _core
from ._model import FilePath, Model, load
from ._tokenizer import Messages, Tokenizer, as_json, chat_options, utf8
from ._types import Error

Parameters = ParamSpec("Parameters")


@dataclass(frozen=True)
class Generation:
    """What one call made. `stop` is "end_token", "max_tokens", "context_full" or "cancelled"."""

    text: str
    tokens: list[int]
    stop: str
    prompt_tokens: int
    cached_tokens: int  # Those of the prompt that the cache held already.
    dropped_messages: int
    first_token_ms: float
    prefill_tokens_per_s: float
    decode_tokens_per_s: float


class Stream(Iterator[str]):
    """The new text, in pieces of whole characters. The model runs only while the next piece is asked for."""

    def __init__(self, generator: "Generator") -> None:
        """Call `Generator.stream` instead."""
        self._generator = generator
        self._ticket = generator._ticket
        self._ended: Generation | None = None

    def __next__(self) -> str:
        # Each step is one call of the model, so Ctrl-C gets through even while a long prompt is read.
        while self._ended is None:
            with self._generator._lock:
                native = self._own_generator()
                piece = native.step()
                if piece is None:
                    self._ended = Generation(*native.generation())
            if piece:
                return piece
        raise StopIteration

    @property
    def result(self) -> Generation:
        """What it has made so far. Until it has ended, `stop` is "cancelled"."""
        with self._generator._lock:
            return self._ended or Generation(*self._own_generator().generation())

    def _own_generator(self) -> "_core.Generator":
        if self._ticket != self._generator._ticket or self._ticket[0] != os.getpid():
            raise Error(
                "the generator has gone on to another text. Use one for each at a time", "invalid_input"
            )
        return self._generator._native


def _to_the_end(stream: Callable[Parameters, Stream]) -> Callable[Parameters, Generation]:
    def generate(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Generation:
        """The same as `stream`, all at once. Calls from several threads take turns."""
        generator: Any = arguments[0]
        with generator._lock:
            pieces = stream(*arguments, **keywords)
            for _ in pieces:
                pass
            return pieces.result

    generate.__wrapped__ = stream  # type: ignore[attr-defined]  # For help() to show the parameters.
    return generate


class Generator:
    """A language model with its tokenizer and its key-value cache.

    Give each call the whole text or conversation. The model reads only what its cache lacks.
    """

    def __init__(
        self,
        model: FilePath | bytes | Model,
        tokenizer: FilePath | bytes | Tokenizer | None = None,
        *,
        context_length: int | None = None,
        method: str | None = None,
        threads: int = 0,
    ) -> None:
        """Loads a .pte or an ONNX decoder. For more options than `threads`, give a model from `sprat.load`.

        The tokenizer is by default the one beside the model, and `context_length` the model's own.
        """
        if isinstance(model, Model) and threads:
            raise Error("give threads to sprat.load, which made this model", "invalid_option")
        loaded = model if isinstance(model, Model) else load(model, threads=threads)
        if tokenizer is None:
            if not isinstance(loaded._source, Path):
                raise Error("a model in memory has no tokenizer beside it, so give one", "invalid_option")
            tokenizer = _core.Tokenizer.find_beside(loaded._source)
        self.tokenizer = tokenizer if isinstance(tokenizer, Tokenizer) else Tokenizer(tokenizer)
        self._native = _core.Generator(loaded._runner, self.tokenizer._native, method or "", context_length)
        self._lock = threading.RLock()
        self._ticket = (os.getpid(), 0)  # Names the stream that may go on.

    @property
    def context_length(self) -> int:
        """The most tokens that the model can read."""
        return self._native.context_length()

    def stream(
        self,
        prompt: str | Messages | Sequence[int],
        *,
        max_tokens: int | None = None,
        temperature: float = 0.8,
        top_k: int = 0,
        top_p: float = 0.9,
        min_p: float = 0.0,
        repetition_penalty: float = 1.0,
        seed: int | None = None,
        stop_tokens: Sequence[int] = (),
        ignore_end: bool = False,
        drop_oldest: bool = False,
        template_name: str | None = None,
        template: str | None = None,
        variables: Mapping[str, Any] | None = None,
    ) -> Stream:
        """Continues a text or token ids, or answers a list of messages. This ends any earlier stream.

        A temperature of 0 is greedy. `drop_oldest` leaves out the oldest turns of a conversation that has too
        little room for the answer. The last three are as in `Tokenizer.encode_chat`.
        """
        options = chat_options(template_name, template, variables) | {
            "max_tokens": max_tokens,
            "temperature": temperature,
            "top_k": top_k,
            "top_p": top_p,
            "min_p": min_p,
            "repetition_penalty": repetition_penalty,
            "seed": seed,
            "stop_tokens": stop_tokens,
            "ignore_end": bool(ignore_end),
            "drop_oldest": bool(drop_oldest),
        }
        given: Sequence[Any] | bytes
        if isinstance(prompt, str | bytes):
            given = self.tokenizer._native.encode_prompt(utf8(prompt))
        elif all(isinstance(item, int | np.integer) for item in prompt):
            given = list(prompt)
        else:
            given = as_json(prompt, "messages").encode()
        with self._lock:
            self._end_stream()
            self._native.start(given, options)
            return Stream(self)

    generate = _to_the_end(stream)

    def clear_cache(self) -> None:
        """Makes the next call read its whole prompt. This ends any stream."""
        with self._lock:
            self._end_stream()
            self._native.clear_cache()

    def _end_stream(self) -> None:
        self._ticket = (os.getpid(), self._ticket[1] + 1)
