"""Keeping a whole pass, for rows that are known only by their positions, as a generator's are."""

import bisect
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from streamds.caching.keys import key_of
from streamds.caching.stores import Draft, Store, owned
from streamds.core.chunk import Chunk
from streamds.core.randomness import fresh_seed
from streamds.graph.node import Chunks
from streamds.graph.selection import Selection
from streamds.runtime.pass_log import BadRowLog
from streamds.runtime.passes import Pass


class Recording:
    """One pass of an op, which is replayed if the store has it, and otherwise run and kept.

    Args:
        name: The key of its table of contents.
        run: Starts the op itself, on the pass's request.
        put: Keeps a chunk's value in a draft, or raises the failure of the row at fault.

    Attributes:
        take: Tells this recording from any other of the op, or is None if the pass is in none.
        is_replaying: Whether the latest chunk came from the store.
    """

    def __init__(
        self,
        current: Pass,
        store: Store,
        name: int,
        run: Callable[[], Chunks],
        put: Callable[[Draft, Chunk, list[tuple[int, Any]]], None],
    ) -> None:
        self.take: int | None = None
        self.is_replaying = False
        self._current, self._store, self._name = current, store, name
        self._run, self._put = run, put

    async def chunks(self) -> Chunks:
        current = self._current
        contents = await current.call(self._contents)
        # A resumed pass goes on from where it was. Any other may as well read what is skipped.
        is_resumed = current.rows.first and current.log.reached
        if contents is not None:
            chunks = self._replay(contents)
        elif not is_resumed and self._store.why_full is None:
            chunks = self._record()
        else:
            chunks = self._run()
        async for chunk in current.closing(chunks):
            yield chunk
            del chunk

    def _contents(self) -> dict[str, Any] | None:
        contents = self._store.value(self._name)
        if contents is None:
            return None
        prefix, count = key_of(contents["take"]), len(contents["ends"])
        return contents if all(prefix ^ number in self._store for number in range(count)) else None

    async def _replay(self, contents: dict[str, Any]) -> Chunks:
        current, ends = self._current, contents["ends"]
        current.stage.columns = tuple(contents["columns"])
        # A state that is saved now must serve a run that has no cache.
        bad_rows = BadRowLog(list(contents["skipped"]), list(contents["replaced"]))
        current.log.bad_rows = replace(bad_rows, leaves_gaps=current.log.bad_rows.leaves_gaps)
        self.take, self.is_replaying = contents["take"], True
        number = bisect.bisect_right(ends, current.rows.first)
        while number < len(ends) and (chunk := await current.call(self._chunk, number)):
            yield chunk
            del chunk
            number += 1
        if number == len(ends):
            return
        rest = Selection(max(ends[number - 1] if number else 0, current.rows.first))
        self.take, self.is_replaying = None, False  # Its file is damaged.
        current.request = replace(current.request, rows=rest)
        async for made in self._run():
            if wanted := rest.keep(made):
                yield wanted

    def _chunk(self, number: int) -> Chunk | None:
        value = self._store.value(key_of(self.take or 0) ^ number)
        return value and Chunk(*owned(value))

    async def _record(self) -> Chunks:
        current, take, ends = self._current, fresh_seed(), list[int]()
        stop = current.rows.stop  # The pass may end before it, as the laps below a `take` do.
        rows = Selection() if stop is None else Selection().before(stop)
        current.request = replace(current.request, rows=rows)
        draft = await current.call(self._store.draft)
        self.take = take
        try:
            async for chunk in self._run():
                if self.take is not None:
                    await current.call(self._keep, draft, chunk, key_of(take) ^ len(ends))
                    ends.append(chunk.end)
                yield chunk
                del chunk
            if self.take is not None and (stop is None or max(ends, default=0) < stop):
                await current.call(self._finish, draft, ends)
        finally:
            draft.close()

    def _keep(self, draft: Draft, chunk: Chunk, key: int) -> None:
        self._put(
            draft, chunk, [(key, [dict(chunk.columns), chunk.positions, dict(chunk.origins)])]
        )
        if self._store.why_full is not None:
            self.take = None
            draft.close()

    def _finish(self, draft: Draft, ends: list[int]) -> None:
        log = self._current.log
        contents = {"take": self.take, "ends": ends, "columns": list(self._current.stage.columns)}
        contents |= {"skipped": log.bad_rows.skipped, "replaced": log.bad_rows.replaced}
        draft.put([(self._name, contents)])
        # How many rows are missing from the end is known only below.
        stages = self._current.stage.walk()
        has_gaps = log.bad_rows.leaves_gaps and any(stage.bad_rows for stage in stages)
        if self._store.why_full is None and not has_gaps:
            draft.commit()
