"""What ``device_que`` returns."""

import os
from collections.abc import Callable
from typing import Any, NoReturn, Protocol

from streamds.core import checks
from streamds.devices.channel import Channel
from streamds.devices.device_iterator import DataInfo, DeviceIterator, data_info
from streamds.iterators.iterator import DatasetIterator


class _Queued(Protocol):
    """What a queue asks of its dataset, whose class is in the layer above."""

    def get_col_names(self) -> list[str]: ...
    def get_dataset_size(self) -> int: ...
    def to_json(self, filename: str | os.PathLike[str]) -> dict[str, Any]: ...


class DeviceQueue:
    """Sends rows to a device, where they wait for `connect_network_with_dataset`'s network.

    Get one from `Dataset.device_que`. Before `send`, the calls that control sending do nothing.

    Example:
        >>> queue = ds.NumpySlicesDataset([1, 2], shuffle=False).device_que()
        >>> double = ds.connect_network_with_dataset(lambda x: 2 * int(x), queue)
        >>> queue.send()
        >>> double(), double(), double()
        (2, 4, 2)
        >>> queue.release()
    """

    def __init__(
        self,
        dataset: _Queued,
        iterate: Callable[[int, Channel], DatasetIterator[list[Any]]],
        has_data_info: bool,
    ) -> None:
        self._dataset = dataset
        self._iterate = iterate
        self._has_data_info = has_data_info
        self._feed: DeviceIterator | None = None
        self._network: Any = None

    def send(self, num_epochs: int = -1) -> None:
        """Start to send so many epochs, in the background and in place of any earlier `send`."""
        channel, epochs = Channel(), checks.count_or_all("num_epochs", num_epochs)
        feed = DeviceIterator(self._iterate(num_epochs, channel), channel, epochs)
        self.release()
        self._feed = feed
        feed.control.start()

    def stop_send(self) -> None:
        """Pause. Rows that were sent can still be taken, and asking for more is a RuntimeError."""
        if self._feed is not None:
            self._feed.channel.pause()

    def continue_send(self) -> None:
        """Carry on after `stop_send`, with no row lost."""
        if self._feed is not None:
            self._feed.channel.resume()

    def release(self) -> None:
        """End the pipeline and drop its rows."""
        if self._feed is not None:
            self._feed.release()

    def get_data_info(self) -> DataInfo:
        """The columns' types and shapes, on the host, in the row that will be taken next."""
        if not self._has_data_info:
            raise RuntimeError("get_data_info needs device_que(create_data_info_queue=True)")
        return data_info(self._sending().next_receipt())

    def get_col_names(self) -> list[str]:
        """The columns' names, in order."""
        return self._dataset.get_col_names()

    def get_dataset_size(self) -> int:
        """The rows in an epoch."""
        return self._dataset.get_dataset_size()

    def to_json(self, filename: str | os.PathLike[str] = "") -> dict[str, Any]:
        """The JSON of the dataset that it sends. The queue itself is no part of that."""
        return self._dataset.to_json(filename)

    def __iter__(self) -> NoReturn:
        raise RuntimeError(
            "a device queue cannot be iterated; connect a network to it, or use "
            "create_tuple_iterator(device=...)"
        )

    def _sending(self) -> DeviceIterator:
        if self._feed is None:
            raise RuntimeError("nothing has been sent to the device queue; call send first")
        return self._feed
