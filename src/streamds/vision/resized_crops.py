"""Crops that are resized to a fixed size."""

import math
from collections.abc import Sequence
from typing import Any

from streamds.core import checks
from streamds.core.cells import Array
from streamds.core.randomness import draws
from streamds.transforms.base import as_result
from streamds.vision import arguments
from streamds.vision.base import (
    ImageTransform,
    MultiImageTransform,
    RandomRegionTransform,
    common_size,
)
from streamds.vision.enums import Inter
from streamds.vision.geometry import Box, crop_and_resize, inside
from streamds.vision.image import Image, image_array, image_for, size_of
from streamds.vision.partial_decoding import Decoder, decode_resized_crop


class ResizedCrop(ImageTransform):
    """Cut out a box and resize it to a square or to (height, width).

    Example:
        >>> vision.ResizedCrop(0, 0, 32, 48, (8, 12))(np.zeros((48, 64, 3), np.uint8)).shape
        (8, 12, 3)
    """

    is_geometric = True
    sees_whole_clips = True

    def __init__(
        self,
        top: int,
        left: int,
        height: int,
        width: int,
        size: int | Sequence[int],
        interpolation: Inter = Inter.BILINEAR,
    ) -> None:
        self.top = checks.integer("top", top, 0)
        self.left = checks.integer("left", left, 0)
        self.height = checks.integer("height", height, 1)
        self.width = checks.integer("width", width, 1)
        self.size = arguments.height_and_width(size)
        self.interpolation = arguments.interpolation(
            "interpolation", interpolation, but_not=[Inter.ANTIALIAS]
        )

    def apply(self, value: Any) -> Array:
        image = image_array(value)
        return crop_and_resize(image, self.choose(*size_of(image)), self.size, self.interpolation)

    def choose(self, height: int, width: int) -> Box:
        return inside((height, width), Box(self.top, self.left, self.height, self.width))

    def matrix(self, image: Image, result: Image) -> Array:
        return self.choose(*size_of(image)).matrix_to(self.size)


class RandomResizedCrop(RandomRegionTransform[Box]):
    """Cut out a random box and resize it to `size`. Several columns get the same box.

    They are all resized as images, which would blend a mask's values. For a mask, use `Joint`.

    Args:
        scale: The range of the box's share of the image's area.
        ratio: The range of its width over its height.
        max_attempts: How many boxes to draw before settling for a central one.

    Example:
        >>> vision.RandomResizedCrop(16)(np.zeros((48, 64, 3), np.uint8)).shape
        (16, 16, 3)
    """

    def __init__(
        self,
        size: int | Sequence[int],
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: Inter = Inter.BILINEAR,
        max_attempts: int = 10,
    ) -> None:
        self.size = arguments.height_and_width(size)
        self.scale = arguments.positive_interval("scale", scale, may_start_at_zero=True)
        self.ratio = arguments.positive_interval("ratio", ratio, may_start_at_zero=False)
        self.interpolation = checks.member("interpolation", interpolation, Inter)
        self.max_attempts = checks.integer("max_attempts", max_attempts, 1)

    def choose(self, height: int, width: int) -> Box:
        random = draws()
        narrowest, widest = self.ratio
        for _ in range(self.max_attempts):
            area = height * width * random.uniform(*self.scale)
            ratio = narrowest * (widest / narrowest) ** random.uniform()
            rows, columns = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
            if 0 < rows <= height and 0 < columns <= width:
                top, left = random.below(height - rows + 1), random.below(width - columns + 1)
                return Box(top, left, rows, columns)
        rows = max(min(height, round(width / narrowest)), 1)
        columns = max(min(width, round(height * widest)), 1)
        return Box((height - rows + 1) // 2, (width - columns + 1) // 2, rows, columns)

    def apply_choice(self, image: Image, choice: Box) -> Image:
        return crop_and_resize(
            image_for(self.interpolation, image), choice, self.size, self.interpolation
        )

    def matrix(self, image: Image, result: Image) -> Array:
        return self.choose(*size_of(image)).matrix_to(self.size)


class RandomCropDecodeResize(MultiImageTransform, Decoder):
    """`Decode` then `RandomResizedCrop`, with the same pixels, decoding little but the box.

    A map makes this of those two by itself, where they are neighbours.

    Args:
        apply_exif, scaled_decode: As for `Decode`.

    Example:
        >>> vision.RandomCropDecodeResize(16)(jpeg_bytes).shape
        (16, 16, 3)
    """

    is_random = True
    moves_pixels = True

    def __init__(
        self,
        size: int | Sequence[int],
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: Inter = Inter.BILINEAR,
        max_attempts: int = 10,
        *,
        apply_exif: bool = False,
        scaled_decode: bool = False,
    ) -> None:
        self._crop = crop = RandomResizedCrop(size, scale, ratio, interpolation, max_attempts)
        self.size, self.scale, self.ratio = crop.size, crop.scale, crop.ratio
        self.interpolation, self.max_attempts = crop.interpolation, crop.max_attempts
        self.apply_exif = checks.flag("apply_exif", apply_exif)
        self.scaled_decode = checks.flag("scaled_decode", scaled_decode)

    def __call__(self, *values: Any) -> Any:
        images = list(map(self._open, values))
        box = self._crop.choose(*common_size([(image.height, image.width) for image in images]))
        how = self.size, self.interpolation, self.scaled_decode
        return as_result(tuple(decode_resized_crop(image, box, *how) for image in images))
