"""Resize."""

from collections.abc import Sequence
from typing import Any

from streamds.core import checks
from streamds.vision import arguments
from streamds.vision.enums import Inter
from streamds.vision.image import Image, ImageTransform, as_image, resize, size_of


class Resize(ImageTransform):
    """Resize to (height, width) or, given one int, so that the shorter side has that length.

    Arrays go through OpenCV, which does not antialias; PIL images go through Pillow, which does.

    Example:
        >>> vision.Resize(4)(np.zeros((8, 12, 3), np.uint8)).shape
        (4, 6, 3)
    """

    def __init__(self, size: int | Sequence[int], interpolation: Inter = Inter.LINEAR) -> None:
        self.size = arguments.size(size)
        self.interpolation = checks.member("interpolation", interpolation, Inter)

    def apply(self, value: Any) -> Image:
        image = as_image(value)
        return resize(image, self._size_for(*size_of(image)), self.interpolation)

    def _size_for(self, height: int, width: int) -> tuple[int, int]:
        if not isinstance(self.size, int):
            return self.size
        shorter = min(height, width)
        return height * self.size // shorter, width * self.size // shorter
