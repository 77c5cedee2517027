"""JSON Lines: one object on each line."""

import json
import math
import reprlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamds.core.cells import MAX_DICT_DEPTH
from streamds.formats.blocks import CHARACTER_BYTES, ColumnBlocks, Columns, converted, grouped
from streamds.formats.errors import FormatError
from streamds.formats.json_cells import JsonType
from streamds.formats.json_objects import strict_object
from streamds.formats.text import Lines

MAX_DEPTH = MAX_DICT_DEPTH  # NumPy 1 allows as many dimensions.

_ONE_OBJECT_A_LINE = "each line must hold one whole object (`jq -c '.[]'` converts an array)"


class Record(NamedTuple):
    line: int
    length: int
    values: dict[str, Any]


def parse_records(lines: Lines) -> Iterator[Record]:
    decoder = json.JSONDecoder(object_pairs_hook=strict_object, parse_float=_float)
    for number, line in lines:
        if line.isspace():
            continue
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
        yield Record(number, len(line), values)


def json_blocks(lines: Lines, types: dict[str, JsonType], *, allow_others: bool) -> ColumnBlocks:
    """The columns in `types`. Other keys are an error unless they are allowed."""

    def convert(records: list[Record]) -> Columns:
        try:
            rows = [record.values for record in records]
            for row in rows:
                if row.keys() != types.keys():
                    _check_keys(list(row), list(types), allow_others)
            return {name: kind.column([row[name] for row in rows]) for name, kind in types.items()}
        except FormatError as error:
            raise FormatError(f"line {records[0].line}: {error}") from None

    return converted(grouped(parse_records(lines), _record_bytes), convert)


def _record_bytes(record: Record) -> int:
    return CHARACTER_BYTES * record.length


def _check_keys(keys: Sequence[str], names: Sequence[str], allow_others: bool) -> None:
    advice = "pass columns_list to read only keys that every line has"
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
