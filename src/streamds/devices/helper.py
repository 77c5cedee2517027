"""DatasetHelper: a training loop's view of one iterator."""

from collections.abc import AsyncIterator, Iterator, Mapping
from enum import Enum, auto
from typing import Any, Protocol, Self, runtime_checkable

from streamds.core import checks
from streamds.core.cells import DType
from streamds.core.errors import InputError
from streamds.devices.channel import Channel
from streamds.devices.device_iterator import DataInfo, DeviceIterator, LoopIterator, data_info
from streamds.graph import facts
from streamds.graph.node import Node
from streamds.iterators.iterator import DatasetIterator


@runtime_checkable
class Dataset(Protocol):
    """What a helper needs of a ``streamds.Dataset``, which is a layer above it."""

    _node: Node

    def create_tuple_iterator(
        self, *, num_epochs: int, device: Any, device_queue_depth: int | None
    ) -> DatasetIterator[list[Any]]: ...
    def _sink_iterator(
        self, device: Any, depth: int | None, num_epochs: int, channel: Channel
    ) -> DatasetIterator[list[Any]]: ...
    def get_dataset_size(self) -> int: ...
    async def aget_dataset_size(self) -> int: ...
    def output_types(self) -> list[DType]: ...
    def output_shapes(self) -> list[list[int | None]]: ...


class _Wait(Enum):
    """What a loop waits for. A plain ``for`` blocks, and an ``async for`` awaits."""

    ROW_OR_END = auto()
    ROWS_OF_STEP = auto()
    EPOCH_SIZE = auto()


class DatasetHelper:
    """Loops over a dataset, for ``for`` or ``async for``, with the next rows already on a device.

    A loop yields rows as lists. Once `connect_network_with_dataset` has been called it yields
    empty tuples, and the network takes the rows. Each loop carries on where the last one stopped.
    The pipeline starts with the first row asked for, and ends on `release`, on leaving a ``with``
    block, or when the helper and its connected network have been dropped.

    Args:
        dataset: If it has a ``__loop_size__``, each call of a connected network runs that many
            steps, and a loop yields once for each call.
        dataset_sink_mode: Pass False for a plain iterator, with an epoch for each loop.
        sink_size: The steps in a loop, which wraps across epochs, or -1 for an epoch's. It has no
            effect outside sink mode.
        epoch_num: How many epochs to send, or -1 for no limit. More are sent if that many loops
            need them. Asking for a row after that is a RuntimeError.
        device, device_queue_depth: As for `Dataset.create_dict_iterator`. With no device, rows
            are Tensors.

    Example:
        >>> data = ds.NumpySlicesDataset([1, 2, 3], shuffle=False)
        >>> with ds.DatasetHelper(data, sink_size=2, epoch_num=3) as helper:
        ...     [[int(x) for (x,) in helper] for _ in range(3)]
        [[1, 2], [3, 1], [2, 3]]
    """

    def __init__(
        self,
        dataset: Dataset,
        dataset_sink_mode: bool = True,
        sink_size: int = -1,
        epoch_num: int = 1,
        device: Any = None,
        *,
        device_queue_depth: int | None = None,
    ) -> None:
        if not isinstance(dataset, Dataset):
            raise checks.wrong_type("dataset", "a streamds Dataset", dataset)
        self._dataset = dataset
        self._is_sink = checks.flag("dataset_sink_mode", dataset_sink_mode)
        self._network: Any = None
        self._steps = checks.count_or_all("sink_size", sink_size)  # None: to the epoch's end.
        self._steps_per_call = 1
        self._epoch_size: int | None = None
        self._taken_before_step: int | None = None  # None outside a loop.
        self._taken_before_loop: int | None = None  # The same.
        self._is_restored = False
        channel, epochs = Channel(), checks.count_or_all("epoch_num", epoch_num)
        if self._is_sink:
            counted = self._settle_steps()
            # How many epochs the loops need may be unknown, so then the feed sets the limit.
            limit = epoch_num if self._steps is None else -1
            iterator = dataset._sink_iterator(device, device_queue_depth, limit, channel)
        else:
            self._steps = counted = None
            iterator = dataset.create_tuple_iterator(
                num_epochs=epoch_num, device=device, device_queue_depth=device_queue_depth
            )
        self._feed = feed = LoopIterator(iterator, channel, epochs, self._steps)
        feed.expected_rows = counted
        if init_step := feed.control.init_step:
            self._carry_on_loop(init_step % self._steps if self._steps else feed.rows_in_epoch)

    def __iter__(self) -> Iterator[Any]:
        for item in self._loop():
            if item is _Wait.ROW_OR_END:
                self._feed.fetch()
            elif not isinstance(item, _Wait):  # The others are waited for where they are used.
                yield item

    async def __aiter__(self) -> AsyncIterator[Any]:
        for item in self._loop():
            if item is _Wait.ROW_OR_END:
                await self._feed.afetch()
            elif item is _Wait.ROWS_OF_STEP:  # So that calling the network never blocks.
                await self._feed.afill(1 if self._network is None else self._steps_per_call)
            elif item is _Wait.EPOCH_SIZE:
                self._epoch_size = await self._dataset.aget_dataset_size()
            else:
                yield item

    def state_dict(self) -> dict[str, Any]:
        """As an iterator's. It counts the rows that the loops or the network have taken."""
        taken, began = self._feed.taken, self._taken_before_loop
        sink = {"taken": taken, "in_loop": 0 if began is None else taken - began}
        return self._feed.state_dict() | {"sink": sink}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Carry on from a helper's state. The next loop has the steps that its loop had left."""
        sink = state.get("sink") if isinstance(state, Mapping) else None
        if not isinstance(sink, Mapping):
            raise InputError("this is not the state of a DatasetHelper")
        taken = checks.integer("the state's taken", sink.get("taken"), 0, checks.INT64_MAX)
        in_loop = checks.integer("the state's in_loop", sink.get("in_loop"), 0, taken)
        self._feed.load_state_dict(state, taken)
        self._carry_on_loop(in_loop)

    def sink_size(self) -> int:
        """The steps in a loop. For an epoch's, it may read the dataset to count them."""
        if self._steps is not None:
            return self._steps
        if self._epoch_size is None:
            self._epoch_size = self._dataset.get_dataset_size()
        return self._epoch_size

    def types_shapes(self) -> tuple[list[DType], list[list[int | None]]]:
        """The dataset's `output_types` and `output_shapes`."""
        return self._dataset.output_types(), self._dataset.output_shapes()

    def get_data_info(self) -> DataInfo:
        """The columns' types and shapes, on the host, in this step's row, or else in the next."""
        feed, before = self._sink("get_data_info"), self._taken_before_step
        is_taken = before is not None and before < feed.taken
        return data_info(feed.latest if is_taken else feed.next_receipt())

    def stop_send(self) -> None:
        """Pause. Rows that were sent can still be taken, and asking for more is a RuntimeError."""
        self._sink("stop_send").channel.pause()

    def continue_send(self) -> None:
        """Carry on after `stop_send`, with no row lost."""
        self._sink("continue_send").channel.resume()

    def release(self) -> None:
        """End the pipeline and drop its rows."""
        self._feed.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._feed.arelease()

    def _loop(self) -> Iterator[Any]:
        """The steps of one loop, and before each what must be waited for."""
        feed, done = self._feed, self._begin_loop()
        if self._steps is None and self._is_sink and not done and feed.may_be_at_end:
            yield _Wait.ROW_OR_END  # The loop before may have been left at its last step.
        while self._steps is None:
            if not feed.held and not (done and feed.is_stopped_at_end):
                yield _Wait.ROW_OR_END
            if not feed.held:
                break
            yield self._step()
            done += 1
            if self._taken_before_step not in (None, feed.taken - 1):
                # The network was not called once, so the rows no longer tell the steps.
                yield _Wait.EPOCH_SIZE
                self._steps = feed.expected_rows = self.sink_size()
        else:
            for _ in range(done, self._steps, 1 if self._network is None else self._steps_per_call):
                yield _Wait.ROWS_OF_STEP
                yield self._step()
            if feed.rows_in_epoch == feed.expected_rows and feed.may_be_at_end:
                yield _Wait.ROW_OR_END  # Or a longer epoch would go unnoticed.
        self._taken_before_step = self._taken_before_loop = None

    def _step(self) -> list[Any] | tuple[()]:
        self._taken_before_step = self._feed.taken
        return self._feed.take() if self._network is None else ()

    def _begin_loop(self) -> int:
        """How many of its steps were done before the state was saved."""
        if not self._is_restored or self._taken_before_loop is None:
            self._taken_before_loop = self._feed.taken
        self._is_restored = False
        return self._feed.taken - self._taken_before_loop

    def _carry_on_loop(self, done: int) -> None:
        self._taken_before_step, self._taken_before_loop = None, self._feed.taken - done
        self._is_restored = True

    def _sink(self, needed_by: str) -> DeviceIterator:
        if not self._is_sink:
            raise RuntimeError(f"{needed_by} needs a DatasetHelper with dataset_sink_mode=True")
        return self._feed

    def _settle_steps(self) -> int | None:
        """Fix the steps in a loop, if an epoch's end cannot end it. Gives any size relied on."""
        given = getattr(self._dataset, "__loop_size__", None)
        per_call = 1 if given is None else checks.integer("__loop_size__", given, 1)
        is_endless = facts.is_endless(self._dataset._node)
        if per_call == 1 and not is_endless:
            return None
        steps = self.sink_size()
        if per_call < steps and steps % per_call:
            allowed = f"a divisor of the {steps} steps in a loop"
            raise checks.wrong_value("__loop_size__", allowed, given)
        is_epoch = self._steps is None and not is_endless and per_call <= steps
        self._steps, self._steps_per_call = max(steps, per_call), per_call
        return steps if is_epoch else None
