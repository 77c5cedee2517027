"""The base classes of image transforms."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np

from streamds.core.callables import name_of
from streamds.core.cells import Array
from streamds.core.errors import InputError
from streamds.core.randomness import ChunkRandom, with_same_draws
from streamds.transforms.base import MultiColumnTransform, Transform, as_arguments, as_result
from streamds.vision.enums import Border
from streamds.vision.image import Image, as_image, image_array, size_of

Choice = TypeVar("Choice")

_MOST_THUMBNAIL_PIXELS = 64 * 64


class ImageTransform(Transform):
    """The base of every transform in this package.

    `apply` need only take one image. A clip, which is (..., H, W, C), is given to it frame by
    frame, with the same draws for each.
    """

    uses_opencv = True
    sees_whole_clips = False  # Whether `apply` is given a clip as it is.
    padding_mode = Border.CONSTANT  # What the result has where the image does not reach.

    def __call__(self, *values: Any) -> Any:
        if len(values) == 1 and not self.sees_whole_clips and _is_clip(values[0]):
            return frame_by_frame(self.apply, image_array(values[0]))
        return super().__call__(*values)

    @property
    def moves_pixels(self) -> bool:
        """Whether masks and boxes must follow it. If so, `Joint` needs its `matrix`."""
        return self.is_geometric

    def matrix(self, image: Image, result: Image) -> Array:
        """Where it took the points of `image` in making `result`, as in `matrices`.

        This gets the same draws as that call did.
        """
        raise InputError(f"masks and boxes cannot follow {name_of(self)}")


class FramewiseTransform(ImageTransform):
    """It does the same to every frame of a (..., H, W, C) array, so rows can go as frames."""

    is_geometric = True
    sees_whole_clips = True
    has_stacked_form = True

    def apply_stacked(self, rows: Array, random: ChunkRandom) -> Array:
        return as_frames(self.apply, rows)


class MultiImageTransform(MultiColumnTransform, ImageTransform):
    """One that takes several columns, such as images and their labels."""


class RandomRegionTransform(ImageTransform, Generic[Choice]):
    """Chooses one region for a row, and takes it from each column, such as a stereo pair."""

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


def _is_clip(value: Any) -> bool:
    return getattr(value, "ndim", 0) > 3


def frame_by_frame(function: Callable[[Array], Any], clip: Array) -> Any:
    """Call a function of one image on each frame of a clip. It may give several images."""
    frames = list(clip.reshape(-1, *clip.shape[-3:]))
    results = map(as_arguments, with_same_draws(function, frames))
    # A grey frame keeps an axis for its channel, or the clip would pass for one image.
    stacks = (np.array(list(map(np.atleast_3d, each))) for each in zip(*results, strict=True))
    return as_result(tuple(each.reshape(clip.shape[:-3] + each.shape[1:]) for each in stacks))


def as_frames(function: Callable[[Array], Array], rows: Array) -> Array:
    """Call a function of (..., H, W, C) frames on stacked images, which may lack that last axis."""
    if image_array(rows[0]).ndim == 2:
        return function(rows[..., np.newaxis])[..., 0]
    return function(rows)


def is_thumbnail(height: int, width: int) -> bool:
    """Whether calls cost more than pixels. Larger images do better one by one, in the cache."""
    return height * width <= _MOST_THUMBNAIL_PIXELS
