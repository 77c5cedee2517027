"""pack: documents of any length, in rows of one length."""

import bisect
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from streamds.core import checks
from streamds.core.cells import NUMERIC_KINDS, Array, Cell, DType, dtype_name, kind_of, unboxed
from streamds.core.chunk import Chunk
from streamds.core.columns import Column, cells_of
from streamds.core.errors import InputError
from streamds.core.ragged import Ragged
from streamds.graph.node import Chunks, Names, Node, require_columns
from streamds.graph.restart_points import RestartPoint
from streamds.graph.row_maps import ByContent
from streamds.operators.shared import windows
from streamds.operators.shared.padding import checked_fill
from streamds.operators.shared.windows import LENGTH
from streamds.runtime.passes import Pass

SEGMENT_IDS, POSITIONS = "segment_ids", "positions"


class _Cut(NamedTuple):
    """The document in which a row ends, and how many of its tokens are used. 0 if it ends too."""

    document: int
    used: int


class Pack(Node):
    name = "Pack"

    def __init__(
        self,
        source: Node,
        length: int,
        input_columns: str | Sequence[str],
        *,
        mode: Literal["split", "whole"] = "split",
        pad_value: float | Mapping[str, float] = 0,
        drop_remainder: bool = False,
    ) -> None:
        super().__init__(source)
        self.length = checks.integer("length", length, 1, checks.INT32_MAX)
        self.input_columns = checks.column_names("input_columns", input_columns)
        if taken := {SEGMENT_IDS, POSITIONS}.intersection(self.input_columns):
            raise ValueError(f"pack makes a column {min(taken)!r} of its own; rename yours first")
        self.mode = checks.choice("mode", mode, ("split", "whole"))
        self.pad_value = _checked_pads(pad_value, self.input_columns)
        self.drop_remainder = checks.flag("drop_remainder", drop_remainder)
        if drop_remainder and mode == "whole":
            raise ValueError('drop_remainder needs mode="split", since any whole row may be padded')

    def row_map(self) -> ByContent:
        return ByContent(by_order=True) if self.mode == "split" else windows.Windows()

    def columns(self, inputs: list[Names]) -> Names:
        require_columns(self.input_columns, inputs[0])
        return (*self.input_columns, SEGMENT_IDS, POSITIONS)

    def chunks(self, current: Pass) -> Chunks:
        documents = _Documents(current, self.input_columns)
        if self.mode == "split":
            return current.once_named(current.read(), lambda p: self._split(current, p, documents))
        tokens = self.length * windows.OUTPUTS_IN_A_WINDOW
        return current.once_named(
            current.read(),
            lambda p: windows.arranged(current, p, documents.measured, self._whole, tokens),
        )

    async def _split(self, current: Pass, pieces: Chunks, documents: "_Documents") -> Chunks:
        """A restart point holds the document that the row before had cut, and says where."""
        start = current.start or RestartPoint(own=0)
        position, held, tokens, failure = start.output, list[Chunk](), 0, None
        cut = _Cut(start.held[0] if start.own else -1, start.own)
        async for piece in pieces:
            rows, failure = await current.compute(piece.nbytes, documents.measured, piece)
            del piece
            if len(rows) and rows.start == cut.document and not held:
                rows = self._without_first(rows, cut.used)
            if (lengths := np.asarray(rows.columns[LENGTH])).any():
                held.append(rows if lengths.all() else rows[np.flatnonzero(lengths)])
                tokens += int(lengths.sum())
            if count := tokens // self.length:
                rows, nbytes = Chunk.join(held), sum(each.nbytes for each in held)
                made = await current.compute(nbytes, self._end_to_end, rows, count)
                cut, held = self._note_cuts(current, rows, position, count, cut)
                yield made.numbered_from(position)
                position, tokens = position + count, tokens % self.length
                del made
            if failure is not None:
                raise failure
        if tokens and not self.drop_remainder:
            yield self._end_to_end(Chunk.join(held), 1).numbered_from(position)

    def _note_cuts(
        self, current: Pass, rows: Chunk, position: int, count: int, before: _Cut
    ) -> tuple[_Cut, list[Chunk]]:
        """Note a point after each of `count` rows. Gives the last one's cut, and what is left."""
        lengths = np.asarray(rows.columns[LENGTH])
        ends, bounds = lengths.cumsum(), np.arange(1, count + 1) * self.length
        last = ends.searchsorted(bounds)  # The document of each row's last token.
        left = ends[last] - bounds
        used = lengths[last] - left + before.used * (rows.positions[last] == before.document)
        cuts = list(map(_Cut, rows.positions[last].tolist(), (used * (left > 0)).tolist()))
        for output, (document, tokens) in enumerate(cuts, position + 1):
            current.note(RestartPoint(output, [document + 1], [document] * bool(tokens), tokens))
        index = int(last[-1])
        rest = self._without_first(rows[index:], int(lengths[index] - left[-1]))
        rest = rest if left[-1] else rest[1:]
        return cuts[-1], [rest.copy()] if len(rest) else []

    def _without_first(self, rows: Chunk, tokens: int) -> Chunk:
        lengths = np.array(rows.columns[LENGTH])
        if tokens > lengths[0]:
            raise InputError("a document is shorter than when the state was saved")
        lengths[0] -= tokens
        columns: dict[str, Column] = {LENGTH: lengths}
        for name in self.input_columns:
            columns[name] = Ragged.of_lengths(_flat(rows, name)[tokens:], lengths)
        return rows.with_columns(columns)

    def _end_to_end(self, rows: Chunk, count: int) -> Chunk:
        lengths = np.asarray(rows.columns[LENGTH])
        tokens = min(int(lengths.sum()), count * self.length)
        starts = np.union1d(lengths.cumsum() - lengths, np.arange(count) * self.length)
        starts = starts[starts < tokens]
        return self._rows(rows, count, starts, np.diff(starts, append=tokens), starts)

    def _whole(self, window: Chunk) -> Chunk | None:
        """A document longer than a row gives full rows, and its end counts as a document."""
        lengths = np.asarray(window.columns[LENGTH])
        if not (tokens := int(lengths.sum())):
            return None
        counts = -(-lengths // self.length)
        within = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
        sources = np.repeat(lengths.cumsum() - lengths, counts) + within * self.length
        sizes = np.diff(sources, append=tokens)
        row_of = _best_fit(sizes, self.length)
        order = np.argsort(row_of, kind="stable")
        row_of, sources, sizes = row_of[order], sources[order], sizes[order]
        starts = sizes.cumsum() - sizes
        places = row_of * self.length + starts - starts[row_of.searchsorted(row_of)]
        return self._rows(window, int(row_of[-1]) + 1, sources, sizes, places)

    def _rows(
        self, documents: Chunk, count: int, sources: Array, sizes: Array, places: Array
    ) -> Chunk:
        """Rows with each segment, from its source among the tokens, at its ascending place."""
        shape, row_of = (count, self.length), places // self.length
        within = np.arange(sizes.sum()) - np.repeat(sizes.cumsum() - sizes, sizes)
        is_full = len(within) == count * self.length
        targets = slice(None) if is_full else np.repeat(places, sizes) + within
        picked = slice(len(within)) if self.mode == "split" else np.repeat(sources, sizes) + within

        def spread(values: Array, fill: Any, dtype: DType) -> Array:
            rows = np.full(shape, fill, dtype)
            rows.reshape(-1)[targets] = values
            return rows

        columns, pads = {}, self.pad_value
        for name in self.input_columns:
            flat = _flat(documents, name)
            pad = pads.get(name, 0) if isinstance(pads, dict) else pads
            columns[name] = spread(flat[picked], checked_fill(name, pad, flat.dtype), flat.dtype)
        numbers = np.arange(len(sizes)) - row_of.searchsorted(row_of) + 1
        columns[SEGMENT_IDS] = spread(np.repeat(numbers, sizes), 0, np.dtype(np.int32))
        columns[POSITIONS] = spread(within, 0, np.dtype(np.int32))
        return Chunk.starting_at(0, columns)


def _flat(documents: Chunk, name: str) -> Array:
    """A column's tokens, end to end. A piece that has only empty documents is of no type."""
    column = documents.columns[name]
    return column.flat if isinstance(column, Ragged) else np.concatenate([*filter(len, column)])


def _best_fit(sizes: Array, length: int) -> Array:
    """Each one's row: longest first, into the fullest row that has room. Rows are then in order."""
    row_of, rows = np.empty(len(sizes), np.int64), 0
    rooms: list[tuple[int, int]] = []
    order = np.argsort(-sizes, kind="stable")
    for index, size in zip(order.tolist(), sizes[order].tolist(), strict=True):
        if (fitting := bisect.bisect_left(rooms, (size, 0))) < len(rooms):
            room, row = rooms.pop(fitting)
        else:
            room, row, rows = length, rows, rows + 1
        row_of[index] = row
        if room > size:
            bisect.insort(rooms, (room - size, row))
    # By when each row's longest document came, or long documents would always come first.
    _, longest = np.unique(row_of[order], return_index=True)
    return np.argsort(np.argsort(order[longest]))[row_of]


class _Documents:
    """Checks that the columns hold vectors of numbers, of one length in each row."""

    def __init__(self, current: Pass, names: Names) -> None:
        self._current, self._names = current, names
        self._dtypes: dict[str, DType] = {}

    def measured(self, piece: Chunk) -> tuple[Chunk, Exception | None]:
        """A `windows.Measure`, which gives those columns alone, each as a `Ragged`."""
        columns: dict[str, Ragged] = {}
        count, problem = len(piece), None
        for name in self._names:
            columns[name], found = self._ragged(name, piece.columns[name])
            if len(columns[name]) < count:
                count, problem = len(columns[name]), found
        lengths = columns[self._names[0]].lengths
        for name, column in columns.items():
            if len(unequal := np.flatnonzero(column.lengths[:count] != lengths[:count])):
                count = int(unequal[0])
                problem = (
                    f"column {name!r} has {column.lengths[count]} items and {self._names[0]!r} has "
                    f"{lengths[count]}, and packed columns must be equally long"
                )
        good = {name: column[:count] for name, column in columns.items()}
        rows = Chunk({**good, LENGTH: lengths[:count]}, piece.positions[:count])
        return rows, problem and self._current.row_failure(InputError(problem), piece, count)  # type: ignore[return-value]

    def _ragged(self, name: str, column: Column) -> tuple[Ragged, str | None]:
        """Up to the first cell that will not do, and why it will not."""
        if isinstance(column, np.ndarray) and column.ndim == 2:
            column = Ragged.of_lengths(column.reshape(-1), np.full(len(column), column.shape[1]))
        if isinstance(column, Ragged) and self._problem(name, column.flat, column.flat) is None:
            return column, None
        vectors, problem = [], None
        for cell in cells_of(column):
            if problem := self._problem(name, vector := _array_of(cell), cell):
                break
            vectors.append(vector)
        flat = np.concatenate([np.empty(0, self._dtypes.get(name)), *filter(len, vectors)])
        return Ragged.of_lengths(flat, np.fromiter(map(len, vectors), np.int64)), problem

    def _problem(self, name: str, vector: Array, cell: Cell) -> str | None:
        if vector.ndim != 1 or vector.dtype.kind not in NUMERIC_KINDS:
            return f"column {name!r} is {kind_of(cell)}, not a vector of numbers such as tokens"
        if len(vector) and vector.dtype != (first := self._dtypes.setdefault(name, vector.dtype)):
            return f"column {name!r} is {dtype_name(vector.dtype)}, but {dtype_name(first)} before"
        return None


def _array_of(cell: Cell) -> Array:
    try:
        return np.asarray(unboxed(cell))
    except (ValueError, TypeError):
        return np.array(None)


def _checked_pads(pad_value: Any, names: Names) -> Any:
    is_mapping = isinstance(pad_value, Mapping)
    for value in pad_value.values() if is_mapping else [pad_value]:
        if not isinstance(value, int | float | np.number):
            raise checks.wrong_type("pad_value", "a number, or a dict of them by column", pad_value)
    if is_mapping and (unknown := set(pad_value).difference(names)):
        raise ValueError(f"pad_value names {unknown.pop()!r}, which is not among input_columns")
    return dict(pad_value) if is_mapping else pad_value
