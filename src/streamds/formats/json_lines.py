"""JSON Lines: one object on each line."""

import json
import math
import reprlib
from collections.abc import Callable, Iterator, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from streamds.core.cells import MAX_DICT_DEPTH, AsIs
from streamds.formats.blocks import Columns, Groups, Place
from streamds.formats.errors import FormatError
from streamds.formats.exact_cells import KEEP_AS_IS
from streamds.formats.json_cells import JsonType
from streamds.formats.json_objects import strict_object
from streamds.formats.line_groups import line_groups
from streamds.formats.text import Lines

MAX_DEPTH = MAX_DICT_DEPTH  # NumPy 1 allows as many dimensions.
SAVE_AS_UTF8 = "save the file as UTF-8"

_ONE_OBJECT_A_LINE = "each line must hold one whole object (`jq -c '.[]'` converts an array)"


class Record(NamedTuple):
    length: int
    values: dict[str, Any]


def parse_records(lines: Lines) -> Iterator[Record]:
    decoder = _decoder()
    for number, _, line in lines:
        if not line.isspace():
            yield Record(len(line), _parse(decoder, number, line))


def json_groups(
    path: str, place: Place, types: dict[str, JsonType], *, allow_others: bool
) -> Groups:
    """The columns in `types`. Other keys are an error unless they are allowed."""

    def columns_of(rows: list[dict[str, Any]]) -> Columns:
        for row in rows:
            if row.keys() != types.keys():
                _check_keys(list(row), list(types), allow_others)
        return {name: kind.column([row[name] for row in rows]) for name, kind in types.items()}

    return _groups(path, place, columns_of)


def as_is_groups(path: str, place: Place, names: Sequence[str], *, allow_others: bool) -> Groups:
    """As `json_groups`, with each value as it is parsed, and None for a key that a line lacks."""

    def columns_of(rows: list[dict[str, Any]]) -> Columns:
        if not allow_others and (extra := set().union(*rows).difference(names)):
            raise FormatError(
                f"the key {min(extra)!r} is not in the first records, which name the columns; "
                "pass columns_list to say which keys to read"
            )
        return {name: [AsIs(row.get(name)) for row in rows] for name in names}

    return _groups(path, place, columns_of)


def _groups(
    path: str, place: Place, columns_of: Callable[[list[dict[str, Any]]], Columns]
) -> Groups:
    decoder = _decoder()

    def convert(numbers: list[int], lines: list[str]) -> Columns:
        rows = list(map(_parse, repeat(decoder), numbers, lines))
        try:
            return columns_of(rows)
        except FormatError as error:
            raise FormatError(f"line {numbers[0]}: {error}") from None

    return line_groups(path, place, None, _without_blanks, convert, SAVE_AS_UTF8)


def _without_blanks(lines: list[str]) -> list[str]:
    return ["" if line.isspace() else line for line in lines]


def _decoder() -> json.JSONDecoder:
    return json.JSONDecoder(object_pairs_hook=strict_object, parse_float=_float)


def _parse(decoder: json.JSONDecoder, number: int, line: str) -> dict[str, Any]:
    if _is_too_deep(line):
        raise FormatError(f"line {number} is nested more than {MAX_DEPTH} levels deep")
    try:
        values = decoder.decode(line)
    except json.JSONDecodeError as error:
        problem = error.msg.removesuffix(" at").lower()
        raise FormatError(
            f"line {number} is not valid JSON: {problem} at character {error.pos + 1}; "
            + _ONE_OBJECT_A_LINE
        ) from None
    except ValueError as error:
        raise FormatError(f"line {number}: {error}") from None
    if not isinstance(values, dict):
        found = "an array" if isinstance(values, list) else reprlib.repr(line.strip())
        raise FormatError(f"line {number} holds {found}, but {_ONE_OBJECT_A_LINE}")
    return values


def _check_keys(keys: Sequence[str], names: Sequence[str], allow_others: bool) -> None:
    advice = f"pass columns_list to read only keys that every line has, or {KEEP_AS_IS}"
    if missing := set(names).difference(keys):
        raise FormatError(
            f"the key {min(missing)!r} is missing from {reprlib.repr(keys)}; {advice}"
        )
    if not allow_others:
        extra = min(set(keys).difference(names))
        raise FormatError(f"the key {extra!r} is not in the first record; {advice}")


def _float(text: str) -> float:
    value = float(text)
    if math.isinf(value):
        raise ValueError(f"the number {reprlib.repr(text)} is out of the range of float64")
    return value


def _is_too_deep(line: str) -> bool:
    """Checked before parsing, since the parser would recurse as deep as the line goes."""
    if line.count("[") + line.count("{") <= MAX_DEPTH:
        return False
    outside_strings = "".join(line.replace("\\\\", "").replace('\\"', "").split('"')[::2])
    codes = np.frombuffer(outside_strings.encode("ascii", "ignore"), np.uint8)
    opens = (codes == ord("[")) | (codes == ord("{"))
    closes = (codes == ord("]")) | (codes == ord("}"))
    depths = np.cumsum(opens.view(np.int8) - closes.view(np.int8), dtype=np.int32)
    return bool(depths.max(initial=0) > MAX_DEPTH)
