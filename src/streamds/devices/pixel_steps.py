"""Pointwise transforms that are put off, so that an image stays uint8 until it is on the device.

One rule tells the two kinds of cell apart: a uint8 cell has had none of the steps, and any other
has had them on the host. That is why no step here may make uint8 of another type.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamds.core.callables import name_of
from streamds.core.cells import NUMERIC_KINDS, Array
from streamds.core.errors import InputError
from streamds.core.randomness import ChunkRandom
from streamds.devices.lookup import LEVELS, Lookup
from streamds.transforms.base import Step, Transform, numeric_array
from streamds.transforms.compose import opened
from streamds.transforms.type_cast import TypeCast
from streamds.vision.conversions import ToType
from streamds.vision.normalization import HWC2CHW, Normalize, Rescale, ToTensor

_CHANNEL_AXES = {"HWC": -1, "CHW": -3}
_NO_DRAWS = ChunkRandom(0, np.arange(0))


def split_steps(operations: Sequence[Step]) -> tuple[list[Step], list[Any]]:
    """Those that must run first, and the longest ending that one table can stand for."""
    steps: list[Any] = opened(operations)
    cut, layout = len(steps), None
    while cut and _is_pointwise(step := steps[cut - 1]):
        expects = getattr(step, "expects", None)
        leaves = "CHW" if step.moves_channels_first else expects
        if layout and leaves and layout != leaves:  # They disagree on which axis the channels are.
            break
        cut, layout = cut - 1, expects or layout
    return steps[:cut], steps[cut:]


def _is_pointwise(step: Any) -> bool:
    """By exact type, since a subclass may do anything."""
    if type(step) not in (TypeCast, ToType, ToTensor):
        return type(step) in (Rescale, Normalize, HWC2CHW)
    dtype = step.output_type if type(step) is ToTensor else step.data_type
    return dtype.kind in NUMERIC_KINDS and dtype.isnative and dtype != np.uint8


class PixelSteps:
    """Such an ending, which may come from several maps."""

    def __init__(self, steps: Sequence[Any]) -> None:
        self.steps = steps
        layouts = (getattr(step, "expects", None) for step in steps)
        self._layout = next(filter(None, layouts), None)
        self._moves_channels = any(step.moves_channels_first for step in steps)

    def on_host(self, images: Array, batch_axes: int = 0) -> Array:
        """Run the steps. The first `batch_axes` axes only count the images."""
        batch, shape = images.shape[:batch_axes], images.shape[batch_axes:]
        rows = images.reshape(math.prod(batch), *shape)
        for step in self.steps:
            rows = step.apply_stacked(rows, _NO_DRAWS)
        return rows.reshape(batch + rows.shape[1:])

    def lookup(self, pixels: Array, batch_axes: int = 0) -> Lookup:
        """The same for a device to do. An InputError if the steps refuse such uint8 images."""
        batch, shape = pixels.shape[:batch_axes], pixels.shape[batch_axes:]
        table, rank = self._table(shape)
        pixels = pixels.reshape(batch + (1,) * (rank - len(shape)) + shape)  # As ToTensor does.
        order, axis = list(range(pixels.ndim)), self._channel_axis(shape)
        if axis is not None and self._moves_channels:
            order.insert(-2, order.pop())
            axis = -3
        return Lookup(pixels, tuple(order), table, axis if len(table) > 1 else None)

    def check(self, image: Array) -> None:
        """Raise whatever running the steps on a uint8 image would, without their cost."""
        try:
            self._table(image.shape)
        except InputError:
            self.on_host(image)  # For a message with the image's own shape.

    def _channel_axis(self, shape: tuple[int, ...]) -> int | None:
        return _CHANNEL_AXES[self._layout] if self._layout and len(shape) > 2 else None

    def _table(self, shape: tuple[int, ...]) -> tuple[Array, int]:
        if 0 in shape:
            raise InputError("an image is empty")
        one_pixel = [1] * len(shape)
        if (axis := self._channel_axis(shape)) is not None:
            one_pixel[axis] = shape[axis]
        return _tabulate(self, tuple(one_pixel))


@functools.lru_cache(64)
def _tabulate(steps: PixelSteps, one_pixel: tuple[int, ...]) -> tuple[Array, int]:
    """What the steps make of each level in each channel, and the rank of their result."""
    levels = np.arange(LEVELS, dtype=np.uint8).repeat(math.prod(one_pixel))
    with np.errstate(all="ignore"):  # The images may lack the levels that overflow.
        values = steps.on_host(levels.reshape(LEVELS, *one_pixel), 1)
    table = values.reshape(LEVELS, -1).T
    is_uniform = len({channel.tobytes() for channel in table}) == 1
    return np.ascontiguousarray(table[:1] if is_uniform else table), values.ndim - 1


class PutOff(Transform):
    """Takes the place of a map's last steps. It only checks a uint8 image, and converts any other.

    Args:
        earlier: The steps that the maps before it have put off.
    """

    has_stacked_form = True

    def __init__(self, earlier: Sequence[Any], own: Sequence[Any]) -> None:
        self.__name__ = " + ".join(map(name_of, own))
        self._own = PixelSteps(own)
        self.so_far = PixelSteps([*earlier, *own])

    def __call__(self, *values: Any) -> Any:
        # The step itself refuses several columns, in its own name.
        return self.apply(*values) if len(values) == 1 else self._own.steps[0](*values)

    def apply(self, value: Any) -> Array:
        image = numeric_array(value)
        if image.dtype != np.uint8:
            return self._own.on_host(image)
        self.so_far.check(image)
        return image

    def apply_stacked(self, rows: Array, random: ChunkRandom) -> Array:
        if numeric_array(rows).dtype != np.uint8:
            return self._own.on_host(rows, 1)
        self.so_far.check(rows[0, ...])
        return rows
