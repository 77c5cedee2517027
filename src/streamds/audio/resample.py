"""Resample, with a windowed sinc filter. soxr's filters are others, and give other samples."""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamds.audio import signals
from streamds.audio.banded import BAND_ROWS, BandedMatrix
from streamds.audio.enums import ResampleMethod
from streamds.core import checks
from streamds.core.cells import Array
from streamds.core.errors import InputError
from streamds.transforms.base import Transform, numeric_array

MOST_WEIGHTS = 2**24
_DEFAULT_BETA = 14.769656459379492


class Resample(Transform):
    """Change the sample rate of a (..., time) waveform. With equal rates it is left as it is.

    To bring files to one rate, use `Decode`'s ``sample_rate``, which knows each file's own.

    Args:
        orig_freq, new_freq: The rates, in Hz. A fraction is dropped.
        lowpass_filter_width: The filter's zero crossings on each side. More are sharper and slower.
        rolloff: Where the filter cuts off, as a share of half the lower rate.
        beta: The shape of Kaiser's window, by default about 14.77. The other method ignores it.

    Example:
        >>> ds.audio.Resample(44100, 16000)(np.zeros((2, 44100))).shape
        (2, 16000)
    """

    def __init__(
        self,
        orig_freq: float = 16000,
        new_freq: float = 16000,
        resample_method: ResampleMethod = ResampleMethod.SINC_INTERPOLATION,
        lowpass_filter_width: int = 6,
        rolloff: float = 0.99,
        beta: float | None = None,
    ) -> None:
        self.orig_freq = checks.positive("orig_freq", orig_freq, signals.MAX_NUMBER)
        self.new_freq = checks.positive("new_freq", new_freq, signals.MAX_NUMBER)
        self.resample_method = checks.member("resample_method", resample_method, ResampleMethod)
        self.lowpass_filter_width = checks.integer("lowpass_filter_width", lowpass_filter_width, 1)
        self.rolloff = checks.positive("rolloff", rolloff, 1)
        self.beta = _DEFAULT_BETA if beta is None else checks.number("beta", beta, -700, 700)
        old, new = int(self.orig_freq), int(self.new_freq)
        if not (old and new):
            raise InputError(f"the rates must be at least 1 Hz, got {orig_freq} and {new_freq}")
        # The filter repeats after a period of `_inputs` samples, which give `_outputs`.
        self._inputs, self._outputs = old // math.gcd(old, new), new // math.gcd(old, new)
        self._cutoff = min(1, new / old) * self.rolloff
        reach = self.lowpass_filter_width / self._cutoff
        band = BAND_ROWS * old / new + 2 * reach + 3
        if self._outputs * band > MOST_WEIGHTS:
            raise InputError(
                f"the filter from {old} to {new} Hz would have over {MOST_WEIGHTS} weights; use "
                "rates with a larger common divisor, or a smaller lowpass_filter_width"
            )
        self._reach = math.ceil(reach)
        # BLAS takes only columns that do not overlap, so a period must be as long as a band.
        periods = math.ceil(band / self._inputs)
        if periods * self._outputs * band > MOST_WEIGHTS:
            periods = 1
        self._inputs, self._outputs = periods * self._inputs, periods * self._outputs
        self._filters = BandedMatrix(self._outputs, self._weights)

    def apply(self, value: Any) -> Array:
        waveform = signals.waveform(value)
        if self.orig_freq == self.new_freq:
            return numeric_array(value)
        *leading, length = waveform.shape
        periods = -(-length // self._inputs)
        result = signals.new_array((*leading, periods, self._outputs), waveform.dtype)
        span = self._filters.columns
        after = max(0, (periods - 1) * self._inputs + span - self._reach - length)
        padded = np.pad(waveform, [(0, 0)] * len(leading) + [(self._reach, after)])
        windows = sliding_window_view(padded, span, axis=-1)[..., :: self._inputs, :]
        self._filters.multiply(windows[..., :periods, :].swapaxes(-1, -2), result.swapaxes(-1, -2))
        kept = -(-length * self._outputs // self._inputs)
        return np.ascontiguousarray(result.reshape(*leading, -1)[..., :kept])

    def _weights(self, outputs: Array) -> tuple[int, Array]:
        """What each of a period's `outputs` takes of the padded samples around it."""
        centres = outputs * self._inputs / self._outputs + self._reach
        first, last = int(centres[0]) - self._reach, math.ceil(centres[-1]) + self._reach
        crossings = (np.arange(first, last + 1) - centres[:, np.newaxis]) * self._cutoff
        place = (crossings / self.lowpass_filter_width).clip(-1, 1)
        if self.resample_method is ResampleMethod.KAISER_WINDOW:
            window = np.i0(self.beta * np.sqrt(1 - place**2)) / np.i0(self.beta)
        else:
            window = np.cos(place * np.pi / 2) ** 2
        return first, np.sinc(place * self.lowpass_filter_width) * window * self._cutoff
