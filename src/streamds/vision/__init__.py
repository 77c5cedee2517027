"""Image transforms. Each works in a map, or called directly on an array or a PIL image."""

from streamds.vision.crops import CenterCrop, RandomCrop
from streamds.vision.decode import Decode
from streamds.vision.enums import Border, Inter
from streamds.vision.flips import RandomHorizontalFlip
from streamds.vision.normalization import HWC2CHW, Normalize, Rescale, ToTensor
from streamds.vision.resize import Resize
from streamds.vision.resized_crops import RandomCropDecodeResize, RandomResizedCrop

__all__ = [
    "HWC2CHW",
    "Border",
    "CenterCrop",
    "Decode",
    "Inter",
    "Normalize",
    "RandomCrop",
    "RandomCropDecodeResize",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "Rescale",
    "Resize",
    "ToTensor",
]
