"""GeneratorDataset: rows from your own Python code."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from streamds.core import checks
from streamds.core.callables import is_async
from streamds.core.cells import DType, to_dtype
from streamds.core.errors import InputError
from streamds.dataset import Columns, Dataset
from streamds.graph.node import Names, Node
from streamds.graph.parts import Sampled
from streamds.samplers.arguments import Sampling
from streamds.samplers.balancing import PKSampler
from streamds.sources.generator.indexable import UserIndexable
from streamds.sources.generator.row_shape import RowShape
from streamds.sources.generator.stream import UserStream
from streamds.workers.executor import ExecutorChoice, ExecutorSpec
from streamds.workers.steps import Steps


class GeneratorDataset(Dataset):
    """Rows from a generator function, an iterable or an indexable, each plain or async.

    A row is a tuple or list with one value per column, or a dict that has the columns' names.
    Anything else is one column. Numbers, text and regular lists become arrays, which are copies,
    so the source may reuse its buffers. Other objects pass as they are, and are not copied.

    Args:
        source: One of three kinds. An *indexable* has ``__getitem__`` (which may be
            ``async def``) and ``__len__``, like a list or a torch Dataset. A *function* is called
            for each pass and gives an iterator or async iterator. An *iterable* has ``__iter__``
            or ``__aiter__``. Only an indexable can be shuffled or sharded. An iterable with
            ``state_dict`` and ``load_state_dict`` is resumed through those.
        column_names: A name for each column. Leave it out to take the keys of dict rows. With one
            name, a dict is that column's value.
        column_types: Types to check each row against. Nothing is converted. None checks nothing.
        schema: A `Schema` or its file, in place of the two above. Its shapes are not checked.
        num_samples: At most this many rows, drawn without replacement.
        num_parallel_workers: Workers that call an indexable, or async calls in flight. It has no
            effect on the other kinds, which have one reader.
        shuffle: Whether each pass over an indexable has a new random order. By default it does.
            It has no effect on the other kinds; use `Dataset.shuffle` for those.
        sampler: Picks the rows of an indexable, in place of shuffle, num_samples and the shard.
        num_shards, shard_id: Read one of several equally long shares.
        python_multiprocessing: Whether several workers are processes, each with its own copy of
            the source. If not they are threads, and the source must be safe for that.
        max_rowsize: No effect: shared memory grows to fit the rows.
        executor, executor_options: As for `Dataset.map`, for an indexable.
        as_is: Convert and copy nothing, here or in the maps that follow.
        batch_sampler: An iterable of lists of indices, for an indexable. Each list becomes one row,
            a batch. It takes the place of sampler, shuffle, num_samples and the shard.
        collate_fn: With a `batch_sampler`, in place of stacking. It gets a list of values for each
            column, and returns a tuple with, for each, a list to stack or a finished array.

    Attributes:
        source: What was given.

    Example:
        >>> def squares():
        ...     for number in range(3):
        ...         yield number, number**2
        >>> [(int(n), int(square)) for n, square in ds.GeneratorDataset(squares, ["n", "square"])]
        [(0, 0), (1, 1), (2, 4)]
    """

    def __init__(
        self,
        source: Any,
        column_names: Columns | None = None,
        column_types: Sequence[Any] | None = None,
        schema: Any = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = 1,
        shuffle: bool | None = None,
        sampler: Any = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        python_multiprocessing: bool = True,
        max_rowsize: int | None = None,
        batch_sampler: Iterable[Iterable[int]] | None = None,
        collate_fn: Callable[..., Any] | None = None,
        *,
        executor: ExecutorChoice = None,
        executor_options: Mapping[str, Any] | None = None,
        as_is: bool = False,
    ) -> None:
        checks.max_rowsize(max_rowsize)
        checks.flag("python_multiprocessing", python_multiprocessing)
        names, types = _declared_columns(column_names, column_types, schema)
        if checks.flag("as_is", as_is) and types:
            raise ValueError("column_types and schema check arrays, which as_is does not make")
        shape = RowShape(names, types, as_is)
        workers = checks.workers(num_parallel_workers)
        sampling = Sampling(shuffle, num_samples, num_shards, shard_id, sampler)

        if isinstance(sampler, PKSampler):
            raise ValueError("sampler cannot be a PKSampler: this source's classes are unknown")

        _check_batching(batch_sampler, collate_fn, names, num_samples, shuffle, sampler, num_shards)
        is_sampled = bool(sampling.shard) or sampler is not None or batch_sampler is not None

        node: Node
        if _is_indexable(source, is_sampled):
            where = executor, executor_options, python_multiprocessing
            spec = ExecutorSpec.checked(Steps(source.__getitem__), *where)
            if batch_sampler is None:
                node = UserIndexable(source, shape, sampling, workers, spec)
            else:
                from streamds.sources.generator.batches import UserBatches

                node = UserBatches(source, shape, batch_sampler, collate_fn, workers, spec)
        elif executor not in (None, "thread") or executor_options is not None:
            raise ValueError(
                "an executor needs a source with __getitem__ and __len__; have the generator yield "
                "keys, and do the work in a map with that executor"
            )
        elif is_sampled:
            raise ValueError(
                "sampler and num_shards need a source with __getitem__ and __len__; "
                "a generator must pick its own rows"
            )
        else:
            node = UserStream(source, shape, sampling.num_samples)
        super().__init__(node)
        vars(self).setdefault("source", source)  # A subclass may have its own.

    def __getitem__(self, index: int) -> Any:
        """What an indexable source itself gives for that row. A shuffled order is drawn once."""
        if not isinstance(self._node, UserIndexable):
            raise InputError("indexing needs a source with __getitem__ and __len__")
        return self._node.source[self._node.item_at(index, self._next_epoch())]


def _check_batching(batch_sampler: Any, collate_fn: Any, names: Names, *replaced: Any) -> None:
    if batch_sampler is None:
        if collate_fn is not None:
            raise ValueError("collate_fn needs a batch_sampler; or give it to Dataset.batch")
        return
    if any(each is not None for each in replaced):
        raise ValueError(
            "a batch_sampler takes the place of sampler, shuffle, num_samples and num_shards"
        )
    if not names:
        raise ValueError("a batch_sampler needs column_names")
    if collate_fn is not None and is_async(checks.function("collate_fn", collate_fn)):
        raise TypeError("collate_fn must be a plain function; Dataset.batch takes an async one")


def _is_indexable(source: Any, is_sampled: bool) -> bool:
    kind = type(source)
    # Another dataset is streamed, with its own workers, unless rows must be picked from it.
    if isinstance(source, Dataset) and not (is_sampled and isinstance(source._node, Sampled)):
        return False
    # The IterableDataset of torch, and others like it, inherit a __getitem__ that gives no rows.
    if any(base.__name__ == "IterableDataset" for base in kind.__mro__):
        return False
    if isinstance(source, str | bytes):
        raise checks.wrong_type("source", "a function, an iterable or an indexable of rows", source)
    return hasattr(kind, "__getitem__") and hasattr(kind, "__len__")


def _declared_columns(names: Any, types: Any, schema: Any) -> tuple[Names, dict[str, DType]]:
    if schema is not None:
        if names is not None or types is not None:
            raise ValueError("give either schema, or column_names and column_types")
        from streamds.formats.schema import layout_of

        declared = layout_of(schema).types
        return checks.column_names("the columns of schema", list(declared)), declared
    if names is None:
        if types is not None:
            raise ValueError("column_types needs column_names")
        return (), {}
    names = checks.column_names("column_names", names)
    return names, _checked_types(types, names)


def _checked_types(column_types: Any, names: Names) -> dict[str, DType]:
    if column_types is None:
        return {}
    listed = column_types if isinstance(column_types, list | tuple) else [column_types]
    if len(listed) != len(names):
        raise checks.wrong_value("column_types", f"{len(names)} type(s), one a column", listed)
    pairs = zip(names, listed, strict=True)
    return {name: to_dtype("column_types", each) for name, each in pairs if each is not None}
