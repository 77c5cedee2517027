"""Rows as TFRecord, with a schema file that restores their types and shapes."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from streamds.core.errors import InputError
from streamds.formats.schema import Field, Layout, parse_layout
from streamds.formats.tfrecord.writer import FOLDER_SCHEMA, merged_fields, to_record
from streamds.writing.encoder import Encoder, Row, failure


class TFRecordEncoder(Encoder):
    schema_file = FOLDER_SCHEMA

    def __init__(self) -> None:
        self._fields: tuple[Field, ...] = ()

    def encode(self, rows: list[Row], first: int, draft: Path) -> Iterator[bytes]:
        records = []
        for number, row in enumerate(rows, first):
            try:
                record, self._fields = to_record(row, self._fields)
            except InputError as error:
                raise failure(number, error) from None
            records.append(record)
        yield b"".join(records)

    def schema(self) -> Any:
        return json.loads(_to_json(self._fields))

    def load_schema(self, schema: Any) -> None:
        self._fields = parse_layout(schema).fields

    def merged_schema(self, existing: bytes | None) -> bytes:
        try:
            others = parse_layout(json.loads(existing)).fields if existing else ()
            return _to_json(merged_fields(others, self._fields))
        except ValueError as error:
            raise InputError(
                f"this rank's rows do not go with the others in {self.schema_file}: {error}"
            ) from None


def _to_json(fields: Iterable[Field]) -> bytes:
    return Layout(tuple(fields), versioned=True).to_json().encode() + b"\n"
