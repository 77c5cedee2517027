"""Rows as JSON Lines, plain or compressed."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from streamds.formats import text
from streamds.formats.compression import compressor
from streamds.writing.encoder import Encoder, Row, Unfit, failure
from streamds.writing.values import simplified, unsupported, utf8


class JsonLinesEncoder(Encoder):
    def __init__(self, compression: str | None) -> None:
        self._compression = compression
        self._packer = compression and compressor(compression)

    def encode(self, rows: list[Row], first: int, draft: Path) -> Iterator[bytes]:
        lines = b"".join(_line(row, number) for number, row in enumerate(rows, first))
        yield self._packer.compress(lines) if self._packer else lines

    def end_shard(self, draft: Path) -> Iterator[bytes]:
        if self._packer:
            yield self._packer.flush()
        self._packer = self._compression and compressor(self._compression)


def to_json(value: Any) -> bytes:
    """Of a simplified value. NaN and the infinities are spelt as Python's json spells them."""
    try:
        return utf8(_encode(value))
    except ValueError as error:  # An int of thousands of digits.
        raise Unfit(f"cannot be written as JSON: {error}") from None


def _line(row: Row, number: int) -> bytes:
    members = {}
    for name, value in row.items():
        try:
            members[name] = b"%b:%b" % (to_json(name), to_json(simplified(value)))
        except Unfit as unfit:
            raise unfit.at(number, name) from None
    line = b"{%b}\n" % b",".join(members.values())
    if len(line) > text.MAX_LINE_CHARACTERS and len(line.decode()) > text.MAX_LINE_CHARACTERS:
        longest = max(members, key=lambda name: len(members[name]))
        raise failure(
            number,
            f"column {longest!r} makes the line longer than the {text.MAX_LINE_CHARACTERS} "
            "characters that can be read back; write Parquet",
        )
    return line


def _listed(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        raise unsupported(value, "JSON has no such type, so map it to text, or write Parquet")
    return value.tolist()


_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_listed).encode
