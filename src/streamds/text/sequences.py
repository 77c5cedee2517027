"""Transforms of a sequence of tokens."""

import hashlib
import reprlib
from typing import Any

import numpy as np

from streamds.core import checks
from streamds.core.cells import NUMERIC_KINDS, Array, to_dtype
from streamds.core.errors import InputError
from streamds.text.strings import string_array, strings_in
from streamds.text.vocab import Vocab
from streamds.transforms.base import Transform, plain_array
from streamds.transforms.text import as_objects, from_objects, is_irregular


class Lookup(Transform):
    """Turn tokens, in an array of any shape, into their ids in a `Vocab`.

    Args:
        unknown_token: The token whose id stands for any that `vocab` lacks. With None, such a
            token is an error of its row.
        data_type: The type of the ids. An id that it cannot hold is an error of its row.

    Example:
        >>> vocab = text.Vocab.from_list(["cat", "dog"], ["<unk>"])
        >>> text.Lookup(vocab, "<unk>")(["dog", "eel"])
        array([2, 0], dtype=int32)
    """

    def __init__(
        self, vocab: Vocab, unknown_token: str | None = None, data_type: Any = np.int32
    ) -> None:
        if not isinstance(vocab, Vocab):
            raise checks.wrong_type("vocab", "a text.Vocab", vocab)
        if not isinstance(unknown_token, str | None):
            raise checks.wrong_type("unknown_token", "a str or None", unknown_token)
        self.vocab, self.unknown_token = vocab, unknown_token
        self.data_type = to_dtype("data_type", data_type)
        if self.data_type.kind not in NUMERIC_KINDS:
            raise InputError("data_type must be a type of numbers, not of text")
        self._ids = vocab.vocab()
        if unknown_token is not None and unknown_token not in self._ids:
            raise InputError(
                f"unknown_token {unknown_token!r} is not in the vocabulary; "
                "add it to the special_tokens"
            )
        self._unknown_id = -1 if unknown_token is None else self._ids[unknown_token]

    def apply(self, value: Any) -> Array:
        tokens, shape = strings_in(value)
        found = [self._ids.get(token, self._unknown_id) for token in tokens]
        if -1 in found:
            token = reprlib.repr(tokens[found.index(-1)])
            raise InputError(f"the token {token} is not in the vocabulary; give an unknown_token")
        with np.errstate(over="ignore"):
            ids = np.array(found, np.int32).astype(self.data_type, copy=False)
        if ids.dtype != np.int32 and ids.tolist() != found:
            lost = next(old for old, new in zip(found, ids.tolist(), strict=True) if old != new)
            raise InputError(f"{ids.dtype} cannot hold the id {lost}; give a wider data_type")
        return ids.reshape(shape)

    def identity(self, *, strict: bool) -> dict[str, Any]:
        return {
            "vocab": hashlib.sha256(ascii(sorted(self._ids.items())).encode()).hexdigest()[:16],
            "unknown_token": self.unknown_token,
            "data_type": self.data_type.name,
        }


class Truncate(Transform):
    """Keep the first `max_seq_len` items of a sequence, or of each one in a batch.

    Example:
        >>> text.Truncate(2)(["to", "be", "or"]).tolist()
        ['to', 'be']
    """

    def __init__(self, max_seq_len: int) -> None:
        self.max_seq_len = checks.integer("max_seq_len", max_seq_len, 1)

    def apply(self, value: Any) -> Array:
        array = plain_array(value)
        _check_is_sequence(array.shape)
        kept = array[..., : self.max_seq_len]
        return from_objects(as_objects(kept)) if is_irregular(kept) else kept.copy()


class AddToken(Transform):
    """Put `token` before a sequence of tokens if `begin`, and otherwise after it.

    In a batch, each sequence gets one.

    Example:
        >>> text.AddToken("</s>", begin=False)(["to", "be"]).tolist()
        ['to', 'be', '</s>']
    """

    def __init__(self, token: str, begin: bool = True) -> None:
        if not isinstance(token, str):
            raise checks.wrong_type("token", "a str", token)
        if not token:
            raise InputError("token must not be empty")
        self.token, self.begin = token, checks.flag("begin", begin)

    def apply(self, value: Any) -> Array:
        tokens, shape = strings_in(value)
        _check_is_sequence(shape)
        sequences = np.array(tokens, object).reshape(shape)
        added = np.array([self.token], object)
        longer = np.insert(sequences, 0 if self.begin else shape[-1], added, axis=-1)
        return string_array(longer.ravel().tolist()).reshape(longer.shape)


def _check_is_sequence(shape: tuple[int, ...]) -> None:
    if len(shape) not in (1, 2):
        advice = "" if shape else "; tokenize the text first"
        raise InputError(f"expected a sequence or a batch of them, got shape {shape}{advice}")
