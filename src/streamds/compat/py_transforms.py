"""The Python transforms that had another form in MindSpore 1.x."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamds.core import checks
from streamds.core.cells import Array, to_dtype
from streamds.core.randomness import ChunkRandom, draws
from streamds.transforms.base import Transform, numeric_array
from streamds.transforms.one_hot import one_hot
from streamds.vision import conversions, decode, erasing, normalization

__all__ = ["Cutout", "Decode", "Normalize", "OneHotOp", "ToType"]


class Decode(decode.Decode):
    """Decode an image file's bytes to an RGB PIL image.

    Example:
        >>> vision.py_transforms.Decode()(jpeg_bytes).size
        (64, 48)
    """

    def __init__(self) -> None:
        super().__init__(to_pil=True)


class Normalize(normalization.Normalize):
    """``(image - mean) / std`` on the (C, H, W) result of `ToTensor`, so both are from 0 to 1.

    Example:
        >>> vision.py_transforms.Normalize([0.5, 0.25], [0.5, 0.25])(np.ones((2, 1, 1))).tolist()
        [[[1.0]], [[3.0]]]
    """

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__(mean, std, is_hwc=False)
        checks.number("mean", max(self.mean), 0, 1)
        checks.number("std", max(self.std), 0, 1)


class Cutout(erasing.CutOut):
    """Set squares of a (C, H, W) array to 0. Each has its middle in the image, and an even side.

    Example:
        >>> float(vision.py_transforms.Cutout(2)(np.ones((3, 4, 4))).min())
        0.0
    """

    def __init__(self, length: int, num_patches: int = 1) -> None:
        super().__init__(length, num_patches, is_hwc=False)

    def _span(self, side: int) -> slice:
        middle = draws().below(side + 1)
        return slice(max(middle - self.length // 2, 0), middle + self.length // 2)


class ToType(conversions.ToType):
    """Convert an array to `output_type`.

    Example:
        >>> vision.py_transforms.ToType(output_type=np.int32)(np.array([1.5]))
        array([1], dtype=int32)
    """

    def __init__(self, output_type: Any) -> None:
        self.output_type = to_dtype("output_type", output_type)
        super().__init__(self.output_type)


class OneHotOp(Transform):
    """The older `OneHot`: it adds an axis to labels of any shape, and always gives float64.

    Example:
        >>> transforms.py_transforms.OneHotOp(3)(np.array([1]))
        array([[0., 1., 0.]])
    """

    has_stacked_form = True

    def __init__(self, num_classes: int, smoothing_rate: float = 0.0) -> None:
        self.num_classes = checks.integer("num_classes", num_classes, 1)
        self.smoothing_rate = checks.number("smoothing_rate", smoothing_rate, 0, 1)

    def apply(self, value: Any) -> Array:
        labels = numeric_array(value)
        return one_hot(labels, self.num_classes, self.smoothing_rate, np.dtype(np.float64))

    def apply_stacked(self, rows: Array, random: ChunkRandom) -> Array:
        return self.apply(rows)
