"""One iterator with a device, read as a single stream of rows that can be paused."""

import warnings
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

from streamds.checkpoint.state import IteratorPosition
from streamds.core.cells import DType
from streamds.devices.channel import Channel, Receipt
from streamds.iterators.iterator import Control, DatasetIterator

DataInfo: TypeAlias = tuple[list[DType], list[list[int]]]


class _Held(NamedTuple):
    row: list[Any]
    receipt: Receipt | None
    after: IteratorPosition  # The iterator's, once it had delivered the row.
    hand_over: Callable[[], None] | None  # Put off, since the taker may be on another CUDA stream.


class DeviceIterator:
    """Rows for a `DatasetHelper`, a `DeviceQueue` or a network that is connected to one.

    It ends after `epochs` epochs, or later if it has not given `fewest_rows` rows by then.

    Attributes:
        held: Rows that the iterator has delivered, and that nobody has taken yet.
        rows_in_epoch: How many the iterator has delivered since its latest epoch began.
        is_resharded: Whether other ranks began this epoch, so that its length here is unknown.
        latest: The receipt of the row that was taken last.
    """

    def __init__(
        self,
        iterator: DatasetIterator[list[Any]],
        channel: Channel,
        epochs: int | None,
        fewest_rows: int = 0,
    ) -> None:
        self.iterator = iterator
        self.control = Control(iterator)
        self.channel = channel
        channel.hand_overs = []
        self.held: deque[_Held] = deque()
        self.rows_in_epoch = 0
        self.is_resharded = False
        self.latest: Receipt | None = None
        self._epochs = epochs
        self._fewest_rows = fewest_rows
        self._epochs_done = self._rows = 0
        self._is_released = self._was_empty = False
        if init_step := self.control.init_step:
            self._follow_iterator(init_step)

    @property
    def taken(self) -> int:
        return self._rows - len(self.held)

    @property
    def is_flowing(self) -> bool:
        return not self._is_released and not self.channel.has_run_dry

    def fetch(self) -> bool:
        """Hold one more row. False at the end of an epoch."""
        self._check_has_more()
        self.control.keep_from(self._before_held())
        return self._accept(next(self.iterator, None))

    async def afetch(self) -> bool:
        self._check_has_more()
        self.control.keep_from(self._before_held())
        return self._accept(await anext(self.iterator, None))

    def fill(self, count: int = 1) -> None:
        """Hold `count` rows, going on into the next epoch if need be."""
        while len(self.held) < count:
            if not self.fetch():
                self._check_has_rows()

    async def afill(self, count: int = 1) -> None:
        while len(self.held) < count:
            if not await self.afetch():
                self._check_has_rows()

    def take(self) -> list[Any]:
        self._check_not_released()
        self.fill()
        if (hand_over := self.held[0].hand_over) is not None:
            hand_over()
        row, self.latest, *_ = self.held.popleft()
        return row

    def next_receipt(self) -> Receipt | None:
        self._check_not_released()
        self.fill()
        return self.held[0].receipt

    def state_dict(self) -> dict[str, Any]:
        """The iterator's state, from before the rows that are held."""
        return self.control.state_at(self._before_held() or self.control.position)

    def load_state_dict(self, state: Mapping[str, Any], taken: int) -> None:
        self.iterator.load_state_dict(state)
        self.held.clear()
        self.channel.start_afresh(self.control.root)
        self._follow_iterator(taken)

    def _before_held(self) -> IteratorPosition | None:
        after = self.held[0].after if self.held else None
        return after and replace(after, rows=after.rows - 1)

    def _follow_iterator(self, taken: int) -> None:
        """Count on from where the iterator has been put."""
        position = self.control.position
        self._epochs_done, self.rows_in_epoch = position.epochs_done, position.rows
        self.is_resharded = bool(position.dealt)
        self._rows, self.latest, self._was_empty = taken, None, False

    def release(self) -> None:
        self._forget_rows()
        self.iterator.close()

    async def arelease(self) -> None:
        self._forget_rows()
        await self.iterator.aclose()

    def _forget_rows(self) -> None:
        self._is_released = True
        # A state needs their places.
        self.held = deque(each._replace(row=[], hand_over=None) for each in self.held)

    def _accept(self, row: list[Any] | None) -> bool:
        if row is None:
            self._was_empty = not (self.rows_in_epoch or self.is_resharded)
            self.is_resharded = False
            self._epochs_done, self.rows_in_epoch = self._epochs_done + 1, 0
            return False
        self._rows += 1
        self.rows_in_epoch += 1
        hand_over = self.channel.hand_overs.pop() if self.channel.hand_overs else None
        self.held.append(_Held(row, self.channel.latest, self.control.position, hand_over))
        return True

    def _check_not_released(self) -> None:
        if self._is_released:
            raise RuntimeError("the device queue has been released")

    def _check_has_more(self) -> None:
        self._check_not_released()
        has_done_epochs = self._epochs is not None and self._epochs_done >= self._epochs
        if has_done_epochs and self._rows >= self._fewest_rows:
            self.iterator.close()
            raise RuntimeError(
                f"all {self._rows} row(s) of the {self._epochs} epoch(s) asked for have been "
                "taken; ask for more epochs, or for -1"
            )
        if self.channel.has_run_dry:  # Waiting would be for ever.
            raise RuntimeError(
                "sending is stopped and the device queue is empty; call continue_send"
            )

    def _check_has_rows(self) -> None:
        if self._was_empty:
            raise RuntimeError("the dataset has no rows to send")


def data_info(receipt: Receipt | None) -> DataInfo:
    assert receipt is not None  # Only outside sink mode does a row have none.
    return list(receipt.types), list(map(list, receipt.shapes))


class LoopIterator(DeviceIterator):
    """It ends after `epochs` epochs, or later if as many loops of `loop_rows` rows need more.

    Attributes:
        expected_rows: If set, an epoch of another length gives a warning.
    """

    def __init__(
        self,
        iterator: DatasetIterator[list[Any]],
        channel: Channel,
        epochs: int | None,
        loop_rows: int | None,
    ) -> None:
        loops, init_step = epochs or 0, Control(iterator).init_step
        if init_step and loop_rows and epochs == 1:  # As for an iterator, whole ones do not count.
            epochs, loops = Control(iterator).position.epochs_done + 1, init_step // loop_rows + 1
        super().__init__(iterator, channel, epochs, loops * (loop_rows or 0))
        self.expected_rows: int | None = None

    @property
    def may_be_at_end(self) -> bool:
        """Whether all that an epoch has given so far is taken, and more can be fetched."""
        return self.rows_in_epoch > 0 and not self.held and self.is_flowing

    @property
    def is_stopped_at_end(self) -> bool:
        """Whether nothing can be fetched, but the epoch is known to have given all its rows."""
        try:
            return not self.is_flowing and self.rows_in_epoch == len(self.iterator)
        except TypeError:
            return False

    def _accept(self, row: list[Any] | None) -> bool:
        before, was_resharded, expected = self.rows_in_epoch, self.is_resharded, self.expected_rows
        is_row = super()._accept(row)
        if expected is None or was_resharded:
            return is_row
        if before == expected if is_row else before < expected:
            self.expected_rows = None
            warnings.warn(
                f"an epoch has {'more' if is_row else 'fewer'} rows than the {expected} that "
                "get_dataset_size() gave for a loop, so loops no longer end with epochs; give a "
                "sink_size, or call the network once in each step, with no __loop_size__",
                stacklevel=1,
            )
        return is_row
