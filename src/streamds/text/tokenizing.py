"""Tokenize."""

import hashlib
import os
import string
from typing import Any

import numpy as np

from streamds.core import checks
from streamds.core.cells import Array, kind_of, unboxed
from streamds.core.columns import Column, read_cells_of
from streamds.core.conversion import is_text
from streamds.core.errors import InputError
from streamds.core.locks import unlocked_cached_property
from streamds.core.ragged import Ragged
from streamds.core.tensor import Tensor
from streamds.text.encoders import Encoder, encoder_of
from streamds.text.strings import decoded
from streamds.text.tokenizer_files import TokenizerFiles
from streamds.transforms.base import Transform

_USUAL_END_TOKENS = ("<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>")
# Stored states have the digest of its ids, so it must never change.
_SAMPLE = (
    "The Quick brown fox doesn't jump over 12,345 lazy dogs.\n\n\t  Internationalization: "
    f"na\xefve cafe\u0301, \ufb01ne \u4e2d\u6587 \u041c\u0438\u0440 \U0001f642 {string.printable}"
)


class Tokenize(Transform):
    """Turn a text into a vector of int32 token ids, with a Hugging Face tokenizer.

    Use it as in ``data.map(text.Tokenize("openai-community/gpt2", end_of_text=True), "text",
    "ids")``. As a map's only operation it encodes a chunk of rows at a time, off the GIL.

    It works on a copy of the tokenizer with truncation and padding turned off, so every token is
    kept. Bytes are read as UTF-8, a NUL is a character like any other, and an empty text gives
    only the tokens that are added to each. None, invalid UTF-8 and a lone surrogate are errors of
    that row, which the map can skip. A tokenizer with dropout is refused, since no seed fixes it.

    With tokenizers before 1.0 it sets ``TOKENIZERS_PARALLELISM=false``, unless that variable is
    set, because the map has threads of its own and that library's make a fork warn or hang.

    Args:
        tokenizer: A tokenizer of `tokenizers` or of transformers, the path of a tokenizer.json or
            of its folder, or the name of a model on the Hugging Face Hub that has that file.
        end_of_text: A token or an id to put after each text, or True for the tokenizer's own. It
            is not put twice if the tokenizer already ends each text with it.
        add_special_tokens: Whether the tokenizer adds what it usually does, such as ``[CLS]``.
        split_special_tokens: Whether a special token that is spelled out in a text is encoded as
            ordinary characters. By default the tokenizer decides, and most give its special id.
        max_characters: A longer text is an error of that row, because encoding can take several
            hundred bytes of memory for each character.
    """

    has_column_form = True

    def __init__(
        self,
        tokenizer: Any,
        *,
        end_of_text: bool | str | int = False,
        add_special_tokens: bool = True,
        split_special_tokens: bool | None = None,
        max_characters: int = 10_000_000,
    ) -> None:
        if not isinstance(end_of_text, bool | str) and not checks.is_integer(end_of_text):
            raise checks.wrong_type("end_of_text", "True, False, a token or an id", end_of_text)
        self.end_of_text = end_of_text
        self.add_special_tokens = checks.flag("add_special_tokens", add_special_tokens)
        if (split := split_special_tokens) is not None:
            split = checks.flag("split_special_tokens", split)
        self.split_special_tokens = split
        self.max_characters = checks.integer("max_characters", max_characters, 1)

        files = TokenizerFiles(tokenizer) if isinstance(tokenizer, str | os.PathLike) else None
        self.tokenizer = files.name if files else tokenizer
        self._encoder = encoder_of(files.tokenizer() if files else tokenizer, split)
        self._sample_ids = self._ids_of_sample()
        if self._sample_ids != self._ids_of_sample():
            raise ValueError(
                "the tokenizer gives other ids each time, so no run could be repeated or resumed; "
                "turn off its dropout or sampling"
            )
        self._ending = np.array(self._ending_ids(files), np.int32)

    def apply(self, value: Any) -> Array:
        return self._encode([self._text(value)]).flat

    def apply_column(self, column: Column) -> Ragged:
        if isinstance(column, np.ndarray) and column.ndim == 1 and is_text(column):
            return self._encode(list(map(self._text, column.tolist())))
        return self._encode([self._text(unboxed(cell)) for cell in read_cells_of(column)])

    def identity(self, *, strict: bool) -> dict[str, Any]:
        definition = {"definition": _digest(self._encoder.definition())} if strict else {}
        return definition | {
            "vocabulary": self._vocabulary_digest,
            "ids of a sample": _digest(ascii(self._sample_ids).encode()),
            "end_of_text": self._ending.tolist(),
            "add_special_tokens": self.add_special_tokens,
            "split_special_tokens": self._encoder.split,
            "max_characters": self.max_characters,
        }

    def __getstate__(self) -> dict[str, Any]:
        """A worker has no use for the user's object, and would import transformers to get it."""
        is_named = isinstance(self.tokenizer, str)
        return vars(self) | ({} if is_named else {"tokenizer": self._encoder.tokenizer})

    def __repr__(self) -> str:
        is_named = isinstance(self.tokenizer, str)  # An object would show its vocabulary.
        name = repr(self.tokenizer) if is_named else type(self.tokenizer).__name__
        return f"Tokenize({name}, end_of_text={self.end_of_text!r})"

    def _encode(self, texts: list[str]) -> Ragged:
        rows = self._encoder.encode(texts, self.add_special_tokens)
        parts = [part for ids in rows for part in (ids, self._ending)]
        lengths = np.fromiter(map(len, rows), np.int64, len(rows)) + len(self._ending)
        return Ragged.of_lengths(np.concatenate(parts, dtype=np.int32), lengths)

    def _text(self, value: Any) -> str:
        text = value if type(value) is str else _as_string(value)
        if len(text) > self.max_characters:
            raise InputError(
                f"the text has {len(text):,} characters, and max_characters is "
                f"{self.max_characters:,}; raise that, or split the text"
            )
        if not text.isascii():
            try:
                text.encode()
            except UnicodeEncodeError as error:
                raise InputError(
                    f"the text has a lone surrogate, {text[error.start]!a}, at character "
                    f"{error.start}, which is not valid Unicode"
                ) from None
        return text

    def _ids_of_sample(self) -> list[int] | None:
        try:
            return self._encoder.encode([_SAMPLE], self.add_special_tokens)[0].tolist()
        except Exception:  # It has a small vocabulary, and no token for what is unknown.
            return None

    def _ending_ids(self, files: TokenizerFiles | None) -> list[int]:
        if self.end_of_text is False:
            return []
        token: str | int | None = self.end_of_text
        if token is True:
            token = files.end_of_text() if files else self._encoder.end_token
        number = _id_of(token, self._encoder)
        (added,) = self._encoder.encode([""], self.add_special_tokens)
        # Some tokenizers start a text with this token, so an empty text alone cannot tell.
        last = [added.tolist()[-1:], (self._sample_ids or added.tolist())[-1:]]
        return [] if last == [[number], [number]] else [number]

    @unlocked_cached_property
    def _vocabulary_digest(self) -> str:
        return _digest(ascii(sorted(self._encoder.vocabulary().items())).encode())


def _id_of(token: str | int | None, encoder: Encoder) -> int:
    """With no token, that of the vocabulary's only token with a usual name."""
    vocabulary = encoder.vocabulary()
    if token is None:
        usual = [each for each in _USUAL_END_TOKENS if each in vocabulary]
        if len(usual) != 1:
            raise ValueError(
                "this tokenizer does not say which token ends a text, so give end_of_text as a "
                "token or an id"
            )
        token = usual[0]
    if token not in (vocabulary if isinstance(token, str) else vocabulary.values()):
        raise checks.wrong_value("end_of_text", "a token or an id in the vocabulary", token)
    return vocabulary[token] if isinstance(token, str) else int(token)


def _as_string(value: Any) -> str:
    if isinstance(value, Tensor):
        value = value.asnumpy()
    if isinstance(value, np.ndarray):
        if value.size == 1 and is_text(value):
            value = value.item()
        elif value.ndim == 1 and value.dtype == np.uint8:  # As a file's bytes are held.
            value = value.tobytes()
    if isinstance(value, str):
        return str.__str__(value)
    if not isinstance(value, bytes | bytearray):
        is_many = isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0
        advice = "; tokenize before batching, or join the parts" if is_many else ""
        raise InputError(f"expected one text, got {kind_of(value)}{advice}")
    return decoded(value)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
