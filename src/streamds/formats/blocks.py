"""Turning records into blocks of columns, so that the rows before a fault still arrive."""

from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any, TypeAlias, TypeVar

from streamds.core.columns import Column
from streamds.formats.errors import FormatError

Columns: TypeAlias = dict[str, Column]
ColumnBlocks: TypeAlias = Generator[Columns, None, None]

# These decide the shuffled order of rows, so they never change, nor follow the configuration.
BLOCK_ROWS = 1024
BLOCK_BYTES = 2**20
CHARACTER_BYTES = 4  # As NumPy stores text.

_Record = TypeVar("_Record")


def grouped(records: Iterable[_Record], size: Callable[[_Record], int]) -> Iterator[list[_Record]]:
    """Lists of a block's worth of records. Those before a fault are given before it."""
    group: list[_Record] = []
    nbytes = 0
    try:
        for record in records:
            group.append(record)
            nbytes += size(record)
            if len(group) == BLOCK_ROWS or nbytes >= BLOCK_BYTES:
                yield group
                group, nbytes = [], 0
    except FormatError:
        if group:
            yield group
        raise
    if group:
        yield group


def converted(groups: Iterable[Any], convert: Callable[[Any], Columns]) -> ColumnBlocks:
    """Convert each group as a whole, and number the record of any fault.

    A group that fails is halved until the fault is in one record. So the only error of `convert`
    that gets out is about a group of one, and its message may assume that.
    """
    given = 0

    def blocks(group: Any) -> ColumnBlocks:
        nonlocal given
        try:
            block = convert(group)
        except FormatError:
            if len(group) == 1:
                raise
        else:
            given += len(group)
            yield block
            return
        yield from blocks(group[: len(group) // 2])
        yield from blocks(group[len(group) // 2 :])

    try:
        for group in groups:
            yield from blocks(group)
    except FormatError as error:
        error.record = given
        raise
