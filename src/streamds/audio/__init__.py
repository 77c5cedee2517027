"""Audio transforms. Each works in a map, or called directly on an array.

A waveform has the shape (..., time), and a spectrogram (..., frequency, time). Results are float32,
or float64 if the input is. `Decode` needs the extra ``streamds[audio]``.
"""

from typing import TYPE_CHECKING

from streamds.audio import absent
from streamds.audio.decibels import AmplitudeToDB
from streamds.audio.decode import Decode
from streamds.audio.enums import (
    BorderType,
    MelType,
    NormType,
    ResampleMethod,
    ScaleType,
    WindowType,
)
from streamds.audio.masking import FrequencyMasking, TimeMasking
from streamds.audio.mel import MelScale, MelSpectrogram
from streamds.audio.resample import Resample
from streamds.audio.spectrogram import Spectrogram
from streamds.core.absent import explain_absence

__all__ = [
    "AmplitudeToDB",
    "BorderType",
    "Decode",
    "FrequencyMasking",
    "MelScale",
    "MelSpectrogram",
    "MelType",
    "NormType",
    "Resample",
    "ResampleMethod",
    "ScaleType",
    "Spectrogram",
    "TimeMasking",
    "WindowType",
]

if not TYPE_CHECKING:
    __getattr__ = explain_absence(__name__, absent.TRANSFORMS + absent.ENUMS + absent.FUNCTIONS)
