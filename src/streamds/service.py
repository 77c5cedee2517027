"""Service: a pipeline that answers requests, each to the caller who made it."""

import asyncio
import contextlib
import contextvars
import copy
import time
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np

from streamds.core import checks, settings
from streamds.core.cells import Cell
from streamds.core.chunk import Chunk, Origin
from streamds.core.columns import stack_if_alike
from streamds.core.conversion import to_cell, to_plain
from streamds.core.errors import InputError
from streamds.core.failures import Failed
from streamds.dataset import Dataset, checked_dataset
from streamds.graph.node import Chunks, Names, Node
from streamds.graph.parts import RunState
from streamds.graph.request import Epoch, Hints, Request
from streamds.graph.row_maps import OneToOne, Unchanged
from streamds.graph.source import Source
from streamds.operators.shared.plain_rows import plain_rows, row_cell
from streamds.runtime.naming import WHOLE_ROW, OtherKeys
from streamds.runtime.passes import Pass
from streamds.runtime.queues import OutputQueue
from streamds.runtime.run import Run, announce
from streamds.runtime.trio_callers import on_asyncio, shielded

# Requests that stay in the backlog can still be withdrawn.
_MOST_IN_A_CHUNK = 64
_CLOSED = "the service is closed"
_NOT_YET_MADE = "a service's requests cannot be read before they are made"


class Service:
    """Answers many callers through one pipeline, which may put their requests into batches.

    A request and its answer are plain rows, as for `Dataset.map_rows`. Answers come as they are
    ready. A request that fails is a `PipelineError` for its own caller alone.

    Args:
        build: Takes the dataset of requests, and adds ``map``, ``map_rows``, ``project`` or
            ``rename`` to it. For batches, use ``map_rows(batch_size=, batch_timeout=)``.
        max_pending: The most requests in the pipeline at once. Further callers wait their turn.
        close_timeout: The seconds for which closing lets those finish, before it fails them.

    Example:
        >>> import asyncio
        >>> def lengths(batch):
        ...     return {"length": [len(text) for text in batch["text"]]}
        >>> async def main():
        ...     async with ds.Service(lambda rows: rows.map_rows(lengths, batch_size=8)) as service:
        ...         return await asyncio.gather(service({"text": "a"}), service({"text": "bcd"}))
        >>> asyncio.run(main())
        [{'length': 1}, {'length': 3}]
    """

    def __init__(
        self,
        build: Callable[[Dataset], Dataset],
        *,
        max_pending: int = 1024,
        close_timeout: float = 2.0,
    ) -> None:
        self._max_pending = checks.integer("max_pending", max_pending, 1)
        self._close_timeout = checks.number("close_timeout", close_timeout, 0, 1e6)
        requests = _Requests()
        built = checks.function("build", build)(Dataset(requests))
        self._dataset = checked_dataset("the result of build", built)
        _check_ops(self._dataset._node, requests)
        self._settings = settings.current()
        self._refusal: str | None = "the service is not open; use `async with`"
        self._pipeline: _Pipeline | None = None
        self._entrance, self._changed = asyncio.Lock(), asyncio.Event()

    async def __aenter__(self) -> Self:
        if self._refusal in (None, _CLOSED):
            raise RuntimeError("a service can be opened only once")
        await on_asyncio(self._open)
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        with shielded():
            await on_asyncio(self._close, self._close_timeout if kind is None else 0)

    async def __call__(self, row: Mapping[str, Any]) -> dict[str, Any]:
        """The answer to one request. Cancelling the wait disturbs no other caller."""
        if not isinstance(row, Mapping):
            raise checks.wrong_type("a request", "a dict from column names to values", row)
        names = checks.column_names("a request's keys", list(row))
        return await on_asyncio(self._answer, names, to_cell(row_cell(row, frozenset())))

    async def _open(self) -> None:
        self._refusal, self._context = None, contextvars.copy_context()  # And no caller's.

    async def _answer(self, names: Names, cells: dict[str, Cell]) -> dict[str, Any]:
        asked = time.monotonic()
        async with self._entrance:
            answer = (await self._pipeline_with_room(names)).add(cells, asked)
        return await answer

    async def _pipeline_with_room(self, names: Names) -> "_Pipeline":
        """A pipeline has one set of columns, so a request with other keys waits for a new one."""
        while self._refusal is None:
            if (pipeline := self._pipeline) is None:
                epoch = self._dataset._next_epoch()
                self._dataset._clock.tally(settings.current()).mark_used(epoch.number)
                run = Run(self._dataset._node, self._settings, epochs=1)
                self._pipeline = self._context.run(_Pipeline, run, epoch, names, self._changed.set)
            elif pipeline.takes(names):
                if len(pipeline.pending) < self._max_pending:
                    return pipeline
                await self._until_changed()
            elif not all(answer.cancelled() for answer, _ in pipeline.pending.values()):
                await self._until_changed()
            else:
                await pipeline.stop(for_good=False)
                self._pipeline = None
        raise RuntimeError(self._refusal)

    async def _until_changed(self) -> None:
        self._changed.clear()
        await self._changed.wait()

    async def _close(self, seconds: float) -> None:
        self._refusal = _CLOSED
        self._changed.set()
        if (pipeline := self._pipeline) is not None:
            try:
                if answers := [answer for answer, _ in pipeline.pending.values()]:
                    await asyncio.wait(answers, timeout=seconds)
            finally:
                await pipeline.stop(for_good=True)


def _check_ops(root: Node, requests: Node) -> None:
    *ops, source = root.walk()
    for op in ops:
        if not isinstance(rows := op.row_map(), OneToOne) or isinstance(rows, Unchanged):
            raise InputError(
                f"a service needs one answer for each request, so it cannot have a {op.name}; use "
                "map, map_rows, project and rename, and for batches map_rows(batch_size=...)"
            )
        if getattr(op, "callbacks", None):
            raise InputError("a service has no steps or epochs, so its maps cannot have callbacks")
    if source is not requests:
        raise InputError("build must add its ops to the dataset that it is given")


class _Backlog(RunState):
    """The requests that no op has taken yet, each with its number."""

    def __init__(self) -> None:
        self.rows: deque[tuple[int, dict[str, Cell]]] = deque()
        self.arrived = asyncio.Event()


class _Requests(Source):
    name = "Requests"
    inline = True

    def saved_arguments(self) -> dict[str, Any]:
        return {}

    def check_rereadable(self) -> None:
        raise InputError(_NOT_YET_MADE)

    def run_state(self) -> _Backlog:
        return _Backlog()

    async def chunks(self, current: Pass) -> Chunks:
        if (callers := current.request.callers) is None:
            raise InputError(_NOT_YET_MADE)
        backlog: _Backlog = current.stage.state
        while True:
            while not backlog.rows:
                backlog.arrived.clear()
                with current.awaiting_input:
                    await backlog.arrived.wait()
            count = min(len(backlog.rows), _MOST_IN_A_CHUNK)
            taken = (backlog.rows.popleft() for _ in range(count))
            if rows := {n: row for n, row in taken if callers.answer_for(Origin(item=n))}:
                columns = {
                    name: stack_if_alike([row[name] for row in rows.values()])
                    for name in current.stage.columns
                }
                numbers = np.array(list(rows))
                yield Chunk(columns, numbers, {"item": numbers})


class _Pipeline(OutputQueue):
    """One run of a service. It stands in for the run's output queue, and answers at once.

    Attributes:
        pending: Each request's future and the time that it was made, by its number.
    """

    def __init__(self, run: Run, epoch: Epoch, names: Names, on_room: Callable[[], None]) -> None:
        super().__init__(run.root.gauge)
        self.pending: dict[int, tuple[asyncio.Future[dict[str, Any]], float]] = {}
        self._run, self._names, self._on_room = run, frozenset(names), on_room
        self._loop = asyncio.get_running_loop()
        self._requests, self._answered_at = 0, 0.0
        self._has_odd_columns = False
        source = run.root.walk()[-1]
        source.columns, run.output = names, self
        self._backlog: _Backlog = source.state
        announce(run)
        hints = Hints(whole_rows=run.root.node.role == "map_rows")
        run.start_here(Request(epoch, hints=hints, callers=self))

    def takes(self, names: Names) -> bool:
        is_spent = self._run.is_stopping or self._has_odd_columns
        return not is_spent and self._names == frozenset(names)

    def add(self, cells: dict[str, Cell], asked: float) -> asyncio.Future[dict[str, Any]]:
        self.pending[self._requests] = (answer := self._loop.create_future()), asked
        answer.add_done_callback(lambda _: self._on_room())
        self._backlog.rows.append((self._requests, cells))
        self._backlog.arrived.set()
        self._requests += 1
        return answer

    async def stop(self, *, for_good: bool) -> None:
        self._fail_all(RuntimeError(f"{_CLOSED}, and this request was not answered"))
        for listener in self._run.listeners:
            listener.end()
        if not for_good:
            self._run.linger()
        self._run.stop(even_lingering=for_good)
        await self._run.ajoin()

    async def put(self, chunk: Chunk | None) -> None:
        assert chunk is not None, "requests never end"
        if WHOLE_ROW in chunk.columns:
            rows = map(to_plain, chunk.columns[WHOLE_ROW])
        else:
            rows = plain_rows(chunk, self._run.columns)  # type: ignore[assignment]
        for number, row in zip(chunk.origin_field("item"), rows, strict=True):
            if (answer := self._settle(number)) is not None:
                answer.set_result(row)

    def seal(self, error: BaseException) -> None:
        """The whole run has failed. The watchdog says so from its own thread."""
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._fail_all, error)

    def answer_for(self, origin: Origin) -> asyncio.Future[Any] | None:
        answer, _ = self.pending.get(origin.item, (None, 0.0))  # type: ignore[arg-type]
        return self._settle(origin.item) if answer is None or answer.cancelled() else answer

    def fail(self, failure: Failed) -> None:
        # The row that named the columns may have been the odd one, so start afresh.
        self._has_odd_columns |= isinstance(failure.error.__cause__, OtherKeys)
        if (answer := self._settle(failure.origin.item)) is not None:
            answer.set_exception(failure.error)

    def _fail_all(self, error: BaseException) -> None:
        for number in list(self.pending):
            if (answer := self._settle(number)) is not None:
                own = copy.copy(error)  # Each caller adds to its traceback.
                own.__cause__ = error.__cause__
                answer.set_exception(own)

    def _settle(self, number: Any) -> asyncio.Future[dict[str, Any]] | None:
        """Take a request off the books. Gives its future, if its caller is still waiting."""
        answer, asked = self.pending.pop(number, (None, 0.0))
        self._on_room()
        if answer is None or answer.cancelled():
            return None
        now = time.monotonic()
        for listener in self._run.listeners:
            listener.step(max(asked, self._answered_at), now)  # Idle time is nobody's wait.
            listener.latency(now - asked)
        self._answered_at = now
        return answer
