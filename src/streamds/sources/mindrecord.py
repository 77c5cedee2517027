"""MindDataset: rows of MindRecord files."""

import copy
import functools
import operator
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import numpy as np

from streamds import storage
from streamds.core import checks
from streamds.core.arguments import arguments_of
from streamds.core.cells import Array, unboxed
from streamds.core.chunk import Chunk, Origin
from streamds.core.conversion import text_array, to_cell
from streamds.core.error_policy import ErrorPolicy
from streamds.core.errors import InputError
from streamds.core.failures import Fault
from streamds.core.locks import CopyableLock
from streamds.core.settings import Settings
from streamds.dataset import Columns, Dataset
from streamds.formats.errors import FormatError
from streamds.formats.mindrecord.header import Header, read_header
from streamds.formats.mindrecord.reader import DamagedRow, MindRecords, Opener, opener
from streamds.formats.stamps import CHANGED, has_changed
from streamds.graph import facts
from streamds.graph.node import Chunks, Names, require_columns
from streamds.graph.parts import WorkerSpec
from streamds.graph.request import Epoch
from streamds.runtime.passes import Pass
from streamds.samplers.arguments import Sampling
from streamds.samplers.base import Sampler
from streamds.samplers.file_order import FileOrder
from streamds.samplers.shuffle_mode import Shuffle, checked_shuffle_mode
from streamds.sources.shared.file_stream import blaming
from streamds.sources.shared.finding import find_files
from streamds.sources.shared.indexed import IndexedSource, items_of
from streamds.sources.shared.locations import saved_location
from streamds.workers.on_threads import OrderedWork
from streamds.workers.row_buffer import Outputs, RowBuffer

if TYPE_CHECKING:
    from streamds.caching.dataset_cache import DatasetCache

AnyPath: TypeAlias = str | os.PathLike[str]

_REMOTE_THREADS = 32  # Each waits for one row at a time.
_SUFFIXES = [r"(mindrecord|mr)[-_.]?\d*(\.db)?"]  # With the indexes, which need no warning.


class MindDataset(Dataset):
    """The rows of MindRecord files, with random access. The ``.db`` files are not needed.

    Columns come sorted by name. Numbers and strings are scalars, arrays have the schema's shape,
    and a ``bytes`` field is 1-d uint8. The format has no checksums, so damage inside a value goes
    unnoticed; a row that cannot be decoded is a bad row. A file that is cut off keeps its full
    size, and fails at the first lost row that is read. A file that changes during an epoch is an
    error. Encrypted files cannot be read.

    Args:
        dataset_files: One file, for the whole set that it belongs to; the set may have been moved,
            or renamed with its numbers kept. Or a folder, a pattern or braces, for just those files
            in sorted order. Or a list of any of these, for just those files in that order.
        columns_list: Read only these columns, in this order.
        num_parallel_workers: Threads that read rows. One is the default, and is the fastest
            unless rows are large or storage is slow. For URLs the default is 32.
        shuffle: False, a `Shuffle`, or by default True, which shuffles all rows together.
        num_shards, shard_id: Read every `num_shards`-th row, wrapping round to an equal length.
        sampler: Picks the rows, in place of the other arguments that do.
        padded_sample: A value for each of `columns_list`, which must then be given.
        num_padded: How many copies of `padded_sample` follow the rows, before any shuffling.
            The total must divide by `num_shards`.
        num_samples: At most this many rows, drawn without replacement.
        cache: A `DatasetCache` to keep the rows in.
        storage_options: For URLs: the arguments of their fsspec filesystem, such as credentials.

    Example:
        >>> _ = Path("train.mindrecord0").write_bytes(b"")  # Stands for a file from MindSpore.
        >>> data = ds.MindDataset("train.mindrecord0", ["data", "label"], num_shards=8, shard_id=0)
        >>> data = data.map(vision.Decode(), "data")
    """

    def __init__(
        self,
        dataset_files: AnyPath | Sequence[AnyPath],
        columns_list: Columns | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | Shuffle | None = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        sampler: Any = None,
        padded_sample: Mapping[str, Any] | None = None,
        num_padded: int | None = None,
        num_samples: int | None = None,
        cache: "DatasetCache | None" = None,
        *,
        storage_options: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(
            MindRecord(
                _checked_files(dataset_files, storage.Options(storage_options)),
                columns_list,
                num_parallel_workers,
                shuffle,
                num_shards,
                shard_id,
                sampler,
                padded_sample,
                num_padded,
                num_samples,
            )
        )
        self._use_cache(cache)

    def __getitem__(self, index: int) -> list[Any]:
        """That row's arrays, read from its file. A shuffled order is drawn once."""
        source = cast(MindRecord, facts.first_source(self._node))
        return source.row_at(index, self._next_epoch())


@dataclass(frozen=True)
class _Contents:
    headers: list[Header]
    names: Names
    records: MindRecords
    padding: dict[str, Any]


class MindRecord(IndexedSource):
    name = "MindRecord"
    replaced_by_sampler = ("num_samples", "num_shards")  # Its shuffle may order the files.
    op_type = "MindDataDataset"

    def __init__(
        self,
        dataset_files: str | list[str],
        columns_list: Any,
        num_parallel_workers: Any,
        shuffle: Any,
        num_shards: Any,
        shard_id: Any,
        sampler: Any,
        padded_sample: Any,
        num_padded: Any,
        num_samples: Any,
    ) -> None:
        self.dataset_files = dataset_files
        if isinstance(columns_list, list | tuple) and not columns_list:
            columns_list = None
        self.columns_list = checks.optional_column_names("columns_list", columns_list)
        self.num_parallel_workers = checks.workers(num_parallel_workers)
        self.shuffle = None if shuffle is None else checked_shuffle_mode(shuffle)
        self.num_padded = (
            None if num_padded is None else checks.sampling_integer("num_padded", num_padded, 0)
        )
        self.padded_sample = _checked_padding(padded_sample, self.num_padded, self.columns_list)
        by_file = self.shuffle in (Shuffle.FILES, Shuffle.INFILE)
        shuffles = None if shuffle is None else self.shuffle is Shuffle.GLOBAL
        sampling = Sampling(shuffles, num_samples, num_shards, shard_id, sampler)
        super().__init__(self.columns_list or (), sampling)
        if by_file:
            if sampling.num_samples:
                raise ValueError(f"num_samples cannot be combined with shuffle={self.shuffle}")
            file_order = FileOrder(self.shuffle is Shuffle.FILES, self._file_sizes)
            self.samplers = (file_order, *self.samplers)
        self._loaded: _Contents | None = None
        self._loading = CopyableLock()

    def own_arguments(self) -> dict[str, Any]:
        own = arguments_of(self, ["shuffle", "num_shards", "shard_id", "sampler", "num_samples"])
        return own | saved_location("dataset_files", self.dataset_files)

    def saved_arguments(self) -> dict[str, Any]:
        arguments = super().saved_arguments()
        if isinstance(self.samplers[0], FileOrder):
            arguments.update(shuffle=self.shuffle, sampler=self.samplers[1:])
        return arguments

    def restore_sampling(self, samplers: Sequence[Sampler], subset: Sequence[int] | None) -> None:
        file_order = [each for each in self.samplers if isinstance(each, FileOrder)]
        super().restore_sampling([*file_order, *samplers], subset)

    def columns(self, inputs: list[Names]) -> Names:
        return self._contents().names

    def count(self) -> int:
        rows, num_shards = len(self._contents().records), (self.run_state().shard or (1,))[0]
        if self.num_padded and (rows + self.num_padded) % num_shards:
            raise InputError(
                f"{rows} rows and num_padded={self.num_padded} do not divide into {num_shards} "
                f"shards; num_padded={-rows % num_shards} would"
            )
        return rows + (self.num_padded or 0)

    def files(self, items: Array) -> list[str]:
        paths = np.array([*map(str, self.data_files()), None])
        ends = np.cumsum(self._file_sizes()[:-1])
        return paths[np.searchsorted(ends, items, "right")].tolist()

    def data_files(self) -> Sequence[str]:
        return [header.path for header in self._contents().headers]

    def labels(self, column: str) -> Array | None:
        contents = self._contents()
        field = contents.headers[0].fields.by_name.get(column)
        if field is None or field.is_blob:
            return None
        if self.num_padded and column not in contents.padding:
            raise InputError(f"columns_list and padded_sample need {column!r}, to sample by it")
        records = MindRecords(contents.headers, [column])
        with opener() as open_file:
            rows = self._rows(records, np.arange(self.count()), open_file)
            labels = [row[column] for row in rows]
        is_text = labels and field.type == "string"
        return text_array(labels) if is_text else np.array(labels, field.dtype)

    def workers(self, settings: Settings) -> WorkerSpec:
        files = [self.dataset_files] if isinstance(self.dataset_files, str) else self.dataset_files
        is_remote = any(map(storage.is_remote, files))
        threads = self.num_parallel_workers or (_REMOTE_THREADS if is_remote else 1)
        return WorkerSpec(threads, is_parallel=True)

    def error_policy(self, settings: Settings) -> ErrorPolicy | None:
        return settings.error_policy()

    async def read(self, current: Pass, pieces: Chunks) -> Chunks:
        contents = await current.call(self._refreshed)
        stamps = {header.path: header.stamp for header in contents.headers if header.stamp}

        def check_unchanged(chunk: Chunk) -> None:
            for path in stamps.keys() & chunk.origins["file"]:
                if has_changed(path, stamps[path]):
                    raise current.stage.failure(InputError(CHANGED), None, Origin(path))

        def work(piece: Chunk, rows: RowBuffer) -> None:
            try:
                with opener() as open_file:
                    found = self._rows(contents.records, items_of(piece), open_file)
                    rows.extend(map(operator.itemgetter(*contents.names), found))
            except Exception as error:
                check_unchanged(piece[rows.count : rows.count + 1])
                if isinstance(error, Fault) and isinstance(error.cause, DamagedRow):
                    raise
                # As a bad row, a cut or an outage would use up the rest of the epoch.
                raise current.stage.failure(error) from None

        async with storage.Session() as session:
            served = functools.partial(session.serving, work)
            ordered = OrderedWork(current, served, Outputs(contents.names))
            async for chunk in ordered.over(pieces):
                if stamps:
                    await current.call(check_unchanged, chunk)
                yield chunk

    def row_at(self, index: int, epoch: Epoch) -> list[Any]:
        if checks.is_integer(index) and index < 0:
            raise checks.wrong_value("index", "0 or more", index)
        contents, items = self._refreshed(), np.array([self.item_at(index, epoch)])
        try:
            with opener() as open_file:
                (row,) = self._rows(contents.records, items, open_file)
        except Fault as fault:
            raise InputError(f"row {index}, in {self.files(items)[0]}: {fault.cause}") from None
        return [unboxed(to_cell(row[name])) for name in contents.names]

    def _rows(
        self, records: MindRecords, items: Array, open_file: Opener
    ) -> Iterator[dict[str, Any]]:
        is_stored = items < len(records)
        places, padding = records.locate(items[is_stored]), self._contents().padding
        for stored in is_stored.tolist():
            if not stored:
                yield padding
                continue
            file, group, row = next(places)
            try:
                values = file.read(open_file(file.path), group, row)
            except (FormatError, OSError) as error:
                raise Fault(error, group.first + row, Origin(str(file.path))) from None
            yield values

    def _file_sizes(self) -> list[int]:
        """The rows in each file, then those of the padding."""
        return [*(header.rows for header in self._contents().headers), self.num_padded or 0]

    def _contents(self) -> _Contents:
        with self._loading:
            if self._loaded is None:
                headers = read_headers(self.dataset_files)
                fields = headers[0].fields.by_name
                names = self.columns_list or tuple(fields)
                require_columns(names, tuple(fields))
                sample = self.padded_sample or {}
                try:
                    padding = {name: fields[name].from_user(sample[name]) for name in sample}
                except ValueError as error:
                    raise InputError(f"padded_sample does not suit the schema: {error}") from None
                self._loaded = _Contents(headers, names, MindRecords(headers, names), padding)
            return self._loaded

    def _refreshed(self) -> _Contents:
        """Files may be touched or copied over between epochs, as long as their layout stays."""
        contents = self._contents()
        if not any(has_changed(header.path, header.stamp) for header in contents.headers):
            return contents
        headers = read_headers([header.path for header in contents.headers])
        for old, new in zip(contents.headers, headers, strict=True):
            is_resized = old.stamp and new.stamp and old.stamp.size != new.stamp.size
            if is_resized or (old.fields, old.groups) != (new.fields, new.groups):
                raise Fault(InputError(CHANGED), None, Origin(str(old.path)))
        records = MindRecords(headers, contents.names)
        self._loaded = replace(contents, headers=headers, records=records)
        return self._loaded


def read_headers(dataset_files: str | list[str]) -> list[Header]:
    named = None
    if isinstance(dataset_files, str):
        with blaming(dataset_files):
            named = read_header(dataset_files)
            dataset_files = named.set_paths()
    headers: list[Header] = []
    for place, path in enumerate(dataset_files):
        with blaming(path):
            headers.append(header := read_header(path))
            if named and (header.set_names, header.place) != (named.set_names, place):
                raise InputError(f"it is not file {place} of the set that {named.path!r} is in")
            if header.fields.by_name != headers[0].fields.by_name:
                raise InputError(
                    f"its fields are {header.fields}, but {headers[0].path!r} has "
                    f"{headers[0].fields}"
                )
    return headers


def _checked_files(given: Any, options: storage.Options) -> str | list[str]:
    if not isinstance(given, list | tuple):
        files, named = _files_of(given, options)
        return files[0] if named else files
    if not given:
        raise InputError("dataset_files must be a path or a list of one or more, got an empty list")
    return [file for each in given for file in _files_of(each, options)[0]]


def _files_of(given: Any, options: storage.Options) -> tuple[list[str], bool]:
    """The files that one path stands for, and whether it is simply the name of a file."""
    path = storage.absolute(storage.locate("dataset_files", given, options))
    files = find_files("dataset_files", given, options, _SUFFIXES).files
    if files == [path]:
        return files, True
    if not (files := [file for file in files if not file.endswith(".db")]):
        raise ValueError(f"dataset_files must name MindRecord files; {path!r} has only indexes")
    return files, False


def _checked_padding(
    sample: Any, num_padded: int | None, columns: Names | None
) -> dict[str, Any] | None:
    if sample is not None and not isinstance(sample, Mapping):
        raise checks.wrong_type("padded_sample", "a dict from column names to values", sample)
    if (sample is None) != (num_padded is None):
        raise InputError("padded_sample and num_padded must be given together")
    if sample is None:
        return None
    if columns is None:
        raise InputError("padded_sample needs columns_list to be given too")
    if missing := [name for name in columns if name not in sample]:
        raise ValueError(
            f"padded_sample must have every column of columns_list; it lacks {missing}"
        )
    return {name: copy.deepcopy(sample[name]) for name in columns}
