"""NumpySlicesDataset: rows sliced from arrays in memory."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeGuard, cast

import numpy as np

from streamds.core import checks
from streamds.core.arguments import Supplied
from streamds.core.cells import NUMERIC_KINDS, Array
from streamds.core.chunk import Chunk
from streamds.core.conversion import as_array
from streamds.core.digests import sample_digest
from streamds.dataset import Columns, Dataset
from streamds.graph.node import Chunks, Names
from streamds.graph.request import Epoch
from streamds.runtime.passes import Pass
from streamds.samplers.arguments import Sampling
from streamds.sources.shared.indexed import IndexedSource, items_of
from streamds.workers.on_threads import OrderedWork
from streamds.workers.row_buffer import Outputs, RowBuffer
from streamds.workers.row_rules import RowRule


class NumpySlicesDataset(Dataset):
    """Rows sliced along the first axis of arrays or lists. The data is not copied up front.

    Args:
        data: One array or list, for one column; a tuple of them; or a dict of them by name.
        column_names: By default a dict's keys, or ``column_0``, ``column_1`` and so on.
        num_samples: At most this many rows, drawn without replacement.
        num_parallel_workers: Threads that copy rows out.
        shuffle: Whether each pass has a new random order. By default it does.
        sampler: Picks the rows, in place of shuffle, num_samples and the shard.
        num_shards, shard_id: Read one of several equally long shares.

    Example:
        >>> data = ds.NumpySlicesDataset({"x": [[1, 2], [3, 4]], "y": [0, 1]}, shuffle=False)
        >>> next(data.create_dict_iterator(output_numpy=True))
        {'x': array([1, 2]), 'y': array(0)}
    """

    def __init__(
        self,
        data: Any,
        column_names: Columns | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = 1,
        shuffle: bool | None = None,
        sampler: Any = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
    ) -> None:
        sampling = Sampling(shuffle, num_samples, num_shards, shard_id, sampler)
        names, columns = _named_columns(data, column_names)
        super().__init__(Slices(names, columns, sampling, checks.workers(num_parallel_workers)))

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        """That row's slice of each column. A shuffled order is drawn once."""
        return cast(Slices, self._node).row_at(index, self._next_epoch())


class _Cells(RowRule):
    """In data that is written out, None is a value like any other."""

    def values(self, row: Any, names: Sequence[str]) -> Sequence[Any]:
        return self._split(row, names)


class Slices(IndexedSource):
    name = "NumpySlices"

    def __init__(
        self,
        names: Names,
        columns: list[Array | list[Any]],
        sampling: Sampling,
        num_parallel_workers: int | None,
    ) -> None:
        super().__init__(names, sampling)
        self._columns = columns
        self.num_parallel_workers = num_parallel_workers

    def own_arguments(self) -> dict[str, Any]:
        return {
            "data": Supplied(self._columns),
            "column_names": self.names,
            "num_parallel_workers": self.num_parallel_workers,
        }

    def data_summary(self) -> dict[str, Any]:
        return {**super().data_summary(), "digest of the data": sample_digest(*self._columns)}

    def count(self) -> int:
        return len(self._columns[0])

    def row_at(self, index: int, epoch: Epoch) -> tuple[Any, ...]:
        item = self.item_at(index, epoch)
        return tuple(column[item] for column in self._columns)

    def read(self, current: Pass, pieces: Chunks) -> Chunks:
        return OrderedWork(current, self._slice, Outputs(self.names, rule=_Cells())).over(pieces)

    def _slice(self, piece: Chunk, rows: RowBuffer) -> None:
        items = items_of(piece)
        arrays = [column for column in self._columns if _is_numeric(column)]
        if len(arrays) == len(self._columns):
            rows.adopt([np.ascontiguousarray(array[items]) for array in arrays])
            return
        rows.extend(tuple(column[item] for column in self._columns) for item in items.tolist())


def _is_numeric(column: Array | list[Any]) -> TypeGuard[Array]:
    return isinstance(column, np.ndarray) and column.dtype.kind in NUMERIC_KINDS


def _named_columns(data: Any, column_names: Any) -> tuple[Names, list[Array | list[Any]]]:
    if isinstance(data, Mapping):
        given = list(data.values())
    elif isinstance(data, tuple):
        given = list(data)
    elif isinstance(data, list | np.ndarray):
        given = [data]
    else:
        raise checks.wrong_type("data", "a list, an array, or a tuple or dict of them", data)
    columns = [_to_column(each) for each in given]
    lengths = [len(column) for column in columns]
    if not any(lengths):
        raise ValueError("data must have at least one row")
    if len(set(lengths)) > 1:
        raise ValueError(f"the columns of data must be equally long, got lengths {lengths}")

    if column_names is not None:
        names = checks.column_names("column_names", column_names)
    elif isinstance(data, Mapping):
        names = checks.column_names("the keys of data", list(data))
    else:
        names = tuple(f"column_{index}" for index in range(len(columns)))
    if len(names) != len(columns):
        raise checks.wrong_value("column_names", f"{len(columns)} name(s), as data has", names)
    return names, columns


def _to_column(values: Any) -> Array | list[Any]:
    if hasattr(values, "__array__") and np.ndim(values):
        return np.asarray(values)
    if not isinstance(values, Sequence) or isinstance(values, str | bytes):
        raise checks.wrong_type("each column of data", "a list or an array with rows", values)
    # One type for the whole column, so that [1, 2.5] can be batched.
    array = as_array(list(values))
    return array if array is not None and array.dtype.kind in NUMERIC_KINDS else list(values)
