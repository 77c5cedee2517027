"""The rows of files that are read in sequence: taking turns, shuffled in a window, and restartable.

The *stream* is the files' blocks in the order that they are read. A restart point says where each
open file stands in it, and names the rows in the window by their positions in it.
"""

import base64
import itertools
import time
import zlib
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from streamds.core.cells import Array
from streamds.core.chunk import Chunk, Origin
from streamds.core.columns import cells_of, pick
from streamds.core.errors import InputError
from streamds.core.failures import Fault
from streamds.core.order import Order
from streamds.core.randomness import bits
from streamds.formats.blocks import Columns, Group, Groups, Place
from streamds.formats.errors import FormatError

Blocks: TypeAlias = Generator[Chunk, None, None]
Json: TypeAlias = dict[str, Any]

# These decide the order of rows, so they are constants and do not follow the configuration.
OPEN_FILES = 8
WINDOW_ROWS = 2**15
WINDOW_BYTES = 128 * 2**20
_BLOCK_ROWS = 1024
_BLOCK_BYTES = 4 * 2**20
_OFFSET = "offset"  # Among a row's origins, if its format has one for it.
FAULT = "fault"  # Among a row's origins, if it is the placeholder of a bad record.

# These change no result.
_JOB_BLOCKS = 8
_JOB_SECONDS = 0.02


class Span(NamedTuple):
    """Some consecutive rows of one file."""

    path: str
    start: int = 0
    stop: int | None = None


class Files(NamedTuple):
    """What one pass reads.

    Attributes:
        opened_ahead: Gives paths back to be opened in turn, with remote ones already on their way.
        placeholder: The row that keeps a bad record's place, or None if one ends the run.
    """

    spans: list[Span]
    read_groups: Callable[[str, Place], Groups]
    read_at: Callable[[str, list[int]], Columns]
    opened_ahead: Callable[[list[str]], Iterator[str]]
    placeholder: dict[str, None] | None = None

    def paths_from(self, span: int) -> Iterator[str]:
        return self.opened_ahead([each.path for each in self.spans[span:]])


class _Block(NamedTuple):
    """Where a block starts: in the stream, among the spans, and in its file's rows and bytes."""

    position: int
    span: int
    row: int
    place: Place


@dataclass
class _OpenFile:
    span: int
    row: int  # The next one, which is in the group at `place` or in the one after that.
    place: Place
    blocks: Generator[tuple[Chunk, Place], None, None]


class Stream:
    """A block from each of several files in turn. One that ends is replaced by the next.

    Args:
        spans: The numbers of the spans to read.
        paths: Their paths, from the first that `saved` has not opened.
    """

    def __init__(
        self,
        files: Files,
        spans: range,
        paths: Iterator[str],
        at_once: int,
        limit: int | None,
        saved: Json | None,
    ) -> None:
        saved = saved or {"position": 0, "next": spans.start, "open": []}
        self.files = files
        self.position: int = saved["position"]
        self._next, self._stop = saved["next"], spans.stop
        self._paths, self._at_once, self._limit = paths, at_once, limit
        names = files.opened_ahead([files.spans[span].path for span, *_ in saved["open"]])
        self._open = deque(
            self._opened(span, path, row, tuple(place))
            for (span, row, *place), path in zip(saved["open"], names, strict=True)
        )

    def read(self) -> tuple[Chunk, _Block] | None:
        """The next block, numbered by its place in the stream."""
        while self.position != self._limit:
            while len(self._open) < self._at_once and self._next < self._stop:
                self._open.append(self._opened(self._next, next(self._paths), 0, ()))
                self._next += 1
            if not self._open:
                break
            file = self._open[0]
            if (found := next(file.blocks, None)) is None:
                self._open.popleft()
                continue
            (chunk, file.place), start = found, self.position
            chunk = chunk if self._limit is None else chunk[: self._limit - start]
            file.row, self.position = chunk.end, start + len(chunk)
            self._open.rotate(-1)
            return chunk.numbered_from(start), _Block(start, file.span, chunk.start, file.place)
        return None

    def saved(self) -> Json:
        places = [[file.span, file.row, *file.place] for file in self._open]
        return {"position": self.position, "next": self._next, "open": places}

    def close(self) -> None:
        for file in self._open:
            file.blocks.close()

    def _opened(self, span: int, path: str, row: int, place: Place) -> _OpenFile:
        _, start, stop = self.files.spans[span]
        blocks = _read_span(self.files, Span(path, max(start, row), stop), place)
        return _OpenFile(span, row, place, blocks)


def in_order(stream: Stream, note: Callable[[Json], None]) -> Blocks:
    """The stream's blocks. After each, `note` is given what a `Stream` can go on from."""
    with closing(stream):
        while (found := stream.read()) is not None:
            yield found[0]
            note({"stream": stream.saved()})


def in_jobs(blocks: Blocks, max_bytes: int) -> Generator[list[Chunk], None, None]:
    """A few blocks at a time, since a hand-off from the thread for each slows a quick format.

    The first comes alone, so that it comes soon. Blocks before a fault are given before it.
    """
    with closing(blocks):
        for number in itertools.count(1):
            job, nbytes, deadline = [], 0, time.monotonic() + _JOB_SECONDS
            try:
                for block in itertools.islice(blocks, min(number, _JOB_BLOCKS)):
                    job.append(block)
                    nbytes += block.nbytes
                    if nbytes >= max_bytes or time.monotonic() >= deadline:
                        break
            except Exception:
                if job:
                    yield job
                raise
            if not job:
                return
            yield job


class Window:
    """Fills up with the stream's rows, shuffles them, and gives half. That is one *turn*."""

    def __init__(self, stream: Stream, key: int) -> None:
        self._stream = stream
        self._key = key
        self._chunks: list[Chunk] = []
        self._blocks: list[_Block] = []  # Those that it has rows of.
        self._turn = 0
        # For each turn since its oldest row came: the stream's position, the rows that were held
        # before, and the rows in all.
        self._history: list[tuple[int, int, int]] = []

    def shuffled(self, saved: Json | None, note: Callable[[Json], None]) -> Blocks:
        """As `in_order`, with a note after each turn. Rows before a fault are given before it."""
        fault = None
        with closing(self._stream) as stream:
            if saved is not None:
                self._refill(saved)
            held = rows = sum(map(len, self._chunks))
            nbytes = sum(chunk.nbytes for chunk in self._chunks)
            try:
                while (found := stream.read()) is not None:
                    self._chunks.append(found[0])
                    self._blocks.append(found[1])
                    rows, nbytes = rows + len(found[0]), nbytes + found[0].nbytes
                    if rows >= WINDOW_ROWS or nbytes >= WINDOW_BYTES:
                        self._history.append((stream.position - rows + held, held, rows))
                        yield from self._give(keep=rows // 2)
                        note({"stream": stream.saved(), "window": self._saved()})
                        held = rows = rows // 2
                        nbytes = sum(chunk.nbytes for chunk in self._chunks)
            except Exception as error:
                fault = error
        if self._chunks:
            yield from self._give(keep=0)
        if fault is not None:
            raise fault

    def _give(self, keep: int) -> Blocks:
        rows, self._chunks = Chunk.join(self._chunks), []
        order, self._turn = self._order(self._turn, len(rows)), self._turn + 1
        step = max(min(_BLOCK_BYTES * len(rows) // max(rows.nbytes, 1), _BLOCK_ROWS), 1)
        for start in range(keep, len(rows), step):
            yield rows[order[start : start + step]]
        self._chunks = [rows[order[:keep]]] if keep else []

    def _order(self, turn: int, rows: int) -> Array:
        return Order.shuffled(rows, bits(self._key, turn)).items()

    def _saved(self) -> Json:
        """Also forgets the blocks and the turns that none of its rows are from any more."""
        held = self._chunks[0].positions if self._chunks else np.empty(0, np.int64)
        counts = np.bincount(self._blocks_of(held), minlength=len(self._blocks))
        self._blocks = list(itertools.compress(self._blocks, counts.tolist()))
        oldest = held.min(initial=self._stream.position)
        self._history = [
            (at, was, rows) for at, was, rows in self._history if at + rows - was > oldest
        ]
        columns = self._chunks[0].columns if self._chunks else {}
        offsets = self._chunks[0].origins.get(_OFFSET) if self._chunks else None
        return {
            "offsets": offsets and _packed(list(pick(offsets, np.argsort(held)))),
            "turn": self._turn,
            "history": list(map(list, self._history)),
            "blocks": [[*block[:3], *block.place] for block in self._blocks],
            # A list counts for more bytes than an array, and bytes decide when a turn ends.
            "lists": [name for name, column in columns.items() if isinstance(column, list)],
        }

    def _refill(self, saved: Json) -> None:
        """Shuffle the positions as the latest turns did, and read the rows that are left."""
        self._turn, self._history = saved["turn"], list(map(tuple, saved["history"]))
        self._blocks = [
            _Block(at, span, row, tuple(place)) for at, span, row, *place in saved["blocks"]
        ]
        if not self._history:
            return
        held = np.full(self._history[0][1], -1)
        for turn, (start, was, rows) in enumerate(self._history, self._turn - len(self._history)):
            window = np.concatenate([held, np.arange(start, start + rows - was)])
            held = window[self._order(turn, rows)[: rows // 2]]
        rows_read = self._read_again(np.sort(held), saved["offsets"])
        by_position = np.argsort(rows_read.positions)
        chunk = rows_read[by_position[rows_read.positions[by_position].searchsorted(held)]]
        lists = {name: list(cells_of(chunk.columns[name])) for name in saved["lists"]}
        self._chunks = [chunk.with_columns({**chunk.columns, **lists})]

    def _read_again(self, positions: Array, packed: str | None) -> Chunk:
        files, found, offsets = self._stream.files, [], _unpacked(packed) if packed else None
        by_span: defaultdict[int, list[tuple[_Block, Array]]] = defaultdict(list)
        ends = positions.searchsorted([block.position for block in self._blocks[1:]])
        for block, wanted in zip(self._blocks, np.split(positions, ends), strict=True):
            by_span[block.span].append((block, wanted))
        paths = files.opened_ahead([files.spans[span].path for span in by_span])
        for path, blocks in zip(paths, by_span.values(), strict=True):
            rows = np.concatenate([wanted - block.position + block.row for block, wanted in blocks])
            wanted = np.concatenate([wanted for _, wanted in blocks])
            chunk = None
            if offsets is not None:
                starts = offsets[positions.searchsorted(wanted)].tolist()
                with blaming(path), suppress(FormatError):  # Its group tells which record is bad.
                    chunk = _with_origins(files.read_at(path, starts), path, rows, starts)
            chunk = chunk or _read_rows(files, path, blocks[0][0].place, rows)
            found.append(chunk.with_positions(wanted))
        return Chunk.join(found)

    def _blocks_of(self, positions: Array) -> Array:
        return np.searchsorted([block.position for block in self._blocks], positions, "right") - 1


def _read_span(
    files: Files, span: Span, place: Place
) -> Generator[tuple[Chunk, Place], None, None]:
    """Each block, numbered by its rows in the file, and the place of its group."""
    path, start, stop = span
    if start == stop:
        return
    with blaming(path), closing(files.read_groups(path, place)) as groups:
        for group in groups:
            for block in _converted(files, path, group) if group.first + group.rows > start else ():
                first, last = block.start, block.end if stop is None else min(block.end, stop)
                if max(start, first) < last:
                    yield block[max(start - first, 0) : last - first], group.place
                if last == stop:
                    return
        if stop is not None:
            raise InputError("the file has fewer rows than when it was counted")


def _read_rows(files: Files, path: str, place: Place, rows: Array) -> Chunk:
    """Some ascending rows of a file. The others are passed over, and not converted."""
    chunks: list[Chunk] = []
    with blaming(path), closing(files.read_groups(path, place)) as groups:
        for group in groups:
            count = rows.searchsorted(group.first + group.rows)
            chunks += _converted(files, path, group, rows[:count] - group.first)
            rows = rows[count:]
            if not len(rows):
                return Chunk.join(chunks)
        raise InputError("the file has fewer rows than when the state was saved")


def _converted(files: Files, path: str, group: Group, wanted: Array | None = None) -> Blocks:
    """A group's rows, or those at some indices, numbered by their rows in the file."""
    left, offsets = np.arange(group.rows) if wanted is None else wanted, np.array(group.offsets)

    def taken(columns: Columns) -> Chunk:
        nonlocal left
        rows, left = np.split(left, [len(next(iter(columns.values())))])
        starts = offsets[rows].tolist() if len(offsets) else ()
        return _with_origins(columns, path, rows + group.first, starts)

    while len(left):
        try:
            yield from map(taken, group.blocks(wanted))
            return
        except FormatError as error:
            if files.placeholder is None or error.record != group.first + left[0]:
                raise
            bad = taken({name: [None] for name in files.placeholder})
            fault = Fault(error.with_traceback(None), error.record, Origin(str(path), error.record))
        yield replace(bad, origins={**bad.origins, FAULT: [fault]})
        wanted = left


def _with_origins(columns: Columns, path: str, rows: Array, offsets: Sequence[int] = ()) -> Chunk:
    origins: Columns = {"file": [str(path)] * len(rows), "item": rows}
    return Chunk(columns, rows, origins | ({_OFFSET: list(offsets)} if offsets else {}))


def _packed(offsets: list[int]) -> str:
    """Thousands of ints that mostly rise by little, as short text."""
    steps = np.diff(offsets, prepend=0).astype("<i8")
    return base64.b64encode(zlib.compress(steps.tobytes(), 1)).decode()


def _unpacked(text: str) -> Array:
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), "<i8").cumsum()


@contextmanager
def blaming(path: str) -> Iterator[None]:
    """Make any error in the block name this file, and the record if it knows one."""
    try:
        yield
    except Fault:
        raise
    except Exception as error:
        record = error.record if isinstance(error, FormatError) else None
        raise Fault(error, record, Origin(str(path))) from None
