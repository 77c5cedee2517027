"""From the text of JSON objects to dicts."""

import json
import math
import re
import reprlib
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from itertools import compress
from typing import Any, TypeAlias

import numpy as np

from streamds.core.cells import MAX_DICT_DEPTH, Array
from streamds.core.errors import InputError
from streamds.formats.errors import FormatError

Record: TypeAlias = dict[str, Any]

MAX_DEPTH = MAX_DICT_DEPTH  # NumPy 1 allows as many dimensions.
TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep"

_ONE_OBJECT = "each record must be one whole object"
_MOST_INDEXED = 2**20
_ESCAPED_COLON = re.compile(r"\\u003[aA]")
_NOT_STRUCTURE = bytes(set(range(256)).difference(b'"[]{}'))


def strict_object(pairs: list[tuple[str, Any]]) -> Record:
    """An ``object_pairs_hook`` that refuses a repeated key, of which Python would keep the last."""
    parsed = dict(pairs)
    if len(parsed) < len(pairs):
        key, count = Counter(key for key, _ in pairs).most_common(1)[0]
        raise InputError(f"an object has the key {key!r} {count} times")
    return parsed


class Parser:
    """Gives what ``json.loads`` gives. If `is_strict`, it refuses what that would lose or change.

    msgspec is several times faster, and agrees wherever it accepts a text. Python's own parser
    has the last word on the rest, such as NaN and lone surrogates.
    """

    def __init__(self, *, is_strict: bool) -> None:
        import msgspec

        self._is_strict = is_strict
        self._decode, self._encode = msgspec.json.Decoder(Record).decode, msgspec.json.encode
        self._refusals = (msgspec.DecodeError, UnicodeError)
        self._standard = json.JSONDecoder(
            object_pairs_hook=strict_object if is_strict else None,
            parse_float=_finite if is_strict else None,
        )
        self._too_deep = ""  # A block that fails is tried again in halves, and a line may be huge.

    def records(self, numbers: list[int], texts: list[str]) -> list[Record]:
        """`numbers` has the line on which each text begins."""
        codes = np.frombuffer("".join(texts).encode("ascii", "replace"), np.uint8)
        bounds = np.cumsum([0, *map(len, texts)])
        opens = codes | 32 == ord("{")  # That bit makes "[" a "{".
        if np.count_nonzero(opens) > _MOST_INDEXED:
            self._check_depths(numbers, texts, range(len(texts)))
        else:
            counts = np.diff(opens.nonzero()[0].searchsorted(bounds))
            self._check_depths(numbers, texts, (counts > MAX_DEPTH).nonzero()[0].tolist())
        with suppress(*self._refusals):
            records = list(map(self._decode, texts))
            if not self._is_strict or self._has_every_key(records, texts, codes, bounds):
                return records
        return list(map(self._record, numbers, texts))

    def _check_depths(self, numbers: list[int], texts: list[str], rows: Iterable[int]) -> None:
        """Before parsing, since a parser recurses as deep as the text goes."""
        for row in rows:
            if texts[row] is self._too_deep or _depth(texts[row]) > MAX_DEPTH:
                self._too_deep = texts[row]
                raise FormatError(f"line {numbers[row]} {TOO_DEEP}")

    def _has_every_key(
        self, records: list[Record], texts: list[str], codes: Array, bounds: Array
    ) -> bool:
        """Each key has a colon, so a key that a later one has replaced leaves one too many."""
        colons = (codes == ord(":")).nonzero()[0]
        colons = colons[codes[colons - 1] <= ord('"')]  # A key's is after a quote or white space.
        has_more = (np.diff(colons.searchsorted(bounds)) > list(map(len, records))).tolist()
        text = "".join(compress(texts, has_more))
        kept = self._encode(list(compress(records, has_more)))
        return _colons(text.encode()) == _colons(kept) and not _ESCAPED_COLON.search(text)

    def _record(self, number: int, text: str) -> Record:
        try:
            record = self._standard.decode(text)
        except json.JSONDecodeError as error:
            raise FormatError(f"{invalid(error, number)}; {_ONE_OBJECT}") from None
        except InputError as error:
            advice = "pass as_is=True to read it as json.loads does"
            raise FormatError(f"line {number}: {error}; {advice}") from None
        except ValueError as error:
            raise FormatError(f"line {number}: {error}") from None
        if not isinstance(record, dict):
            found = "an array" if isinstance(record, list) else reprlib.repr(text.strip())
            raise FormatError(f"line {number} holds {found}, but {_ONE_OBJECT}")
        return record


def invalid(error: json.JSONDecodeError, number: int) -> str:
    """What is wrong with a text that begins on the line with this number."""
    position = min(error.pos, len(error.doc.rstrip()))
    where = json.JSONDecodeError(error.msg, error.doc, position)
    problem = f"{error.msg.removesuffix(' at').lower()} at character {where.colno}"
    return f"line {number + where.lineno - 1} is not valid JSON: {problem}"


def _finite(text: str) -> float:
    value = float(text)
    if math.isinf(value):
        raise InputError(f"the number {reprlib.repr(text)} is out of the range of float64")
    return value


def _colons(data: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(":")))


def _depth(text: str) -> int:
    data = text.encode("ascii", "ignore").replace(b"\\\\", b"").replace(b'\\"', b"")
    codes = np.frombuffer(data.translate(None, _NOT_STRUCTURE), np.uint8)
    is_quote = codes == ord('"')
    brackets = codes[~(np.logical_xor.accumulate(is_quote) | is_quote)]
    steps = (brackets & 2).view(np.int8) - 1  # Only the opening ones have that bit.
    return int(steps.cumsum(dtype=np.int32).max(initial=0))
