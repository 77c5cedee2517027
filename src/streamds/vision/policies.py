"""Transforms that draw which other transforms to apply."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from streamds.core import checks
from streamds.core.callables import is_async
from streamds.core.cells import Array
from streamds.core.randomness import draws
from streamds.transforms.base import Step, as_arguments, as_result
from streamds.transforms.compose import checked_steps
from streamds.vision import adjustments, arguments, warps
from streamds.vision.base import ImageTransform, MultiImageTransform
from streamds.vision.enums import Inter
from streamds.vision.image import contiguous, is_pil, single_image


class RandomSelectSubpolicy(MultiImageTransform):
    """Draw one list from `policy`, and apply each of its (transform, probability) pairs in order.

    A PIL image becomes an array first.

    Example:
        >>> policy = [[(vision.Invert(), 1.0), (vision.Equalize(), 0.0)], [(vision.Invert(), 1.0)]]
        >>> vision.RandomSelectSubpolicy(policy)(np.uint8([[0, 55]])).tolist()
        [[255, 200]]
    """

    is_random = True

    def __init__(self, policy: Sequence[Sequence[tuple[Step, float]]]) -> None:
        self.policy = [
            [_weighted_step(pair) for pair in _not_empty("each list in policy", subpolicy)]
            for subpolicy in _not_empty("policy", policy)
        ]

    def __call__(self, *values: Any) -> Any:
        values = tuple(np.array(value) if is_pil(value) else contiguous(value) for value in values)
        for step in self.draw_steps():
            values = as_arguments(step(*values))
        return as_result(values)

    def draw_steps(self) -> Iterator[Step]:
        """The steps for the row in hand. Each is drawn once the one before it has run."""
        random = draws()
        for step, probability in self.policy[random.below(len(self.policy))]:
            if random.chance(probability):
                yield step


class RandAugment(ImageTransform):
    """Apply `num_ops` operations, each drawn from the 14 of RandAugment, to a uint8 RGB image.

    Args:
        magnitude: How strong they are, from 0 to ``num_magnitude_bins - 1``.
        interpolation, fill_value: For the operations that shear, shift and turn.

    Example:
        >>> vision.RandAugment()(vision.Decode()(jpeg_bytes)).shape
        (48, 64, 3)
    """

    is_random = True
    moves_pixels = True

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
        self.interpolation = warps.checked_interpolation("interpolation", interpolation)
        self.fill_value = arguments.fill_value(fill_value)

    def apply(self, value: Any) -> Array:
        image, random = single_image(value, (3,), uint8=True), draws()
        for _ in range(self.num_ops):
            operations = self._operations(image, sign=-1 if random.chance(0.5) else 1)
            image = operations[random.below(len(operations))]()
        return np.ascontiguousarray(image)

    def _operations(self, image: Array, sign: int) -> list[Callable[[], Array]]:
        strength = self.magnitude / (self.num_magnitude_bins - 1)
        amount = sign * strength
        shear, factor = math.degrees(0.3 * amount), 1 + 0.9 * amount
        down, across = (int(150 / 331 * side * amount) for side in image.shape[:2])

        def move(motion: warps.Motion) -> Array:
            return warps.move(image, motion, self.interpolation, self.fill_value)

        return [
            lambda: image,
            lambda: move(warps.Motion(shear=(shear, 0))),
            lambda: move(warps.Motion(shear=(0, shear))),
            lambda: move(warps.Motion(shift=(across, 0))),
            lambda: move(warps.Motion(shift=(0, down))),
            lambda: move(warps.Motion(angle=30 * amount)),
            lambda: adjustments.brightness(image, factor),
            lambda: adjustments.saturation(image, factor),
            lambda: adjustments.contrast(image, factor),
            lambda: adjustments.sharpness(image, factor),
            lambda: adjustments.posterize(image, 8 - round(4 * strength)),
            lambda: adjustments.solarize(image, 255 * (1 - strength)),
            lambda: adjustments.auto_contrast(image),
            lambda: adjustments.equalize(image),
        ]


def _not_empty(name: str, value: Any) -> list[Any]:
    if not checks.sequence(name, value):
        raise checks.wrong_value(name, "a list of one or more items", value)
    return list(value)


def _weighted_step(pair: Any) -> tuple[Step, float]:
    step, probability = arguments.items("each step in policy", pair, "(transform, probability)", 2)
    checked_steps("policy", [step])
    if is_async(step):
        raise checks.wrong_type("policy", "free of async functions", step)
    return step, checks.number("each probability in policy", probability, 0, 1)
