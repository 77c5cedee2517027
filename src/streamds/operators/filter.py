"""filter: the rows that a predicate accepts."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from streamds.caching.hits import around_hits
from streamds.core import checks
from streamds.core.callables import refuse_coroutine
from streamds.core.errors import InputError
from streamds.graph.node import Chunks, Names, Node, require_columns
from streamds.graph.request import Hints
from streamds.graph.restart_points import RestartPoint
from streamds.graph.row_maps import ByContent
from streamds.operators.shared.per_row import PerRow
from streamds.runtime.passes import Pass
from streamds.workers.steps import Steps

_VERDICT = ""  # No real column can have this name.


class Filter(PerRow):
    name = "Filter"
    role = "filter"
    own_steps = 1

    def __init__(
        self,
        source: Node,
        predicate: Callable[..., Any],
        input_columns: str | Sequence[str] | None = None,
        num_parallel_workers: int | None = None,
    ) -> None:
        super().__init__(source)
        self.predicate = checks.function("predicate", predicate)
        self.input_columns = checks.optional_column_names("input_columns", input_columns)
        self.num_parallel_workers = checks.workers(num_parallel_workers)
        self.steps = Steps([predicate, _Truth()])

    def row_map(self) -> ByContent:
        return ByContent(keeps_items=True)

    def columns(self, inputs: list[Names]) -> Names:
        require_columns(self.input_columns or (), inputs[0])
        return inputs[0]

    def chunks(self, current: Pass) -> Chunks:
        unread = current.request.hints.unread
        hints = Hints(unread.difference(self.input_columns or unread))
        return current.once_named(current.read(hints), lambda rows: self._accepted(current, rows))

    async def _accepted(self, current: Pass, pieces: Chunks) -> Chunks:
        stage = current.stage
        taken = self.input_columns or stage.columns
        position = 0 if current.start is None else current.start.output

        def judged(rows: Chunks) -> Chunks:
            return self.apply(current, rows, taken, (_VERDICT,), stage.columns)

        async for chunk in around_hits(current, pieces, judged, (_VERDICT,)):
            verdicts = chunk.columns[_VERDICT]
            if current.request.cache is not None:
                verdicts = await current.request.cache.verdicts(current, chunk, verdicts)
            rows = np.flatnonzero(np.asarray(verdicts))
            sources = np.append(chunk.positions[rows], chunk.end)
            current.note(RestartPoint(position, sources=sources))
            if not len(rows):
                continue
            chunk = chunk.with_columns({name: chunk.columns[name] for name in stage.columns})
            if len(rows) < len(chunk):
                chunk = await current.compute(chunk.nbytes, chunk.__getitem__, rows)
            yield chunk.numbered_from(position)
            position += len(rows)


class _Truth:
    __name__ = "the predicate's result"

    def __call__(self, *results: Any) -> bool:
        # A tuple or a coroutine is always true, so taking one at its word would keep every row.
        if len(results) != 1:
            raise InputError(f"expected True or False, got a tuple of {len(results)}")
        refuse_coroutine(results[0])
        return bool(results[0])
