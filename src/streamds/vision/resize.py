"""Resizing."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamds.core import checks
from streamds.core.cells import Array
from streamds.core.randomness import ChunkRandom, draws
from streamds.transforms.base import as_result
from streamds.vision import arguments, matrices
from streamds.vision.base import ImageTransform, MultiImageTransform, is_thumbnail
from streamds.vision.enums import Inter
from streamds.vision.geometry import resize
from streamds.vision.image import Image, image_array, image_for, size_of

_CHOICES = (Inter.NEAREST, Inter.BILINEAR, Inter.BICUBIC, Inter.AREA)


class Resize(ImageTransform):
    """Resize to (height, width) or, given one int, so that the shorter side has that length.

    Arrays go through OpenCV, which does not antialias; PIL images go through Pillow, which does.

    Example:
        >>> vision.Resize(4)(np.zeros((8, 12, 3), np.uint8)).shape
        (4, 6, 3)
    """

    is_geometric = True
    sees_whole_clips = True

    def __init__(self, size: int | Sequence[int], interpolation: Inter = Inter.LINEAR) -> None:
        self.size = arguments.size(size)
        self.interpolation = checks.member("interpolation", interpolation, Inter)
        self.has_stacked_form = is_thumbnail(*arguments.height_and_width(self.size))

    def apply(self, value: Any) -> Image:
        return _resized(image_for(self.interpolation, value), self.size, self.interpolation)

    def matrix(self, image: Image, result: Image) -> Array:
        return matrices.stretch(size_of(image), size_of(result))

    def apply_stacked(self, rows: Array, random: ChunkRandom) -> Array:
        """Still image by image, but the steps around it can then take whole chunks."""
        size = resized_size(size_of(image_array(rows[0])), self.size)
        return np.array([resize(image, size, self.interpolation) for image in rows])


class RandomResize(MultiImageTransform):
    """`Resize` with an interpolation drawn for each row. Several columns get the same one.

    Example:
        >>> vision.RandomResize(4)(np.zeros((8, 12, 3), np.uint8)).shape
        (4, 6, 3)
    """

    is_random = True
    is_geometric = True

    def __init__(self, size: int | Sequence[int]) -> None:
        self.size = arguments.size(size)

    def choose(self) -> Inter:
        return _CHOICES[draws().below(len(_CHOICES))]

    def __call__(self, *values: Any) -> Any:
        chosen = self.choose()
        return as_result(tuple(_resized(image_array(v), self.size, chosen) for v in values))

    def matrix(self, image: Image, result: Image) -> Array:
        return matrices.stretch(size_of(image), size_of(result))


def _resized(image: Image, size: int | tuple[int, int], interpolation: Inter) -> Image:
    return resize(image, resized_size(size_of(image), size), interpolation)


def resized_size(original: tuple[int, int], size: int | tuple[int, int]) -> tuple[int, int]:
    """The (height, width) that a `size` argument means for an image of the `original` size."""
    if not isinstance(size, int):
        return size
    height, width = original
    shorter = min(height, width)
    return height * size // shorter, width * size // shorter
