"""Resizing."""

from collections.abc import Sequence
from typing import Any

from streamds.core import checks
from streamds.core.randomness import draws
from streamds.transforms.base import as_result
from streamds.vision import arguments
from streamds.vision.base import ImageTransform, MultiImageTransform
from streamds.vision.enums import Inter
from streamds.vision.geometry import resize
from streamds.vision.image import Image, as_image, image_array, size_of

_CHOICES = (Inter.NEAREST, Inter.BILINEAR, Inter.BICUBIC, Inter.AREA)


class Resize(ImageTransform):
    """Resize to (height, width) or, given one int, so that the shorter side has that length.

    Arrays go through OpenCV, which does not antialias; PIL images go through Pillow, which does.

    Example:
        >>> vision.Resize(4)(np.zeros((8, 12, 3), np.uint8)).shape
        (4, 6, 3)
    """

    is_geometric = True

    def __init__(self, size: int | Sequence[int], interpolation: Inter = Inter.LINEAR) -> None:
        self.size = arguments.size(size)
        self.interpolation = checks.member("interpolation", interpolation, Inter)

    def apply(self, value: Any) -> Image:
        return _resized(as_image(value), self.size, self.interpolation)


class RandomResize(MultiImageTransform):
    """`Resize` with an interpolation drawn for each row. Several columns get the same one.

    Example:
        >>> vision.RandomResize(4)(np.zeros((8, 12, 3), np.uint8)).shape
        (4, 6, 3)
    """

    is_geometric = True

    def __init__(self, size: int | Sequence[int]) -> None:
        self.size = arguments.size(size)

    def __call__(self, *values: Any) -> Any:
        chosen = _CHOICES[draws().below(len(_CHOICES))]
        return as_result(tuple(_resized(image_array(v), self.size, chosen) for v in values))


def _resized(image: Image, size: int | tuple[int, int], interpolation: Inter) -> Image:
    if isinstance(size, int):
        height, width = size_of(image)
        shorter = min(height, width)
        size = height * size // shorter, width * size // shorter
    return resize(image, size, interpolation)
