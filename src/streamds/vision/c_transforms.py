"""The array transforms of MindSpore 1.x. All but `Decode` are those of `streamds.vision`."""

from typing import TYPE_CHECKING

from streamds.core import checks
from streamds.core.absent import explain_absence
from streamds.core.errors import InputError
from streamds.vision import absent, decode
from streamds.vision.affine import RandomAffine, RandomRotation
from streamds.vision.auto_augment import AutoAugment
from streamds.vision.auto_augment_policies import AutoAugmentPolicy
from streamds.vision.batch_mixing import CutMixBatch, MixUpBatch
from streamds.vision.blur import GaussianBlur
from streamds.vision.color import RandomColor, RandomColorAdjust, RandomSharpness
from streamds.vision.color_conversion import ConvertColor, ConvertMode
from streamds.vision.crops import CenterCrop, Crop, Pad, RandomCrop
from streamds.vision.enums import Border, ImageBatchFormat, Inter
from streamds.vision.erasing import CutOut
from streamds.vision.flips import (
    HorizontalFlip,
    RandomHorizontalFlip,
    RandomVerticalFlip,
    VerticalFlip,
)
from streamds.vision.normalization import HWC2CHW, Normalize, Rescale
from streamds.vision.patches import SliceMode, SlicePatches
from streamds.vision.policies import RandomSelectSubpolicy
from streamds.vision.resize import RandomResize, Resize
from streamds.vision.resized_crops import RandomCropDecodeResize, RandomResizedCrop
from streamds.vision.tones import AutoContrast, Equalize, Invert, RandomPosterize, RandomSolarize

__all__ = [
    "HWC2CHW",
    "AutoAugment",
    "AutoAugmentPolicy",
    "AutoContrast",
    "Border",
    "CenterCrop",
    "ConvertColor",
    "ConvertMode",
    "Crop",
    "CutMixBatch",
    "CutOut",
    "Decode",
    "Equalize",
    "GaussianBlur",
    "HorizontalFlip",
    "ImageBatchFormat",
    "Inter",
    "Invert",
    "MixUpBatch",
    "Normalize",
    "Pad",
    "RandomAffine",
    "RandomColor",
    "RandomColorAdjust",
    "RandomCrop",
    "RandomCropDecodeResize",
    "RandomHorizontalFlip",
    "RandomPosterize",
    "RandomResize",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomSelectSubpolicy",
    "RandomSharpness",
    "RandomSolarize",
    "RandomVerticalFlip",
    "Rescale",
    "Resize",
    "SliceMode",
    "SlicePatches",
    "VerticalFlip",
]


class Decode(decode.Decode):
    """Decode an image file's bytes to an RGB array. `rgb` must be True.

    Example:
        >>> vision.c_transforms.Decode(rgb=True)(jpeg_bytes).shape
        (48, 64, 3)
    """

    def __init__(self, rgb: bool = True) -> None:
        super().__init__()
        self.rgb = checks.flag("rgb", rgb)
        if not rgb:
            raise InputError("rgb must be True; for BGR, follow with lambda x: x[..., ::-1]")


if not TYPE_CHECKING:
    __getattr__ = explain_absence(__name__, absent.C_TRANSFORMS)
