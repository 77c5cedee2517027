"""Spectrogram: the short-time Fourier transform."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamds.audio import signals
from streamds.audio.enums import BorderType, WindowType
from streamds.core import checks
from streamds.core.cells import Array
from streamds.core.errors import InputError
from streamds.core.lazy import cv2
from streamds.transforms.base import Transform

MAX_FFT = 2**20

_BLOCK_SAMPLES = 2**18  # So that a block's arrays stay in the processor's cache.
_WINDOWS: dict[WindowType, Callable[[int], Array]] = {
    WindowType.BARTLETT: np.bartlett,
    WindowType.BLACKMAN: np.blackman,
    WindowType.HAMMING: np.hamming,
    WindowType.HANN: np.hanning,
    WindowType.KAISER: lambda length: np.kaiser(length, 12),
}


class Spectrogram(Transform):
    """Turn a (..., time) waveform into the spectra of its frames: (..., frequency, time).

    Args:
        n_fft: The samples in a frame.
        win_length: The length of the window, which lies in the frame's middle. By default `n_fft`.
        hop_length: The samples from one frame to the next. By default ``win_length // 2``.
        pad: Zeros to add at each end of the waveform first.
        power: The exponent of the magnitudes. With 0, a further last axis has the real and
            imaginary parts instead.
        normalized: Divide the magnitudes by the root of the window's sum of squares.
        center: Pad each end by half a frame, so that frame t is centred on ``t * hop_length``.
        pad_mode: How `center` pads.
        onesided: Give the first ``n_fft // 2 + 1`` frequencies, which the others mirror.

    Example:
        >>> ds.audio.Spectrogram(400, hop_length=160)(np.zeros(16000)).shape
        (201, 101)
    """

    uses_opencv = True

    def __init__(
        self,
        n_fft: int = 400,
        win_length: int | None = None,
        hop_length: int | None = None,
        pad: int = 0,
        window: WindowType = WindowType.HANN,
        power: float = 2.0,
        normalized: bool = False,
        center: bool = True,
        pad_mode: BorderType = BorderType.REFLECT,
        onesided: bool = True,
    ) -> None:
        self.n_fft = checks.integer("n_fft", n_fft, 1, MAX_FFT)
        self.win_length = checks.optional_integer("win_length", win_length, 1, n_fft) or self.n_fft
        hop_length = checks.optional_integer("hop_length", hop_length, 1)
        self.hop_length = hop_length or self.win_length // 2
        if not self.hop_length:
            raise InputError("hop_length must be given for a window of 1 sample")
        self.pad = checks.integer("pad", pad, 0)
        self.window = checks.member("window", window, WindowType)
        self.power = checks.number("power", power, 0, signals.MAX_NUMBER)
        self.normalized = checks.flag("normalized", normalized)
        self.center = checks.flag("center", center)
        self.pad_mode = checks.member("pad_mode", pad_mode, BorderType)
        self.onesided = checks.flag("onesided", onesided)
        self._weights = self._frame_weights()

    def apply(self, value: Any) -> Array:
        frames = self._frames(signals.waveform(value))
        bins = self.n_fft // 2 + 1 if self.onesided else self.n_fft
        shape = (*frames.shape[:-2], bins, frames.shape[-2])
        result = signals.new_array(shape if self.power else (*shape, 2), frames.dtype)
        for span, spectra in self._spectra(frames, self.onesided):
            if self.power:
                result[..., span] = self._magnitudes(spectra, frames)
            else:
                result[..., span, 0], result[..., span, 1] = spectra.real, spectra.imag
        return result

    def _frame_weights(self) -> Array:
        length = self.win_length
        window = _WINDOWS[self.window](length + 1)[:-1] if length > 1 else np.ones(1)
        if self.normalized:
            window /= np.sqrt(np.square(window).sum())
        before = (self.n_fft - length) // 2
        return np.pad(window, (before, self.n_fft - length - before))

    def _frames(self, waveform: Array) -> Array:
        """A view of shape (..., time, n_fft)."""
        half = self.n_fft // 2 if self.center else 0
        length = waveform.shape[-1] + 2 * (self.pad + half)
        if length < self.n_fft:
            raise InputError(f"n_fft is {self.n_fft}, but the waveform has only {length} samples")
        signals.check_size((*waveform.shape[:-1], length))
        for width, mode in ((self.pad, BorderType.CONSTANT), (half, self.pad_mode)):
            if width:
                widths = [(0, 0)] * (waveform.ndim - 1) + [(width, width)]
                waveform = np.pad(waveform, widths, mode.value)
        return sliding_window_view(waveform, self.n_fft, axis=-1)[..., :: self.hop_length, :]

    def _spectra(self, frames: Array, onesided: bool) -> Iterator[tuple[slice, Array]]:
        """Blocks of complex (..., frequency, time), each with its span of time."""
        weights = self._weights.astype(frames.dtype)
        transform = _real_fft if onesided else np.fft.fft
        step = max(1, _BLOCK_SAMPLES // frames[..., 0, :].size)
        for start in range(0, frames.shape[-2], step):
            span = slice(start, start + step)
            yield span, transform(frames[..., span, :] * weights).swapaxes(-1, -2)

    def _magnitudes(self, spectra: Array, like: Array) -> Array:
        magnitudes = np.abs(spectra).astype(like.dtype, copy=False)
        magnitudes **= self.power
        return magnitudes


def _real_fft(frames: Array) -> Array:
    """``np.fft.rfft``. OpenCV's is faster, for sizes with only small factors."""
    size = frames.shape[-1]
    if size % 2 or cv2.getOptimalDFTSize(size) != size:
        return np.fft.rfft(frames)
    rows = frames.reshape(-1, size)
    parts = np.empty((len(rows), size + 2), frames.dtype)
    cv2.dft(rows, parts[:, 1:-1], cv2.DFT_ROWS)
    # It leaves out the first and last imaginary parts, which are 0.
    parts[:, 0] = parts[:, 1]
    parts[:, 1] = parts[:, -1] = 0
    return parts.view(np.result_type(frames, np.complex64)).reshape(*frames.shape[:-1], -1)
