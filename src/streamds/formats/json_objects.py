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
from streamds.formats.text import text_of

Record: TypeAlias = dict[str, Any]

MAX_DEPTH = MAX_DICT_DEPTH  # NumPy 1 allows as many dimensions.
TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep"

_ONE_OBJECT = "each record must be one whole object"
_CHARACTERS_AT_ONCE = 2**19
_HUGE_BYTES = 2**21
_ESCAPED_COLON = re.compile(rb"\\u003[aA]")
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
        self._too_deep = b""  # A block that fails is tried again in halves, and a line may be huge.

    def records(self, numbers: list[int], texts: list[Any]) -> list[Record]:
        """`numbers` has the line on which each text begins. All are str, or all bytes."""
        is_text = bool(texts) and isinstance(texts[0], str)
        lines = [text.encode(errors="surrogatepass") for text in texts] if is_text else texts
        bounds = np.cumsum([0, *map(len, lines)])
        if is_huge := bounds[-1] > _HUGE_BYTES:
            self._check_depths(numbers, texts, reversed(range(len(texts))))
        codes = np.frombuffer(b"".join(lines), np.uint8)
        if not is_huge:
            opens = (codes | 32 == ord("{")).nonzero()[0]  # That bit makes "[" a "{".
            may_be_deep = np.diff(opens.searchsorted(bounds)) > MAX_DEPTH
            self._check_depths(numbers, texts, may_be_deep.nonzero()[0].tolist())
        with suppress(*self._refusals):
            records = list(map(self._decode, lines))
            if not self._is_strict or self._has_every_key(records, lines, codes, bounds):
                return records
        return list(map(self._record, numbers, map(text_of, texts)))

    def _check_depths(self, numbers: list[int], texts: list[Any], rows: Iterable[int]) -> None:
        """Before parsing, since a parser recurses as deep as the text goes."""
        for row in rows:
            if texts[row] is self._too_deep or _is_too_deep(text_of(texts[row])):
                self._too_deep = texts[row]
                raise FormatError(f"line {numbers[row]} {TOO_DEEP}")

    def _has_every_key(
        self, records: list[Record], lines: list[bytes], codes: Array, bounds: Array
    ) -> bool:
        """Each key has a colon, so a key that a later one has replaced leaves one too many."""
        colons = (codes == ord(":")).nonzero()[0]
        colons = colons[codes[colons - 1] <= ord('"')]  # A key's is after a quote or white space.
        has_more = (np.diff(colons.searchsorted(bounds)) > list(map(len, records))).tolist()
        text = b"".join(compress(lines, has_more))
        kept = self._encode(list(compress(records, has_more)))
        return _colons(text) == _colons(kept) and not _ESCAPED_COLON.search(text)

    def _record(self, number: int, text: str) -> Record:
        try:
            record = self._standard.decode(text)
        except json.JSONDecodeError as error:
            where = f" (character {error.pos + 1})" if error.lineno == 1 else ""
            raise FormatError(f"{invalid(error, number)}{where}; {_ONE_OBJECT}") from None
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
    number += error.doc.count("\n", 0, position)
    found = error.doc[position : position + 20].partition("\n")[0].strip()
    problem = error.msg.removesuffix(" at").lower()
    return f"line {number} is not valid JSON: {problem} at {repr(found) if found else 'its end'}"


def _finite(text: str) -> float:
    value = float(text)
    if math.isinf(value):
        raise InputError(f"the number {reprlib.repr(text)} is out of the range of float64")
    return value


def _colons(data: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(":")))


def _is_too_deep(text: str) -> bool:
    data = text.encode("ascii", "ignore")
    if b"\\" in data:
        data = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    depth, is_in_string = 0, False
    for start in range(0, len(data), _CHARACTERS_AT_ONCE):
        marks = data[start : start + _CHARACTERS_AT_ONCE].translate(None, _NOT_STRUCTURE)
        # Two quotes in a row have no bracket between them, whether inside a string or outside.
        parts = marks.replace(b'""', b"").split(b'"')
        brackets = np.frombuffer(b"".join(parts[is_in_string::2]), np.int8)
        depths = ((brackets & 2) - 1).cumsum(dtype=np.int32)  # Opening ones have that bit.
        if depth + depths.max(initial=0) > MAX_DEPTH:
            return True
        depth, is_in_string = depth + depths[-1:].sum(), is_in_string == len(parts) % 2
    return False
