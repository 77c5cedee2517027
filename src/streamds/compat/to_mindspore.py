"""Datasets and rows in the forms that MindSpore's Model and Cell take."""

from collections.abc import Iterator
from typing import Any

from streamds.core.errors import InputError
from streamds.dataset import Dataset, checked_dataset
from streamds.graph import facts


def to_mindspore(dataset: Dataset) -> Any:
    """A ``mindspore.dataset.GeneratorDataset`` with the same rows, for ``Model.train`` or ``eval``.

    Each of its epochs is a new iterator over `dataset`, and so is shuffled anew.

    Example:
        >>> model.train(3, ds.to_mindspore(data))  # doctest: +SKIP
    """
    checked_dataset("dataset", dataset)
    if facts.is_endless(dataset._node):
        raise InputError("MindSpore needs epochs that end, and this dataset is endless; use take")
    try:
        from mindspore.dataset import GeneratorDataset
    except ImportError as error:
        raise ImportError("to_mindspore needs the package mindspore; install it") from error

    def epoch() -> Iterator[tuple[Any, ...]]:
        with dataset.create_tuple_iterator(num_epochs=1, output_numpy=True) as rows:
            yield from map(tuple, rows)

    adapted = GeneratorDataset(
        epoch, dataset.get_col_names(), shuffle=False, python_multiprocessing=False
    )
    # MindSpore would count by running the whole pipeline. Giving the source a len() instead would
    # hold every epoch to that length.
    adapted.dataset_size = dataset.get_dataset_size()
    # It would answer these from a new iterator, which uses up an epoch and any set_init_step.
    # They are functions, since MindSpore would deep-copy the dataset of a bound method.
    undeclared = dataset._then(dataset._node)  # MindSpore's shapes have no -1.
    adapted.output_shapes = lambda estimate=False: undeclared.output_shapes(estimate)
    adapted.output_types = lambda: undeclared.output_types()
    return adapted
