"""The chunk: a few rows that travel through the pipeline together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np

from streamds.core.cells import Array
from streamds.core.columns import Column, Rows, column_bytes, copied, join, pick
from streamds.core.locks import unlocked_cached_property


class Origin(NamedTuple):
    """Where a row came from, as far as its source can tell."""

    file: str | None = None
    item: int | None = None  # The source's own index for it, before any shuffling.


@dataclass(frozen=True, eq=False)
class Chunk:
    """One or more rows, column by column. Whoever receives a chunk owns its cells.

    Attributes:
        columns: The cells by column name. The order of columns is the stage's, not this dict's.
        positions: Each row's place in its op's output for this pass, ascending. There are gaps
            where rows were not asked for.
        origins: Columns named for the fields of `Origin`, kept for error messages.
    """

    columns: Mapping[str, Column]
    positions: Array
    origins: Mapping[str, Column] = field(default_factory=dict)

    @classmethod
    def starting_at(
        cls, start: int, columns: Mapping[str, Column], origins: Mapping[str, Column] | None = None
    ) -> Self:
        count = len(next(iter(columns.values())))
        return cls(columns, np.arange(start, start + count), origins or {})

    @classmethod
    def join(cls, chunks: Sequence[Self]) -> Self:
        if len(chunks) == 1:
            return chunks[0]
        fields = {name for chunk in chunks for name in chunk.origins}
        return cls(
            {name: join([chunk.columns[name] for chunk in chunks]) for name in chunks[0].columns},
            np.concatenate([chunk.positions for chunk in chunks]),
            {name: [*chain.from_iterable(c.origin_field(name) for c in chunks)] for name in fields},
        )

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, rows: Rows) -> Self:
        return type(self)(
            {name: pick(column, rows) for name, column in self.columns.items()},
            self.positions[rows],
            {name: pick(column, rows) for name, column in self.origins.items()},
        )

    @property
    def start(self) -> int:
        """The first row's position."""
        return int(self.positions[0])

    @property
    def end(self) -> int:
        """The position after the last row's."""
        return int(self.positions[-1]) + 1

    @unlocked_cached_property
    def nbytes(self) -> int:
        return sum(map(column_bytes, self.columns.values()))

    def with_columns(self, columns: Mapping[str, Column]) -> Self:
        return type(self)(columns, self.positions, self.origins)

    def with_positions(self, positions: Array) -> Self:
        return type(self)(self.columns, positions, self.origins)

    def numbered_from(self, start: int) -> Self:
        return self.with_positions(np.arange(start, start + len(self)))

    def shifted(self, offset: int) -> Self:
        return self.with_positions(self.positions + offset) if offset else self

    def origin(self, row: int) -> Origin:
        return Origin(*(self.origin_field(name)[row] for name in Origin._fields))

    def whereabouts(self, row: int) -> tuple[int, Origin]:
        """A row's position and origin."""
        return int(self.positions[row]), self[row : row + 1].origin(0)

    def copy(self) -> Self:
        """The same rows in memory of their own, so that holding them holds no larger chunk."""
        return self.with_columns({name: copied(column) for name, column in self.columns.items()})

    def origin_field(self, name: str) -> list[Any]:
        """One field of every row's `Origin`."""
        column = self.origins.get(name)
        if column is None:
            return [None] * len(self)
        return column.tolist() if isinstance(column, np.ndarray) else list(column)
