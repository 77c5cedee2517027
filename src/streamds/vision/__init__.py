"""Image transforms. Each works in a map, or called directly on an array or a PIL image."""

from typing import TYPE_CHECKING

from streamds.core.absent import explain_absence
from streamds.vision import absent
from streamds.vision.affine import RandomAffine, RandomRotation
from streamds.vision.auto_augment import AutoAugment, RandAugment, TrivialAugmentWide
from streamds.vision.auto_augment_policies import AutoAugmentPolicy
from streamds.vision.batch_mixing import CutMixBatch, MixUpBatch
from streamds.vision.blur import GaussianBlur
from streamds.vision.color import (
    Grayscale,
    RandomColor,
    RandomColorAdjust,
    RandomGrayscale,
    RandomSharpness,
)
from streamds.vision.color_conversion import ConvertColor, ConvertMode
from streamds.vision.conversions import ToNumpy, ToPIL, ToType
from streamds.vision.crops import CenterCrop, Crop, FiveCrop, Pad, RandomCrop
from streamds.vision.decode import Decode
from streamds.vision.enhancing import (
    AdjustBrightness,
    AdjustContrast,
    AdjustSaturation,
    AdjustSharpness,
)
from streamds.vision.enums import Border, ImageBatchFormat, Inter
from streamds.vision.erasing import CutOut, RandomErasing
from streamds.vision.flips import (
    HorizontalFlip,
    RandomHorizontalFlip,
    RandomVerticalFlip,
    VerticalFlip,
)
from streamds.vision.joint import Joint
from streamds.vision.normalization import HWC2CHW, Normalize, Rescale, ToTensor
from streamds.vision.patches import SliceMode, SlicePatches
from streamds.vision.perspective import Perspective, RandomPerspective
from streamds.vision.policies import RandomSelectSubpolicy
from streamds.vision.resize import RandomResize, Resize
from streamds.vision.resized_crops import RandomCropDecodeResize, RandomResizedCrop, ResizedCrop
from streamds.vision.tones import AutoContrast, Equalize, Invert, RandomPosterize, RandomSolarize
from streamds.vision.video import DecodeClip, DecodeVideo

if TYPE_CHECKING:  # compat/import_paths.py makes these.
    from streamds.vision import c_transforms, py_transforms, transforms, utils

__all__ = [
    "HWC2CHW",
    "AdjustBrightness",
    "AdjustContrast",
    "AdjustSaturation",
    "AdjustSharpness",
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
    "DecodeClip",
    "DecodeVideo",
    "Equalize",
    "FiveCrop",
    "GaussianBlur",
    "Grayscale",
    "HorizontalFlip",
    "ImageBatchFormat",
    "Inter",
    "Invert",
    "Joint",
    "MixUpBatch",
    "Normalize",
    "Pad",
    "Perspective",
    "RandAugment",
    "RandomAffine",
    "RandomColor",
    "RandomColorAdjust",
    "RandomCrop",
    "RandomCropDecodeResize",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomPerspective",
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
    "SliceMode",
    "SlicePatches",
    "ToNumpy",
    "ToPIL",
    "ToTensor",
    "ToType",
    "TrivialAugmentWide",
    "VerticalFlip",
    "c_transforms",
    "py_transforms",
    "transforms",
    "utils",
]


if not TYPE_CHECKING:
    __getattr__ = explain_absence(__name__, absent.TRANSFORMS + absent.UTILS)
