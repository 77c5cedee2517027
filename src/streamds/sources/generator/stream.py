"""A user's generator function or iterable, plain or async, as a source."""

import copy
import inspect
import warnings
from collections.abc import AsyncIterator, Iterator
from dataclasses import replace
from typing import Any, Self, cast

import numpy as np

from streamds.core import checks
from streamds.core.chunk import Chunk
from streamds.core.columns import first_cell
from streamds.core.digests import digest_of
from streamds.core.errors import InputError
from streamds.core.locks import CopyableLock
from streamds.graph.node import Chunks
from streamds.graph.parts import HoldsState, OnDemand, RunState
from streamds.graph.row_maps import NoInput, Size
from streamds.graph.source import Source
from streamds.runtime.passes import Pass
from streamds.runtime.trio_callers import awaited_if_async
from streamds.runtime.user_state import Reading, UserState, copy_of, has_state
from streamds.sources.generator.row_shape import RowShape
from streamds.workers.streams import stream_rows

_READ_ONCE = (
    "the source is an iterator, which can be read only once; pass the generator function itself "
    "(`rows`, not `rows()`), `lambda: rows(...)`, or a list"
)
_READ_TWICE_AT_ONCE = (
    "the source keeps its own position, and another iterator has rewound it; close one iterator "
    "before starting the next, or have __iter__ return a new iterator"
)
_END = object()
_SEQUENCE_ITERATORS = {type(iter(each)) for each in ([0], (0,), range(1), np.empty(1))}


class UserStream(Source, HoldsState):
    name = "Generator"
    role = "source"

    def __init__(self, source: Any, shape: RowShape, num_samples: int | None) -> None:
        super().__init__()
        if not (_is_iterable(source) or callable(source)):
            raise checks.wrong_type("source", "a function, an iterable or an indexable", source)
        self.source = source
        self.names = shape.names
        self.shape = shape
        self.num_samples = num_samples
        self._turns = _Turns()

    def saved_arguments(self) -> dict[str, Any]:
        arguments = self.shape.arguments(self.source)
        # The order is kept even if a list is supplied in the source's place.
        return {**arguments, "num_samples": self.num_samples, "shuffle": False}

    def run_state(self) -> RunState:
        return UserState(self.source) if has_state(self.source) else OnDemand()

    def with_own_object(self) -> Self:
        other = copy.copy(self)
        other.source = copy_of(self.source) if has_state(self.source) else self.source
        other._turns = _Turns()
        return other

    def row_map(self) -> NoInput:
        return NoInput(self._size, can_restart=has_state(self.source), keeps_items=False)

    def _size(self) -> Size | None:
        if not hasattr(type(self.source), "__len__"):
            return None
        try:
            length = len(self.source)
        except TypeError:  # As a wrapper's __len__ does when what it wraps has none.
            return None
        return Size(min(length, self.num_samples or length), exact=False)

    def check_rereadable(self) -> None:
        if _cannot_rewind(self.source) and _zipped_again(self.source) is None:
            raise InputError(f"counting its rows would use them up: {_READ_ONCE}")

    def chunks(self, current: Pass) -> Chunks:
        return self.shape.columns(current, self._rows(current))

    async def _rows(self, current: Pass) -> Chunks:
        if self.num_samples is not None:
            current.request = replace(current.request, rows=current.rows.before(self.num_samples))
        if current.rows.end == 0:
            return
        turns, count, must_have_rows = self._turns, 0, False
        state, outputs = current.stage.state, self.shape.outputs()
        # Types are checked after reading, and an object with a state has its rows digested.
        is_plain = outputs.rule.takes_arrays and not (
            self.shape.types or isinstance(state, UserState)
        )
        reading, fusion = None, current.request.hints.fusion if is_plain else None
        if isinstance(state, UserState):
            reading = Reading(state, current.start, current.rows.end, current.note, current.log.own)
        while reading is None or await current.call(reading.begin):
            iterator, reader = await self._open(current)
            if reading is not None:
                count, reader = reading.position, reading.watch(reader)
                if reading.is_doubtful:
                    _warn_of_other_rows(current)
            must_have_rows = iterator is turns.last_iterator and turns.last_had_rows
            if iterator is turns.last_iterator and _cannot_rewind(iterator):
                raise InputError(_READ_ONCE)
            turns.last_iterator, turns.last_had_rows = iterator, must_have_rows
            async for chunk in current.closing(
                stream_rows(current, reader, outputs.made, outputs.rule, count, fusion=fusion)
            ):
                if not chunk.start:
                    _compare_first_row(current, chunk)
                count, turns.last_had_rows = chunk.end, True
                yield chunk
                del chunk
            if reading is None:
                break
        if must_have_rows and not count:
            raise InputError(_READ_ONCE)
        if count < current.log.reached:
            raise InputError(f"the source gave {count} rows, fewer than when the state was saved")
        claimed = await current.call(self._size)
        if claimed is not None and claimed.rows != count:
            message = (
                f"{current.stage}: the source gave {count} rows, but its len() is {claimed.rows}"
            )
            warnings.warn(message, RuntimeWarning, stacklevel=1)

    async def _open(self, current: Pass) -> tuple[object, Iterator[Any] | AsyncIterator[Any]]:
        """The source's iterator for a new pass, and what to read it through."""
        rows: Any = _zipped_again(self.source) or self.source
        if not _is_iterable(rows):
            rows = await awaited_if_async(await current.call(rows))
            if not _is_iterable(rows):
                raise InputError(
                    f"the source function returned {type(rows).__name__}, which has no rows; "
                    "it must yield them, or return an iterable"
                )
        if hasattr(rows, "__aiter__"):
            iterator = aiter(rows)
            if iterator is rows and not _cannot_rewind(rows):
                return iterator, self._turns.take_async(iterator)
            return iterator, iterator
        if hasattr(rows, "__next__") and not _cannot_rewind(rows):
            return await current.call(self._turns.take, rows)
        plain = await current.call(iter, rows)
        return plain, plain


def _compare_first_row(current: Pass, chunk: Chunk) -> None:
    row = digest_of(map(first_cell, chunk.columns.values()))
    if not current.log.agrees(0, row):
        _warn_of_other_rows(current)


def _warn_of_other_rows(current: Pass) -> None:
    current.stage.warn_once(
        "replay",
        "its first row is not what it was when the state was saved, so resuming may repeat and "
        "lose rows; draw its randomness from ds.row_rng()",
    )


class _Turns:
    """Lets only the latest pass read an object that is its own iterator.

    An abandoned pass may still be prefetching. Left alone, it would take the new pass's rows.
    """

    def __init__(self) -> None:
        self._lock = CopyableLock()
        self._latest = 0
        self.last_iterator: object = None
        self.last_had_rows = False

    def __reduce__(self) -> Any:
        return type(self), ()  # A copy of the dataset has had no pass yet.

    def take(self, source: Any) -> tuple[object, Iterator[Any]]:
        self._latest = turn = self._latest + 1
        with self._lock:
            iterator = iter(source)
        return iterator, self._read(iterator, turn) if iterator is source else iterator

    def take_async(self, iterator: AsyncIterator[Any]) -> AsyncIterator[Any]:
        self._latest += 1
        return self._read_async(iterator, self._latest)

    def _read(self, iterator: Iterator[Any], turn: int) -> Iterator[Any]:
        while True:
            with self._lock:
                self._check(turn)
                row = next(iterator, _END)
            if row is _END:
                return
            yield row

    async def _read_async(self, iterator: AsyncIterator[Any], turn: int) -> AsyncIterator[Any]:
        while True:
            self._check(turn)
            row = await anext(iterator, _END)
            self._check(turn)
            if row is _END:
                return
            yield row

    def _check(self, turn: int) -> None:
        if turn != self._latest:
            raise InputError(_READ_TWICE_AT_ONCE)


def _zipped_again(source: Any) -> Iterator[Any] | None:
    """For a ``zip`` of lists or arrays, a copy to read, so that it serves every epoch."""
    if type(source) is not zip:
        return None
    _, parts, *strict = cast(Any, source).__reduce__()
    is_copyable = set(map(type, parts)) <= _SEQUENCE_ITERATORS
    return zip(*map(copy.copy, parts), strict=any(strict)) if is_copyable else None


def _is_iterable(source: Any) -> bool:
    return any(hasattr(type(source), name) for name in ("__aiter__", "__iter__", "__getitem__"))


def _cannot_rewind(source: Any) -> bool:
    """Whether it is a generator or another built-in iterator. A hand-written one may rewind."""
    kind = type(source)
    if hasattr(kind, "__anext__"):
        return not inspect.isfunction(getattr(kind, "__aiter__", None))
    return hasattr(kind, "__next__") and not inspect.isfunction(getattr(kind, "__iter__", None))
