"""What a device must do to receive rows."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from streamds.core.cells import Array


class Device(ABC):
    """The base of your own devices: define `put`, and pass an instance as ``device=``.

    For each row, one thread of the pipeline calls `put` on every array of numbers, and then `wait`.
    The arrays stay alive and unchanged until `wait` returns, and after that for as long as anything
    refers to them. Arrays inside lists, tuples and mappings count too, and a torch tensor is given
    as an array. Text and other objects stay on the host.

    Example:
        >>> class Lists(ds.Device):
        ...     def put(self, array):
        ...         return array.tolist()
        >>> data = ds.NumpySlicesDataset([1, 2], shuffle=False).batch(2)
        >>> next(data.create_tuple_iterator(device=Lists()))
        [[1, 2]]
    """

    @abstractmethod
    def put(self, array: Array) -> Any:
        """Begin to copy an array, and return the value that the consumer is to get for it."""

    def wait(self, values: Sequence[Any]) -> None:  # noqa: B027
        """Block until one row's copies have finished. Needed if `put` returns before that."""

    def hand_over(self, values: Sequence[Any]) -> None:  # noqa: B027
        """Called on the consumer's thread, just before it gets these values of one row."""
