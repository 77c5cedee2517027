"""The enums of `streamds.audio`, under the module name that ported code may use."""

from typing import TYPE_CHECKING

from streamds.audio import absent
from streamds.audio.enums import (
    BorderType,
    MelType,
    NormType,
    ResampleMethod,
    ScaleType,
    WindowType,
)
from streamds.core.absent import explain_absence

__all__ = ["BorderType", "MelType", "NormType", "ResampleMethod", "ScaleType", "WindowType"]

if not TYPE_CHECKING:
    __getattr__ = explain_absence(__name__, absent.ENUMS + absent.FUNCTIONS)
