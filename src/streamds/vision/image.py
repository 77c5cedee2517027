"""What counts as an image, and how one is handed to OpenCV or Pillow.

An image is a PIL image, or an array of (H, W), (H, W, C), or (..., H, W, C) for several frames.
"""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias, TypeGuard

import numpy as np

from streamds.core.cells import Array
from streamds.core.errors import InputError
from streamds.core.lazy import PIL, cv2
from streamds.transforms.base import numeric_array
from streamds.vision.arguments import Color, UnfitInterpolation
from streamds.vision.enums import Inter

if TYPE_CHECKING:
    from PIL.Image import Image as PilImage

Image: TypeAlias = Any  # An array or a PIL image.

_OPENCV_INTERPOLATIONS = {
    Inter.NEAREST: "INTER_NEAREST",
    Inter.BILINEAR: "INTER_LINEAR",
    Inter.BICUBIC: "INTER_CUBIC",
    Inter.AREA: "INTER_AREA",
}
_PIL_INTERPOLATIONS = {
    Inter.NEAREST: "NEAREST",
    Inter.ANTIALIAS: "LANCZOS",
    Inter.BILINEAR: "BILINEAR",
    Inter.BICUBIC: "BICUBIC",
}
OPENCV_TYPES = frozenset(map(np.dtype, ["uint8", "uint16", "int16", "float32", "float64"]))
_OPENCV_CHANNELS = 4


def is_pil(value: Any) -> "TypeGuard[PilImage]":
    return type(value) is not np.ndarray and (
        "PIL.Image" in sys.modules and isinstance(value, PIL.Image.Image)
    )


def image_array(value: Any) -> Array:
    array = numeric_array(value)
    if array.ndim < 2 or not array.size:
        hint = "; put Decode() first if these are a file's bytes" if array.ndim == 1 else ""
        raise InputError(f"expected an (H, W) or (H, W, C) image, got shape {array.shape}{hint}")
    return array


def single_image(value: Any, channels: tuple[int, ...] = (), *, uint8: bool = False) -> Array:
    """One frame as an array, with one of these numbers of channels if any are given."""
    array = image_array(value)
    if array.ndim > 3:
        raise InputError(f"expected an (H, W) or (H, W, C) image, got shape {array.shape}")
    if channels and (array.shape[2] if array.ndim == 3 else 1) not in channels:
        counts = " or ".join(map(str, channels))
        raise InputError(f"expected {counts} channels on the last axis, got shape {array.shape}")
    if uint8 and array.dtype != np.uint8:
        raise InputError(f"expected a uint8 image, got {array.dtype}")
    return array


def as_image(value: Any) -> Image:
    return value if is_pil(value) else image_array(value)


def image_for(interpolation: Inter, value: Any) -> Image:
    """As `as_image`, but a PIL image becomes an array if Pillow lacks the interpolation."""
    return as_image(value) if interpolation in _PIL_INTERPOLATIONS else image_array(value)


def contiguous(image: Image) -> Image:
    return np.asarray(image, order="C") if isinstance(image, np.ndarray) else image


def size_of(image: Image) -> tuple[int, int]:
    """(height, width)."""
    if is_pil(image):
        return image.height, image.width
    return image.shape if image.ndim == 2 else image.shape[-3:-1]


def pil_color(image: "PilImage", color: Color) -> int | tuple[int, ...]:
    """An opaque colour in the image's mode. For a palette image, it is an index."""
    bands = len(image.getbands())
    if bands == 1:
        return color[0]
    return (color[0], 255) if bands == 2 else color


def with_opencv(function: Callable[[Array], Array], image: Array) -> Array:
    """Call OpenCV on one image, past its limits on channels and its dropping of a single one."""
    if image.dtype not in OPENCV_TYPES:
        raise InputError(f"{image.dtype} images are not supported; cast to uint8 or float32 first")
    if image.ndim == 2:
        return function(image)
    if image.shape[2] > _OPENCV_CHANNELS:
        starts = range(0, image.shape[2], _OPENCV_CHANNELS)
        parts = [with_opencv(function, image[..., s : s + _OPENCV_CHANNELS]) for s in starts]
        return np.concatenate(parts, axis=2)
    result = function(image)
    return result[..., np.newaxis] if result.ndim == 2 else result


def opencv_interpolation(interpolation: Inter) -> int:
    if interpolation not in _OPENCV_INTERPOLATIONS:
        raise UnfitInterpolation(
            f"Inter.{interpolation.name} needs a PIL image, and this is an array"
        )
    return getattr(cv2, _OPENCV_INTERPOLATIONS[interpolation])


def pil_interpolation(interpolation: Inter) -> Any:
    if interpolation not in _PIL_INTERPOLATIONS:
        raise UnfitInterpolation(
            f"Inter.{interpolation.name} needs an array, and this is a PIL image"
        )
    return PIL.Image.Resampling[_PIL_INTERPOLATIONS[interpolation]]
