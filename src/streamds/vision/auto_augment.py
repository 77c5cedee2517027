"""AutoAugment, RandAugment and TrivialAugmentWide, which draw from the same operations."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamds.core import checks
from streamds.core.cells import Array
from streamds.core.randomness import draws
from streamds.vision import adjustments, arguments, warps
from streamds.vision.auto_augment_policies import SUBPOLICIES, AutoAugmentPolicy
from streamds.vision.base import ImageTransform
from streamds.vision.enums import Inter
from streamds.vision.image import single_image, size_of

_POLICY_MAGNITUDES = 10
# The operations that RandAugment and TrivialAugmentWide draw from. Seeded draws rest on the order.
_DRAWN = (
    *("Identity", "ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate", "Brightness"),
    *("Color", "Contrast", "Sharpness", "Posterize", "Solarize", "AutoContrast", "Equalize"),
)


class _Reach(NamedTuple):
    """How far each kind of operation goes at full strength."""

    shear: float  # In radians.
    across: float  # In pixels.
    down: float
    degrees: float
    factor: float  # On either side of 1.
    dropped_bits: int


class _Augment(ImageTransform):
    is_random = True
    moves_pixels = True

    def __init__(self, interpolation: Inter, fill_value: int | Sequence[int]) -> None:
        self.interpolation = warps.checked_interpolation("interpolation", interpolation)
        self.fill_value = arguments.fill_value(fill_value)

    def _operate(self, image: Array, name: str, amount: float, reach: _Reach) -> Array:
        """Apply one operation. `amount` is from -1 to 1, and its sign is the direction."""
        strength = abs(amount)
        shear, factor = math.degrees(reach.shear * amount), 1 + reach.factor * amount

        def move(motion: warps.Motion) -> Array:
            return warps.move(image, motion, self.interpolation, self.fill_value)

        operations: dict[str, Callable[[], Array]] = {
            "Identity": lambda: image,
            "ShearX": lambda: move(warps.Motion(shear=(shear, 0))),
            "ShearY": lambda: move(warps.Motion(shear=(0, shear))),
            "TranslateX": lambda: move(warps.Motion(shift=(int(reach.across * amount), 0))),
            "TranslateY": lambda: move(warps.Motion(shift=(0, int(reach.down * amount)))),
            "Rotate": lambda: move(warps.Motion(angle=reach.degrees * amount)),
            "Brightness": lambda: adjustments.brightness(image, factor),
            "Color": lambda: adjustments.saturation(image, factor),
            "Contrast": lambda: adjustments.contrast(image, factor),
            "Sharpness": lambda: adjustments.sharpness(image, factor),
            "Posterize": lambda: adjustments.posterize(
                image, 8 - round(reach.dropped_bits * strength)
            ),
            "Solarize": lambda: adjustments.solarize(image, 255 * (1 - strength)),
            "AutoContrast": lambda: adjustments.auto_contrast(image),
            "Equalize": lambda: adjustments.equalize(image),
            "Invert": lambda: adjustments.invert(image),
        }
        return operations[name]()


class AutoAugment(_Augment):
    """Apply one of the 25 pairs of operations that AutoAugment learned, to a uint8 RGB image.

    Each operation of the pair has its own probability and strength. A PIL image becomes an array.

    Args:
        policy: The data set that the pairs were learned on.
        interpolation, fill_value: For the operations that shear, shift and turn.

    Example:
        >>> vision.AutoAugment()(vision.Decode()(jpeg_bytes)).shape
        (48, 64, 3)
    """

    def __init__(
        self,
        policy: AutoAugmentPolicy = AutoAugmentPolicy.IMAGENET,
        interpolation: Inter = Inter.NEAREST,
        fill_value: int | Sequence[int] = 0,
    ) -> None:
        self.policy = checks.member("policy", policy, AutoAugmentPolicy)
        super().__init__(interpolation, fill_value)

    def apply(self, value: Any) -> Array:
        image, random = single_image(value, (3,), uint8=True), draws()
        subpolicies, reach = SUBPOLICIES[self.policy], _usual_reach(image)
        for name, probability, magnitude in subpolicies[random.below(len(subpolicies))]:
            if random.chance(probability):
                amount = _either_way(magnitude / (_POLICY_MAGNITUDES - 1))
                image = self._operate(image, name, amount, reach)
        return np.ascontiguousarray(image)


class RandAugment(_Augment):
    """Apply `num_ops` operations, each drawn from the 14 of RandAugment, to a uint8 RGB image.

    Args:
        magnitude: How strong they are, from 0 to ``num_magnitude_bins - 1``.
        interpolation, fill_value: For the operations that shear, shift and turn.

    Example:
        >>> vision.RandAugment()(vision.Decode()(jpeg_bytes)).shape
        (48, 64, 3)
    """

    def __init__(
        self,
        num_ops: int = 2,
        magnitude: int = 9,
        num_magnitude_bins: int = 31,
        interpolation: Inter = Inter.NEAREST,
        fill_value: int | Sequence[int] = 0,
    ) -> None:
        self.num_ops = checks.integer("num_ops", num_ops, 0)
        self.num_magnitude_bins = checks.integer("num_magnitude_bins", num_magnitude_bins, 2)
        self.magnitude = checks.integer("magnitude", magnitude, 0, self.num_magnitude_bins - 1)
        super().__init__(interpolation, fill_value)

    def apply(self, value: Any) -> Array:
        image, random = single_image(value, (3,), uint8=True), draws()
        strength, reach = self.magnitude / (self.num_magnitude_bins - 1), _usual_reach(image)
        for _ in range(self.num_ops):
            amount = _either_way(strength)
            image = self._operate(image, _DRAWN[random.below(len(_DRAWN))], amount, reach)
        return np.ascontiguousarray(image)


class TrivialAugmentWide(_Augment):
    """Apply one of 14 operations, at a random strength, to a uint8 RGB image.

    The operations are those of `RandAugment`, with wider ranges. A PIL image becomes an array.

    Args:
        num_magnitude_bins: How many strengths there are to draw from.
        interpolation, fill_value: For the operations that shear, shift and turn.

    Example:
        >>> vision.TrivialAugmentWide()(vision.Decode()(jpeg_bytes)).shape
        (48, 64, 3)
    """

    _REACH = _Reach(0.99, 32, 32, 135, 0.99, 6)

    def __init__(
        self,
        num_magnitude_bins: int = 31,
        interpolation: Inter = Inter.NEAREST,
        fill_value: int | Sequence[int] = 0,
    ) -> None:
        self.num_magnitude_bins = checks.integer("num_magnitude_bins", num_magnitude_bins, 2, 2**24)
        super().__init__(interpolation, fill_value)

    def apply(self, value: Any) -> Array:
        image, random = single_image(value, (3,), uint8=True), draws()
        name = _DRAWN[random.below(len(_DRAWN))]
        strength = random.below(self.num_magnitude_bins) / (self.num_magnitude_bins - 1)
        return np.ascontiguousarray(self._operate(image, name, _either_way(strength), self._REACH))


def _usual_reach(image: Array) -> _Reach:
    height, width = size_of(image)
    return _Reach(0.3, 150 / 331 * width, 150 / 331 * height, 30, 0.9, 4)


def _either_way(strength: float) -> float:
    return -strength if draws().chance(0.5) else strength
