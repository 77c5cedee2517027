"""The work that a device can do for an offloaded map."""

from abc import abstractmethod
from typing import Any, NamedTuple

from streamds.core.cells import Array
from streamds.devices.base import Device

LEVELS = 256


class Lookup(NamedTuple):
    """Transpose uint8 `pixels` into `order`, and replace each by ``table[channel, pixel]``.

    No arithmetic is left to the device, so its values are the host's, bit for bit.

    Attributes:
        channel_axis: The result's, counted from the end. None if the table has one row.
    """

    pixels: Array
    order: tuple[int, ...]
    table: Array
    channel_axis: int | None

    @property
    def shape(self) -> tuple[int, ...]:
        """The result's."""
        return tuple(self.pixels.shape[axis] for axis in self.order)

    @property
    def channel_shape(self) -> tuple[int, ...]:
        """That in which a number for each channel broadcasts against the result."""
        return () if self.channel_axis is None else (-1,) + (1,) * (-self.channel_axis - 1)


class ComputingDevice(Device):
    """One that maps can be offloaded to."""

    @abstractmethod
    def look_up(self, lookup: Lookup) -> Any:
        """As `put` of the lookup's result. An InputError says why the host must do it."""
