"""Transforms that blank out part of an image."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamds.core import checks
from streamds.core.cells import Array
from streamds.core.errors import InputError
from streamds.core.randomness import draws
from streamds.vision import arguments
from streamds.vision.base import ImageTransform
from streamds.vision.geometry import Box
from streamds.vision.image import image_array, is_pil


class CutOut(ImageTransform):
    """Set random squares to 0. A square may lie partly outside the image, or just outside it.

    Args:
        length: The side of a square.
        is_hwc: Whether channels come last. Pass False after `HWC2CHW` or `ToTensor`.

    Example:
        >>> cut = vision.CutOut(2, num_patches=50)(np.ones((4, 4, 3)))
        >>> cut.shape, float(cut.min())
        ((4, 4, 3), 0.0)
    """

    is_random = True

    def __init__(self, length: int, num_patches: int = 1, is_hwc: bool = True) -> None:
        self.length = checks.integer("length", length, 1, arguments.MAX_SIDE)
        self.num_patches = checks.integer("num_patches", num_patches, 1, arguments.MAX_SIDE)
        self.is_hwc = checks.flag("is_hwc", is_hwc)

    def apply(self, value: Any) -> Array:
        layout = "(H, W, C)" if self.is_hwc else "(C, H, W)"
        image = _with_three_axes(value, layout).copy()
        planes = image.transpose(2, 0, 1) if self.is_hwc else image
        _, height, width = planes.shape
        if self.length > min(height, width):
            raise InputError(f"length {self.length} does not fit in {layout} = {image.shape}")
        for _ in range(self.num_patches):
            planes[:, self._span(height), self._span(width)] = 0
        return image

    def _span(self, side: int) -> slice:
        end = draws().below(side + self.length + 1)
        return slice(max(end - self.length, 0), end)


class RandomErasing(ImageTransform):
    """With probability `prob`, overwrite a random box of a (C, H, W) array.

    Args:
        scale: The range of the box's share of the image's area.
        ratio: The range of its width over its height.
        value: A level, one for each of 3 channels, or ``"random"``: standard normal noise in a
            float image, and levels from 0 to 255 in any other.
        inplace: Write to the given array, unless it is read-only.
        max_attempts: How many boxes to draw before leaving the image as it is.

    Example:
        >>> erase = vision.RandomErasing(1.0, scale=(0.25, 0.25), ratio=(1, 1))
        >>> int(erase(np.ones((1, 8, 8))).sum())
        48
    """

    is_random = True

    def __init__(
        self,
        prob: float = 0.5,
        scale: Sequence[float] = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: int | str | Sequence[int] = 0,
        inplace: bool = False,
        max_attempts: int = 10,
    ) -> None:
        self.prob = checks.number("prob", prob, 0, 1)
        self.scale = arguments.positive_interval("scale", scale, may_start_at_zero=True)
        self.ratio = arguments.positive_interval("ratio", ratio, may_start_at_zero=False)
        self.value = _erasing_value(value)
        self.inplace = checks.flag("inplace", inplace)
        self.max_attempts = checks.integer("max_attempts", max_attempts, 1)

    def apply(self, value: Any) -> Array:
        if is_pil(value):
            raise TypeError("expected a (C, H, W) array, got a PIL image; put ToTensor() first")
        image = _with_three_axes(value, "(C, H, W)")
        channels, height, width = image.shape
        if isinstance(self.value, tuple) and channels != 3:
            raise InputError(f"value has 3 levels, but (C, H, W) is {image.shape}")
        box = self._choose(height, width) if draws().chance(self.prob) else None
        if box is None:
            return image if self.inplace else np.ascontiguousarray(image)
        if not (self.inplace and image.flags.writeable):
            image = image.copy()
        patch = image[:, box.top : box.top + box.height, box.left : box.left + box.width]
        patch[...] = self._filling(patch)
        return image

    def _choose(self, height: int, width: int) -> Box | None:
        random = draws()
        for _ in range(self.max_attempts):
            area, ratio = height * width * random.uniform(*self.scale), random.uniform(*self.ratio)
            columns = round(math.sqrt(area * ratio))
            rows = round(columns / ratio)
            if rows < height and columns < width:
                top, left = random.below(height - rows + 1), random.below(width - columns + 1)
                return Box(top, left, rows, columns)
        return None

    def _filling(self, patch: Array) -> Array:
        if self.value != "random":
            return np.reshape(self.value, (-1, 1, 1))
        if patch.dtype.kind == "f":
            return draws().generator().standard_normal(patch.shape)
        return draws().generator().integers(0, 256, patch.shape)


def _erasing_value(value: Any) -> int | str | arguments.Color:
    if isinstance(value, str):
        if value != "random":
            raise checks.wrong_value("value", 'an int, 3 of them, or "random"', value)
        return value
    levels = arguments.fill_value(value, "value")
    return levels[0] if checks.is_integer(value) else levels


def _with_three_axes(value: Any, layout: str) -> Array:
    image = image_array(value)
    if image.ndim != 3:
        raise InputError(f"expected a {layout} image, got shape {image.shape}")
    return image
