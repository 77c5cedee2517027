"""What a cache does in one pass: it looks items up as they enter, and keeps what they become."""

import asyncio
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from streamds.caching.entries import Entry
from streamds.caching.file_groups import CachedGroups
from streamds.caching.hits import Kept, is_hit
from streamds.caching.keys import KEY, key_of, numbers_in_files, with_keys
from streamds.caching.recording import Recording
from streamds.caching.stores import Draft, Store, owned
from streamds.core.cells import Array, Cell, Unread, cell_bytes
from streamds.core.chunk import Chunk
from streamds.core.columns import Column, cells_of, is_small, stack_if_alike
from streamds.core.errors import InputError
from streamds.formats.blocks import Groups, Place
from streamds.graph.node import Chunks
from streamds.graph.parts import Sampled
from streamds.graph.request import Hints
from streamds.runtime.passes import Pass
from streamds.runtime.stage import Stage


class CachedPass:
    """The requests below a cache carry it, as ``request.cache``.

    An item's value is a dict of its row's cells or, if a filter dropped it, that op's number.

    Args:
        space: Tells this pipeline's keys from others in the store.
        entries: Each with what tells its recording, if it has one, from others of the same op.

    Attributes:
        has_misses: Whether it has rows on their way to the store.
    """

    def __init__(self, current: Pass, store: Store, space: str, entries: dict[Entry, str]) -> None:
        self.has_misses = False
        self.ended = asyncio.Event()
        self._current, self._store, self._space = current, store, space
        self._numbers = {stage: number for number, stage in enumerate(current.stage.walk())}
        self._paths = {(path := _stages_to(current.stage, each))[-1]: path for each in entries}
        self._entries = dict(zip(self._paths, entries, strict=True))
        self._recordings = entries
        self._awaited: set[int] = set()

    # For the ops below.

    def chunks(self, current: Pass, run: Callable[[], Chunks]) -> Chunks:
        """An op's rows, which are what `run` gives unless it is an entry."""
        entry, node = self._entries.get(current.stage), current.stage.node
        if entry is None or (isinstance(node, Sampled) and not entry.is_recorded):
            return run()
        if entry.is_recorded:
            return self._recorded(current, entry, run)
        numbers = numbers_in_files if not node.inputs else lambda chunk: chunk.origin_field(KEY)
        return self._entering(current, run(), numbers, is_kept_already=not entry.has_work_above)

    def items(self, current: Pass, pieces: Chunks) -> Chunks:
        """An indexed source's pieces, where each row that the cache has is a hit."""
        if current.stage not in self._entries or self._entries[current.stage].is_recorded:
            return pieces
        return self._entering(current, pieces, lambda piece: piece.origin_field("item"))

    def groups(
        self,
        current: Pass,
        read_groups: Callable[[str, Place], Groups],
        opened_ahead: Callable[[list[str]], Iterator[str]],
    ) -> CachedGroups | None:
        """What a streamed source should read its files through, if anything."""
        entry = self._entries.get(current.stage)
        if entry is None or entry.is_recorded:
            return None
        count = (lambda *_: None) if entry.has_work_above else self._count
        return CachedGroups(
            self._store, self._key("groups", current.stage), read_groups, opened_ahead, count
        )

    async def verdicts(self, current: Pass, chunk: Chunk, column: Column) -> Array:
        """A filter's verdicts, with those of hits filled in. The rows that it drops are noted."""
        number = self._numbers.get(current.stage)
        accepted = np.array(
            [
                cell.value != number if type(cell) is Kept else bool(cell)
                for cell in cells_of(column)
            ]
        )
        keys = chunk[np.flatnonzero(~accepted)].origin_field(KEY)
        if dropped := [(key, number) for key in keys if self._take_awaited(key)]:
            await current.call(self._store.put, dropped)
        return accepted

    # For the cache itself.

    def restore_columns(self) -> None:
        """An op whose first row names its columns may now see no row at all. It may block."""
        for stage in self._numbers:
            stage.columns = stage.columns or self._store.value(self._key("columns", stage)) or ()

    def finished(self, chunk: Chunk, hints: Hints, most_bytes: int) -> Chunk:
        """The first rows, or all, as the consumer gets them. Misses are kept on the way.

        It may block, and copies about `most_bytes` at most.
        """
        hit = is_hit(next(iter(chunk.columns.values())))
        if hit.any():
            # A row from disk is in memory of its own, which the queues must go on counting.
            deferred = frozenset() if self._store.blocks else hints.unread
            copied = [name for name in chunk.columns if name not in deferred]
            count = _rows_within(most_bytes, chunk, copied)
            chunk, hit = chunk[:count], hit[:count]
            columns = {
                name: _with_results(name, column, name in hints.only_read, name in deferred)
                for name, column in chunk.columns.items()
            }
        if not hit.all():
            self._keep(chunk, hit)
        return chunk.with_columns(columns) if hit.any() else chunk

    def _keep(self, chunk: Chunk, hit: Array) -> None:
        keys, names = chunk.origin_field(KEY), list(chunk.columns)
        rows = zip(keys, zip(*map(cells_of, chunk.columns.values()), strict=True), strict=True)
        entries = [
            (key, dict(zip(names, cells, strict=True)))
            for (key, cells), is_kept in zip(rows, hit.tolist(), strict=True)
            if not is_kept and self._take_awaited(key)
        ]
        if entries:
            self._keep_columns()
            self._put(self._store, chunk, entries)

    def _keep_columns(self) -> None:
        keys = ((self._key("columns", stage), stage.columns) for stage in self._numbers)
        if new := [(key, names) for key, names in keys if names and key not in self._store]:
            self._store.put(new)

    def _put(self, into: Store | Draft, chunk: Chunk, entries: list[tuple[int, Any]]) -> None:
        try:
            into.put(entries)
        except InputError as error:
            for name, column in chunk.columns.items():
                for row, cell in enumerate(cells_of(column)):
                    if type(cell) is not Kept and (problem := self._store.problem_with(cell)):
                        cause = InputError(f"column {name!r}: {problem}")
                        raise self._current.row_failure(cause, chunk, row) from None
            raise error

    async def _recorded(self, current: Pass, entry: Entry, run: Callable[[], Chunks]) -> Chunks:
        policies = [
            each.error_policy and each.error_policy.mode.name for each in current.stage.walk()
        ]
        name = self._key(
            f"{self._recordings[entry]} {policies} {current.log.bad_rows.leaves_gaps}",
            current.stage,
        )
        recording = Recording(current, self._store, name, run, self._put)

        def numbers(chunk: Chunk) -> list[Any]:
            if not entry.has_work_above:
                self._count(len(chunk), recording.is_replaying)
            if recording.take is None:
                return [None] * len(chunk)
            prefix = key_of(recording.take)
            return [prefix ^ position for position in chunk.positions.tolist()]

        chunks = current.closing(recording.chunks())
        async for chunk in self._entering(
            current, chunks, numbers, is_kept_already=not entry.has_work_above
        ):
            yield chunk
            del chunk

    def _entering(
        self,
        current: Pass,
        chunks: Chunks,
        numbers: Callable[[Chunk], list[Any]],
        *,
        is_kept_already: bool = False,
    ) -> Chunks:
        prefix = self._key("item", current.stage)

        async def keyed() -> Chunks:
            async for chunk in chunks:
                keys = [number if number is None else prefix ^ number for number in numbers(chunk)]
                chunk = with_keys(chunk, keys)
                while not is_kept_already and len(chunk):
                    part = await self._looked_up(current, chunk, keys[-len(chunk) :])
                    chunk = chunk[len(part) :]
                    yield part
                    del part
                if len(chunk):
                    yield chunk
                del chunk

        return current.closing(keyed())

    async def _looked_up(self, current: Pass, chunk: Chunk, keys: list[Any]) -> Chunk:
        """The chunk's first rows, or all of them, with each hit's cells replaced."""
        store = self._store
        found: list[Kept | None] = [None] * len(keys)
        # A hit cannot name an op's columns, so none passes an op that has yet to.
        if None not in keys and all(stage.columns for stage in self._paths[current.stage]):
            if store.blocks:
                found = await self._current.call(
                    store.get, keys, current.stage.workers.sizer.max_bytes
                )
            else:
                found = store.get(keys)
        chunk = chunk if len(found) == len(chunk) else chunk[: len(found)]
        missed = [key for key, kept in zip(keys, found, strict=False) if kept is None]
        self._count(len(found) - len(missed), True)
        self._count(len(missed), False)
        if missed and store.why_full is None:
            self.has_misses = True
            self._awaited.update(key for key in missed if key is not None)
        if len(missed) == len(found):
            return chunk
        if not (missed and chunk.columns):  # An indexed source has yet to read any.
            return chunk.with_columns(dict.fromkeys(current.stage.columns, found))
        return chunk.with_columns(
            {
                name: [kept or cell for kept, cell in zip(found, cells_of(column), strict=True)]
                for name, column in chunk.columns.items()
            }
        )

    def _take_awaited(self, key: int | None) -> bool:
        is_awaited = key in self._awaited
        self._awaited.discard(key)
        return is_awaited

    def _count(self, rows: int, are_hits: bool) -> None:
        self._current.stage.counters.count_lookups(rows, are_hits=are_hits)
        if not are_hits and self._store.why_full is None:
            self._store.rows += rows

    def _key(self, what: str, stage: Stage) -> int:
        return key_of(self._space, what, self._numbers[stage])


def _stages_to(cache: Stage, entry: Entry) -> list[Stage]:
    stages = [cache.inputs[0]]
    for index in entry.path:
        stages.append(stages[-1].inputs[index])
    return stages


def _rows_within(most_bytes: int, chunk: Chunk, names: list[str]) -> int:
    if chunk.nbytes <= most_bytes:
        return len(chunk)
    sizes = np.zeros(len(chunk), np.int64)
    for name in names:
        sizes += [cell_bytes(c.value[name]) if type(c) is Kept else 0 for c in chunk.columns[name]]
    return max(int(sizes.cumsum().searchsorted(most_bytes, "right")), 1)


def _with_results(name: str, column: Column, is_only_read: bool, is_deferred: bool) -> Column:
    """A large array is copied by whoever needs it, unless that one only reads it."""

    def given(cell: Cell) -> Cell:
        if type(cell) is not np.ndarray or is_small(cell):
            return owned(cell)
        if is_deferred:
            return Unread(cell.view if is_only_read else cell.copy, cell)
        return cell if is_only_read else cell.copy()

    cells = [cell.value[name] if type(cell) is Kept else cell for cell in column]
    if (stacked := stack_if_alike(cells)) is not cells:
        return stacked
    return [given(cell.value[name]) if type(cell) is Kept else cell for cell in column]
