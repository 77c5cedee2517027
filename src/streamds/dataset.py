"""The chainable Dataset: a thin handle on a graph of nodes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from streamds.core import checks
from streamds.core.columns import first_cell
from streamds.core.errors import InputError
from streamds.core.tolerance import ErrorSamplesMode
from streamds.engine import queries
from streamds.engine.node import Node
from streamds.engine.sizes import may_skip
from streamds.executors.placement import ExecutorChoice
from streamds.operators.batch import Batch
from streamds.operators.batch_info import BatchInfo
from streamds.operators.bucket_batch import BucketBatch
from streamds.operators.concat import Concat
from streamds.operators.custom_batch import CustomBatch
from streamds.operators.filter import Filter
from streamds.operators.flat_map import FlatMap
from streamds.operators.map import Map
from streamds.operators.project import Project
from streamds.operators.rename import Rename
from streamds.operators.repeat import Repeat
from streamds.operators.shuffle import Shuffle
from streamds.operators.skip import Skip
from streamds.operators.split import checked_sizes, row_counts, split
from streamds.operators.take import Take
from streamds.operators.zip import Zip
from streamds.readable import Columns as Columns
from streamds.readable import Readable


class Dataset(Readable):
    """A recipe for rows. Start from a source and chain operators; nothing runs until you iterate.

    Example:
        >>> data = ds.NumpySlicesDataset([1, 2, 3], shuffle=False).map(lambda x: x * 10).batch(2)
        >>> [x.tolist() for (x,) in data]
        [[10, 20], [30]]
    """

    def map(
        self,
        operations: Callable[..., Any] | Sequence[Callable[..., Any]],
        input_columns: Columns | None = None,
        output_columns: Columns | None = None,
        num_parallel_workers: int | None = None,
        *,
        column_order: Columns | None = None,
        callbacks: Any = None,
        executor: ExecutorChoice = None,
        executor_options: Mapping[str, Any] | None = None,
        error_samples_mode: ErrorSamplesMode | None = None,
        error_budget: int | None = None,
        retries: int = 0,
        retry_backoff: float | None = None,
        timeout: float | None = None,
        python_multiprocessing: bool = False,
        max_rowsize: int | Sequence[int] | None = None,
        offload: bool | None = None,
        cache: None = None,
    ) -> "Dataset":
        """Apply functions or transforms, in order, to every row. The rows keep their order.

        Args:
            operations: A callable or a list of them, plain or ``async def``. The first gets one
                array per input column. A returned tuple is several columns; anything else is one.
            input_columns: By default the first column.
            output_columns: By default the inputs' names. As many outputs as inputs take the
                inputs' places. Otherwise the outputs come first, then the untouched columns.
            num_parallel_workers: Threads or processes, by default one per core. With an async
                operation, the number of rows in flight, by default 16.
            column_order: The columns to keep afterwards, as for `project`.
            callbacks: A `DSCallback` or a list of them.
            executor: ``"thread"``, ``"process"`` for Python code that holds the GIL, ``"ray"``, or
                a ``concurrent.futures.Executor``. The output is the same on each.
            executor_options: What each Ray task needs, such as ``{"num_gpus": 0.5}``.
            error_samples_mode, error_budget: In place of `config.set_error_samples_mode`.
            retries: How often to try a failed row again, with the same inputs and draws.
            retry_backoff: The seconds before the first retry, by default 0.1. They then double.
            timeout: The seconds after which one try at a row fails with a TimeoutError.
            python_multiprocessing: Use processes if you ask for several workers, and the
                operations include your own code.
            max_rowsize, offload: No effect.
            cache: Must be None.
        """
        checks.max_rowsize(max_rowsize)
        checks.flag("offload", False if offload is None else offload)
        checks.unsupported("cache", cache, "there is no cache server")
        mapped = self._then(
            Map(
                self._node,
                operations,
                input_columns,
                output_columns,
                num_parallel_workers,
                callbacks,
                executor=executor,
                executor_options=executor_options,
                python_multiprocessing=python_multiprocessing,
                error_samples_mode=error_samples_mode,
                error_budget=error_budget,
                retries=retries,
                retry_backoff=retry_backoff,
                timeout=timeout,
            )
        )
        kept = checks.optional_column_names("column_order", column_order)
        return mapped if kept is None else mapped.project(kept)

    def filter(
        self,
        predicate: Callable[..., Any],
        input_columns: Columns | None = None,
        num_parallel_workers: int | None = None,
    ) -> "Dataset":
        """Keep the rows that a plain or async `predicate` accepts, given all or some columns."""
        return self._then(Filter(self._node, predicate, input_columns, num_parallel_workers))

    def flat_map(self, func: Callable[..., Any]) -> "Dataset":
        """Replace each row by the rows of the Dataset that `func` makes from its columns.

        The first row is read, and given to `func`, right now, to learn the new columns.
        """
        checks.function("func", func)
        first = list(queries.read(self._node, self._next_epoch(), limit=1))
        if not first:
            raise InputError("flat_map needs a dataset with at least one row")
        cells = [first_cell(first[0].columns[name]) for name in self.get_col_names()]
        names = queries.column_names(graph_of(queries.result_of(func, *cells)))
        return self._then(FlatMap(self._node, func, graph_of, names))

    def apply(self, apply_func: Callable[["Dataset"], "Dataset"]) -> "Dataset":
        """Chain a function that takes this dataset and gives another."""
        result = checks.function("apply_func", apply_func)(self)
        return checked_dataset("the result of apply_func", result)

    def batch(
        self,
        batch_size: int | Callable[[BatchInfo], int],
        drop_remainder: bool = False,
        num_parallel_workers: int | None = None,
        *,
        per_batch_map: Callable[..., Any] | None = None,
        input_columns: Columns | None = None,
        output_columns: Columns | None = None,
        executor: ExecutorChoice = None,
        executor_options: Mapping[str, Any] | None = None,
        python_multiprocessing: bool = False,
        max_rowsize: int | Sequence[int] | None = None,
    ) -> "Dataset":
        """Stack each `batch_size` rows into one. The last may be smaller, unless it is dropped.

        Args:
            batch_size: An int, or a function that is given a `BatchInfo` before each batch.
            num_parallel_workers: As for `map`, for `per_batch_map`. A plain batch needs none.
            per_batch_map: A plain or async function. It gets a list of arrays for each of
                `input_columns` (by default all) and a `BatchInfo`. It returns a tuple with, for
                each of `output_columns`, a list to stack or a finished array or dict.
            executor, executor_options, python_multiprocessing: As for `map`, for `per_batch_map`.
            max_rowsize: No effect.
        """
        checks.max_rowsize(max_rowsize)
        workers, columns = checks.workers(num_parallel_workers), (input_columns, output_columns)
        in_processes = checks.flag("python_multiprocessing", python_multiprocessing)
        if per_batch_map is None and (executor, executor_options) != (None, None):
            raise ValueError("an executor needs a per_batch_map to run")
        if callable(batch_size) or per_batch_map is not None or columns != (None, None):
            return self._then(
                CustomBatch(
                    self._node,
                    batch_size,
                    drop_remainder,
                    workers,
                    per_batch_map,
                    *columns,
                    executor=executor,
                    executor_options=executor_options,
                    python_multiprocessing=in_processes and per_batch_map is not None,
                )
            )
        return self._then(Batch(self._node, batch_size, drop_remainder))

    def padded_batch(
        self,
        batch_size: int | Callable[[BatchInfo], int],
        drop_remainder: bool = False,
        num_parallel_workers: int | None = None,
        pad_info: Mapping[str, Any] | None = None,
    ) -> "Dataset":
        """As `batch`, padding rows at their ends first.

        Args:
            pad_info: ``{column: (shape, value)}``. A shape or axis of None fits the batch's
                longest row, and a row longer than a given axis is cut. A value of None is 0 or "".
                ``{}`` pads every column that way, and None pads nothing.
        """
        workers = num_parallel_workers
        return self._then(
            CustomBatch(self._node, batch_size, drop_remainder, workers, pad_info=pad_info)
        )

    def bucket_batch_by_length(
        self,
        column_names: Sequence[str],
        bucket_boundaries: Sequence[int],
        bucket_batch_sizes: Sequence[int],
        element_length_function: Callable[..., Any] | None = None,
        pad_info: Mapping[str, Any] | None = None,
        pad_to_bucket_boundary: bool = False,
        drop_remainder: bool = False,
    ) -> "Dataset":
        """Sort rows into buckets by length, and give each bucket as a padded batch when it fills.

        Args:
            column_names: What `element_length_function` gets. Without one, the length is the
                first axis of the only column.
            bucket_boundaries: Ascending lengths, each the start of a new bucket.
            bucket_batch_sizes: A batch size for each bucket: one more than the boundaries.
            pad_info: As for `padded_batch`, except that None pads every column.
            pad_to_bucket_boundary: Pad each None axis in `pad_info` to the bucket's longest length.
            drop_remainder: Drop the buckets that are not full at the end.
        """
        buckets = column_names, bucket_boundaries, bucket_batch_sizes, element_length_function
        return self._then(
            BucketBatch(self._node, *buckets, pad_info, pad_to_bucket_boundary, drop_remainder)
        )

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

    def rename(self, input_columns: Columns, output_columns: Columns) -> "Dataset":
        """Give columns new names. They keep their places."""
        return self._then(Rename(self._node, input_columns, output_columns))

    def zip(self, datasets: "Dataset | Sequence[Dataset]") -> "Dataset":
        """Add the columns of other datasets, row by row, until the shortest ends."""
        return zip_datasets((self, *_checked_datasets(datasets)))

    def concat(self, datasets: "Dataset | Sequence[Dataset]") -> "Dataset":
        """Follow these rows with those of datasets with the same column names, types and ranks."""
        parts = [self, *_checked_datasets(datasets)]
        return Dataset(Concat([part._node for part in parts]), parts)

    def __add__(self, datasets: "Dataset | Sequence[Dataset]") -> "Dataset":
        return self.concat(datasets)

    def split(
        self, sizes: Sequence[int] | Sequence[float], randomize: bool = True
    ) -> tuple["Dataset", ...]:
        """Divide the rows into disjoint datasets. Which rows each holds never changes.

        That follows the seed at this call, and is the same in every run and on every rank if there
        is none. A generator must give its rows in one order every time.

        Args:
            sizes: Row counts that add up to the size, or fractions that add up to 1.
            randomize: Pick each part's rows at random, and shuffle them on each pass.
        """
        checked, randomize = checked_sizes(sizes), checks.flag("randomize", randomize)
        if self._node.endless or any(node.shard for node in self._node.walk()):
            raise InputError("a sharded or endless dataset cannot be split; split it before that")
        epoch = self._next_epoch()
        skips = may_skip(self._node) and self._node.split_into([], 0, False) is None
        if skips or any(node.size_follows_content for node in self._node.walk()):
            # Counted in the order that the parts will hold still, which may give another size.
            total = sum(map(len, queries.read(self._node, epoch, frozen_seed=epoch.agreed_seed)))
        else:
            total = self.get_dataset_size()
        parts = split(self._node, row_counts(checked, total), randomize, epoch.agreed_seed)
        return tuple(map(self._then, parts))

    def use_sampler(self, new_sampler: Any) -> None:
        """Replace the sampler of this source or concat, for the iterators created from now on."""
        self._node.use_sampler(new_sampler, keep_current=False)

    def add_sampler(self, new_sampler: Any) -> None:
        """Have `new_sampler` pick among the rows that this source gives now."""
        self._node.use_sampler(new_sampler, keep_current=True)

    def _then(self, node: Node) -> "Dataset":
        return Dataset(node, [self])


def zip_datasets(datasets: Sequence[Dataset]) -> Dataset:
    """The columns of several datasets side by side, until the shortest ends.

    Example:
        >>> pairs = ds.zip((ds.NumpySlicesDataset([1, 2], "x"), ds.NumpySlicesDataset([3], "y")))
        >>> pairs.get_col_names(), len(pairs)
        (['x', 'y'], 1)
    """
    parts = _checked_datasets(datasets)
    return Dataset(Zip([part._node for part in parts]), parts)


def _checked_datasets(datasets: Any) -> list[Dataset]:
    listed = [datasets] if isinstance(datasets, Dataset) else datasets
    if not isinstance(listed, list | tuple) or not all(isinstance(d, Dataset) for d in listed):
        raise checks.wrong_type("datasets", "a Dataset or a list of them", datasets)
    return list(listed)


def checked_dataset(name: str, value: Any) -> Dataset:
    if not isinstance(value, Dataset):
        raise checks.wrong_type(name, "a Dataset", value)
    return value


def graph_of(dataset: Any) -> Node:
    return checked_dataset("the result of func", dataset)._node
