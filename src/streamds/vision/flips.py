"""Mirror images."""

from typing import Any

import numpy as np

from streamds.core import checks
from streamds.core.cells import Array
from streamds.core.randomness import ChunkRandom, draws
from streamds.transforms.base import as_result
from streamds.vision.image import Image, ImageTransform, as_image, flip_horizontally, image_array


class RandomHorizontalFlip(ImageTransform):
    """Mirror left and right with probability `prob`. Several columns are flipped together.

    Example:
        >>> vision.RandomHorizontalFlip(1.0)(np.array([[1, 2, 3]])).tolist()
        [[3, 2, 1]]
    """

    has_stacked_form = True

    def __init__(self, prob: float = 0.5) -> None:
        self.prob = checks.number("prob", prob, 0, 1)

    def apply(self, value: Any) -> Image:
        return self(value)

    def __call__(self, *values: Any) -> Any:
        images = tuple(map(as_image, values))
        if draws().chance(self.prob):
            images = tuple(map(flip_horizontally, images))
        return as_result(images)

    def apply_stacked(self, rows: Array, random: ChunkRandom) -> Array:
        chosen = random.chance(self.prob)
        flipped = rows.copy()
        flipped[chosen] = np.flip(rows[chosen], -1 if image_array(rows[0]).ndim == 2 else -2)
        return flipped
