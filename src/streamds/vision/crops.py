"""Crops of a fixed size."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamds.core import checks
from streamds.core.cells import Array
from streamds.core.errors import InputError
from streamds.core.randomness import ChunkRandom, draws
from streamds.vision import arguments
from streamds.vision.arguments import Padding
from streamds.vision.enums import Border
from streamds.vision.image import (
    Box,
    Image,
    ImageTransform,
    as_image,
    crop,
    image_array,
    is_pil,
    pad,
    size_of,
)
from streamds.vision.joint import JointTransform

_BLACK = (0, 0, 0)


class CenterCrop(ImageTransform):
    """Cut out the middle, as a square or as (height, width). A smaller image is padded with 0.

    Example:
        >>> vision.CenterCrop(2)(np.arange(16).reshape(4, 4)).tolist()
        [[5, 6], [9, 10]]
    """

    has_stacked_form = True

    def __init__(self, size: int | Sequence[int]) -> None:
        self.size = arguments.height_and_width(size)

    def apply(self, value: Any) -> Image:
        image = as_image(value)
        extra_rows, extra_columns = np.subtract(size_of(image), self.size).tolist()
        if is_pil(image):  # Pillow pads by itself. An odd margin is split as ported code expects.
            return crop(image, Box(round(extra_rows / 2), round(extra_columns / 2), *self.size))
        rows, columns = max(-extra_rows, 0), max(-extra_columns, 0)
        padding = Padding((columns + 1) // 2, (rows + 1) // 2, columns // 2, rows // 2)
        box = Box(max(extra_rows, 0) // 2, max(extra_columns, 0) // 2, *self.size)
        return crop(pad(image, padding, Border.CONSTANT, _BLACK), box)

    def apply_stacked(self, rows: Array, random: ChunkRandom) -> Array:
        if image_array(rows[0]).ndim == 2:
            return self.apply(rows[..., np.newaxis])[..., 0]
        return self.apply(rows)


class RandomCrop(JointTransform[tuple[Padding, Box]]):
    """Cut out a square or (height, width) at a random place. Several columns get the same crop.

    Args:
        padding: Added first: one int, (left and right, top and bottom), or
            (left, top, right, bottom).
        pad_if_needed: Pad an image that is still too small, which is otherwise an error.
        fill_value: A grey level or (red, green, blue), for ``Border.CONSTANT``.

    Example:
        >>> vision.RandomCrop(32, padding=4)(np.zeros((32, 32, 3), np.uint8)).shape
        (32, 32, 3)
    """

    def __init__(
        self,
        size: int | Sequence[int],
        padding: int | Sequence[int] | None = None,
        pad_if_needed: bool = False,
        fill_value: int | Sequence[int] = 0,
        padding_mode: Border = Border.CONSTANT,
    ) -> None:
        self.size = arguments.height_and_width(size)
        self.padding = Padding() if padding is None else arguments.padding(padding)
        self.pad_if_needed = checks.flag("pad_if_needed", pad_if_needed)
        self.fill_value = arguments.fill_value(fill_value)
        self.padding_mode = checks.member("padding_mode", padding_mode, Border)

    def choose(self, height: int, width: int) -> tuple[Padding, Box]:
        left, top, right, bottom = self.padding
        spare_rows = top + height + bottom - self.size[0]
        spare_columns = left + width + right - self.size[1]
        if min(spare_rows, spare_columns) < 0 and not self.pad_if_needed:
            raise InputError(
                f"cannot crop {self.size} from an image of {(height, width)}; "
                "resize it first, or pass pad_if_needed=True"
            )
        # What is missing goes on both sides, so that the image may land anywhere in the crop.
        rows, columns = max(-spare_rows, 0), max(-spare_columns, 0)
        padding = Padding(left + columns, top + rows, right + columns, bottom + rows)
        random = draws()
        corner = random.below(abs(spare_rows) + 1), random.below(abs(spare_columns) + 1)
        return padding, Box(*corner, *self.size)

    def apply_choice(self, image: Image, choice: tuple[Padding, Box]) -> Image:
        padding, box = choice
        return crop(pad(image, padding, self.padding_mode, self.fill_value), box)
