"""ConvertColor."""

from enum import IntEnum
from typing import Any

import numpy as np

from streamds.core import checks
from streamds.core.cells import Array
from streamds.core.errors import InputError
from streamds.core.lazy import cv2
from streamds.vision.base import ImageTransform
from streamds.vision.image import single_image


class ConvertMode(IntEnum):
    """From which channels to which. The values are OpenCV's codes of the same names.

    Example:
        >>> vision.ConvertMode.COLOR_RGB2BGR is vision.ConvertMode.COLOR_BGR2RGB
        True
    """

    COLOR_BGR2BGRA = COLOR_RGB2RGBA = 0
    COLOR_BGRA2BGR = COLOR_RGBA2RGB = 1
    COLOR_BGR2RGBA = COLOR_RGB2BGRA = 2
    COLOR_RGBA2BGR = COLOR_BGRA2RGB = 3
    COLOR_BGR2RGB = COLOR_RGB2BGR = 4
    COLOR_BGRA2RGBA = COLOR_RGBA2BGRA = 5
    COLOR_BGR2GRAY = 6
    COLOR_RGB2GRAY = 7
    COLOR_GRAY2BGR = COLOR_GRAY2RGB = 8
    COLOR_GRAY2BGRA = COLOR_GRAY2RGBA = 9
    COLOR_BGRA2GRAY = 10
    COLOR_RGBA2GRAY = 11


class ConvertColor(ImageTransform):
    """Reorder the channels, add or drop alpha, or go to or from grey, which is (H, W).

    The image is uint8, uint16 or float32. A PIL image becomes an array.

    Example:
        >>> vision.ConvertColor(vision.ConvertMode.COLOR_RGB2BGR)(np.uint8([[[1, 2, 3]]])).tolist()
        [[[3, 2, 1]]]
    """

    is_geometric = True
    moves_pixels = False

    def __init__(self, convert_mode: ConvertMode) -> None:
        self.convert_mode = checks.member("convert_mode", convert_mode, ConvertMode)

    def apply(self, value: Any) -> Array:
        source, _, target = self.convert_mode.name.removeprefix("COLOR_").partition("2")
        channels = (1,) if source == "GRAY" else (3, 4) if target == "GRAY" else (1, 3, 4)
        image = single_image(value, channels)
        if image.dtype not in (np.uint8, np.uint16, np.float32):
            raise InputError(f"expected a uint8, uint16 or float32 image, got {image.dtype}")
        return cv2.cvtColor(image, self.convert_mode.value)
