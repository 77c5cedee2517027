"""The PIL transforms of MindSpore 1.x. Those not defined here are those of `streamds.vision`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from streamds.core import checks
from streamds.core.absent import explain_absence
from streamds.core.cells import to_dtype
from streamds.core.randomness import draws
from streamds.vision import absent, conversions, decode, erasing, normalization
from streamds.vision.affine import RandomAffine, RandomRotation
from streamds.vision.color import (
    Grayscale,
    RandomColor,
    RandomColorAdjust,
    RandomGrayscale,
    RandomSharpness,
)
from streamds.vision.conversions import ToPIL
from streamds.vision.crops import CenterCrop, FiveCrop, Pad, RandomCrop
from streamds.vision.enums import Border, Inter
from streamds.vision.erasing import RandomErasing
from streamds.vision.flips import RandomHorizontalFlip, RandomVerticalFlip
from streamds.vision.normalization import HWC2CHW, ToTensor
from streamds.vision.perspective import RandomPerspective
from streamds.vision.resize import Resize
from streamds.vision.resized_crops import RandomResizedCrop
from streamds.vision.tones import AutoContrast, Equalize, Invert

__all__ = [
    "HWC2CHW",
    "AutoContrast",
    "Border",
    "CenterCrop",
    "Cutout",
    "Decode",
    "Equalize",
    "FiveCrop",
    "Grayscale",
    "Inter",
    "Invert",
    "Normalize",
    "Pad",
    "RandomAffine",
    "RandomColor",
    "RandomColorAdjust",
    "RandomCrop",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomPerspective",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomSharpness",
    "RandomVerticalFlip",
    "Resize",
    "ToPIL",
    "ToTensor",
    "ToType",
]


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


if not TYPE_CHECKING:
    __getattr__ = explain_absence(__name__, absent.PY_TRANSFORMS)
