"""Crops of a fixed size, and padding."""

from collections.abc import Sequence
from typing import Any

from streamds.core import checks
from streamds.core.cells import Array
from streamds.core.errors import InputError
from streamds.core.randomness import ChunkRandom, draws
from streamds.vision import arguments, matrices
from streamds.vision.arguments import Padding
from streamds.vision.base import (
    FramewiseTransform,
    ImageTransform,
    RandomRegionTransform,
    as_frames,
    is_thumbnail,
)
from streamds.vision.enums import Border
from streamds.vision.geometry import Box, crop, crops_at, inside, pad
from streamds.vision.image import (
    Image,
    as_image,
    contiguous,
    image_array,
    is_pil,
    size_of,
)

_BLACK = (0, 0, 0)


class Crop(FramewiseTransform):
    """Cut out a square or (height, width) whose corner is at `coordinates`, which is (top, left).

    Example:
        >>> vision.Crop((1, 2), 2)(np.arange(16).reshape(4, 4)).tolist()
        [[6, 7], [10, 11]]
    """

    def __init__(self, coordinates: Sequence[int], size: int | Sequence[int]) -> None:
        corner = arguments.items("coordinates", coordinates, "(top, left)", 2)
        top, left = (checks.integer("coordinates", each, 0) for each in corner)
        self.coordinates = top, left
        self.size = arguments.height_and_width(size)

    def apply(self, value: Any) -> Array:
        image = image_array(value)
        return crop(image, inside(size_of(image), Box(*self.coordinates, *self.size)))

    def matrix(self, image: Image, result: Image) -> Array:
        top, left = self.coordinates
        return matrices.shift(-left, -top)


class CenterCrop(FramewiseTransform):
    """Cut out the middle, as a square or as (height, width). A smaller image is padded with 0.

    Example:
        >>> vision.CenterCrop(2)(np.arange(16).reshape(4, 4)).tolist()
        [[5, 6], [9, 10]]
    """

    def __init__(self, size: int | Sequence[int]) -> None:
        self.size = arguments.height_and_width(size)

    def apply(self, value: Any) -> Image:
        image = as_image(value)
        if is_pil(image):  # Pillow pads by itself.
            return crop(image, self._middle_of(image))
        height, width = size_of(image)
        rows, columns = max(self.size[0] - height, 0), max(self.size[1] - width, 0)
        padding = Padding((columns + 1) // 2, (rows + 1) // 2, columns // 2, rows // 2)
        return crop(pad(image, padding, Border.CONSTANT, _BLACK), self.box_in(height, width))

    def matrix(self, image: Image, result: Image) -> Array:
        return self._middle_of(image).matrix_to(self.size)

    def _middle_of(self, image: Image) -> Box:
        """An odd margin is split as ported code expects of each kind of image."""
        margins = (side - kept for side, kept in zip(size_of(image), self.size, strict=True))
        top, left = (round(each / 2) if is_pil(image) else each // 2 for each in margins)
        return Box(top, left, *self.size)

    def box_in(self, height: int, width: int) -> Box:
        """What it keeps of an array. Along a side that is too short, that is all and padding."""
        rows, columns = self.size
        return Box(max(height - rows, 0) // 2, max(width - columns, 0) // 2, rows, columns)


class FiveCrop(ImageTransform):
    """Five crops of an image: top left, top right, bottom left, bottom right and middle.

    In a map they are five values, so the next function takes ``*crops``.

    Example:
        >>> crops = vision.FiveCrop(16)(vision.Decode(to_pil=True)(jpeg_bytes))
        >>> np.stack(crops).shape
        (5, 16, 16, 3)
    """

    is_geometric = True

    def __init__(self, size: int | Sequence[int]) -> None:
        self.size = arguments.height_and_width(size)

    def apply(self, value: Any) -> tuple[Image, ...]:
        image = as_image(value)
        height, width = size_of(image)
        inside((height, width), Box(0, 0, *self.size))
        rows, columns = height - self.size[0], width - self.size[1]
        middle = round(rows / 2), round(columns / 2)
        corners = (0, 0), (0, columns), (rows, 0), (rows, columns), middle
        return tuple(crop(image, Box(*corner, *self.size)) for corner in corners)


class RandomCrop(RandomRegionTransform[tuple[Padding, Box]]):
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
        # A whole chunk is padded at once, in memory that no budget counts.
        self.has_stacked_form = is_thumbnail(*self.size) and max(self.padding) <= min(self.size)

    def choose(self, height: int, width: int) -> tuple[Padding, Box]:
        padding, tops, lefts = self._room(height, width)
        random = draws()
        return padding, Box(random.below(tops), random.below(lefts), *self.size)

    def apply_choice(self, image: Image, choice: tuple[Padding, Box]) -> Image:
        padding, box = choice
        return crop(pad(image, padding, self.padding_mode, self.fill_value), box)

    def matrix(self, image: Image, result: Image) -> Array:
        padding, box = self.choose(*size_of(image))
        return matrices.shift(padding.left - box.left, padding.top - box.top)

    def apply_stacked(self, rows: Array, random: ChunkRandom) -> Array:
        def crop_each(frames: Array) -> Array:
            padding, tops, lefts = self._room(*size_of(frames))
            padded = pad(frames, padding, self.padding_mode, self.fill_value)
            return crops_at(padded, random.below(tops), random.below(lefts), self.size)

        return as_frames(crop_each, rows)

    def _room(self, height: int, width: int) -> tuple[Padding, int, int]:
        """The padding, and how many places that leaves for the crop's top and for its left."""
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
        return padding, abs(spare_rows) + 1, abs(spare_columns) + 1


class Pad(FramewiseTransform):
    """Add a border.

    Args:
        padding: One int, (left and right, top and bottom), or (left, top, right, bottom).
        fill_value: A grey level or (red, green, blue), for ``Border.CONSTANT``.

    Example:
        >>> vision.Pad((1, 0), 9)(np.array([[1, 2]])).tolist()
        [[9, 1, 2, 9]]
    """

    def __init__(
        self,
        padding: int | Sequence[int],
        fill_value: int | Sequence[int] = 0,
        padding_mode: Border = Border.CONSTANT,
    ) -> None:
        self.padding = arguments.padding(padding)
        self.fill_value = arguments.fill_value(fill_value)
        self.padding_mode = checks.member("padding_mode", padding_mode, Border)

    def apply(self, value: Any) -> Image:
        return contiguous(pad(as_image(value), self.padding, self.padding_mode, self.fill_value))

    def matrix(self, image: Image, result: Image) -> Array:
        return matrices.shift(self.padding.left, self.padding.top)
