"""Changes of brightness, contrast, saturation and sharpness by a fixed factor."""

from typing import Any

import numpy as np

from streamds.core import checks
from streamds.core.cells import Array
from streamds.core.errors import InputError
from streamds.core.lazy import cv2
from streamds.vision import adjustments
from streamds.vision.base import ImageTransform
from streamds.vision.image import OPENCV_TYPES, Image, as_image, image_array, is_pil, single_image

_MAX_FACTOR = 2**24


class AdjustBrightness(ImageTransform):
    """Scale the brightness of a grey or RGB image: 0 gives black, and 1 changes nothing.

    Example:
        >>> vision.AdjustBrightness(2)(np.uint8([[[10, 20, 200]]])).tolist()
        [[[20, 40, 255]]]
    """

    def __init__(self, brightness_factor: float) -> None:
        self.brightness_factor = _factor("brightness_factor", brightness_factor)

    def apply(self, value: Any) -> Image:
        if is_pil(value):
            return adjustments.brightness(value, self.brightness_factor)
        image = single_image(value, (1, 3))
        if image.dtype not in OPENCV_TYPES and image.dtype not in (np.int8, np.int32):
            raise InputError(f"{image.dtype} images are not supported; cast to uint8 or float32")
        return cv2.addWeighted(image, self.brightness_factor, image, 0, 0).reshape(image.shape)


class AdjustContrast(ImageTransform):
    """Scale the contrast of an RGB image: 0 gives its mean grey, and 1 changes nothing.

    Example:
        >>> vision.AdjustContrast(2)(np.uint8([[[90] * 3, [110] * 3]])).tolist()
        [[[80, 80, 80], [120, 120, 120]]]
    """

    def __init__(self, contrast_factor: float) -> None:
        self.contrast_factor = _factor("contrast_factor", contrast_factor)

    def apply(self, value: Any) -> Image:
        return adjustments.contrast(as_image(value), self.contrast_factor)


class AdjustSaturation(ImageTransform):
    """Scale the saturation of an RGB image: 0 gives grey, and 1 changes nothing.

    Example:
        >>> vision.AdjustSaturation(0)(np.uint8([[[255, 0, 0]]])).tolist()
        [[[76, 76, 76]]]
    """

    def __init__(self, saturation_factor: float) -> None:
        self.saturation_factor = _factor("saturation_factor", saturation_factor)

    def apply(self, value: Any) -> Image:
        return adjustments.saturation(as_image(value), self.saturation_factor)


class AdjustSharpness(ImageTransform):
    """Scale the sharpness: 0 blurs, and 1 changes nothing. A PIL image becomes an array.

    Example:
        >>> vision.AdjustSharpness(0)(np.diag(np.uint8([0, 130, 0]))).tolist()
        [[0, 0, 0], [0, 50, 0], [0, 0, 0]]
    """

    def __init__(self, sharpness_factor: float) -> None:
        self.sharpness_factor = _factor("sharpness_factor", sharpness_factor)

    def apply(self, value: Any) -> Array:
        return adjustments.sharpness(image_array(value), self.sharpness_factor)


def _factor(name: str, value: Any) -> float:
    return checks.number(name, value, 0, _MAX_FACTOR)
