"""The chainable Dataset: a thin handle on a graph of nodes.

What a first pipeline does not need is imported by the method that uses it.
"""

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from streamds.core import checks, settings
from streamds.core.absent import absence_message
from streamds.core.callables import is_async, is_async_generator, is_generator
from streamds.core.cells import DType, unboxed
from streamds.core.error_policy import ErrorSamplesMode
from streamds.core.errors import InputError
from streamds.devices import shapes
from streamds.graph import facts
from streamds.graph.node import Node
from streamds.graph.parts import Sampled
from streamds.graph.request import Epoch
from streamds.graph.row_maps import Unchanged
from streamds.iterators.epochs import EpochClock
from streamds.iterators.iterator import DatasetIterator
from streamds.iterators.rows import RowFormat
from streamds.operators.batch import Batch
from streamds.operators.custom_batch import BatchInfo, CustomBatch
from streamds.operators.map import Map
from streamds.operators.project import Project
from streamds.operators.repeat import Repeat
from streamds.operators.shared.padding import Side
from streamds.operators.shuffle import Shuffle
from streamds.operators.skip import Skip
from streamds.operators.take import Take
from streamds.runtime import counting, queries
from streamds.runtime.counting import may_skip
from streamds.runtime.trio_callers import on_asyncio
from streamds.workers.executor import ExecutorChoice

if TYPE_CHECKING:
    from streamds.caching.dataset_cache import DatasetCache
    from streamds.devices.channel import Channel
    from streamds.devices.device_queue import DeviceQueue
    from streamds.operators.mix import Stop

Columns = str | Sequence[str]
RetryOn = type[Exception] | Sequence[type[Exception]] | Callable[[Any], bool | float | None] | None

_ABSENT = """build_sentencepiece_vocab build_vocab is_sharded is_shuffled recv send sync_update
    sync_wait"""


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
        self._declared: shapes.Declared = {}
        self._children = tuple(parents)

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
        cache: "DatasetCache | None" = None,
        ordered: bool = True,
        rate_limit: float | None = None,
        retry_on: RetryOn = None,
        on_error: Callable[..., Any] | None = None,
    ) -> "Dataset":
        """Apply functions or transforms, one after another, to every row.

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
            max_rowsize: No effect.
            offload: Whether a torch or JAX ``device`` runs the last `Rescale`, `Normalize`,
                `ToTensor`, `HWC2CHW` and `TypeCast` steps, so that uint8 travels. The values are
                the same. By default, as `config.set_auto_offload` says.
            cache: A `DatasetCache` to keep the results in.
            ordered: With False, rows come as they finish, so a slow one holds up no other. They
                keep their order all the same before a zip, split, cache or sharded concat.
            rate_limit: The most calls to start in a second, evenly spaced. Retries count.
            retry_on: The exception types to retry, by default all. Or a function of the exception
                that gives True, False, or the seconds for which the whole map must pause.
            on_error: A plain or async function that gets each row that has failed for good, as a
                plain row (see `map_rows`), and its exception. Its result is not used. The row is
                then skipped, unless an `error_samples_mode` says otherwise.
        """
        checks.max_rowsize(max_rowsize)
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
                offload=offload,
                ordered=ordered,
                rate_limit=rate_limit,
                retry_on=retry_on,
                on_error=on_error,
            )
        )
        mapped._use_cache(cache)
        kept = checks.optional_column_names("column_order", column_order)
        return mapped if kept is None else mapped.project(kept)

    def map_rows(
        self,
        function: Callable[..., Any],
        *,
        batch_size: int | None = None,
        batch_timeout: float | None = None,
        num_parallel_workers: int | None = None,
        executor: ExecutorChoice = None,
        executor_options: Mapping[str, Any] | None = None,
        python_multiprocessing: bool = False,
        error_samples_mode: ErrorSamplesMode | None = None,
        error_budget: int | None = None,
        retries: int = 0,
        retry_backoff: float | None = None,
        timeout: float | None = None,
        ordered: bool = True,
        rate_limit: float | None = None,
        retry_on: RetryOn = None,
        on_error: Callable[..., Any] | None = None,
    ) -> "Dataset":
        """Replace each row by the mapping that a plain or async `function` makes of it.

        It gets a *plain row*: a dict in which text is ``str``, a scalar is a Python number and an
        object is itself. The keys of its result are the new columns. The values are converted only
        on being batched or delivered. The other arguments are those of `map`.

        Args:
            batch_size: Give it so many rows at once, as a dict of lists. It returns as many, in the
                same form. A batch that fails is tried in halves, to find the rows at fault.
            batch_timeout: The seconds that a batch's first row waits for the others.

        Example:
            >>> data = ds.NumpySlicesDataset({"text": ["a b", "c"]}, shuffle=False)
            >>> [int(n) for (n,) in data.map_rows(lambda row: {"n": len(row["text"].split())})]
            [2, 1]
        """
        from streamds.operators.map_rows import MapRows

        return self._then(
            MapRows(
                self._node,
                function,
                num_parallel_workers,
                batch_size=batch_size,
                executor=executor,
                executor_options=executor_options,
                python_multiprocessing=python_multiprocessing,
                error_samples_mode=error_samples_mode,
                error_budget=error_budget,
                retries=retries,
                retry_backoff=retry_backoff,
                timeout=timeout,
                batch_timeout=batch_timeout,
                ordered=ordered,
                rate_limit=rate_limit,
                retry_on=retry_on,
                on_error=on_error,
            )
        )

    def filter(
        self,
        predicate: Callable[..., Any],
        input_columns: Columns | None = None,
        num_parallel_workers: int | None = None,
    ) -> "Dataset":
        """Keep the rows that a plain or async `predicate` accepts, given all or some columns."""
        from streamds.operators.filter import Filter

        return self._then(Filter(self._node, predicate, input_columns, num_parallel_workers))

    def flat_map(self, func: Callable[..., Any]) -> "Dataset":
        """Replace each row by the rows that `func`, plain or async, makes from its columns.

        It may yield them, or return a Dataset or any other iterable. Such a row is a dict, or else
        has this dataset's columns. Unless `func` is a generator function, the first row is read and
        given to it right now, to see what it returns.
        """
        from streamds.operators.flat_map import FlatMap
        from streamds.operators.flat_map_rows import FlatMapRows, is_iterable_of_rows

        checks.function("func", func)
        if is_generator(func) or is_async_generator(func):
            return self._then(FlatMapRows(self._node, func, is_async=is_async_generator(func)))
        epoch = self._next_epoch()
        if (first := queries.first_row(self._node, epoch)) is None:
            raise InputError("flat_map needs a dataset with at least one row")
        result = queries.result_of(func, *map(unboxed, first.values()))
        if isinstance(result, Dataset):
            names = queries.column_names(result._node, epoch)
            return self._then(FlatMap(self._node, func, graph_of, names))
        if not is_iterable_of_rows(result):
            raise checks.wrong_type(
                "the result of func", "a Dataset or an iterable of rows", result
            )
        awaits = is_async(func) or not hasattr(result, "__iter__")
        return self._then(FlatMapRows(self._node, func, is_async=awaits))

    def pipe(self, stage: Callable[..., Any]) -> "Dataset":
        """Add an operator of your own: a generator function from plain rows to plain rows.

        It is called once for each pass, with an iterator of dicts, and yields dicts. A plain one
        has a thread of its own, and an async one runs on the event loop. A restored iterator runs
        it again from the first row, unless it is an object with ``state_dict`` and
        ``load_state_dict``. That state is taken when the stage asks for its next row.

        Example:
            >>> async def totals(rows):
            ...     total = 0
            ...     async for row in rows:
            ...         total += row["n"]
            ...         yield {"total": total}
            >>> data = ds.NumpySlicesDataset({"n": [1, 2, 3]}, shuffle=False).pipe(totals)
            >>> [int(total) for (total,) in data]
            [1, 3, 6]
        """
        from streamds.operators.pipe import Pipe

        return self._then(Pipe(self._node, stage))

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
        collate_fn: Callable[..., Any] | None = None,
        timeout: float | None = None,
    ) -> "Dataset":
        """Stack each `batch_size` rows into one. The last may be smaller, unless it is dropped.

        Arrays are stacked along a new first axis. Other objects become a list.

        Args:
            batch_size: An int, or a function that is given a `BatchInfo` before each batch.
            num_parallel_workers: As for `map`, for either function below. A plain batch needs none.
            per_batch_map: A plain or async function. It gets a list of arrays for each of
                `input_columns` (by default all) and a `BatchInfo`. It returns a tuple with, for
                each of `output_columns`, a list to stack or a finished array or dict. Without
                one, `output_columns` has no effect.
            collate_fn: A plain or async function, in place of stacking. It gets a list of plain
                rows (see `map_rows`) and returns a mapping, whose values become the columns.
            executor, executor_options, python_multiprocessing: As for `map`, for either function.
            max_rowsize: No effect.
            timeout: The seconds that a batch's first row waits for the others. After that the
                batch goes on as it is, so the number of batches is not known beforehand.
        """
        checks.max_rowsize(max_rowsize)
        if per_batch_map is None and collate_fn is None:
            checks.optional_column_names("output_columns", output_columns)
            if input_columns is not None:
                raise ValueError("input_columns needs a per_batch_map")
            output_columns = None
        workers, columns = checks.workers(num_parallel_workers), (input_columns, output_columns)
        in_processes = checks.optional_flag("python_multiprocessing", python_multiprocessing)
        has_function = per_batch_map is not None or collate_fn is not None
        if not has_function and (executor, executor_options) != (None, None):
            raise ValueError("an executor needs a per_batch_map or a collate_fn to run")
        if callable(batch_size) or has_function or timeout is not None:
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
                    python_multiprocessing=in_processes and has_function,
                    collate_fn=collate_fn,
                    batch_timeout=timeout,
                )
            )
        return self._then(Batch(self._node, batch_size, drop_remainder))

    def unbatch(self) -> "Dataset":
        """Take each row apart along its first axis, in which all columns must be equally long."""
        from streamds.operators.unbatch import Unbatch

        return self._then(Unbatch(self._node))

    def padded_batch(
        self,
        batch_size: int | Callable[[BatchInfo], int],
        drop_remainder: bool = False,
        num_parallel_workers: int | None = None,
        pad_info: Mapping[str, Any] | None = None,
        *,
        pad_side: Side = "right",
        mask_columns: Mapping[str, str] | None = None,
    ) -> "Dataset":
        """As `batch`, padding rows first.

        Args:
            pad_info: ``{column: (shape, value)}``. A shape or axis of None fits the batch's
                longest row, and a row longer than a given axis is cut. A value of None is 0 or "".
                ``{}`` pads every column that can be padded. None pads nothing, unless one of the
                two below is given. A dict is padded key by key, and ``"column.key"`` names one.
            pad_side: ``"left"`` pads the start of a row's first axis. Cuts stay at the end.
            mask_columns: ``{column: name}``. Each adds a column of booleans, which is False where
                that column's first axis is padding.
        """
        workers = num_parallel_workers
        return self._then(
            CustomBatch(
                self._node,
                batch_size,
                drop_remainder,
                workers,
                pad_info=pad_info,
                pad_side=pad_side,
                mask_columns=mask_columns,
            )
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
        *,
        pad_side: Side = "right",
        mask_columns: Mapping[str, str] | None = None,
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
            pad_side, mask_columns: As for `padded_batch`.
        """
        from streamds.operators.bucket_batch import BucketBatch

        buckets = column_names, bucket_boundaries, bucket_batch_sizes, element_length_function
        return self._then(
            BucketBatch(
                self._node,
                *buckets,
                pad_info,
                pad_to_bucket_boundary,
                drop_remainder,
                pad_side=pad_side,
                mask_columns=mask_columns,
            )
        )

    def batch_by_tokens(
        self,
        max_tokens: int,
        column: str,
        *,
        pad_info: Mapping[str, Any] | None = None,
        pad_side: Side = "right",
        mask_columns: Mapping[str, str] | None = None,
        buffer_size: int | None = None,
    ) -> "Dataset":
        """Padded batches of rows of similar length, each with at most `max_tokens` places.

        It sorts about 128 batches' worth of rows at a time. A longer row is an error.

        Args:
            column: The one whose first axis is a row's length.
            pad_info: As for `padded_batch`, except that None pads every column.
            pad_side, mask_columns: As for `padded_batch`.
            buffer_size: The most rows to sort at a time. Set it if other columns are large.

        Example:
            >>> rows = ds.GeneratorDataset([([1, 2, 3],), ([4],), ([5],)], "ids", shuffle=False)
            >>> [ids.tolist() for (ids,) in rows.batch_by_tokens(4, "ids")]
            [[[1, 2, 3]], [[4], [5]]]
        """
        from streamds.operators.token_batch import TokenBatch

        padding = {"pad_info": pad_info, "pad_side": pad_side, "mask_columns": mask_columns}
        return self._then(
            TokenBatch(self._node, max_tokens, column, **padding, buffer_size=buffer_size)  # type: ignore[arg-type]
        )

    def pack(
        self,
        length: int,
        input_columns: Columns,
        *,
        mode: Literal["split", "whole"] = "split",
        pad_value: float | Mapping[str, float] = 0,
        drop_remainder: bool = False,
    ) -> "Dataset":
        """Rows of `length` tokens, each made of one or more documents. No token is lost.

        The result has `input_columns`, and two more of int32. ``segment_ids`` numbers the documents
        in a row from 1, with 0 for padding. ``positions`` counts from 0 in each segment. Other
        columns are dropped.

        Args:
            input_columns: Vectors that are equally long in each document, such as ids and labels.
            mode: ``"split"`` joins documents in order and cuts wherever a row is full, so only the
                last row is padded. ``"whole"`` cuts only a document that is longer than a row, and
                reorders about 128 rows' worth at a time so that little is padding.
            pad_value: One for all columns, or a dict by column, in which the default is 0.
            drop_remainder: With ``"split"``, drop the last row if it is not full.

        Example:
            >>> documents = ds.GeneratorDataset([([1, 2],), ([3, 4, 5],)], "ids", shuffle=False)
            >>> [(ids.tolist(), segments.tolist()) for ids, segments, _ in documents.pack(3, "ids")]
            [([1, 2, 3], [1, 1, 2]), ([4, 5, 0], [1, 1, 0])]
        """
        from streamds.operators.pack import Pack

        return self._then(
            Pack(
                self._node,
                length,
                input_columns,
                mode=mode,
                pad_value=pad_value,
                drop_remainder=drop_remainder,
            )
        )

    def cache(
        self, folder: str | os.PathLike[str] | None = None, *, max_bytes: int | None = None
    ) -> "Dataset":
        """Keep each row once it has been made, so that later epochs need not make it again.

        The rows and their order are those that you would get without it, so epochs are still
        shuffled and sharded anew. Put it after decoding and before any random transform.

        Args:
            folder: A local folder to keep them in, which later runs and other ranks then share.
                By default they are kept in memory, for as long as this dataset lives.
            max_bytes: The most to take. By default, a quarter of the free memory or half of the
                free disk. A full cache serves the rows that it has, and warns once.
        """
        from streamds.operators.cache import with_cache

        return self._then(with_cache(self._node, folder, max_bytes))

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
        from streamds.operators.rename import Rename

        return self._then(Rename(self._node, input_columns, output_columns))

    def zip(self, datasets: "Dataset | Sequence[Dataset]") -> "Dataset":
        """Add the columns of other datasets, row by row, until the shortest ends."""
        return zip_datasets((self, *_checked_datasets(datasets)))

    def concat(self, datasets: "Dataset | Sequence[Dataset]") -> "Dataset":
        """Follow these rows with those of datasets with the same column names, types and ranks."""
        from streamds.operators.concat import Concat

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
        from streamds.operators.split import checked_sizes, row_counts, split, split_at_source

        checked, randomize = checked_sizes(sizes), checks.flag("randomize", randomize)
        if facts.is_endless(self._node) or any(node.row_map().shard for node in self._node.walk()):
            raise InputError("a sharded or endless dataset cannot be split; split it before that")
        epoch = self._next_epoch()
        skips = may_skip(self._node) and split_at_source(self._node, [], 0, False) is None
        if skips or any(node.row_map().by_content for node in self._node.walk()):
            # Counted in the order that the parts will hold still, which may give another size.
            total = sum(map(len, queries.read(self._node, epoch, frozen_seed=epoch.agreed_seed)))
        else:
            total = self.get_dataset_size()
        parts = split(self._node, row_counts(checked, total), randomize, epoch.agreed_seed)
        return tuple(map(self._then, parts))

    def use_sampler(self, new_sampler: Any) -> None:
        """Replace the sampler of this source or concat, for the iterators created from now on."""
        _sampled(self._node).use_sampler(new_sampler, keep_current=False)

    def add_sampler(self, new_sampler: Any) -> None:
        """Have `new_sampler` pick among the rows that this source gives now."""
        _sampled(self._node).use_sampler(new_sampler, keep_current=True)

    def create_dict_iterator(
        self,
        num_epochs: int = -1,
        output_numpy: bool = False,
        do_copy: bool = False,
        *,
        device: Any = None,
        device_queue_depth: int | None = None,
    ) -> DatasetIterator[dict[str, Any]]:
        """Iterate over rows as dicts by column name.

        Args:
            num_epochs: How many loops the iterator serves; for -1, any number.
            output_numpy: Give NumPy arrays, not Tensors. Text is always an array.
            do_copy: Give each value memory of its own. Without it, rows are just as safe to keep
                or change, but a kept row keeps its whole chunk in memory.
            device: Where to put rows ahead of their use. ``"cpu"``, ``"cuda"``, ``"cuda:1"`` or a
                ``torch.device`` gives torch tensors. A JAX device or sharding gives JAX arrays.
                A `Device` gives what it likes.
            device_queue_depth: How many rows wait on the device, by default 2.
        """
        row_format = _row_format(True, output_numpy, do_copy)
        return self._iterator(row_format, num_epochs, None, device, device_queue_depth)

    def create_tuple_iterator(
        self,
        columns: Columns | None = None,
        num_epochs: int = -1,
        output_numpy: bool = False,
        do_copy: bool = False,
        *,
        device: Any = None,
        device_queue_depth: int | None = None,
    ) -> DatasetIterator[list[Any]]:
        """Iterate over rows as lists of `columns`, by default all. See `create_dict_iterator`."""
        row_format = _row_format(False, output_numpy, do_copy)
        return self._iterator(row_format, num_epochs, columns, device, device_queue_depth)

    def __iter__(self) -> DatasetIterator[list[Any]]:
        return self._iterator(_row_format(False, False, False), 1, stays_exhausted=True)

    __aiter__ = __iter__

    def device_que(
        self,
        send_epoch_end: bool = True,
        create_data_info_queue: bool = False,
        queue_name: str = "",
        *,
        device: Any = None,
        device_queue_depth: int | None = None,
    ) -> "DeviceQueue":
        """A queue that sends rows to a device once its ``send`` is called.

        Args:
            send_epoch_end, queue_name: No effect: rows flow on from one epoch to the next.
            create_data_info_queue: Whether the queue's ``get_data_info`` may be used.
            device, device_queue_depth: As for `create_dict_iterator`. With no device, rows are
                Tensors.
        """
        from streamds.devices.choosing import device_for
        from streamds.devices.device_queue import DeviceQueue
        from streamds.devices.transfer import checked_depth

        checks.flag("send_epoch_end", send_epoch_end)
        if device is not None:
            device_for(device)  # A wrong one fails now, and not in send.
        iterate = functools.partial(self._sink_iterator, device, checked_depth(device_queue_depth))
        has_data_info = checks.flag("create_data_info_queue", create_data_info_queue)
        return DeviceQueue(self, iterate, has_data_info)

    to_device = device_que

    def set_dynamic_columns(self, columns: Mapping[str, Sequence[int | None]]) -> None:
        """Declare columns' shapes, with None for an axis that varies, in place of any before.

        This dataset's later iterators check every row. Datasets built on it neither inherit the
        declaration nor check it, since their ops may change the shapes.
        """
        self._declared = shapes.checked_declaration(columns)

    def dynamic_min_max_shapes(self) -> tuple[list[list[int]], list[list[int]]]:
        """Each column's least shape, and each one's greatest, found by reading an epoch.

        The least size of an axis declared as None is 1, or 0 if a row has it empty. A column that
        varies without being declared is a RuntimeError.
        """
        if not self._declared:
            raise RuntimeError("no shape is declared; call set_dynamic_columns first")
        seen = self._shapes_seen(limit=None)
        ranges = [shapes.shape_range(name, seen[name], self._declared) for name in seen]
        return [least for least, _ in ranges], [greatest for _, greatest in ranges]

    def set_epoch(self, epoch: int) -> None:
        """Start the next iterator, here and in datasets built on this one, at `epoch`, from 0."""
        self._clock.set(checks.integer("epoch", epoch, 0))

    def set_init_step(self, init_step: int) -> None:
        """Start the next iterator where `init_step` rows, counted across epochs, would leave it.

        Whole epochs count toward its ``num_epochs``, unless that is 1. It takes the seed
        and the pipeline on trust, where an iterator's ``load_state_dict`` does not.
        """
        self._clock.set(0, checks.integer("init_step", init_step, 0, checks.INT64_MAX))

    def get_init_step(self) -> int:
        """What was given to `set_init_step`, here or in a dataset that this one is built on."""
        return self._clock.latest.step

    def reset(self) -> None:
        """No effect: every new iterator starts from the beginning."""

    def save(
        self, file_name: str | os.PathLike[str], num_files: int = 1, file_type: str = "mindrecord"
    ) -> None:
        """Write one epoch to files, which appear only once every row is written.

        A value that no array holds exactly, such as None, a dict or a ragged nested list, is an
        error that names its row and column.

        Args:
            num_files: Several files take rows in turn. MindRecord's are named ``<file_name>0`` and
                so on, and TFRecord's ``<file_name>-00000-of-00003``.
            file_type: ``"mindrecord"``, for `MindDataset`, widens numbers to at least 32 bits, and
                replaces no file. ``"tfrecord"`` replaces an earlier save of this name, and writes
                ``<file_name>.schema.json`` too. With that as its schema, `TFRecordDataset` gives
                back the columns' order, types and shapes.
        """
        from streamds.formats.mindrecord.saving import write_mindrecords
        from streamds.formats.tfrecord.writer import write_tfrecords

        if file_type not in ("mindrecord", "tfrecord"):
            check = checks.wrong_value if isinstance(file_type, str) else checks.wrong_type
            raise check("file_type", '"mindrecord" or "tfrecord"', file_type)
        if facts.is_endless(self._node):
            raise InputError("an endless dataset cannot be saved; use take")
        write = write_mindrecords if file_type == "mindrecord" else write_tfrecords
        with self.create_dict_iterator(num_epochs=1, output_numpy=True) as rows:
            write(file_name, rows, num_files)

    def write(
        self, folder: str | os.PathLike[str], *, format: str, rows_per_file: int = 10_000
    ) -> list[str]:
        """Write one epoch to a folder of shards, and return the paths of this rank's shards.

        A shard, such as ``part-00000.parquet``, appears whole or not at all. After a kill, an
        error or a full disk, the same call carries on from the last finished shard, with each row
        once. After a finished write it does nothing. Another pipeline or other arguments are
        refused, though of your functions only the names are compared. A value that the format
        cannot hold is an error that names its row and column.

        Args:
            folder: A local folder, which is made if need be. Ranks may share it.
            format: ``"parquet"``, ``"jsonl"``, ``"jsonl.gz"``, ``"jsonl.zst"``, ``"tar"`` or
                ``"tfrecord"``.
            rows_per_file: The rows in each shard but the last, and so the most that a kill loses.

        Example:
            >>> data = ds.NumpySlicesDataset({"x": [1, 2, 3]}, shuffle=False)
            >>> [Path(each).name for each in data.write("out", format="jsonl", rows_per_file=2)]
            ['part-00000.jsonl', 'part-00001.jsonl']
        """
        from streamds.writing.threads import run_blocking

        work = functools.partial(self.awrite, folder, format=format, rows_per_file=rows_per_file)
        return run_blocking(work)

    async def awrite(
        self, folder: str | os.PathLike[str], *, format: str, rows_per_file: int = 10_000
    ) -> list[str]:
        """`write`, on the caller's event loop and without blocking it."""
        from streamds.writing.writer import write

        current = replace(settings.current(), resumes_afresh=True)
        iterate = functools.partial(
            self._iterator, _row_format(True, True, False), 1, current=current
        )
        return await on_asyncio(write, self._node, iterate, folder, format, rows_per_file)

    def to_json(self, filename: str | os.PathLike[str] = "") -> dict[str, Any]:
        """The pipeline as JSON data, also written to `filename` if given. See `serialize`."""
        from streamds.serialization.describing import Description
        from streamds.serialization.documents import write_document

        path, document = checks.path("filename", filename), Description(self._node).json
        if path:
            write_document(path, document)
        return document

    def get_dataset_size(self) -> int:
        """The rows in an epoch. An endless repeat counts as one lap.

        A generator or a filter is read once to count it, without running the ops after it where
        that is avoidable, and the count is kept.
        """
        return counting.count(self._node, self._next_epoch())

    async def aget_dataset_size(self) -> int:
        """`get_dataset_size`, on the caller's event loop and without blocking it."""
        return await on_asyncio(counting.acount, self._node, self._next_epoch())

    def __len__(self) -> int:
        """The rows in an epoch. A TypeError if that is unknown without reading."""
        return counting.length(self._node)

    def __bool__(self) -> bool:
        return True

    @property
    def children(self) -> list["Dataset"]:
        """The datasets that the last operator was applied to. A source has none."""
        return list(self._children)

    def get_col_names(self) -> list[str]:
        """The columns' names, in order. Where a row's keys decide them, the first row is read."""
        return list(queries.column_names(self._node, self._next_epoch()))

    def output_shapes(self, estimate: bool = False) -> list[list[int | None]]:
        """Each column's shape in the first row; ``[0]`` for a dict, and nothing if there is no row.

        An axis that `set_dynamic_columns` declared as None is -1.

        Args:
            estimate: Read a whole epoch, and give None for each axis that does vary.
        """
        seen = self._shapes_seen(limit=None if checks.flag("estimate", estimate) else 1)
        return [
            [-1 if size is None else size for size in self._declared[name]]
            if name in self._declared and not estimate
            else shapes.common_shape(name, seen[name])
            for name in seen
        ]

    def output_types(self) -> list[DType]:
        """Each column's type in the first row: text has no width, and a dict is ``object``."""
        first = queries.first_row(self._node, self._next_epoch()) or {}
        return list(map(shapes.type_of, first.values()))

    def get_batch_size(self) -> int:
        """The size of the latest batch op: 1 if there is none, and -1 if it is a function."""
        return facts.batch_size(self._node)

    def get_repeat_count(self) -> int:
        """The count of the latest repeat: 1 if there is none, and -1 if it is endless."""
        return facts.repeat_count(self._node)

    def num_classes(self) -> int | None:
        """How many classes the first source has, or None if it has no such notion."""
        return queries.ask(self._node, facts.first_source(self._node).num_classes)

    def get_class_indexing(self) -> dict[str, int]:
        """The first source's label for each class name. Empty if it has no names."""
        return queries.ask(self._node, facts.first_source(self._node).classes)

    def __repr__(self) -> str:
        return f"<Dataset {_outline(self._node)}>"

    def _repr_html_(self) -> str | None:
        from streamds.display import render_graph

        return render_graph(self._node)

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name in _ABSENT.split():
                raise AttributeError(absence_message(f"Dataset.{name}"))
            return object.__getattribute__(self, name)

    def _then(self, node: Node) -> "Dataset":
        return Dataset(node, [self])

    def _use_cache(self, cache: Any) -> None:
        """While it is being built: honour the ``cache`` argument of its op."""
        if cache is not None:
            from streamds.operators.cache import cached_in

            self._node = cached_in(cache, self._node)

    def _iterator(
        self,
        row_format: RowFormat,
        num_epochs: int,
        columns: Columns | None = None,
        device: Any = None,
        depth: int | None = None,
        *,
        stays_exhausted: bool = False,
        channel: "Channel | None" = None,
        current: settings.Settings | None = None,
    ) -> DatasetIterator[Any]:
        def twin(node: Node, epochs: int, current: settings.Settings) -> DatasetIterator[Any]:
            other = Dataset(node)
            other._declared = declared
            return other._iterator(given_format, epochs, columns, device, depth, current=current)

        root, given_format, declared = self._checked_node(), row_format, self._declared
        if columns is not None:
            root = Project(root, columns)
        if device is not None:
            from streamds.devices.channel import Channel
            from streamds.devices.choosing import device_for
            from streamds.devices.transfer import Transfer

            if row_format.output_numpy:
                raise ValueError("give either output_numpy=True or a device")
            channel = channel or Channel()
            root = Transfer(root, device_for(device), depth, row_format.do_copy, channel)
            row_format = replace(row_format, receive=root.receive)
        elif depth is not None:
            raise ValueError("device_queue_depth needs a device")
        return DatasetIterator(
            self._node,
            root,
            self._clock,
            row_format,
            num_epochs,
            stays_exhausted=stays_exhausted,
            twin=twin,
            current=current,
        )

    def _sink_iterator(
        self, device: Any, depth: int | None, num_epochs: int, channel: "Channel"
    ) -> DatasetIterator[list[Any]]:
        """Rows go through a device queue even if there is no device."""
        from streamds.devices.choosing import Host

        row_format, device = _row_format(False, False, False), Host() if device is None else device
        return self._iterator(row_format, num_epochs, None, device, depth, channel=channel)

    def _checked_node(self) -> Node:
        return shapes.CheckShapes(self._node, self._declared) if self._declared else self._node

    def _shapes_seen(self, limit: int | None) -> dict[str, set[shapes.Shape]]:
        names = self.get_col_names()
        with closing(queries.read(self._checked_node(), self._next_epoch(), limit)) as chunks:
            return shapes.shapes_in(chunks, names)

    def _next_epoch(self) -> Epoch:
        return self._clock.tally(settings.current()).next_epoch()


def zip_datasets(datasets: Sequence[Dataset]) -> Dataset:
    """The columns of several datasets side by side, until the shortest ends.

    Example:
        >>> pairs = ds.zip((ds.NumpySlicesDataset([1, 2], "x"), ds.NumpySlicesDataset([3], "y")))
        >>> pairs.get_col_names(), len(pairs)
        (['x', 'y'], 1)
    """
    from streamds.operators.zip import Zip

    parts = _checked_datasets(datasets)
    return Dataset(Zip([part._node for part in parts]), parts)


def mix(
    datasets: Sequence[Dataset], weights: Sequence[float] | None = None, *, stop: "Stop" = "first"
) -> Dataset:
    """Interleave datasets that have the same columns, by weights that hold in every stretch.

    A dataset with no rows is an error, unless its weight is 0: then it is not read. A restored
    iterator may have other weights than the saved one had.

    Args:
        weights: Each dataset's share of the rows, in any unit. By default they are equal.
        stop: ``"first"`` ends when a dataset has no row for its turn. ``"all"`` ends when each has
            been seen once, and repeats the short ones. ``"drain"`` gives each row once, and goes on
            without a dataset that has run out. ``"never"`` repeats them all. A shuffled dataset is
            shuffled anew each time that it repeats.

    Example:
        >>> ones, twos = ds.NumpySlicesDataset([1] * 6, "x"), ds.NumpySlicesDataset([2] * 9, "x")
        >>> [int(x) for (x,) in ds.mix([ones, twos], [3, 1])]
        [1, 1, 1, 2, 1, 1, 1, 2]
    """
    from streamds.operators.mix import Mix

    parts = _checked_datasets(datasets)
    return Dataset(Mix([part._node for part in parts], weights, stop=stop), parts)


class NotSampleable(TypeError, AttributeError):
    """Also an AttributeError, because ported code catches that for the same fault."""


def _sampled(node: Node) -> Sampled:
    if isinstance(node.row_map(), Unchanged):
        return _sampled(node.inputs[0])
    if not isinstance(node, Sampled):
        raise NotSampleable(
            f"a sampler needs a source with random access or a concat, and this is a {node.name}"
        )
    return node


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


def _row_format(as_dict: bool, output_numpy: bool, do_copy: bool) -> RowFormat:
    return RowFormat(
        as_dict,
        checks.optional_flag("output_numpy", output_numpy),
        checks.optional_flag("do_copy", do_copy),
    )


def _outline(node: Node) -> str:
    inputs = [_outline(each) for each in node.inputs]
    if len(inputs) == 1:
        return f"{inputs[0]} -> {node.name}"
    return f"{node.name}({', '.join(inputs)})" if inputs else node.name
