"""Random changes of colour and sharpness, and taking colour away."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamds.core import checks
from streamds.core.randomness import draws
from streamds.vision import adjustments, arguments
from streamds.vision.base import ImageTransform
from streamds.vision.image import Image, as_image, contiguous, is_pil


class RandomColorAdjust(ImageTransform):
    """Change brightness, contrast, saturation and hue by random amounts, in a random order.

    Args:
        brightness, contrast, saturation: (min, max) of a factor, or one number x for
            (1 - x, 1 + x), which stops at 0.
        hue: (min, max) of a turn of the colour circle, from -0.5 to 0.5, or one number x for
            (-x, x). It needs a uint8 or PIL image.

    Example:
        >>> vision.RandomColorAdjust(brightness=(2, 2))(np.uint8([[[10, 20, 200]]])).tolist()
        [[[20, 40, 255]]]
    """

    is_random = True

    def __init__(
        self,
        brightness: float | Sequence[float] = (1, 1),
        contrast: float | Sequence[float] = (1, 1),
        saturation: float | Sequence[float] = (1, 1),
        hue: float | Sequence[float] = (0, 0),
    ) -> None:
        self.brightness = arguments.spread("brightness", brightness, middle=1, low=0)
        self.contrast = arguments.spread("contrast", contrast, middle=1, low=0)
        self.saturation = arguments.spread("saturation", saturation, middle=1, low=0)
        self.hue = arguments.spread("hue", hue, low=-0.5, high=0.5)

    def apply(self, value: Any) -> Image:
        image, random = as_image(value), draws()
        changes = [
            (adjustments.brightness, self.brightness, 1),
            (adjustments.contrast, self.contrast, 1),
            (adjustments.saturation, self.saturation, 1),
            (adjustments.hue, self.hue, 0),
        ]
        for adjust, amounts, neutral in sorted(changes, key=lambda _: random.uniform()):
            if amounts != (neutral, neutral):
                image = adjust(image, random.uniform(*amounts))
        return contiguous(image)


class RandomColor(ImageTransform):
    """Scale the saturation by a factor from `degrees`: 0 gives grey, and 1 changes nothing.

    Example:
        >>> vision.RandomColor((0, 0))(np.uint8([[[255, 0, 0]]])).tolist()
        [[[76, 76, 76]]]
    """

    is_random = True

    def __init__(self, degrees: Sequence[float] = (0.1, 1.9)) -> None:
        self.degrees = arguments.interval("degrees", degrees, 0)

    def apply(self, value: Any) -> Image:
        return adjustments.saturation(as_image(value), draws().uniform(*self.degrees))


class RandomSharpness(ImageTransform):
    """Scale the sharpness by a factor from `degrees`: 0 blurs, and 1 changes nothing.

    Example:
        >>> vision.RandomSharpness((0, 0))(np.diag(np.uint8([0, 130, 0]))).tolist()
        [[0, 0, 0], [0, 50, 0], [0, 0, 0]]
    """

    is_random = True

    def __init__(self, degrees: Sequence[float] = (0.1, 1.9)) -> None:
        self.degrees = arguments.interval("degrees", degrees, 0)

    def apply(self, value: Any) -> Image:
        return adjustments.sharpness(as_image(value), draws().uniform(*self.degrees))


class Grayscale(ImageTransform):
    """Make an image grey, with 1 channel or with 3 equal ones. An array keeps its three axes.

    Example:
        >>> vision.Grayscale()(vision.Decode(to_pil=True)(jpeg_bytes)).mode
        'L'
    """

    def __init__(self, num_output_channels: int = 1) -> None:
        if not checks.is_integer(num_output_channels):
            raise checks.wrong_type("num_output_channels", "1 or 3", num_output_channels)
        if num_output_channels not in (1, 3):
            raise checks.wrong_value("num_output_channels", "1 or 3", num_output_channels)
        self.num_output_channels = int(num_output_channels)

    def apply(self, value: Any) -> Image:
        return _grey(as_image(value), self.num_output_channels)


class RandomGrayscale(ImageTransform):
    """Make an image grey with probability `prob`. A colour image keeps 3 channels.

    Example:
        >>> red = vision.ToPIL()(np.uint8([[[255, 0, 0]]]))
        >>> vision.RandomGrayscale(1.0)(red).getpixel((0, 0))
        (76, 76, 76)
    """

    is_random = True

    def __init__(self, prob: float = 0.1) -> None:
        self.prob = checks.number("prob", prob, 0, 1)

    def apply(self, value: Any) -> Image:
        image = as_image(value)
        is_grey = image.mode == "L" if is_pil(image) else image.shape[2:] in ((), (1,))
        return _grey(image, 3) if draws().chance(self.prob) and not is_grey else contiguous(image)


def _grey(image: Image, channels: int) -> Image:
    if is_pil(image):
        return image.convert("L") if channels == 1 else image.convert("L").convert("RGB")
    plane = image if image.shape[2:] in ((), (1,)) else adjustments.grey(image)
    return np.atleast_3d(plane).repeat(channels, axis=2)
