"""A feed that is read in loops."""

import warnings
from typing import Any

from streamds.devices.channel import Channel
from streamds.iterators.feed import Feed
from streamds.iterators.iterator import DatasetIterator


class LoopFeed(Feed):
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
        loops, init_step = epochs or 0, iterator._tally.step
        if init_step and loop_rows and epochs == 1:  # As for an iterator, whole ones do not count.
            epochs, loops = iterator._position().epochs_done + 1, init_step // loop_rows + 1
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
