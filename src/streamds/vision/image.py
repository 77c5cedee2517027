"""The few operations that geometric transforms are made of, on arrays and PIL images alike.

An array is (H, W), (H, W, C), or (..., H, W, C) for several frames. What comes out is the kind
that went in.
"""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeGuard

import numpy as np

from streamds.core.cells import Array
from streamds.core.errors import InputError
from streamds.core.lazy import PIL, cv2
from streamds.core.randomness import ChunkRandom
from streamds.transforms.base import Transform, numeric_array
from streamds.vision.arguments import Color, Padding
from streamds.vision.enums import Border, Inter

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


class ImageTransform(Transform):
    """The base of every transform in this package."""

    uses_opencv = True


class FramewiseTransform(ImageTransform):
    """It does the same to every frame of a (..., H, W, C) array, so rows can go as frames."""

    has_stacked_form = True

    def apply_stacked(self, rows: Array, random: ChunkRandom) -> Array:
        if image_array(rows[0]).ndim == 2:
            return self.apply(rows[..., np.newaxis])[..., 0]
        return self.apply(rows)


class Box(NamedTuple):
    top: int
    left: int
    height: int
    width: int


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


def pil_image(value: Any) -> "PilImage":
    if not is_pil(value):
        raise TypeError(
            f"expected a PIL image, got {type(value).__name__}; "
            "put ToPIL() or Decode(to_pil=True) first"
        )
    return value


def as_image(value: Any) -> Image:
    return value if is_pil(value) else image_array(value)


def contiguous(image: Image) -> Image:
    return np.asarray(image, order="C") if isinstance(image, np.ndarray) else image


def size_of(image: Image) -> tuple[int, int]:
    """(height, width)."""
    if is_pil(image):
        return image.height, image.width
    return image.shape if image.ndim == 2 else image.shape[-3:-1]


def inside(image: Image, box: Box) -> Box:
    height, width = size_of(image)
    if box.top + box.height > height or box.left + box.width > width:
        raise InputError(f"{box} does not fit in an image of {(height, width)}")
    return box


def window(array: Array, box: Box) -> Array:
    """A view of part of an array."""
    rows, columns = slice(box.top, box.top + box.height), slice(box.left, box.left + box.width)
    return array[rows, columns] if array.ndim == 2 else array[..., rows, columns, :]


def crop(image: Image, box: Box) -> Image:
    if is_pil(image):
        return image.crop((box.left, box.top, box.left + box.width, box.top + box.height))
    return window(image, box).copy()


def crop_and_resize(image: Image, box: Box, size: tuple[int, int], interpolation: Inter) -> Image:
    return resize(crop(image, box) if is_pil(image) else window(image, box), size, interpolation)


def resize(image: Image, size: tuple[int, int], interpolation: Inter) -> Image:
    height, width = size
    if is_pil(image):
        return image.resize((width, height), pil_interpolation(interpolation))
    if image.ndim > 3:
        return each_frame(lambda frame: resize(frame, size, interpolation), image)
    if interpolation is Inter.PILCUBIC:
        if image.dtype != np.uint8 or image.shape[2:] != (3,):
            raise InputError("Inter.PILCUBIC needs an (H, W, 3) uint8 image")
        return np.array(resize(PIL.Image.fromarray(image), size, Inter.BICUBIC))
    flag = opencv_interpolation(interpolation)
    return with_opencv(lambda part: cv2.resize(part, (width, height), interpolation=flag), image)


def flip_horizontally(image: Image) -> Image:
    if is_pil(image):
        return image.transpose(PIL.Image.Transpose.FLIP_LEFT_RIGHT)
    if image.ndim == 3 and image.dtype in OPENCV_TYPES:  # Many times faster than NumPy here.
        return with_opencv(lambda part: cv2.flip(part, 1), image)
    return np.flip(image, -1 if image.ndim == 2 else -2).copy()


def flip_vertically(image: Image) -> Image:
    if is_pil(image):
        return image.transpose(PIL.Image.Transpose.FLIP_TOP_BOTTOM)
    return np.flip(image, 0 if image.ndim == 2 else -3).copy()


def pad(image: Image, padding: Padding, border: Border, fill: Color) -> Image:
    if not any(padding):
        return image
    if is_pil(image):
        return _pad_pil(image, padding, border, fill)
    if image.ndim == 2:
        return pad(image[..., np.newaxis], padding, border, fill)[..., 0]
    left, top, right, bottom = padding
    *frames, height, width, channels = image.shape
    if border is not Border.CONSTANT:
        widths = [*[(0, 0)] * len(frames), (top, bottom), (left, right), (0, 0)]
        return np.pad(image, widths, border.value)
    padded = np.empty((*frames, top + height + bottom, left + width + right, channels), image.dtype)
    if len(set(fill)) == 1:
        padded[...] = fill[0]
    else:  # NumPy repeats a whole line far faster than it repeats one pixel.
        pixel = np.array((*fill, *[0] * channels)[:channels]).astype(image.dtype)
        padded[...] = np.tile(pixel, (padded.shape[-2], 1))
    window(padded, Box(top, left, height, width))[...] = image
    return padded


def _pad_pil(image: "PilImage", padding: Padding, border: Border, fill: Color) -> "PilImage":
    if border is Border.CONSTANT:
        return PIL.ImageOps.expand(image, padding, pil_color(image, fill))
    pixels = pad(np.asarray(image), padding, border, fill)
    if image.mode == "1":
        return PIL.Image.fromarray(pixels)
    padded = PIL.Image.frombytes(image.mode, (pixels.shape[1], pixels.shape[0]), pixels.tobytes())
    if (palette := image.getpalette()) is not None:
        padded.putpalette(palette)
    return padded


def pil_color(image: "PilImage", color: Color) -> int | tuple[int, ...]:
    """An opaque colour in the image's mode. For a palette image, it is an index."""
    bands = len(image.getbands())
    return color[0] if bands == 1 else (color[0], 255) if bands == 2 else color


def each_frame(function: Callable[[Array], Array], frames: Array) -> Array:
    results = np.stack([function(frame) for frame in frames.reshape(-1, *frames.shape[-3:])])
    return results.reshape(*frames.shape[:-3], *results.shape[1:])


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
        raise TypeError(f"Inter.{interpolation.name} needs a PIL image, and this is an array")
    return getattr(cv2, _OPENCV_INTERPOLATIONS[interpolation])


def pil_interpolation(interpolation: Inter) -> Any:
    if interpolation not in _PIL_INTERPOLATIONS:
        raise TypeError(f"Inter.{interpolation.name} needs an array, and this is a PIL image")
    return PIL.Image.Resampling[_PIL_INTERPOLATIONS[interpolation]]
