"""Between arrays and PIL images, and from one number type to another."""

from typing import Any

import numpy as np

from streamds.core.cells import Array
from streamds.core.lazy import PIL
from streamds.core.randomness import ChunkRandom
from streamds.transforms.base import plain_array
from streamds.transforms.type_cast import TypeCast
from streamds.vision.base import ImageTransform
from streamds.vision.image import Image, is_pil, single_image


class ToPIL(ImageTransform):
    """Make a PIL image of an array with 1 to 4 channels. More than one channel needs uint8.

    Example:
        >>> vision.ToPIL()(np.zeros((4, 5, 3), np.uint8)).mode
        'RGB'
    """

    sees_whole_clips = True  # To refuse them: a PIL image is one frame.

    def apply(self, value: Any) -> Image:
        if is_pil(value):
            return value
        if not isinstance(value, np.ndarray):
            raise TypeError(f"expected an array or a PIL image, got {type(value).__name__}")
        array = single_image(value, (1, 2, 3, 4))
        pixels = array[..., 0] if array.shape[2:] == (1,) else array
        try:
            # Copied, since Pillow shares the memory of an array where it can.
            return PIL.Image.fromarray(np.array(pixels))
        except TypeError:
            raise TypeError(
                f"Pillow has no mode for {array.dtype} of shape {array.shape}; cast to uint8 first"
            ) from None


class ToNumpy(ImageTransform):
    """Make an array of a PIL image, so that the transforms after it use OpenCV.

    Example:
        >>> vision.ToNumpy()(vision.Decode(to_pil=True)(jpeg_bytes)).shape
        (48, 64, 3)
    """

    has_stacked_form = True
    sees_whole_clips = True

    def apply(self, value: Any) -> Array:
        return np.array(plain_array(value), order="C")

    def apply_stacked(self, rows: Array, random: ChunkRandom) -> Array:
        return self.apply(rows)


class ToType(TypeCast):
    """Another name for `transforms.TypeCast`.

    Example:
        >>> vision.ToType(np.float32)(np.array([[1, 2]], np.uint8))
        array([[1., 2.]], dtype=float32)
    """
