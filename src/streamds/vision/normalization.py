"""From pixels to a model's input: scale, statistics and layout."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamds.core import checks
from streamds.core.cells import NUMERIC_KINDS, Array, to_dtype
from streamds.core.errors import InputError
from streamds.vision.image import image_array
from streamds.vision.pointwise import Layout, Pointwise


class Rescale(Pointwise):
    """``image * rescale + shift``, as float32.

    Example:
        >>> vision.Rescale(0.5, 1.0)(np.array([[0, 2]], np.uint8))
        array([[1., 2.]], dtype=float32)
    """

    def __init__(self, rescale: float, shift: float) -> None:
        self.rescale = checks.number("rescale", rescale)
        self.shift = checks.number("shift", shift)

    def convert(self, rows: Array) -> Array:
        result = rows.astype(np.float32, order="C")
        result *= np.float32(self.rescale)
        result += np.float32(self.shift)
        return result


class Normalize(Pointwise):
    """``(image - mean) / std`` per channel, as float32. One mean and std serve every channel.

    Args:
        mean, std: In the image's own scale: 0 to 255 after `Decode`, 0 to 1 after `ToTensor`.
        is_hwc: Whether channels come last. Pass False after `HWC2CHW` or `ToTensor`.

    Example:
        >>> vision.Normalize([10, 20], [2, 4])(np.full((1, 1, 2), 12, np.uint8))
        array([[[ 1., -2.]]], dtype=float32)
    """

    def __init__(self, mean: Sequence[float], std: Sequence[float], is_hwc: bool = True) -> None:
        self.mean = [checks.number("mean", each, 0, 255) for each in checks.sequence("mean", mean)]
        self.std = [checks.positive("std", each, 255) for each in checks.sequence("std", std)]
        if not self.mean or len(self.mean) != len(self.std):
            raise ValueError(f"mean and std must have one value per channel, got {mean} and {std}")
        self.is_hwc = checks.flag("is_hwc", is_hwc)

    @property
    def expects(self) -> Layout:
        return "HWC" if self.is_hwc else "CHW"

    def convert(self, rows: Array) -> Array:
        shape = image_array(rows[0, ...]).shape
        channels = 1 if len(shape) == 2 else shape[-1 if self.is_hwc else -3]
        if len(self.mean) not in (1, channels):
            raise InputError(
                f"mean has {len(self.mean)} values, but an image of shape {shape} has {channels} "
                f"channel(s) when is_hwc={self.is_hwc}; it must be False after ToTensor or HWC2CHW"
            )
        per_channel = (-1,) if self.is_hwc else (-1, 1, 1)
        result = rows.astype(np.float32, order="C")
        result -= np.array(self.mean, np.float32).reshape(per_channel)
        result /= np.array(self.std, np.float32).reshape(per_channel)
        return result


class HWC2CHW(Pointwise):
    """Move the channels first. An (H, W) image stays as it is, and a clip gives (T, C, H, W).

    Example:
        >>> vision.HWC2CHW()(np.zeros((4, 5, 3))).shape
        (3, 4, 5)
    """

    moves_channels_first = True

    def convert(self, rows: Array) -> Array:
        return rows.copy() if _is_grey(rows) else np.moveaxis(rows, -1, -3).copy()


class ToTensor(Pointwise):
    """Divide by 255 and move the channels first. An (H, W) image gains a channel.

    Example:
        >>> vision.ToTensor()(np.full((1, 2), 255, np.uint8))
        array([[[1., 1.]]], dtype=float32)
    """

    moves_channels_first = True

    def __init__(self, output_type: Any = np.float32) -> None:
        self.output_type = to_dtype("output_type", output_type)
        if self.output_type.kind not in NUMERIC_KINDS:
            raise checks.wrong_type("output_type", "a number type", output_type)

    def convert(self, rows: Array) -> Array:
        planes = rows[:, np.newaxis] if _is_grey(rows) else np.moveaxis(rows, -1, -3)
        result = planes.astype(np.result_type(np.float32, self.output_type), order="C")
        result /= 255
        return result.astype(self.output_type, copy=False)


def _is_grey(rows: Array) -> bool:
    return image_array(rows[0, ...]).ndim == 2
