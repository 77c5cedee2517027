"""Tokenizers that split a text into strings, which `Lookup` then turns into ids."""

import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from streamds.core import checks
from streamds.core.callables import is_async
from streamds.core.cells import Array
from streamds.core.errors import InputError, describe
from streamds.text.strings import decoded, string_array, strings_in
from streamds.transforms.base import Transform

# Python counts U+001C to U+001F as white space, and Unicode does not.
_WORD = re.compile(r"[\S\x1c-\x1f]+")


class WhitespaceTokenizer(Transform):
    """Split one text at Unicode white space. A text with no word gives one empty token.

    Args:
        with_offsets: Give two more columns, of uint32: where each token starts and where it ends,
            in bytes of UTF-8.

    Example:
        >>> text.WhitespaceTokenizer()("to be,  or").tolist()
        ['to', 'be,', 'or']
    """

    def __init__(self, with_offsets: bool = False) -> None:
        self.with_offsets = checks.flag("with_offsets", with_offsets)

    def apply(self, value: Any) -> Array | tuple[Array, Array, Array]:
        texts, shape = strings_in(value)
        if shape:
            raise InputError(f"expected one text, got shape {shape}; tokenize before batching")
        words = _WORD.findall(texts[0]) or [""]
        if not self.with_offsets:
            return string_array(words)
        data, end, starts, ends = texts[0].encode(), 0, [], []
        for word in map(str.encode, words):
            starts.append(data.index(word, end))
            ends.append(end := starts[-1] + len(word))
        return string_array(words), np.array(starts, np.uint32), np.array(ends, np.uint32)


class PythonTokenizer(Transform):
    """Split a text with a function from a str to its tokens. A token becomes its ``str()``.

    An array of texts gains a last axis, so each of them must give as many tokens.

    Example:
        >>> text.PythonTokenizer(lambda line: line.split(","))("a,b c").tolist()
        ['a', 'b c']
    """

    calls_user_code = True

    def __init__(self, tokenizer: Callable[[str], Iterable[Any]]) -> None:
        if is_async(checks.function("tokenizer", tokenizer)):
            raise checks.wrong_type("tokenizer", "a function that is not async", tokenizer)
        self.tokenizer = tokenizer

    def apply(self, value: Any) -> Array:
        texts, shape = strings_in(value)
        rows = list(map(self._tokens, texts))
        lengths = sorted(set(map(len, rows))) or [0]
        if len(lengths) > 1:
            raise InputError(
                f"the texts give {lengths[0]} to {lengths[-1]} tokens; tokenize before batching"
            )
        return string_array([token for row in rows for token in row]).reshape(*shape, lengths[0])

    def _tokens(self, text: str) -> list[str]:
        try:
            tokens = self.tokenizer(text)
        except Exception as error:
            raise InputError(f"the tokenizer raised {describe(error)}") from error
        if isinstance(tokens, str | bytes) or not isinstance(tokens, Iterable):
            raise InputError(f"the tokenizer must give a list, and gave a {type(tokens).__name__}")
        return [decoded(token) if isinstance(token, bytes) else str(token) for token in tokens]
