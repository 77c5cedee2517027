"""A streamed source as one with random access, through an index of each file's rows."""

import copy
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from streamds import storage
from streamds.core import checks
from streamds.core.cells import Array
from streamds.core.chunk import Origin
from streamds.core.columns import cells_of
from streamds.core.error_policy import ErrorPolicy
from streamds.core.errors import InputError
from streamds.core.failures import Fault
from streamds.core.locks import CopyableLock
from streamds.core.settings import Settings
from streamds.formats.row_index import index_path, load_index, store_index
from streamds.formats.stamps import CHANGED, has_changed, stamp_of
from streamds.graph.node import Chunks, Names
from streamds.graph.parts import WorkerSpec
from streamds.graph.source import Source
from streamds.runtime.passes import Pass
from streamds.samplers.arguments import Sampling
from streamds.samplers.shuffle_mode import Shuffle
from streamds.sources.shared.file_stream import blaming
from streamds.sources.shared.files import FileSource
from streamds.sources.shared.indexed import IndexedSource, items_of
from streamds.sources.shared.row_reader import IndexedFile, RowReader, versions_of

_SAMPLING = ("shuffle", "num_samples", "num_shards", "shard_id", "shard_equal_rows")
_GROWTH = 8
_SPAN_JOB_BYTES = 16 * 2**20
_GROUP_JOB_BYTES = 64 * 2**20  # The more rows are read together, the fewer groups are decoded.
_REMOTE_JOB_ROWS = 512
_THRASHING = (
    "row groups are decoded again and again, since those that this order needs do not fit in the "
    "memory budget; raise it with config.set_memory_budget, read fewer columns, or stream the "
    "files without random_access"
)


def with_access(source: FileSource, random_access: Any, sampler: Any, shuffle: Any) -> Source:
    """The source as its dataset's arguments ask for it. `shuffle` is as the user gave it."""
    if not checks.flag("random_access", random_access):
        if sampler is not None:
            raise ValueError("sampler needs random_access=True, since streamed files have no index")
        return source
    selection = source.selection
    if selection.shuffle in (Shuffle.FILES, Shuffle.INFILE):
        raise checks.wrong_value("shuffle", "True or False with random_access=True", shuffle)
    is_default = shuffle is None or shuffle is Shuffle.GLOBAL
    shuffles = None if is_default else selection.shuffle is Shuffle.GLOBAL
    limit = source.row_limit() if sampler is None else selection.num_samples
    num_shards, shard_id = selection.shard or (None, None)
    source.selection = replace(selection, num_samples=None, shard=())
    return RandomAccess(source, Sampling(shuffles, limit, num_shards, shard_id, sampler))


class RandomAccess(IndexedSource):
    """Its items are the rows of all files, in the order that streaming gives them unshuffled."""

    def __init__(self, source: FileSource, sampling: Sampling) -> None:
        super().__init__(source.names, sampling)
        self.name = source.name  # type: ignore[misc]
        self.num_parallel_workers = source.num_parallel_workers
        self._source = source
        self._indexes = _Indexes(source, sampling.shard)  # Shards and splits share it.
        self._labels: dict[str, Array | None] = {}
        self._reader: RowReader | None = None  # Only in the copy that a pass has.

    def own_arguments(self) -> dict[str, Any]:
        saved = self._source.saved_arguments()
        return {name: saved[name] for name in saved if name not in _SAMPLING} | {
            "random_access": True
        }

    def columns(self, inputs: list[Names]) -> Names:
        return self._source.find_columns()

    def count(self) -> int:
        return int(self._indexes.ends()[-1])

    def files(self, items: Array) -> list[str]:
        numbers = self._indexes.ends().searchsorted(items, "right")
        return self._indexes.names[numbers].tolist()

    def data_files(self) -> Sequence[str]:
        return self._source.data_files()

    def data_summary(self) -> dict[str, Any]:
        return super().data_summary() | self._source.data_summary()

    def labels(self, column: str) -> Array | None:
        if column not in self._labels and column in self._source.find_columns():
            self._labels[column] = self._read_labels(column)
        return self._labels.get(column)

    def workers(self, settings: Settings) -> WorkerSpec:
        return WorkerSpec()

    def error_policy(self, settings: Settings) -> ErrorPolicy | None:
        return settings.error_policy()

    def chunks(self, current: Pass) -> Chunks:
        # Below a cache, `read` may start several times in a pass, and must go on with one reader.
        return IndexedSource.chunks(copy.copy(self), current)

    async def read(self, current: Pass, pieces: Chunks) -> Chunks:
        stage = current.stage
        async with storage.Session() as session:
            reader = self._reader = self._reader or RowReader(
                self._source,
                await current.call(session.serving, self._indexes.refreshed),
                stage.settings.memory_budget,
                lambda: stage.warn_once("thrashing", _THRASHING),
            )
            job_bytes = _SPAN_JOB_BYTES if reader.has_spans else _GROUP_JOB_BYTES
            job_bytes, rows = min(job_bytes, stage.workers.memory), _GROWTH
            is_remote = reader.has_spans and any(map(storage.is_remote, self.data_files()))
            async for piece in pieces:
                while len(piece):
                    items = items_of(piece)[: min(rows, _REMOTE_JOB_ROWS) if is_remote else rows]
                    count, good, faults = await current.call(
                        session.serving, reader.read, items, job_bytes
                    )
                    start = 0
                    for passed, index in enumerate([*sorted(faults), count]):
                        if good is not None and start < index:
                            run = good[start - passed : index - passed] if faults else good
                            yield piece[start:index].with_columns(run.columns)
                        if index < count:
                            current.bad_row(faults[index], piece, index, None)
                        start = index + 1
                    if good is not None:
                        fitting = job_bytes * len(good) // max(good.nbytes, 1)
                        rows = max(min(fitting, max(rows, _GROWTH * count)), 1)
                    piece = piece[count:]

    def _read_labels(self, column: str) -> Array | None:
        labels = []
        for path in self.data_files():
            with blaming(path), closing(self._source.read_groups(path)) as groups:
                for block in (block for group in groups for block in group.blocks(None)):
                    for cell in cells_of(block[column]):
                        label: Any = getattr(cell, "value", cell)
                        if np.size(label) != 1 or np.asarray(label).dtype == object:
                            return None
                        labels.append(np.asarray(label).item())
        return np.array(labels)


class _Indexes:
    """The index of each of a source's files, loaded or built when it is first needed."""

    def __init__(self, source: FileSource, shard: tuple[int, ...]) -> None:
        self.names = np.array(list(map(str, source.data_files())), object)
        self._source, self._shard = source, shard
        self._files: list[IndexedFile] = []
        self._ends: Array | None = None
        self._lock = CopyableLock()

    def ends(self) -> Array:
        """The item after each file's last."""
        if self._ends is None:
            self.refreshed()
        assert self._ends is not None
        return self._ends

    def refreshed(self) -> list[IndexedFile]:
        """Files may change between epochs as long as each keeps its number of rows."""
        with self._lock:
            paths, files = self._source.data_files(), dict(enumerate(self._files))
            versions = versions_of(paths)
            # Ranks start at different files, and so find most of the others indexed.
            first = len(paths) * self._shard[1] // self._shard[0] if self._shard else 0
            for number in (*range(first, len(paths)), *range(first)):
                old, path = files.get(number), paths[number]
                if old is None or old.version != versions[number]:
                    with blaming(path):
                        files[number] = self._indexed(path, versions[number])
                if old is not None and old.row_index.rows != files[number].row_index.rows:
                    problem = f"{CHANGED}, and has another number of rows; make the dataset again"
                    raise Fault(InputError(problem), None, Origin(str(path)))
            found = [files[number] for number in range(len(paths))]
            ends = np.cumsum([file.row_index.rows for file in found])
            if not (ends[-1] or self._source.may_be_empty):
                raise self._source.no_rows()
            self._files, self._ends = found, ends
            return found

    def _indexed(self, path: str, version: str | int) -> IndexedFile:
        source, stamp = self._source, stamp_of(path)
        kept = index_path([source.name, str(path), source.index_arguments()])
        if isinstance(version, int) or (index := load_index(kept, version)) is None:
            index = source.index_rows(storage.pinned(path))
            if has_changed(path, stamp) or versions_of([path]) != [version]:
                raise InputError("the file has changed while it was being indexed")
            if isinstance(version, str):
                store_index(kept, version, index)
                index = load_index(kept, version) or index  # From its file, it can be paged out.
        return IndexedFile(path, version, stamp, index)
