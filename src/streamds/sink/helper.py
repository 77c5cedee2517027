"""DatasetHelper: a training loop's view of one iterator."""

from collections.abc import AsyncIterator, Iterator, Mapping
from typing import Any, Self

from streamds.core import checks
from streamds.core.cells import DType
from streamds.core.errors import InputError
from streamds.dataset import Dataset
from streamds.devices.channel import Channel
from streamds.iterators.feed import DataInfo, Feed, data_info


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
            raise checks.wrong_type("dataset", "a Dataset", dataset)
        self._dataset = dataset
        self._is_sink = checks.flag("dataset_sink_mode", dataset_sink_mode)
        self._network: Any = None
        self._steps = checks.count_or_all("sink_size", sink_size)  # None for an epoch's.
        self._steps_per_call = 1
        self._epoch_size: int | None = None
        self._taken_before_step: int | None = None  # None outside a loop.
        self._taken_before_loop: int | None = None  # The same.
        self._is_restored = False
        channel, epochs = Channel(), checks.count_or_all("epoch_num", epoch_num)
        if self._is_sink:
            self._settle_steps()
            # How many epochs the loops need may be unknown, so then the feed sets the limit.
            limit = epoch_num if self._steps is None else -1
            iterator = dataset._sink_iterator(device, device_queue_depth, limit, channel)
        else:
            self._steps = None
            iterator = dataset.create_tuple_iterator(
                num_epochs=epoch_num, device=device, device_queue_depth=device_queue_depth
            )
        self._feed = Feed(iterator, channel, epochs, (epochs or 0) * (self._steps or 0))
        if self._steps is None and iterator._tally.step:  # After set_init_step.
            done = iterator._position().rows
            self._feed.follow_iterator(done)
            self._carry_on_loop(done)

    def __iter__(self) -> Iterator[Any]:
        feed, done = self._feed, self._begin_loop()
        if self._network is not None:
            is_rest = self._is_rest_of_epoch()
            for _ in range(0 if is_rest else done, self._steps_per_loop(), self._steps_per_call):
                if is_rest and not (feed.is_resharded and (feed.held or feed.fetch())):
                    break
                yield self._empty_step()
            if self._is_at_end_of_epoch():
                feed.fetch()
        elif self._steps is None:
            while feed.held or feed.fetch():
                yield self._row_step()
        else:
            for _ in range(done, self._steps):
                yield self._row_step()
        self._taken_before_step = self._taken_before_loop = None

    async def __aiter__(self) -> AsyncIterator[Any]:
        feed, done = self._feed, self._begin_loop()
        if self._network is not None:
            if self._steps is None and self._epoch_size is None:
                self._epoch_size = await self._dataset.aget_dataset_size()
            is_rest = self._is_rest_of_epoch()
            for _ in range(0 if is_rest else done, self._steps_per_loop(), self._steps_per_call):
                if is_rest and not (feed.is_resharded and (feed.held or await feed.afetch())):
                    break
                await feed.afill(self._steps_per_call)  # So that calling the network never blocks.
                yield self._empty_step()
            if self._is_at_end_of_epoch():
                await feed.afetch()
        elif self._steps is None:
            while feed.held or await feed.afetch():
                yield self._row_step()
        else:
            for _ in range(done, self._steps):
                await feed.afill()
                yield self._row_step()
        self._taken_before_step = self._taken_before_loop = None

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
        return self._steps_per_loop()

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

    def _begin_loop(self) -> int:
        """How many of its steps were done before the state was saved."""
        if not self._is_restored or self._taken_before_loop is None:
            self._taken_before_loop = self._feed.taken
        self._is_restored = False
        return self._feed.taken - self._taken_before_loop

    def _carry_on_loop(self, done: int) -> None:
        self._taken_before_step, self._taken_before_loop = None, self._feed.taken - done
        self._is_restored = True

    def _is_rest_of_epoch(self) -> bool:
        """Whether only the epoch's end can end this loop, since its steps were other ranks'."""
        return self._steps is None and self._feed.is_resharded

    def _sink(self, needed_by: str) -> Feed:
        if not self._is_sink:
            raise RuntimeError(f"{needed_by} needs a DatasetHelper with dataset_sink_mode=True")
        return self._feed

    def _settle_steps(self) -> None:
        """Fix the steps in a loop, where an epoch's end cannot be what ends it."""
        if self._dataset._node.endless:
            self._steps = self._steps_per_loop()
        if (given := getattr(self._dataset, "__loop_size__", None)) is not None:
            self._steps_per_call = checks.integer("__loop_size__", given, 1)
            if self._steps_per_call > (steps := self._steps_per_loop()):
                self._steps = self._steps_per_call
            elif steps % self._steps_per_call:
                allowed = f"a divisor of the {steps} steps in a loop"
                raise checks.wrong_value("__loop_size__", allowed, given)

    def _steps_per_loop(self) -> int:
        if self._steps is not None:
            return self._steps
        if self._epoch_size is None:
            self._epoch_size = self._dataset.get_dataset_size()
        return self._epoch_size

    def _is_at_end_of_epoch(self) -> bool:
        """Whether the end is all that is left. Only once that is read does the epoch count."""
        feed = self._feed
        is_whole = self._steps is None and 0 < feed.rows_in_epoch == self._epoch_size
        return is_whole and not feed.held and feed.is_flowing

    def _empty_step(self) -> tuple[()]:
        self._taken_before_step = self._feed.taken
        return ()

    def _row_step(self) -> list[Any]:
        self._taken_before_step = self._feed.taken
        return self._feed.take()
