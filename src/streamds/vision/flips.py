"""Mirror images."""

from abc import abstractmethod
from typing import Any

import numpy as np

from streamds.core import checks
from streamds.core.cells import Array
from streamds.core.randomness import ChunkRandom, draws
from streamds.transforms.base import as_result
from streamds.vision import matrices
from streamds.vision.base import FramewiseTransform, MultiImageTransform, as_frames
from streamds.vision.geometry import flip_horizontally, flip_vertically
from streamds.vision.image import Image, as_image, contiguous, image_array, size_of


class HorizontalFlip(FramewiseTransform):
    """Mirror left and right.

    Example:
        >>> vision.HorizontalFlip()(np.array([[1, 2], [3, 4]])).tolist()
        [[2, 1], [4, 3]]
    """

    def apply(self, value: Any) -> Array:
        return flip_horizontally(image_array(value))

    def matrix(self, image: Image, result: Image) -> Array:
        return matrices.mirror_horizontally(size_of(image))


class VerticalFlip(FramewiseTransform):
    """Mirror top and bottom.

    Example:
        >>> vision.VerticalFlip()(np.array([[1, 2], [3, 4]])).tolist()
        [[3, 4], [1, 2]]
    """

    def apply(self, value: Any) -> Array:
        return flip_vertically(image_array(value))

    def matrix(self, image: Image, result: Image) -> Array:
        return matrices.mirror_vertically(size_of(image))


class _RandomFlip(MultiImageTransform):
    is_random = True
    is_geometric = True
    has_stacked_form = True

    def __init__(self, prob: float = 0.5) -> None:
        self.prob = checks.number("prob", prob, 0, 1)

    @abstractmethod
    def _flip(self, image: Image) -> Image: ...

    @abstractmethod
    def _mirror(self, size: tuple[int, int]) -> Array: ...

    def __call__(self, *values: Any) -> Any:
        images = tuple(map(as_image, values))
        change = self._flip if draws().chance(self.prob) else contiguous
        return as_result(tuple(map(change, images)))

    def matrix(self, image: Image, result: Image) -> Array:
        return self._mirror(size_of(image)) if draws().chance(self.prob) else np.eye(3)

    def apply_stacked(self, rows: Array, random: ChunkRandom) -> Array:
        chosen = random.chance(self.prob)

        def flip_chosen(frames: Array) -> Array:
            flipped = frames.copy()
            flipped[chosen] = self._flip(frames[chosen])
            return flipped

        return as_frames(flip_chosen, rows)


class RandomHorizontalFlip(_RandomFlip):
    """Mirror left and right with probability `prob`. Several columns are flipped together.

    Example:
        >>> vision.RandomHorizontalFlip(1.0)(np.array([[1, 2, 3]])).tolist()
        [[3, 2, 1]]
    """

    def _flip(self, image: Image) -> Image:
        return flip_horizontally(image)

    def _mirror(self, size: tuple[int, int]) -> Array:
        return matrices.mirror_horizontally(size)


class RandomVerticalFlip(_RandomFlip):
    """Mirror top and bottom with probability `prob`. Several columns are flipped together.

    Example:
        >>> vision.RandomVerticalFlip(1.0)(np.array([[1], [2]])).tolist()
        [[2], [1]]
    """

    def _flip(self, image: Image) -> Image:
        return flip_vertically(image)

    def _mirror(self, size: tuple[int, int]) -> Array:
        return matrices.mirror_vertically(size)
