"""ParquetDataset: the rows of Parquet files."""

import hashlib
import warnings
from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from contextvars import copy_context
from typing import TYPE_CHECKING, Any

from streamds import storage
from streamds.core import checks
from streamds.core.lazy import require_extra
from streamds.dataset import Dataset
from streamds.formats.blocks import Group, Groups, Place
from streamds.formats.errors import FormatError
from streamds.formats.nulls import checked_fills
from streamds.formats.partitions import folder_keys, keys_in, likely_keys, partitions_of
from streamds.formats.row_index import RowIndex
from streamds.graph.node import Names
from streamds.samplers.shuffle_mode import Shuffle
from streamds.sources.shared.file_stream import blaming
from streamds.sources.shared.files import FileSelection, FileSource, Paths
from streamds.sources.shared.random_access import with_access

if TYPE_CHECKING:
    from streamds.formats.parquet_schema import Schema, Types

# How many files decide the schema. The first row waits for them.
SAMPLE_LOCAL_FILES = 1024
SAMPLE_REMOTE_FILES = 64
_FOOTERS_AT_ONCE = 16


class ParquetDataset(Dataset):
    """The rows of Parquet files, read a batch at a time. It needs ``streamds[parquet]``.

    Numbers and booleans keep their types. Strings and decimals become text, and binary becomes
    1-d uint8. Timestamps, dates, times and durations become int64 counts of the column's own unit,
    from 1970 for the first two. Dictionary columns give their values. Lists and tensors become
    arrays. A struct becomes a dict, and a list of structs becomes a dict of arrays, as does a map,
    under ``key`` and ``value``. A ragged list, and a list with a null that is not among floats,
    stay Python lists.

    A null that ``fill_nulls`` does not replace is NaN in an array of floats, and None elsewhere.
    Files whose schemas differ are read with the one that pyarrow unifies them to, and a column or
    field that a file lacks is null. Without ``as_is``, types may nest 30 deep. Page checksums are
    verified where a file has them; without them, damage that still decodes goes unnoticed. A file
    that is cut short gives no rows, since its index is at its end.

    Args:
        dataset_files: A file, folder, pattern or URL, or a list of them, read in sorted order.
        columns_list: Read only these columns, in this order.
        num_samples: At most this many rows.
        num_parallel_workers: Has no effect: one thread reads.
        shuffle: True, False or a `Shuffle`.
        num_shards, shard_id: Read one of several shares, each made of whole files.
        shard_equal_rows: Make the shares equally long instead. This counts the rows first.
        as_is: Give each value as pyarrow's ``to_pylist`` does. A value keeps the type that it
            has in its file. It cannot be combined with ``fill_nulls``.
        fill_nulls: What to read in place of a null, by column, as in ``{"title": ""}``, or by
            field, as in ``{"turns.text": ""}``. The value must suit the type, and also fills nulls
            inside lists. A null list becomes empty; ``[]`` asks for only that.
        partition_columns: The columns to take from folders such as ``label=0``. By default they
            are those below a folder in ``dataset_files``, or those that ``columns_list`` names.
        random_access: Read rows in any order, through an index that is built once. All rows are
            then shuffled together, shards are equally long, and ``len`` works. A shuffle is
            slow if the decoded data is much larger than the memory budget.
        sampler: With `random_access`, picks the rows, in place of the other arguments that do.
        storage_options: For URLs: the arguments of their fsspec filesystem, such as credentials.

    Example:
        >>> import pyarrow.parquet
        >>> pyarrow.parquet.write_table(pyarrow.table({"ids": [[1, 2], [3]]}), "a.parquet")
        >>> [ids.tolist() for (ids,) in ds.ParquetDataset("a.parquet", shuffle=False)]
        [[1, 2], [3]]
    """

    def __init__(
        self,
        dataset_files: Paths,
        columns_list: Sequence[str] | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | Shuffle = Shuffle.GLOBAL,
        num_shards: int | None = None,
        shard_id: int | None = None,
        shard_equal_rows: bool = False,
        *,
        as_is: bool = False,
        fill_nulls: Mapping[str, Any] | None = None,
        partition_columns: Sequence[str] | None = None,
        random_access: bool = False,
        sampler: Any = None,
        storage_options: dict[str, Any] | None = None,
    ) -> None:
        files = FileSelection.all_of(dataset_files, storage_options, ["parquet|parq|pq"])
        selection = files.sampled(shuffle, num_samples, num_shards, shard_id, shard_equal_rows)
        source = Parquet(
            selection,
            columns_list,
            num_parallel_workers,
            as_is=as_is,
            fill_nulls=fill_nulls,
            partition_columns=partition_columns,
        )
        super().__init__(with_access(source, random_access, sampler, shuffle))


class Parquet(FileSource):
    name = "Parquet"
    head_bytes = 1  # It is read from its end, so only its size is of use.

    def __init__(
        self,
        selection: FileSelection,
        columns_list: Any,
        num_parallel_workers: Any,
        *,
        as_is: Any = False,
        fill_nulls: Any = None,
        partition_columns: Any = None,
    ) -> None:
        super().__init__(selection, num_parallel_workers)
        self.columns_list = checks.optional_column_names("columns_list", columns_list)
        self.names = self.columns_list or ()
        self.as_is = checks.flag("as_is", as_is)
        self.fill_nulls = checked_fills(fill_nulls, self.as_is)
        self.partition_columns = _checked_partitions(partition_columns, selection.files)
        if self.partition_columns is None and self.columns_list is None:
            # A saved pipeline lists the files and not their folder, so it needs these by name.
            self.partition_columns = tuple(folder_keys(selection.folders)) or None
        self._partition_keys = self.partition_columns or ()
        if self.partition_columns is None and self.columns_list is not None:
            found = keys_in(selection.files)
            self._partition_keys = tuple(name for name in self.columns_list if name in found)
        self._known_schema: Schema | None = None
        require_extra("pyarrow", "parquet", "ParquetDataset")

    def find_columns(self) -> Names:
        return tuple(self._schema().types)

    def read_groups(self, path: str, place: Place = ()) -> Groups:
        from streamds.formats.parquet import parquet_groups

        yield from parquet_groups(path, place, self._schema())

    def index_rows(self, path: str) -> RowIndex:
        from streamds.formats.parquet import row_group_index

        return row_group_index(path)

    def sized_groups(self, path: str, place: Place) -> Generator[tuple[Group, int], None, None]:
        from streamds.formats.parquet import parquet_groups

        batches: list[Any] = []
        with closing(parquet_groups(path, place, self._schema(), batches.append)) as groups:
            for group in groups:
                yield group, batches.pop().nbytes

    def count_rows(self, path: str) -> int:
        from streamds.formats.parquet import count_parquet_rows

        return count_parquet_rows(path)

    def data_summary(self) -> dict[str, Any]:
        # A state knows files only by their names below the folder that they share.
        if not (keys := self._partition_keys and self._schema().from_paths):
            return {}
        values = [[partitions_of(path).get(key) for key in keys] for path in self.selection.files]
        digest = hashlib.sha256(ascii(values).encode()).hexdigest()[:12]
        return {"digest of the partitions": digest}

    def _schema(self) -> "Schema":
        from streamds.formats.parquet_schema import unified_schema

        if self._known_schema is not None:
            return self._known_schema
        files, keys = self.selection.files, self._partition_keys
        is_remote = any(map(storage.is_remote, files))
        count = min(SAMPLE_REMOTE_FILES if is_remote else SAMPLE_LOCAL_FILES, len(files))
        sample = [files[n * (len(files) - 1) // max(count - 1, 1)] for n in range(count)]
        stored = _stored_types(sample)
        if count < len(files) and set(self.columns_list or ()).difference(keys, *stored):
            stored = _stored_types(files)
        partitions = {key: [partitions_of(path).get(key) for path in files] for key in keys}
        with blaming(files[0]):
            schema = unified_schema(
                stored, partitions, self.columns_list, self.fill_nulls or {}, self.as_is
            )
        is_unasked = self.columns_list is None and self.partition_columns is None
        if is_unasked and (unread := [k for k in likely_keys(files) if k not in schema.types]):
            warnings.warn(
                f"the folders above {files[0]!r} look like partitions by {unread}, which are not "
                f"read as columns; pass partition_columns={unread} to read them, or [] not to",
                stacklevel=2,
            )
        self._known_schema = schema
        return schema


def _checked_partitions(given: Any, files: list[str]) -> Names | None:
    if given is None:
        return None
    if isinstance(given, list | tuple) and not given:
        return ()
    names = checks.column_names("partition_columns", given)
    if not (found := keys_in(files)).issuperset(names):
        allowed = f"among the keys of the files' key=value folders, which are {sorted(found)}"
        raise checks.wrong_value("partition_columns", allowed, given)
    return names


def _stored_types(files: list[str]) -> list["Types"]:
    from streamds.formats.parquet import stored_types

    def types_of(path: str) -> "Types":
        with blaming(path):
            try:
                return stored_types(path)
            except (FormatError, FileNotFoundError, PermissionError):
                if path == files[0]:
                    raise
                return {}  # It fails when its turn comes, after the rows of those before it.

    if not any(map(storage.is_remote, files)):
        return list(map(types_of, files))
    with ThreadPoolExecutor(_FOOTERS_AT_ONCE, "streamds-footers") as pool:
        # The context has the pass's session, so that stopping the pass cancels the requests.
        contexts = [copy_context() for _ in files]
        return list(pool.map(lambda context, path: context.run(types_of, path), contexts, files))
