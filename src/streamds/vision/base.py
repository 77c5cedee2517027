"""The base classes of image transforms."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np

from streamds.core.cells import Array
from streamds.core.errors import InputError
from streamds.core.randomness import ChunkRandom
from streamds.transforms.base import MultiColumnTransform, Transform, as_result
from streamds.vision.image import Image, as_image, image_array, size_of

Choice = TypeVar("Choice")

_MOST_THUMBNAIL_PIXELS = 64 * 64


class ImageTransform(Transform):
    """The base of every transform in this package."""

    uses_opencv = True


class FramewiseTransform(ImageTransform):
    """It does the same to every frame of a (..., H, W, C) array, so rows can go as frames."""

    is_geometric = True
    has_stacked_form = True

    def apply_stacked(self, rows: Array, random: ChunkRandom) -> Array:
        return as_frames(self.apply, rows)


class MultiImageTransform(MultiColumnTransform, ImageTransform):
    """One that takes several columns, such as images and their labels."""


class JointTransform(ImageTransform, Generic[Choice]):
    """Makes one random choice for a row, and applies it to each column: an image and its mask."""

    is_random = True
    is_geometric = True

    @abstractmethod
    def choose(self, height: int, width: int) -> Choice: ...

    @abstractmethod
    def apply_choice(self, image: Image, choice: Choice) -> Image: ...

    def apply(self, value: Any) -> Image:
        image = as_image(value)
        return self.apply_choice(image, self.choose(*size_of(image)))

    def __call__(self, *values: Any) -> Any:
        if len(values) == 1:
            return self.apply(values[0])
        images = [as_image(value) for value in values]
        choice = self.choose(*common_size([size_of(image) for image in images]))
        return as_result(tuple(self.apply_choice(image, choice) for image in images))


def common_size(sizes: list[tuple[int, int]]) -> tuple[int, int]:
    if len(set(sizes)) != 1:
        raise InputError(f"images transformed together must be the same size, got {sizes}")
    return sizes[0]


def as_frames(function: Callable[[Array], Array], rows: Array) -> Array:
    """Call a function of (..., H, W, C) frames on stacked images, which may lack that last axis."""
    if image_array(rows[0]).ndim == 2:
        return function(rows[..., np.newaxis])[..., 0]
    return function(rows)


def is_thumbnail(height: int, width: int) -> bool:
    """Whether calls cost more than pixels. Larger images do better one by one, in the cache."""
    return height * width <= _MOST_THUMBNAIL_PIXELS
