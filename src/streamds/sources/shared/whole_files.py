"""What the sources with a file for each row share: who reads the files, and when."""

import errno
import functools
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from streamds import storage
from streamds.core import checks
from streamds.core.cells import Array, Unread
from streamds.core.chunk import Chunk, Origin
from streamds.core.columns import Column
from streamds.core.error_policy import ErrorPolicy
from streamds.core.settings import Settings
from streamds.graph.node import Chunks
from streamds.graph.parts import WorkerSpec
from streamds.runtime.counters import Cost
from streamds.runtime.passes import Pass
from streamds.runtime.stage import Stage
from streamds.runtime.workers import charge_other_op
from streamds.samplers.arguments import Sampling
from streamds.sources.shared.indexed import IndexedSource, items_of
from streamds.workers.on_tasks import AwaitedWork
from streamds.workers.on_threads import OrderedWork, call_per_row
from streamds.workers.row_buffer import Outputs, RowBuffer

# Enough for 2,000 files a second at 30 ms each. The tuner adds more where that helps.
REQUESTS_IN_FLIGHT = 64
_FAULTS_OF_ONE_FILE = (errno.ENOENT, errno.EISDIR, errno.ESTALE)


class WholeFiles(IndexedSource):
    """Each item is one of its `files`. Where it can, it leaves reading them to the next map."""

    content_column: ClassVar[str]
    piece_rows = 256  # Unread cells are made on the loop, which must not be held for long.

    def __init__(self, sampling: Sampling, num_parallel_workers: Any) -> None:
        super().__init__(self.names, sampling)
        self.num_parallel_workers = checks.workers(num_parallel_workers)

    @abstractmethod
    def locations(self, items: Array) -> list[str]:
        """The `files` as `storage` can open them, with any credentials."""

    @abstractmethod
    def known_columns(self, piece: Chunk) -> dict[str, Column]:
        """All but the `content_column`."""

    @property
    @abstractmethod
    def is_remote(self) -> bool:
        """Whether any file is."""

    @property
    def reader(self) -> Callable[[str], Array] | None:
        """What gives a file's bytes, if a user's function does."""
        return None

    @property
    def decoder(self) -> Callable[[Array], Array] | None:
        """What makes the content of a file's bytes, if it is not those."""
        return None

    def data_files(self) -> Sequence[str]:
        return self.locations(np.arange(self.count()))

    def workers(self, settings: Settings) -> WorkerSpec:
        asked = self.num_parallel_workers
        spec = WorkerSpec(is_parallel=True, is_tunable=asked is None and self.reader is None)
        if not self._is_fetched:
            return spec._replace(threads=asked or settings.threads)
        calls = asked or max(REQUESTS_IN_FLIGHT, settings.async_calls)
        return spec._replace(threads=settings.threads, calls=calls)

    def error_policy(self, settings: Settings) -> ErrorPolicy | None:
        return settings.error_policy()

    def read(self, current: Pass, pieces: Chunks) -> Chunks:
        stage = current.stage
        pieces, key = current.closing(self._with_known_columns(pieces)), current.row_key
        if self._is_fetched:
            return self._fetch(current, pieces)
        reads_itself = (
            self.num_parallel_workers or self.decoder or self.reader or stage.error_policy
        )
        if self.content_column in current.request.hints.unread and not reads_itself:
            return self._leave_unread(stage, pieces)

        def work(piece: Chunk, rows: RowBuffer) -> None:
            call_per_row(self._load, [piece.origins["file"]], piece.positions, key, rows)

        return OrderedWork(current, work, self._outputs).over(pieces)

    @property
    def _is_fetched(self) -> bool:
        return self.is_remote and self.reader is None

    @property
    def _outputs(self) -> Outputs:
        kept = tuple(name for name in self.names if name != self.content_column)
        return Outputs((self.content_column,), kept=kept)

    async def _with_known_columns(self, pieces: Chunks) -> Chunks:
        async for piece in pieces:
            yield piece.with_columns(self.known_columns(piece))

    async def _fetch(self, current: Pass, pieces: Chunks) -> Chunks:
        async def load(position: int, url: str) -> Array:
            if not storage.is_remote(url):  # One list may have both kinds.
                return await current.call(self._load, url)
            try:
                data = await storage.fetch_file(session, url)
            except OSError as error:
                if error.errno in _FAULTS_OF_ONE_FILE:
                    raise
                # As a bad row, an outage or an expired token would use up the rest of the epoch.
                raise current.stage.failure(error, position, Origin(str(url))) from None
            return await current.call(self.decoder, data) if self.decoder else data

        def urls(piece: Chunk) -> list[list[Any]]:
            return [piece.positions.tolist(), self.locations(items_of(piece))]

        async with storage.Session() as session:
            work = AwaitedWork(current, load, self._outputs)
            async for chunk in work.over(pieces, urls):
                yield chunk

    async def _leave_unread(self, stage: Stage, pieces: Chunks) -> Chunks:
        async for piece in pieces:
            rows = zip(piece.positions.tolist(), piece.origins["file"], strict=True)
            unread = [Unread(functools.partial(_read_for, stage, *row)) for row in rows]
            yield piece.with_columns({**piece.columns, self.content_column: unread})

    def _load(self, path: str) -> Array:
        data = (self.reader or storage.read_file)(path)
        return self.decoder(data) if self.decoder else data


def _read_for(stage: Stage, position: int, path: str) -> Array:
    """Read a file on another op's thread, with the time and any error going to the source."""
    # Asking for CPU time invites the kernel to switch threads, with the GIL held.
    now = Cost.now if stage.counters.watchers else Cost.clock_only
    began = now()
    try:
        return storage.read_file(path)
    except Exception as error:
        raise stage.failure(error, position, Origin(path)) from None
    finally:
        charge_other_op(stage.counters, now().since(began))
