"""Image transforms. Each works in a map, or called directly on an array or a PIL image."""

from typing import TYPE_CHECKING

from streamds.core.absent import explain_absence
from streamds.vision import absent
from streamds.vision.affine import RandomAffine, RandomRotation
from streamds.vision.batch_mixing import CutMixBatch, MixUpBatch
from streamds.vision.blur import GaussianBlur
from streamds.vision.color import (
    Grayscale,
    RandomColor,
    RandomColorAdjust,
    RandomGrayscale,
    RandomSharpness,
)
from streamds.vision.conversions import ToNumpy, ToPIL, ToType
from streamds.vision.crops import CenterCrop, Crop, FiveCrop, Pad, RandomCrop
from streamds.vision.decode import Decode
from streamds.vision.enums import Border, ImageBatchFormat, Inter
from streamds.vision.erasing import CutOut, RandomErasing
from streamds.vision.flips import (
    HorizontalFlip,
    RandomHorizontalFlip,
    RandomVerticalFlip,
    VerticalFlip,
)
from streamds.vision.normalization import HWC2CHW, Normalize, Rescale, ToTensor
from streamds.vision.policies import RandAugment, RandomSelectSubpolicy
from streamds.vision.resize import RandomResize, Resize
from streamds.vision.resized_crops import RandomCropDecodeResize, RandomResizedCrop, ResizedCrop
from streamds.vision.tones import AutoContrast, Equalize, Invert, RandomPosterize, RandomSolarize

if TYPE_CHECKING:  # compat/import_paths.py makes these.
    from streamds.vision import c_transforms, py_transforms, transforms, utils

__all__ = [
    "HWC2CHW",
    "AutoContrast",
    "Border",
    "CenterCrop",
    "Crop",
    "CutMixBatch",
    "CutOut",
    "Decode",
    "Equalize",
    "FiveCrop",
    "GaussianBlur",
    "Grayscale",
    "HorizontalFlip",
    "ImageBatchFormat",
    "Inter",
    "Invert",
    "MixUpBatch",
    "Normalize",
    "Pad",
    "RandAugment",
    "RandomAffine",
    "RandomColor",
    "RandomColorAdjust",
    "RandomCrop",
    "RandomCropDecodeResize",
    "RandomErasing",
    "RandomGrayscale",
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
    "ResizedCrop",
    "ToNumpy",
    "ToPIL",
    "ToTensor",
    "ToType",
    "VerticalFlip",
    "c_transforms",
    "py_transforms",
    "transforms",
    "utils",
]


if not TYPE_CHECKING:
    __getattr__ = explain_absence(__name__, absent.TRANSFORMS + absent.UTILS)
