"""ParquetDataset: the rows of Parquet files."""

import importlib.util
from collections.abc import Mapping, Sequence
from typing import Any

from streamds.core import checks
from streamds.dataset import Dataset
from streamds.formats.blocks import Groups, Place
from streamds.formats.nulls import checked_fills
from streamds.graph.node import Names
from streamds.samplers.shuffle_mode import Shuffle
from streamds.sources.shared.file_stream import blaming
from streamds.sources.shared.files import FileSelection, FileSource, Paths


class ParquetDataset(Dataset):
    """The rows of Parquet files, read a batch at a time. It needs ``streamds[parquet]``.

    Numbers and booleans keep their types. Strings and decimals become text, and binary becomes
    1-d uint8. Timestamps, dates, times and durations become int64 counts of the column's own unit,
    from 1970 for the first two. Dictionary columns give their values. Lists and tensors become
    arrays. A struct becomes a dict, and a list of structs becomes a dict of arrays, as does a map,
    under ``key`` and ``value``. A ragged list, and a list with a null that is not among floats,
    stay Python lists.

    A null that ``fill_nulls`` does not replace is NaN in an array of floats, and None elsewhere.
    Without ``as_is``, all files must agree on the columns' types, which may nest 30 deep. Page
    checksums are verified where a file has them; without them, damage that still decodes goes
    unnoticed. A file that is cut short gives no rows, since its index is at its end.

    Args:
        dataset_files: A file, folder, pattern or URL, or a list of them, read in sorted order.
        columns_list: Read only these columns, in this order.
        num_samples: At most this many rows.
        num_parallel_workers: Has no effect: one thread reads.
        shuffle: True, False or a `Shuffle`.
        num_shards, shard_id: Read one of several shares, each made of whole files.
        shard_equal_rows: Make the shares equally long instead. This counts the rows first.
        as_is: Give each value as pyarrow's ``to_pylist`` does. Files need agree only on the
            columns' names. It cannot be combined with ``fill_nulls``.
        fill_nulls: What to read in place of a null, by column, as in ``{"title": ""}``, or by
            field, as in ``{"turns.text": ""}``. The value must suit the type, and also fills nulls
            inside lists. A null list becomes empty; ``[]`` asks for only that.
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
        storage_options: dict[str, Any] | None = None,
    ) -> None:
        selection = FileSelection.checked(
            dataset_files,
            shuffle,
            num_samples,
            num_shards,
            shard_id,
            shard_equal_rows,
            storage_options,
            suffixes=["parquet|parq|pq"],
        )
        super().__init__(
            Parquet(
                selection, columns_list, num_parallel_workers, as_is=as_is, fill_nulls=fill_nulls
            )
        )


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
    ) -> None:
        super().__init__(selection, num_parallel_workers)
        self.columns_list = checks.optional_column_names("columns_list", columns_list)
        self.names = self.columns_list or ()
        self.as_is = checks.flag("as_is", as_is)
        self.fill_nulls = checked_fills(fill_nulls, self.as_is)
        self._types: dict[str, str] | None = None
        if importlib.util.find_spec("pyarrow") is None:
            raise ImportError("ParquetDataset needs pyarrow, from the extra streamds[parquet]")

    def find_columns(self) -> Names:
        return tuple(self._column_types())

    def read_groups(self, path: str, place: Place = ()) -> Groups:
        from streamds.formats.parquet import parquet_groups

        allow_others = self.columns_list is not None
        yield from parquet_groups(
            path,
            place,
            self._column_types(),
            self.fill_nulls or {},
            allow_others=allow_others,
            as_is=self.as_is,
        )

    def count_rows(self, path: str) -> int:
        from streamds.formats.parquet import count_parquet_rows

        return count_parquet_rows(path)

    def _column_types(self) -> dict[str, str]:
        from streamds.formats.parquet import column_types

        if self._types is None:
            with blaming(self.selection.files[0]):
                self._types = column_types(
                    self.selection.files[0],
                    self.columns_list,
                    self.fill_nulls or {},
                    as_is=self.as_is,
                )
        return self._types
