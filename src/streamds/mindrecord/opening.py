"""Reading existing files outside a pipeline, with errors that name the file."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from streamds.core.errors import InputError, describe
from streamds.core.failures import Fault, place_in_data
from streamds.formats.mindrecord.header import Header
from streamds.formats.mindrecord.reader import plain_rows
from streamds.formats.stamps import CHANGED, has_changed
from streamds.sources.mindrecord import read_headers
from streamds.sources.shared.file_stream import blaming


def headers_of(files: str | list[str]) -> list[Header]:
    with _reporting():
        return read_headers(files)


def rows_of(header: Header, names: Sequence[str]) -> Iterator[dict[str, Any]]:
    check_unchanged(header)
    with _reporting(), blaming(header.path):
        yield from plain_rows(header, names)
    check_unchanged(header)


def check_unchanged(header: Header) -> None:
    if has_changed(header.path, header.stamp):
        raise InputError(f"{header.path!r}: {CHANGED}")


@contextmanager
def _reporting() -> Iterator[None]:
    try:
        yield
    except Fault as fault:
        place = place_in_data(fault.row, fault.origin)
        raise InputError(f"reading failed{place}: {describe(fault.cause)}") from fault.cause
