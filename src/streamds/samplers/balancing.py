"""Samplers that rebalance a dataset."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamds.core import checks
from streamds.core.cells import Array
from streamds.core.errors import InputError
from streamds.core.order import Order
from streamds.core.randomness import bits, many_bits, unit_floats
from streamds.samplers.base import BuiltinSampler, Keys


class WeightedRandomSampler(BuiltinSampler):
    """Items drawn in proportion to `weights`: at most `num_samples`, and never more than exist.

    Items past the end of `weights` are never drawn. Without replacement, those of weight 0 come
    after all others.

    Example:
        >>> sampler = ds.WeightedRandomSampler([0, 1, 0])
        >>> [int(x) for (x,) in ds.NumpySlicesDataset([5, 6, 7], sampler=sampler)]
        [6, 6, 6]
    """

    def __init__(
        self,
        weights: Sequence[float] | float,
        num_samples: int | None = None,
        replacement: bool = True,
    ) -> None:
        super().__init__(num_samples)
        self.weights = _checked_weights(weights)
        self.replacement = checks.flag("replacement", replacement)

    def order(self, count: int, keys: Keys) -> Order:
        length, weights = min(count, self.num_samples or count), self.weights
        if len(weights) > count or (len(weights) < length and not self.replacement):
            raise InputError(f"there are {len(weights)} weights for {count} items")
        if self.replacement:
            ends = np.cumsum(weights / weights.max())
            ends /= ends[-1]
            return Order(length, lambda at: ends.searchsorted(_uniform(keys, at), "right"))
        # Each item waits an exponential time at its own rate. They are drawn as they arrive.
        waits = -np.log1p(-_uniform(keys, np.arange(len(weights))))
        scaled = np.divide(waits, weights, np.full_like(waits, np.inf), where=weights > 0)
        return Order.of(np.argsort(scaled, kind="stable")[:length])


class PKSampler(BuiltinSampler):
    """`num_val` random items of each class, class by class. A smaller class repeats its items.

    Args:
        num_class: Must be None: every class is used.
        shuffle: Draw the order of the classes at random too.
        class_column: The column that holds the class.
        num_samples: At most this many items in all.

    Example:
        >>> data = ds.ImageFolderDataset(photos, sampler=ds.PKSampler(2))
        >>> [int(label) for _, label in data]
        [0, 0, 1, 1]
    """

    def __init__(
        self,
        num_val: int,
        num_class: None = None,
        shuffle: bool = False,
        class_column: str = "label",
        num_samples: int | None = None,
    ) -> None:
        super().__init__(num_samples)
        if num_class is not None:
            raise NotImplementedError("num_class is not supported and must be None")
        self.num_val = checks.sampling_integer("num_val", num_val, 1)
        self.shuffle = checks.flag("shuffle", shuffle)
        if not isinstance(class_column, str):
            raise checks.wrong_type("class_column", "a column name", class_column)
        self.class_column = class_column

    def size(self, count: int) -> None:
        return None

    def order(self, count: int, keys: Keys) -> Order:
        labels = keys.labels(self.class_column)
        _, sizes = np.unique(labels, return_counts=True)
        items = Order.shuffled(len(labels), keys.own).items()
        by_class = items[np.argsort(labels[items], kind="stable")]
        starts, classes = np.cumsum(sizes) - sizes, np.arange(len(sizes))
        if self.shuffle:
            classes = Order.shuffled(len(sizes), bits(keys.own, 0)).items()

        def at(positions: Array) -> Array:
            chosen = classes[positions // self.num_val]
            return by_class[starts[chosen] + positions % self.num_val % sizes[chosen]]

        return Order(len(sizes) * self.num_val, at).first(self.num_samples)


def _uniform(keys: Keys, positions: Array) -> Array:
    return unit_floats(many_bits(keys.own, positions))


def _checked_weights(weights: Any) -> Array:
    try:
        array = np.atleast_1d(np.asarray(weights))
    except ValueError:
        array = np.array([None])
    if array.ndim != 1 or array.dtype.kind not in "biuf":
        raise checks.wrong_type("weights", "a list of numbers", weights)
    if not (np.isfinite(array).all() and (array >= 0).all() and array.any()):
        raise InputError("weights must be finite and not negative, and some must be above 0")
    return array.astype(np.float64)
