"""Transforms that remap the levels of each channel."""

from collections.abc import Sequence
from typing import Any

from streamds.core import checks
from streamds.core.cells import Array
from streamds.core.randomness import draws
from streamds.vision import adjustments, arguments
from streamds.vision.base import ImageTransform
from streamds.vision.image import Image, as_image, image_array


class AutoContrast(ImageTransform):
    """Stretch each channel so that its darkest level is 0 and its brightest 255.

    Args:
        cutoff: The percentage of samples, at each end, to leave out in finding those levels.
            For an array, it is rounded down to a whole number.
        ignore: A level or several, such as the background's, to leave out as well.

    Example:
        >>> vision.AutoContrast()(np.uint8([[10, 11, 15]])).tolist()
        [[0, 51, 255]]
    """

    def __init__(self, cutoff: float = 0.0, ignore: int | Sequence[int] | None = None) -> None:
        self.cutoff = checks.number("cutoff", cutoff, 0, 50)
        if self.cutoff == 50:
            raise checks.wrong_value("cutoff", "less than 50", cutoff)
        ignore = [] if ignore is None else ignore
        levels = ignore if isinstance(ignore, list | tuple) else [ignore]
        self.ignore = [checks.integer("ignore", level, 0, 255) for level in levels]

    def apply(self, value: Any) -> Image:
        return adjustments.auto_contrast(as_image(value), self.cutoff, self.ignore)


class Equalize(ImageTransform):
    """Flatten the histogram of each channel.

    Example:
        >>> vision.Equalize()(np.uint8([[10, 11, 12, 200]])).tolist()
        [[0, 85, 170, 255]]
    """

    def apply(self, value: Any) -> Image:
        return adjustments.equalize(as_image(value))


class Invert(ImageTransform):
    """``255 - image``, whatever the image's type.

    Example:
        >>> vision.Invert()(np.uint8([[[0, 55, 255]]])).tolist()
        [[[255, 200, 0]]]
    """

    def apply(self, value: Any) -> Image:
        return adjustments.invert(as_image(value))


class RandomPosterize(ImageTransform):
    """Keep only the highest bits of each sample. `bits` is how many: an int or (min, max).

    Example:
        >>> vision.RandomPosterize(2)(np.uint8([[63, 64, 255]])).tolist()
        [[0, 64, 192]]
    """

    is_random = True

    def __init__(self, bits: int | Sequence[int] = (8, 8)) -> None:
        both = (bits, bits) if checks.is_integer(bits) else bits
        self.bits = arguments.integer_interval("bits", both, 1, 8)

    def apply(self, value: Any) -> Array:
        return adjustments.posterize(image_array(value), _draw_between(*self.bits))


class RandomSolarize(ImageTransform):
    """Invert the samples between two levels drawn from `threshold`, which is (min, max).

    If the two are equal, it inverts the samples from that level up.

    Example:
        >>> vision.RandomSolarize((200, 200))(np.uint8([[199, 200, 255]])).tolist()
        [[199, 55, 0]]
    """

    is_random = True

    def __init__(self, threshold: Sequence[int] = (0, 255)) -> None:
        self.threshold = arguments.integer_interval("threshold", threshold, 0, 255)

    def apply(self, value: Any) -> Array:
        levels = {_draw_between(*self.threshold), _draw_between(*self.threshold)}
        return adjustments.solarize(image_array(value), *sorted(levels))


def _draw_between(low: int, high: int) -> int:
    return low + draws().below(high - low + 1)
