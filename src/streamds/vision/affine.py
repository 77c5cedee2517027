"""Random rotations and affine maps."""

from collections.abc import Sequence
from typing import Any

from streamds.core import checks
from streamds.core.cells import Array
from streamds.core.errors import InputError
from streamds.core.randomness import draws
from streamds.vision import arguments, warps
from streamds.vision.base import ImageTransform
from streamds.vision.enums import Inter
from streamds.vision.image import Image, image_for, is_pil, size_of


class RandomRotation(ImageTransform):
    """Turn counter-clockwise by a random angle.

    Args:
        degrees: (min, max), or one number for (-degrees, degrees).
        resample: ``Inter.ANTIALIAS`` serves only for right angles on a PIL image, and
            ``Inter.PILCUBIC`` is an error once it meets an image.
        expand: Enlarge the result to hold the whole image, as if it turned about its middle.
        center: The (x, y) to turn about. By default, the middle.
        fill_value: A grey level or (red, green, blue), for what the image does not cover.

    Example:
        >>> vision.RandomRotation((90, 90), expand=True)(np.array([[1, 2, 3]], np.uint8)).tolist()
        [[3], [2], [1]]
    """

    is_random = True
    is_geometric = True

    def __init__(
        self,
        degrees: float | Sequence[float],
        resample: Inter = Inter.NEAREST,
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill_value: int | Sequence[int] = 0,
    ) -> None:
        self.degrees = arguments.spread("degrees", degrees)
        self.resample = checks.member("resample", resample, Inter)
        self.expand = checks.flag("expand", expand)
        self.center = None if center is None else _point("center", center)
        self.fill_value = arguments.fill_value(fill_value)

    def apply(self, value: Any) -> Image:
        image, angle = image_for(self.resample, value), draws().uniform(*self.degrees)
        return warps.rotate(image, angle, self.resample, self.fill_value, self.center, self.expand)

    def matrix(self, image: Image, result: Image) -> Array:
        angle = draws().uniform(*self.degrees)
        return warps.rotation_matrix(image, result, angle, self.center, self.expand)


class RandomAffine(ImageTransform):
    """Turn clockwise, scale, shear and shift by random amounts, about the middle.

    Args:
        degrees: (min, max), or one number for (-degrees, degrees).
        translate: (x_min, x_max, y_min, y_max), as shares of the width and the height. Two numbers
            are (x_min, x_max) for an array, but for a PIL image they are the furthest shifts
            either way in x and in y.
        scale: (min, max).
        shear: In degrees: (x_min, x_max, y_min, y_max), (x_min, x_max), or one number for
            (-shear, shear) in x.
        fill_value: A grey level or (red, green, blue), for what the image does not cover.

    Example:
        >>> vision.RandomAffine(0, (0.25, 0.25))(np.array([[1, 2, 3, 4]], np.uint8)).tolist()
        [[0, 1, 2, 3]]
    """

    is_random = True
    is_geometric = True

    def __init__(
        self,
        degrees: float | Sequence[float],
        translate: Sequence[float] | None = None,
        scale: Sequence[float] | None = None,
        shear: float | Sequence[float] | None = None,
        resample: Inter = Inter.NEAREST,
        fill_value: int | Sequence[int] = 0,
    ) -> None:
        self.degrees = arguments.spread("degrees", degrees)
        self.translate = _translate((0, 0) if translate is None else translate)
        self.scale = arguments.positive_interval(
            "scale", (1, 1) if scale is None else scale, may_start_at_zero=True
        )
        self.shear = _shear((0, 0) if shear is None else shear)
        self.resample = warps.checked_interpolation("resample", resample)
        self.fill_value = arguments.fill_value(fill_value)

    def apply(self, value: Any) -> Image:
        image = image_for(self.resample, value)
        return warps.move(image, self._motion(image), self.resample, self.fill_value)

    def matrix(self, image: Image, result: Image) -> Array:
        return warps.motion_matrix(image, self._motion(image))

    def _motion(self, image: Image) -> warps.Motion:
        random = draws()
        return warps.Motion(
            angle=random.uniform(*self.degrees),
            shift=self._shift(image),
            scale=random.uniform(*self.scale),
            shear=(random.uniform(*self.shear[:2]), random.uniform(*self.shear[2:])),
        )

    def _shift(self, image: Image) -> warps.Point:
        first, second, *vertical = self.translate
        if is_pil(image) and not vertical:
            across, down = (-first, first), [-second, second]
        elif first <= second:
            across, down = (first, second), vertical or [0, 0]
        else:
            raise InputError(
                f"for an array, translate={self.translate} is (x_min, x_max) and is out of order; "
                f"to shift either way in x and in y, pass {(-first, first, -second, second)}"
            )
        height, width = size_of(image)
        x, y = width * draws().uniform(*across), height * draws().uniform(*down)
        return (round(x), round(y)) if is_pil(image) else (x, y)


def _point(name: str, value: Any) -> warps.Point:
    x, y = arguments.items(name, value, "(x, y)", 2)
    return checks.number(name, x), checks.number(name, y)


def _translate(value: Any) -> tuple[float, ...]:
    given = arguments.items("translate", value, "2 or 4 numbers", 2, 4)
    shares = tuple(checks.number("translate", share, -1, 1) for share in given)
    if len(shares) == 4:
        arguments.interval("translate", shares[:2])
        arguments.interval("translate", shares[2:])
    return shares


def _shear(value: Any) -> tuple[float, ...]:
    if not isinstance(value, list | tuple):
        reach = checks.positive("shear", value)
        return -reach, reach, 0.0, 0.0
    given = arguments.items("shear", value, "a number, or 2 or 4 of them", 2, 4)
    return arguments.interval("shear", given[:2]) + arguments.interval("shear", given[2:] or (0, 0))
