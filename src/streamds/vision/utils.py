"""The enums of `streamds.vision`, under the module name that ported code may use."""

from typing import TYPE_CHECKING

from streamds.core.absent import explain_absence
from streamds.vision import absent
from streamds.vision.auto_augment_policies import AutoAugmentPolicy
from streamds.vision.color_conversion import ConvertMode
from streamds.vision.enums import Border, ImageBatchFormat, Inter
from streamds.vision.patches import SliceMode

__all__ = [
    "AutoAugmentPolicy",
    "Border",
    "ConvertMode",
    "ImageBatchFormat",
    "Inter",
    "SliceMode",
]


if not TYPE_CHECKING:
    __getattr__ = explain_absence(__name__, absent.UTILS)
