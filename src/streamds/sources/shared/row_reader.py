"""Reading any rows of indexed files during one pass."""

from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from streamds import storage
from streamds.core.cells import Array
from streamds.core.chunk import Chunk, Origin
from streamds.core.errors import InputError
from streamds.core.failures import Fault
from streamds.formats.blocks import BLOCK_ROWS, Columns, Group
from streamds.formats.errors import FormatError
from streamds.formats.row_index import FromSpans, RowIndex, outcomes
from streamds.formats.stamps import Stamp, has_changed
from streamds.sources.shared.file_stream import blaming
from streamds.sources.shared.files import FileSource

# Indices into the rows that were asked for, with their columns or the one row's fault.
Outcomes: TypeAlias = Iterator[tuple[Array, Columns | FormatError]]

CHANGED = "the file has changed during the epoch"
# Most of a longer one may be of no use, such as a tar's files that are not asked for.
_LONGEST_SPAN = 2**26


class IndexedFile(NamedTuple):
    path: str
    version: str | int
    stamp: Stamp | None
    row_index: RowIndex


def versions_of(paths: Sequence[str]) -> list[str | int]:
    """Only the size, of a file whose server tells no version."""
    versions: list[str | int] = []
    for path, version in zip(paths, storage.versions(paths), strict=True):
        with blaming(path):
            versions.append(version or storage.file_size(path))
    return versions


class RowReader:
    """Gives items, which are the files' rows numbered from end to end.

    Args:
        cache_bytes: How much to hold of the groups of a format whose rows have no offsets.
        on_thrashing: Called when those are decoded again and again.
    """

    def __init__(
        self,
        source: FileSource,
        files: list[IndexedFile],
        cache_bytes: int,
        on_thrashing: Callable[[], None],
    ) -> None:
        self._source = source
        self._files = [file._replace(path=storage.pinned(file.path)) for file in files]
        self._firsts = np.cumsum([0, *(file.row_index.rows for file in files)])
        self._converters: dict[str, FromSpans] = {}
        self._unconfirmed: set[str] = {f.path for f in files if storage.is_remote(f.path)}
        self._decoded = _DecodedGroups(source, cache_bytes, on_thrashing)
        self.has_spans = any(len(file.row_index.offsets) for file in files)

    def read(self, items: Array, most_bytes: int) -> tuple[int, Chunk | None, dict[int, Fault]]:
        """How many of the first items it took, then the good and the bad ones by their indices."""
        starts, stops = np.zeros((2, len(items)), np.int64)
        for file, picks, rows in self._by_file(items) if self.has_spans else ():
            offsets = file.row_index.offsets
            starts[picks], stops[picks] = offsets[rows], offsets[rows + 1]
        count = max(int((stops - starts).cumsum().searchsorted(most_bytes, "right")), 1)
        stops = np.where(stops - starts > _LONGEST_SPAN, starts, stops)
        parts = list(self._by_file(items[:count]))
        ranges = [
            (file.path, list(zip(starts[at].tolist(), stops[at].tolist(), strict=True)))
            for file, at, _ in parts
        ]
        good, faults = [], {}
        try:
            with closing(storage.read_ranges(ranges if self.has_spans else [])) as fetched:
                for file, picks, rows in parts:
                    with blaming(file.path), _unchanged(file):
                        for at, outcome in self._rows(file, rows, next(fetched, None)):
                            if isinstance(outcome, FormatError):
                                faults[int(picks[at[0]])] = _fault(file, outcome)
                            else:
                                good.append(Chunk(outcome, picks[at]))
        finally:
            self._confirm([file for file, _, _ in parts if file.path in self._unconfirmed])
        joined = Chunk.join(good) if good else None
        return count, joined and joined[np.argsort(joined.positions)], faults

    def _by_file(self, items: Array) -> Iterator[tuple[IndexedFile, Array, Array]]:
        """Each file, with the indices of its items and their ascending numbers in it."""
        order = np.argsort(items)
        for number, at in _runs(self._firsts, items[order]):
            yield self._files[number], order[at], items[order[at]] - self._firsts[number]

    def _confirm(self, files: list[IndexedFile]) -> None:
        """A remote file stays as its first request found it, which must be as it was indexed."""
        for file, version in zip(files, versions_of([f.path for f in files]), strict=True):
            if version != file.version:
                raise Fault(InputError(CHANGED), None, Origin(str(file.path)))
            self._unconfirmed.remove(file.path)

    def _rows(self, file: IndexedFile, rows: Array, spans: list[bytes] | None) -> Outcomes:
        if spans is None:
            yield from _from_groups(file, rows, self._decoded.covering)
            return
        if file.path not in self._converters:
            self._converters[file.path] = self._source.span_converter(file.path, file.row_index)
        convert = self._converters[file.path]
        is_done = np.zeros(len(rows), bool)
        usable = np.flatnonzero(list(map(len, spans)))
        waiting = [usable[at : at + BLOCK_ROWS] for at in range(0, len(usable), BLOCK_ROWS)]
        while waiting:
            at = waiting.pop()
            try:
                columns = convert([spans[each] for each in at.tolist()])
            except InputError:
                waiting += np.array_split(at, 2) if len(at) > 1 else ()
            else:
                is_done[at] = True
                yield at, columns
        # A group tells exactly what streaming would of a row, such as its fault and its line.
        if len(rest := np.flatnonzero(~is_done)):
            for at, outcome in _from_groups(file, rows[rest], self._streamed):
                yield rest[at], outcome

    def _streamed(self, file: IndexedFile, number: int, rows: Array) -> Iterator[Group]:
        place = tuple(file.row_index.places[number, 1:].tolist())
        yield from self._source.read_groups(file.path, place)


class _DecodedGroups:
    """The latest batches of the row groups that were decoded, up to a size."""

    def __init__(self, source: FileSource, most_bytes: int, on_thrashing: Callable[[], None]):
        self._source, self._most_bytes, self._on_thrashing = source, most_bytes, on_thrashing
        self._held: OrderedDict[tuple[str, int], tuple[Group, int]] = OrderedDict()
        self._firsts: dict[tuple[str, int], list[int]] = {}  # Of each row group's known batches.
        self._nbytes = self._repeated_bytes = 0

    def covering(self, file: IndexedFile, number: int, rows: Array) -> Iterator[Group]:
        """Batches, in order, that have these ascending rows of one row group."""
        firsts = self._firsts.setdefault((file.path, number), [])
        for batch, at in _runs(np.array(firsts), rows) if firsts else ():
            group, _ = self._held.get(key := (file.path, firsts[batch]), (None, 0))
            if group is None or rows[at[-1]] >= group.first + group.rows:
                rows = rows[at[0] :]
                break
            self._held.move_to_end(key)
            yield group
        else:
            if firsts:
                return
        yield from self._decode(file, number, rows, firsts)

    def _decode(
        self, file: IndexedFile, number: int, rows: Array, firsts: list[int]
    ) -> Iterator[Group]:
        """Decoding can start only where a row group does, so it goes on past the last row."""
        places, room, last = file.row_index.places, self._most_bytes // 2, None
        end = places[number + 1, 0] if number + 1 < len(places) else file.row_index.rows
        place = tuple(places[number, 1:].tolist())
        with closing(self._source.sized_groups(file.path, place)) as groups:
            for group, nbytes in groups:
                stop, is_new = group.first + group.rows, not firsts or group.first > firsts[-1]
                firsts += [group.first] * is_new
                if is_new or stop > rows[0]:
                    self._hold((file.path, group.first), group, nbytes, is_new)
                if stop <= rows[-1]:
                    yield group
                else:
                    last, room = last or group, room - nbytes
                if stop >= end or room <= 0:
                    break
        yield from filter(None, [last])

    def _hold(self, key: tuple[str, int], group: Group, nbytes: int, is_new: bool) -> None:
        self._nbytes += nbytes - self._held.pop(key, (None, 0))[1]
        self._held[key] = group, nbytes
        while self._nbytes > self._most_bytes and len(self._held) > 1:
            self._nbytes -= self._held.popitem(last=False)[1][1]
        self._repeated_bytes += 0 if is_new else nbytes
        if self._repeated_bytes > 2 * self._most_bytes:
            self._on_thrashing()


def _from_groups(
    file: IndexedFile, rows: Array, groups_at: Callable[[IndexedFile, int, Array], Iterator[Group]]
) -> Outcomes:
    for number, left in _runs(file.row_index.places[:, 0], rows):
        with closing(groups_at(file, number, rows[left])) as groups:  # type: ignore[type-var]
            for group in groups:
                count = rows[left].searchsorted(group.first + group.rows)
                for done, outcome in outcomes(group, rows[left[:count]] - group.first):
                    yield left[: len(done)], outcome
                    left = left[len(done) :]
                if not len(left):
                    break
            else:
                raise InputError("the file has fewer rows than when it was indexed")


def _fault(file: IndexedFile, error: FormatError) -> Fault:
    """The row that the engine names is a position in the pass, which says nothing of the file."""
    error.args = (f"record {error.record}: {error}",)
    return Fault(error, None, Origin(str(file.path), error.record))


def _runs(firsts: Array, values: Array) -> Iterator[tuple[int, Array]]:
    """The indices of ascending values, by the number of the last of `firsts` that they reach."""
    numbers = firsts.searchsorted(values, "right") - 1
    bounds = [0, *(np.flatnonzero(np.diff(numbers)) + 1).tolist(), len(values)]
    for start, stop in pairwise(bounds):
        yield int(numbers[start]), np.arange(start, stop)


@contextmanager
def _unchanged(file: IndexedFile) -> Iterator[None]:
    try:
        yield
    finally:  # A change is the real cause of any other fault.
        if has_changed(file.path, file.stamp):
            raise InputError(CHANGED)
