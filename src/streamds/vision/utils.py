"""The enums of `streamds.vision`, under the module name that ported code may use."""

from typing import TYPE_CHECKING

from streamds.core.absent import explain_absence
from streamds.vision import absent
from streamds.vision.enums import Border, ImageBatchFormat, Inter

__all__ = [
    "Border",
    "ImageBatchFormat",
    "Inter",
]


if not TYPE_CHECKING:
    __getattr__ = explain_absence(__name__, absent.UTILS)
