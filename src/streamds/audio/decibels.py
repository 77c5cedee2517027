"""AmplitudeToDB: a spectrogram on a logarithmic scale."""

import math
from typing import Any

import numpy as np

from streamds.audio import signals
from streamds.audio.enums import ScaleType
from streamds.core import checks
from streamds.core.cells import Array
from streamds.transforms.base import Transform


class AmplitudeToDB(Transform):
    """Turn a (..., frequency, time) spectrogram into decibels.

    Args:
        ref_value: The value that becomes 0 dB.
        amin: Smaller values are raised to this, so that silence has a logarithm.
        top_db: Values further than this below the loudest are raised. The loudest is that of the
            last three axes, which are taken for one recording's channels, frequency and time.

    Example:
        >>> ds.audio.AmplitudeToDB()(np.array([[100.0, 1.0, 0.0]])).round(6).tolist()
        [[20.0, 0.0, -60.0]]
    """

    def __init__(
        self,
        stype: ScaleType = ScaleType.POWER,
        ref_value: float = 1.0,
        amin: float = 1e-10,
        top_db: float = 80.0,
    ) -> None:
        self.stype = checks.member("stype", stype, ScaleType)
        self.ref_value = checks.positive("ref_value", ref_value, signals.MAX_NUMBER)
        self.amin = checks.positive("amin", amin, signals.MAX_NUMBER)
        self.top_db = checks.positive("top_db", top_db, signals.MAX_NUMBER)

    def apply(self, value: Any) -> Array:
        spectrogram = signals.spectrogram(value)
        least = max(self.amin, float(np.finfo(spectrogram.dtype).smallest_subnormal))
        decibels = np.maximum(spectrogram, least)
        np.log(decibels, out=decibels)  # On most processors, log10 is several times slower.
        decibels -= math.log(max(self.ref_value, self.amin))
        decibels *= (10 if self.stype is ScaleType.POWER else 20) / math.log(10)
        loudest = decibels.max(axis=(-3, -2, -1)[-decibels.ndim :], keepdims=True)
        return np.maximum(decibels, loudest - self.top_db, out=decibels)
