"""The iterator that ``create_dict_iterator`` and ``create_tuple_iterator`` return."""

import asyncio
import os
import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from streamds.checkpoint.state import TAKEN_OVER, IteratorPosition
from streamds.core import checks, settings
from streamds.core.error_policy import BadRow
from streamds.core.errors import InputError, PipelineError
from streamds.core.settings import Settings
from streamds.graph import facts
from streamds.graph.node import Node
from streamds.iterators.epochs import EpochClock
from streamds.iterators.progress import Progress
from streamds.iterators.rows import RowFormat
from streamds.runtime import counting, queries
from streamds.runtime.pass_log import PassLog
from streamds.runtime.run import Run, announce
from streamds.runtime.stage import Stage
from streamds.runtime.trio_callers import is_on_trio, on_asyncio, shielded

if TYPE_CHECKING:
    from streamds.checkpoint.checkpointer import Checkpointer
    from streamds.checkpoint.shares import Deal
    from streamds.iterators.takeover import Takeover, Twin

RowT = TypeVar("RowT")

# An async consumer whose rows are always ready would never let the stages on its loop run.
_LOOP_TURN_SECONDS = 0.001


class DatasetIterator(Generic[RowT]):
    """Rows of a dataset, for ``for`` or for ``async for``, whichever is used first.

    Each loop gives one epoch, and a loop after ``break`` carries on where that left off. The
    pipeline starts with the first row asked for. It stops after the last epoch, on an error, on
    `close`, or when the iterator is dropped. Cancelling a wait for a row loses no row.

    Example:
        >>> data = ds.NumpySlicesDataset({"x": [1, 2]}, shuffle=False)
        >>> with data.create_dict_iterator(num_epochs=2, output_numpy=True) as rows:
        ...     [[int(row["x"]) for row in rows] for _ in range(2)]
        [[1, 2], [1, 2]]
    """

    def __init__(
        self,
        graph: Node,
        root: Node,
        clock: EpochClock,
        row_format: RowFormat,
        num_epochs: int,
        *,
        stays_exhausted: bool = False,
        twin: "Twin | None" = None,
        current: Settings | None = None,
    ) -> None:
        """`graph` is the dataset's, and `root` has the iterator's own ops on top of that."""
        if checks.is_integer(num_epochs) and num_epochs == 0:
            raise InputError("num_epochs must be -1 (no limit) or at least 1, got 0")
        epochs = checks.count_or_all("num_epochs", num_epochs)
        current = current or settings.current()
        self._twin = twin
        self._takeover: Takeover | None = None
        self._skipped_in_takeover: list[BadRow] = []
        self._graph = graph
        self._revisions = facts.revisions(graph)
        self._tally = clock.tally(current)
        self._format = row_format
        self._stays_exhausted = stays_exhausted
        self._starting = threading.Lock()
        self._refilling = threading.RLock()
        self._turn_began = 0.0
        self._closed = False
        self._saver: Checkpointer | None = None
        self._use(Run(root, current, epochs))
        if self._tally.step:
            self._go_to(self._tally.position_at_step(graph, is_one_of_many=epochs == 1))

    def _use(self, run: Run) -> None:
        self._run = run
        self._progress = Progress(run, self._tally)
        self._rows: deque[RowT] = deque()
        self._is_async: bool | None = None
        self._pid = 0
        self._is_fresh = True
        self._error: PipelineError | None = None
        self._finalizer = weakref.finalize(self, self._progress.end)
        self._finalizer.atexit = False
        run.handed_over = self._rows
        announce(run)

    def __iter__(self) -> Self:
        return self

    def __aiter__(self) -> Self:
        return self

    def __next__(self) -> RowT:
        if self._is_async is not False or self._pid != os.getpid():
            if self._is_taking_over():
                return self._taken_over(self._takeover.next(), StopIteration)  # type: ignore[union-attr]
            self._start(is_async=False)
        run = self._run
        asked = time.monotonic() if run.listeners else 0.0
        try:
            while not self._rows:
                with self._refilling:
                    if self._rows:
                        break
                    if (has_more := self._refill(asked)) is False:
                        raise StopIteration
                    if has_more is None:
                        run.output.wait()
        except PipelineError as error:
            self._fail(error)
            run.join()
            raise
        except KeyboardInterrupt:
            del self  # A notebook keeps the traceback, which would keep the pipeline running.
            raise
        return self._observed_row(asked) if asked else self._rows.popleft()

    async def __anext__(self) -> RowT:
        if is_on_trio():
            await sys.modules["trio"].lowlevel.checkpoint()
            if self._rows and self._is_async and not self._run.listeners:
                return self._rows.popleft()
            row = on_asyncio(self.__anext__)
            del self  # As below.
            return await row
        if self._is_async is not True or self._pid != os.getpid():
            if self._is_taking_over():
                return self._taken_over(await self._takeover.anext(), StopAsyncIteration)  # type: ignore[union-attr]
            self._start(is_async=True)
        run = self._run
        asked = time.monotonic() if run.listeners else 0.0
        try:
            if time.perf_counter() - self._turn_began > _LOOP_TURN_SECONDS:
                await asyncio.sleep(0)
                self._turn_began = time.perf_counter()
            while not self._rows:
                if (has_more := self._refill(asked)) is False:
                    if self._progress.is_finished and self._progress.started:
                        await run.ajoin()
                    raise StopAsyncIteration
                if has_more is None:
                    await run.output.until_ready()
            return self._observed_row(asked) if asked else self._rows.popleft()
        except PipelineError as error:
            self._fail(error)
            await run.ajoin()
            raise
        finally:
            del self  # Or a cancelled task's traceback would keep the pipeline running.

    def __len__(self) -> int:
        """The rows in an epoch. A TypeError if that is unknown without reading."""
        return counting.length(self._run.root.node)

    def __bool__(self) -> bool:
        return True

    @property
    def skipped(self) -> list[BadRow]:
        """The rows that failed and were skipped or replaced, up to each op's latest 100,000.

        In the middle of an epoch it may include some that have only been prefetched.
        """
        taken_over = self._takeover.skipped if self._takeover else self._skipped_in_takeover
        return taken_over + self._progress.bad_rows()

    def get_col_names(self) -> list[str]:
        """The names of its rows' columns, in order."""
        root = self._run.root.node
        on_host = root.inputs[0] if root.role == "transfer" else root
        return list(self._run.columns or queries.column_names(on_host, self._position().epoch))

    def state_dict(self) -> dict[str, Any]:
        """Where the iterator stands, as JSON data. Rows that are only prefetched do not count.

        The first call looks at the source's files, and may block. Later ones are quick.
        """
        state = self._save(self._position())
        return state if self._takeover is None else state | {TAKEN_OVER: self._takeover.to_json()}

    def load_state_dict(self, state: Mapping[str, Any] | Sequence[Mapping[str, Any]]) -> None:
        """Do from now on what the iterator that gave `state` would have done next.

        A state from another pipeline, or from other files, is a ValueError that names the
        difference. Of your functions only the names are compared. Workers, executors and the
        device may differ.

        Given a list of every rank's state, it carries on with any number of ranks: in the rest of
        the epoch, each row that those ranks had yet to give comes once.
        """
        if self._closed:
            raise RuntimeError("this iterator is closed; create a new one")
        self._check_process()
        if isinstance(state, list | tuple):
            self._load_all(state)
        else:
            self._load(state)

    def close(self) -> None:
        """Stop the pipeline. After a plain ``for``, wait up to a second for it to clean up."""
        for each in self._takeover.readers if self._takeover else ():
            each.close()
        if self._stop():
            self._run.join()

    stop = release = close

    async def aclose(self) -> None:
        """Stop the pipeline and wait for it to clean up."""
        with shielded():
            for each in self._takeover.readers if self._takeover else ():
                await each.aclose()
            if self._stop():
                await on_asyncio(self._run.ajoin)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def __reduce__(self) -> Any:
        raise TypeError("an iterator cannot be pickled or copied; create one from the dataset")

    def _load(self, state: Any, *, is_aligned: bool = False) -> None:
        from streamds.checkpoint.checkpointer import load_run_states
        from streamds.checkpoint.shares import Deal

        accepted, deal = self._checkpointer().accept(state), Deal.of(state)
        if deal and not is_aligned and any(share.is_divided for share in deal.shares):
            self._checkpointer().require_same_weights(accepted)
        self._begin_at(accepted.position, deal)
        log = accepted.log
        for _ in self._own_ops():
            log = PassLog(below={(0, 0): log})
        self._run.restore_log(accepted.position.epoch.number, log)
        load_run_states(self._graph_stage(), accepted)

    def _load_all(self, states: Sequence[Any]) -> None:
        from streamds.checkpoint import shares
        from streamds.iterators.takeover import resumed

        ranks = shares.by_rank(states)
        if not (is_aligned := shares.align([saved for saved, _ in ranks])):
            self._checkpointer().require_same_weights(ranks[0][1])
        if (alone := self._checkpointer().one_for_all(ranks)) is not None:
            return self._load(alone, is_aligned=is_aligned)
        left, shard = shares.unfinished(ranks), shares.shard_of(self._graph_stage().info.shards)
        saved, state = left[(shard or (1, 0))[1] % len(left)]
        own = {key: value for key, value in saved.items() if key != TAKEN_OVER}
        resumed(*self._twins(), own)  # To check it, even if no share falls to this rank.
        position = IteratorPosition(state.position.epoch, state.position.epochs_done)
        return self._begin_at(position, shares.dealt(ranks, shard))

    def _begin_at(self, position: IteratorPosition, deal: "Deal | None") -> None:
        """With a `deal`, this iterator's own run starts only with the epoch after."""
        from streamds.iterators.takeover import Takeover

        takeover = deal and Takeover(deal, *self._twins())
        self._go_to(position)
        for each in self._takeover.readers if self._takeover else ():
            each.close()
        self._takeover, self._skipped_in_takeover = takeover, []
        self._tally.follow(position)
        if takeover is not None:
            self._tally.mark_used(position.epoch.number)

    def _twins(self) -> "tuple[Node, Twin, Settings]":
        """What it takes to make iterators for other ranks. It does not keep this one alive."""
        assert self._twin is not None
        return self._graph, self._twin, self._run.root.settings

    def _is_taking_over(self) -> bool:
        return self._takeover is not None and not self._closed

    def _taken_over(self, row: RowT, end: type[Exception]) -> RowT:
        from streamds.iterators.takeover import END

        if row is not END:
            return row
        assert self._takeover is not None
        self._skipped_in_takeover, self._takeover = self._takeover.skipped, None
        self._progress.position = self._progress.position.next_epoch()
        raise end

    def _position(self) -> IteratorPosition:
        return self._progress.delivered(len(self._rows))

    def _save(self, position: IteratorPosition) -> dict[str, Any]:
        log = self._run.log_of(position.epoch.number)
        for _ in self._own_ops():
            log = log.of((0, 0))
        return self._checkpointer().save(position, log)

    def _own_ops(self) -> range:
        """Those that the iterator has added on top of the dataset's, which a state leaves out."""
        return range(self._run.root.node.depth - self._graph.depth)

    def _graph_stage(self) -> Stage:
        return next(stage for stage in self._run.stages if stage.node is self._graph)

    def _checkpointer(self) -> "Checkpointer":
        from streamds.checkpoint.checkpointer import Checkpointer

        if facts.revisions(self._graph) != self._revisions:
            raise RuntimeError(
                "a sampler was changed after this iterator was created, so no state fits both; "
                "create a new iterator"
            )
        self._saver = self._saver or Checkpointer(self._graph_stage())
        return self._saver

    def _go_to(self, position: IteratorPosition) -> None:
        run = self._run
        if run.epochs is not None and position.epochs_done > run.epochs:
            raise InputError(
                f"{position.epochs_done} epoch(s) have been done, which is more than this "
                f"iterator's num_epochs of {run.epochs}"
            )
        if not self._is_fresh:
            self._finalizer()
            run.join()
            self._use(Run(run.root.node, run.root.settings, run.epochs))
            self._saver = None
        self._progress.position, self._is_fresh = position, False

    def _check_process(self) -> None:
        if self._pid not in (0, os.getpid()):
            raise RuntimeError(
                "this iterator was started in another process; create a new one after forking"
            )

    def _start(self, *, is_async: bool) -> None:
        self._check_process()
        with self._starting:
            if self._is_async is None and not self._closed:
                self._is_fresh = False
                self._progress.start(on_this_loop=is_async)
                self._is_async, self._pid = is_async, os.getpid()
        if self._is_async == (not is_async):
            used, now = ("for", "async for") if is_async else ("async for", "for")
            raise RuntimeError(f"this iterator began with `{used}`; create a new one for `{now}`")

    def _has_more(self) -> bool:
        if self._error is not None:
            raise self._error
        if self._closed:
            raise RuntimeError("this iterator is closed; create a new one")
        if self._progress.is_finished:
            if self._stays_exhausted:
                return False
            raise RuntimeError(
                f"this iterator has given its {self._run.epochs} epoch(s); "
                "create a new one, or pass a larger num_epochs"
            )
        self._progress.begin_epoch()
        return True

    def _refill(self, asked: float) -> bool | None:
        """Take in the run's next delivery. False at the end of an epoch, and None if there is none.

        Ctrl-C may strike at any call, so each step can be repeated until the one that commits it.
        """
        progress, output = self._progress, self._run.output
        if not self._has_more():
            return False
        if (delivery := output.after(progress.deliveries)) is None:
            return None
        progress.trim_logs()
        if delivery.chunk is None:
            progress.end_epoch(delivery, asked)
            return False
        rows, count = self._format.rows(delivery.chunk, self._run.columns), len(delivery.chunk)
        # With no call among these, Ctrl-C and a signal handler that saves see all or none.
        self._rows += rows
        progress.received += count
        progress.deliveries = delivery.number
        output.release(delivery.number)
        return True

    def _observed_row(self, asked: float) -> RowT:
        row, received = self._rows.popleft(), time.monotonic()
        for listener in self._run.listeners:
            listener.step(asked, received)
        return row

    def _fail(self, error: PipelineError) -> None:
        self._error = error
        self._progress.end()

    def _stop(self) -> bool:
        """True if there is a run in this process to wait for."""
        self._closed = True
        self._progress.end(for_good=True)
        self._progress.received -= len(self._rows)
        self._rows.clear()
        if self._pid != os.getpid() or not self._progress.started:
            return False
        self._run.output.discard()
        return True


class Control:
    """What the device queue and DataLoader may do with an iterator, beyond what users can."""

    def __init__(self, iterator: DatasetIterator[Any]) -> None:
        self._iterator = iterator
        self.init_step = iterator._tally.step

    @property
    def position(self) -> IteratorPosition:
        return self._iterator._position()

    @property
    def root(self) -> Stage:
        return self._iterator._run.root

    def start(self) -> None:
        """Start on a thread, before any row is asked for."""
        self._iterator._start(is_async=False)

    def waiter(self) -> Callable[[], None]:
        """Waits for the run's threads if it has been stopped. It keeps no iterator alive."""
        reference = weakref.ref(self._iterator._run)

        def wait() -> None:
            if (run := reference()) is not None and run.is_stopping:
                run.join()

        return wait

    def keep_from(self, position: IteratorPosition | None) -> None:
        """Let `state_at` go back that far or, for None, only to the latest row."""
        self._iterator._progress.oldest = position

    def state_at(self, position: IteratorPosition) -> dict[str, Any]:
        return self._iterator._save(position)
