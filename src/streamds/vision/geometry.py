"""Cropping, resizing, flipping and padding. What comes out is the kind of image that went in."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from streamds.core.cells import Array
from streamds.core.errors import InputError
from streamds.core.lazy import PIL, cv2
from streamds.vision import matrices
from streamds.vision.arguments import Color, Padding
from streamds.vision.enums import Border, Inter
from streamds.vision.image import (
    OPENCV_TYPES,
    Image,
    is_pil,
    opencv_interpolation,
    pil_color,
    pil_interpolation,
    with_opencv,
)

if TYPE_CHECKING:
    from PIL.Image import Image as PilImage


class Box(NamedTuple):
    top: int
    left: int
    height: int
    width: int

    @property
    def window(self) -> tuple[slice, slice]:
        return slice(self.top, self.top + self.height), slice(self.left, self.left + self.width)

    def matrix_to(self, size: tuple[int, int]) -> Array:
        """The matrix of cutting it out and resizing it."""
        stretch = matrices.stretch((self.height, self.width), size)
        return stretch @ matrices.shift(-self.left, -self.top)


def inside(size: tuple[int, int], box: Box) -> Box:
    height, width = size
    if box.top + box.height > height or box.left + box.width > width:
        raise InputError(f"{box} does not fit in an image of {(height, width)}")
    return box


def _window(array: Array, box: Box) -> Array:
    """A view of part of an array."""
    rows, columns = box.window
    return array[rows, columns] if array.ndim == 2 else array[..., rows, columns, :]


def crop(image: Image, box: Box) -> Image:
    if is_pil(image):
        return image.crop((box.left, box.top, box.left + box.width, box.top + box.height))
    return _window(image, box).copy()


def crops_at(rows: Array, tops: Array, lefts: Array, size: tuple[int, int]) -> Array:
    """From each of stacked (..., H, W, C) images, a crop with a corner of its own."""
    window = *size, rows.shape[-1]
    windows = np.lib.stride_tricks.sliding_window_view(rows, window, (-3, -2, -1))
    return windows[np.arange(len(rows)), ..., tops, lefts, 0, :, :, :]


def crop_and_resize(image: Image, box: Box, size: tuple[int, int], interpolation: Inter) -> Image:
    return resize(crop(image, box) if is_pil(image) else _window(image, box), size, interpolation)


def resize(image: Image, size: tuple[int, int], interpolation: Inter) -> Image:
    height, width = size
    if is_pil(image):
        return image.resize((width, height), pil_interpolation(interpolation))
    if image.ndim > 3:
        return _each_frame(lambda frame: resize(frame, size, interpolation), image)
    if interpolation is Inter.PILCUBIC:
        if image.dtype != np.uint8 or image.shape[2:] != (3,):
            raise InputError("Inter.PILCUBIC needs an (H, W, 3) uint8 image")
        return np.array(resize(PIL.Image.fromarray(image), size, Inter.BICUBIC))
    if interpolation is Inter.NEAREST and image.dtype not in OPENCV_TYPES:  # A mask of labels.
        return resize(image.astype(float), size, interpolation).astype(image.dtype)
    flag = opencv_interpolation(interpolation)
    return with_opencv(lambda part: cv2.resize(part, (width, height), interpolation=flag), image)


def flip_horizontally(image: Image) -> Image:
    if is_pil(image):
        return image.transpose(PIL.Image.Transpose.FLIP_LEFT_RIGHT)
    if image.ndim > 2 and image.size and image.dtype in OPENCV_TYPES:  # NumPy is far slower here.
        lines = image.reshape(-1, *image.shape[-2:])
        return with_opencv(lambda part: cv2.flip(part, 1), lines).reshape(image.shape)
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
    _window(padded, Box(top, left, height, width))[...] = image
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


def _each_frame(function: Callable[[Array], Array], frames: Array) -> Array:
    results = np.stack([function(frame) for frame in frames.reshape(-1, *frames.shape[-3:])])
    return results.reshape(*frames.shape[:-3], *results.shape[1:])
