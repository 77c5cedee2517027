"""SlicePatches."""

from enum import IntEnum
from typing import Any

from streamds.core import checks
from streamds.core.cells import Array
from streamds.core.errors import InputError
from streamds.transforms.base import as_result
from streamds.vision.arguments import Padding
from streamds.vision.base import ImageTransform
from streamds.vision.enums import Border
from streamds.vision.geometry import Box, crop, pad
from streamds.vision.image import image_array, size_of


class SliceMode(IntEnum):
    """Whether a side that does not divide into equal patches is padded, or loses the remainder.

    Example:
        >>> vision.SlicePatches(1, 2, vision.SliceMode.DROP)(np.uint8([[1, 2, 3]]))
        (array([[1]], dtype=uint8), array([[2]], dtype=uint8))
    """

    PAD = 0
    DROP = 1


class SlicePatches(ImageTransform):
    """Cut an image into a grid of `num_height` by `num_width` equal patches, row by row.

    In a map each patch is a column, so name that many `output_columns`. A PIL image gives arrays.

    Args:
        slice_mode: Whether to pad the bottom and the right, or to drop what is left over there.
        fill_value: The grey level to pad with.

    Example:
        >>> [patch.tolist() for patch in vision.SlicePatches(1, 2)(np.uint8([[1, 2, 3]]))]
        [[[1, 2]], [[3, 0]]]
    """

    is_geometric = True

    def __init__(
        self,
        num_height: int = 1,
        num_width: int = 1,
        slice_mode: SliceMode = SliceMode.PAD,
        fill_value: int = 0,
    ) -> None:
        self.num_height = checks.integer("num_height", num_height, 1)
        self.num_width = checks.integer("num_width", num_width, 1)
        self.slice_mode = checks.member("slice_mode", slice_mode, SliceMode)
        self.fill_value = checks.integer("fill_value", fill_value, 0, 255)

    def apply(self, value: Any) -> Array | tuple[Array, ...]:
        image = image_array(value)
        height, width = size_of(image)
        if self.num_height > height or self.num_width > width:
            raise InputError(
                f"cannot cut {self.num_height} by {self.num_width} patches from an image of "
                f"{(height, width)}"
            )
        if self.slice_mode is SliceMode.PAD:
            padding = Padding(right=-width % self.num_width, bottom=-height % self.num_height)
            fill = self.fill_value
            image = pad(image, padding, Border.CONSTANT, (fill, fill, fill))
            height, width = size_of(image)
        rows, columns = height // self.num_height, width // self.num_width
        return as_result(
            tuple(
                crop(image, Box(down * rows, across * columns, rows, columns))
                for down in range(self.num_height)
                for across in range(self.num_width)
            )
        )
