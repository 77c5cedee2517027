"""Transforms that treat each sample by itself, and the lookup table that a run of them becomes."""

import functools
import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from streamds.core.cells import Array
from streamds.core.errors import InputError
from streamds.core.lazy import cv2
from streamds.core.randomness import ChunkRandom
from streamds.core.recycling import Recycler
from streamds.transforms.base import Slot, Step, Transform, numeric_array
from streamds.vision.base import ImageTransform

Layout: TypeAlias = Literal["HWC", "CHW"] | None

_MOST_CHANNELS = 4


class Pointwise(ImageTransform):
    """Its result for a sample depends on that sample's value and channel alone."""

    has_stacked_form = True
    keeps_layout = True
    sees_whole_clips = True

    @property
    def expects(self) -> Layout:
        """Where it takes the channels to be, if that matters to it."""
        return "HWC" if self.moves_channels_first else None

    @abstractmethod
    def convert(self, rows: Array) -> Array:
        """The plain form, on images stacked along the first axis."""

    def apply(self, value: Any) -> Array:
        return self.convert(numeric_array(value)[np.newaxis])[0, ...]

    def apply_stacked(self, rows: Array, random: ChunkRandom) -> Array:
        return self.convert(rows)

    def fused_with(self, following: Transform) -> Transform | None:
        return None if self.expects == "CHW" else PixelTable([self]).fused_with(following)


class PixelTable(ImageTransform):
    """Several pointwise transforms in one pass over a uint8 image.

    The table holds what the plain forms give for each of the 256 values, so it is exact.
    """

    has_stacked_form = True
    sees_whole_clips = True

    def __init__(self, steps: Sequence[Pointwise]) -> None:
        self.steps = steps
        self.__name__ = " + ".join(type(step).__name__ for step in steps)
        self._channels_first = any(step.moves_channels_first for step in steps)
        self._tables: dict[int, Array | None] = {}
        self._recycler = Recycler()

    def fused_with(self, following: Transform) -> Transform | None:
        layout = "CHW" if self._channels_first else "HWC"
        if isinstance(following, Pointwise) and following.expects in (None, layout):
            return PixelTable([*self.steps, following])
        return None

    def apply(self, value: Any, slot: Slot = np.empty) -> Array:
        table = self._table_for(value) if type(value) is np.ndarray else None
        if table is None:
            return functools.reduce(lambda image, step: step.apply(image), self.steps, value)
        result = slot(self._shape_for(value), table.dtype)
        self._look_up(value[np.newaxis], table, result[np.newaxis])
        return result

    def writing_to(self, slot: Slot) -> Step:
        return lambda *values: self.apply(values[0], slot) if len(values) == 1 else self(*values)

    def apply_stacked(self, rows: Array, random: ChunkRandom) -> Array:
        table = self._table_for(rows[0, ...])
        if table is None:
            return self._convert_plainly(rows)
        result = self._recycler.empty((len(rows), *self._shape_for(rows[0])), table.dtype)
        self._look_up(rows, table, result)
        return result

    def _convert_plainly(self, rows: Array) -> Array:
        for step in self.steps:
            rows = step.convert(rows)
        return rows

    def _shape_for(self, image: Array) -> tuple[int, ...]:
        *frames, height, width, channels = image.shape
        return (*frames, channels, height, width) if self._channels_first else image.shape

    def _table_for(self, image: Array) -> Array | None:
        """(channels, 256) float32, or None if this image must take the plain path."""
        if image.dtype != np.uint8 or image.ndim < 3 or not image.size:
            return None
        channels = image.shape[-1]
        if channels not in self._tables:
            self._tables[channels] = self._tabulate(channels)
        return self._tables[channels]

    def _tabulate(self, channels: int) -> Array | None:
        if channels > _MOST_CHANNELS:
            return None
        ramp = np.repeat(np.arange(256, dtype=np.uint8), channels).reshape(1, 256, 1, channels)
        try:
            values = self._convert_plainly(ramp)
        except InputError:
            return None
        table = values.reshape(channels, 256) if self._channels_first else values.reshape(256, -1).T
        return np.ascontiguousarray(table) if table.dtype == np.float32 else None

    def _look_up(self, rows: Array, table: Array, result: Array) -> None:
        # To OpenCV, each image or frame is one line of a matrix.
        count, channels = math.prod(rows.shape[:-3]), len(table)
        lines = rows.reshape(count, -1, channels)
        if channels == 1 or not self._channels_first:
            per_channel = np.ascontiguousarray(table.T).reshape(1, 256, channels)
            cv2.LUT(lines, per_channel, dst=result.reshape(lines.shape))
            return
        planes = result.reshape(count, channels, -1)
        # Splitting into one block takes half as long as into planes that OpenCV allocates.
        samples = cv2.split(lines, list(np.empty((channels, *lines.shape[:2]), np.uint8)))
        for channel, plane in enumerate(samples):
            cv2.LUT(plane, table[channel], planes[:, channel])
