"""The chainable Dataset: a thin handle on a graph of nodes."""

from collections.abc import Callable, Sequence
from typing import Any

from streamds.core import checks, settings
from streamds.engine import sizes
from streamds.engine.node import Node
from streamds.engine.request import Epoch
from streamds.iterators.epochs import EpochClock
from streamds.iterators.iterator import DatasetIterator
from streamds.iterators.rows import RowFormat
from streamds.operators.batch import Batch
from streamds.operators.concat import Concat
from streamds.operators.map import Map
from streamds.operators.project import Project
from streamds.operators.repeat import Repeat
from streamds.operators.shuffle import Shuffle
from streamds.operators.skip import Skip
from streamds.operators.take import Take

Columns = str | Sequence[str]


class Dataset:
    """A recipe for rows. Start from a source and chain operators; nothing runs until you iterate.

    Example:
        >>> data = ds.NumpySlicesDataset([1, 2, 3], shuffle=False).map(lambda x: x * 10).batch(2)
        >>> [x.tolist() for (x,) in data]
        [[10, 20], [30]]
    """

    def __init__(self, node: Node, parents: Sequence["Dataset"] = ()) -> None:
        self._node = node
        self._clock: EpochClock = EpochClock([parent._clock for parent in parents])

    def map(
        self,
        operations: Callable[..., Any] | Sequence[Callable[..., Any]],
        input_columns: Columns | None = None,
        output_columns: Columns | None = None,
        num_parallel_workers: int | None = None,
    ) -> "Dataset":
        """Apply functions or transforms, in order, to every row. The rows keep their order.

        Args:
            operations: A callable or a list of them, plain or ``async def``. The first gets one
                array per input column. A returned tuple is several columns; anything else is one.
            input_columns: By default the first column.
            output_columns: By default the inputs' names. As many outputs as inputs take the
                inputs' places. Otherwise the outputs come first, then the untouched columns.
            num_parallel_workers: Threads, by default one per core. With an async operation, the
                number of rows in flight, by default 16.
        """
        return self._then(
            Map(self._node, operations, input_columns, output_columns, num_parallel_workers)
        )

    def batch(self, batch_size: int, drop_remainder: bool = False) -> "Dataset":
        """Stack each `batch_size` rows into one. The last may be smaller, unless it is dropped."""
        return self._then(Batch(self._node, batch_size, drop_remainder))

    def shuffle(self, buffer_size: int) -> "Dataset":
        """Give rows at random from a buffer of `buffer_size`, in a new order on every pass."""
        return self._then(Shuffle(self._node, buffer_size))

    def repeat(self, count: int | None = None) -> "Dataset":
        """Go through the rows `count` times within one epoch; for None or -1, without end."""
        return self._then(Repeat(self._node, count))

    def take(self, count: int = -1) -> "Dataset":
        """Keep the first `count` rows; for -1, all of them."""
        return self._then(Take(self._node, count))

    def skip(self, count: int) -> "Dataset":
        """Leave out the first `count` rows. Earlier maps may never be called for them."""
        return self._then(Skip(self._node, count))

    def project(self, columns: Columns) -> "Dataset":
        """Keep these columns, in this order."""
        return self._then(Project(self._node, columns))

    def concat(self, datasets: "Dataset | Sequence[Dataset]") -> "Dataset":
        """Follow these rows with those of datasets with the same column names, types and ranks."""
        parts = [self, *_checked_datasets(datasets)]
        return Dataset(Concat([part._node for part in parts]), parts)

    def __add__(self, datasets: "Dataset | Sequence[Dataset]") -> "Dataset":
        return self.concat(datasets)

    def create_dict_iterator(
        self, num_epochs: int = -1, output_numpy: bool = False, do_copy: bool = False
    ) -> DatasetIterator[dict[str, Any]]:
        """Iterate over rows as dicts by column name.

        Args:
            num_epochs: How many loops the iterator serves; for -1, any number.
            output_numpy: Give NumPy arrays, not Tensors. Text is always an array.
            do_copy: Give each value memory of its own. Without it, rows are just as safe to keep
                or change, but a kept row keeps its whole chunk in memory.
        """
        row_format = _row_format(True, output_numpy, do_copy)
        return DatasetIterator(self._node, self._clock, row_format, num_epochs)

    def create_tuple_iterator(
        self,
        columns: Columns | None = None,
        num_epochs: int = -1,
        output_numpy: bool = False,
        do_copy: bool = False,
    ) -> DatasetIterator[list[Any]]:
        """Iterate over rows as lists of `columns`, by default all. See `create_dict_iterator`."""
        root = self._node if columns is None else Project(self._node, columns)
        row_format = _row_format(False, output_numpy, do_copy)
        return DatasetIterator(root, self._clock, row_format, num_epochs)

    def __iter__(self) -> DatasetIterator[list[Any]]:
        row_format = _row_format(False, False, False)
        return DatasetIterator(self._node, self._clock, row_format, 1, stays_exhausted=True)

    __aiter__ = __iter__

    def set_epoch(self, epoch: int) -> None:
        """Start the next iterator, here and in datasets built on this one, at `epoch`, from 0."""
        self._clock.set(checks.integer("epoch", epoch, 0))

    def get_dataset_size(self) -> int:
        """The rows in an epoch. An endless repeat counts as one lap.

        A generator is read once to count it, without running the ops after it where that is
        avoidable, and the count is kept.
        """
        return sizes.count(self._node, self._next_epoch())

    async def aget_dataset_size(self) -> int:
        """`get_dataset_size`, on the caller's event loop and without blocking it."""
        return await sizes.acount(self._node, self._next_epoch())

    def __len__(self) -> int:
        """The rows in an epoch. A TypeError if that is unknown without reading."""
        return sizes.length(self._node)

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"<Dataset {_outline(self._node)}>"

    def _then(self, node: Node) -> "Dataset":
        return Dataset(node, [self])

    def _next_epoch(self) -> Epoch:
        return self._clock.tally(settings.current()).next_epoch()


def _checked_datasets(datasets: Any) -> list[Dataset]:
    listed = [datasets] if isinstance(datasets, Dataset) else datasets
    if not isinstance(listed, list | tuple) or not all(isinstance(d, Dataset) for d in listed):
        raise checks.wrong_type("datasets", "a Dataset or a list of them", datasets)
    return list(listed)


def _row_format(as_dict: bool, output_numpy: bool, do_copy: bool) -> RowFormat:
    return RowFormat(
        as_dict, checks.flag("output_numpy", output_numpy), checks.flag("do_copy", do_copy)
    )


def _outline(node: Node) -> str:
    inputs = [_outline(each) for each in node.inputs]
    if len(inputs) == 1:
        return f"{inputs[0]} -> {node.name}"
    return f"{node.name}({', '.join(inputs)})" if inputs else node.name
