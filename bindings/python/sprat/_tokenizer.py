"""Between text and token ids."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._model import FilePath
from ._types import Error

Messages = Sequence[Mapping[str, Any]]


def utf8(text: object) -> bytes:
    """Half of a surrogate pair gets through, for the engine to refuse with its place."""
    if not isinstance(text, str):
        raise Error(f"a text must be a str, not {type(text).__name__}", "invalid_input")
    return text.encode(errors="surrogatepass")


def as_json(value: object, what: str) -> str:
    """Of mappings, sequences, strings and numbers."""

    def plain(item: object) -> object:
        if isinstance(item, Mapping):
            return dict(item)
        raise TypeError(f"they hold a {type(item).__name__}")

    try:
        return json.dumps(value, default=plain)
    except (TypeError, ValueError) as cause:
        raise Error(f"{what} must be plain data, as in JSON: {cause}", "invalid_input") from None


def chat_options(
    template_name: str | None,
    template: str | None,
    variables: Mapping[str, Any] | None,
    add_generation_prompt: bool = True,
) -> dict[str, Any]:
    """As the extension takes them."""
    return {
        "template_name": template_name or "",
        "template": template or "",
        "variables": as_json(variables or {}, "the template's variables"),
        "add_generation_prompt": bool(add_generation_prompt),
    }


class Tokenizer:
    """A tokenizer.json, or a tiktoken, SentencePiece or llama2.c file. Any number of threads may use it."""

    def __init__(self, source: FilePath | bytes) -> None:
        """Takes the file, its folder or its content. The chat templates come from the files beside it."""
        self._source = Path(source).absolute() if isinstance(source, str | os.PathLike) else bytes(source)
        self._native = (
            _core.Tokenizer.load(self._source)
            if isinstance(self._source, Path)
            else _core.Tokenizer.from_bytes(self._source)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Tokenizer, (self._source,)

    def __len__(self) -> int:
        return self._native.size()

    @property
    def format(self) -> str:
        """One of "huggingface", "tiktoken", "sentencepiece" and "llama2c"."""
        return self._native.format()

    @property
    def begin_token(self) -> int | None:
        """The one that begins a text, if there is one."""
        return self._native.begin_token()

    @property
    def end_tokens(self) -> list[int]:
        """Those that end a text or a turn."""
        return self._native.end_tokens()

    def encode(self, text: str, *, specials: bool = True) -> list[int]:
        """Adds no token. With `specials`, the spelling of a special token becomes that token."""
        return self._native.encode(utf8(text), bool(specials))

    def decode(self, tokens: Iterable[int] | NDArray[np.integer[Any]]) -> str:
        """Leaves out special tokens."""
        return self._native.decode(tokens.tolist() if isinstance(tokens, np.ndarray) else list(tokens))

    def __call__(
        self,
        texts: str | Iterable[str],
        pairs: str | Iterable[str] | None = None,
        *,
        max_length: int | None = None,
        padding: Literal["longest", "max_length"] | None = None,
    ) -> dict[str, NDArray[np.int64]]:
        """An encoder's `input_ids`, `token_type_ids` and `attention_mask`, with a row for each text or pair.

        The rows have the tokens that the model expects around a text. They are cut to `max_length`, where 0
        is no limit, and padded. By default both are as the tokenizer.json says, or else to the longest row.
        """
        first = [*map(utf8, [texts] if isinstance(texts, str) else texts)]
        second = [*map(utf8, [pairs] if isinstance(pairs, str) else () if pairs is None else pairs)]
        if pairs is not None and len(first) != len(second):
            raise Error(f"there are {len(first)} texts and {len(second)} to pair them with", "invalid_input")
        if padding not in (None, "longest", "max_length"):
            raise Error(f"padding is 'longest' or 'max_length', not {padding!r}", "invalid_option")
        if max_length is not None and not 0 <= max_length < 2**31:
            raise Error(f"max_length cannot be {max_length}", "invalid_option")
        fills = None if padding is None else padding == "max_length"
        ids, types, mask, rows, length = self._native.encode_batch(first, second, max_length, fills)
        arrays = {"input_ids": ids, "token_type_ids": types, "attention_mask": mask}
        return {
            name: np.frombuffer(data, np.int64).reshape(rows, length).copy() for name, data in arrays.items()
        }

    def encode_chat(
        self,
        messages: Messages,
        *,
        add_generation_prompt: bool = True,
        template_name: str | None = None,
        template: str | None = None,
        variables: Mapping[str, Any] | None = None,
    ) -> list[int]:
        """A conversation in the model's chat template. A message cannot spell a special token.

        Each message has a `role` and a `content`. `template_name` chooses among the model's templates, and
        `template` is one of your own, in Jinja. `variables` are for it, such as `tools` or `enable_thinking`.
        """
        options = chat_options(template_name, template, variables, add_generation_prompt)
        return self._native.encode_chat(as_json(messages, "messages").encode(), options)

    def render_chat(
        self,
        messages: Messages,
        *,
        add_generation_prompt: bool = True,
        template_name: str | None = None,
        template: str | None = None,
        variables: Mapping[str, Any] | None = None,
    ) -> str:
        """The text that `encode_chat` encodes."""
        options = chat_options(template_name, template, variables, add_generation_prompt)
        return self._native.render_chat(as_json(messages, "messages").encode(), options)
