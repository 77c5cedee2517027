"""Spectrograms on the mel scale, on which equal steps sound like equal changes of pitch."""

import math
from typing import Any

import numpy as np

from streamds.audio import signals
from streamds.audio.banded import BandedMatrix
from streamds.audio.enums import BorderType, MelType, NormType, WindowType
from streamds.audio.spectrogram import MAX_FFT, Spectrogram
from streamds.core import checks
from streamds.core.cells import Array
from streamds.core.errors import InputError
from streamds.transforms.base import Transform

MAX_MELS = 2**16

# Slaney's scale has 15 mels below 1 kHz, and then 27 for each factor of 6.4.
_KNEE_HZ, _KNEE_MELS, _LOG_STEP = 1000, 15, math.log(6.4) / 27


class MelScale(Transform):
    """Turn a (..., n_stft, time) spectrogram into (..., n_mels, time), with triangular filters.

    A filter that is narrower than the spectrogram's bins may give only zeros.

    Args:
        sample_rate: That of the waveform which the spectrogram was made of.
        f_min, f_max: The frequencies that the filters span, in Hz. By default they reach
            ``sample_rate // 2``.
        n_stft: The spectrogram's number of frequencies, which is ``n_fft // 2 + 1``.

    Example:
        >>> ds.audio.MelScale(80)(np.ones((201, 7))).shape
        (80, 7)
    """

    def __init__(
        self,
        n_mels: int = 128,
        sample_rate: int = 16000,
        f_min: float = 0.0,
        f_max: float | None = None,
        n_stft: int = 201,
        norm: NormType = NormType.NONE,
        mel_type: MelType = MelType.HTK,
    ) -> None:
        self.n_mels = checks.integer("n_mels", n_mels, 1, MAX_MELS)
        self.sample_rate = checks.integer("sample_rate", sample_rate, 1)
        self.f_min = checks.number("f_min", f_min, -signals.MAX_NUMBER, signals.MAX_NUMBER)
        f_max = self.sample_rate // 2 if f_max is None else f_max
        self.f_max = checks.positive("f_max", f_max, signals.MAX_NUMBER)
        self.n_stft = checks.integer("n_stft", n_stft, 1, MAX_FFT)
        self.norm = checks.member("norm", norm, NormType)
        self.mel_type = checks.member("mel_type", mel_type, MelType)
        if self.f_min >= self.f_max:
            raise checks.wrong_value("f_min", f"less than f_max, which is {self.f_max}", f_min)
        if self.mel_type is MelType.HTK and self.f_min <= -700:
            raise checks.wrong_value("f_min", "above -700, where HTK's scale ends", f_min)
        if self.n_stft == 1:
            raise InputError("mel filters need at least 2 frequencies, and there is 1")
        self._filters = self._filter_bank()

    def apply(self, value: Any) -> Array:
        spectrogram = signals.spectrogram(value)
        *leading, bins, length = spectrogram.shape
        if bins != self.n_stft:
            raise InputError(
                f"n_stft is {self.n_stft}, but (..., frequency, time) is {spectrogram.shape}"
            )
        result = signals.new_array((*leading, self.n_mels, length), spectrogram.dtype)
        self._filters.multiply(spectrogram, result)
        return result

    def _filter_bank(self) -> BandedMatrix:
        bins = np.linspace(0, self.sample_rate / 2, self.n_stft)
        ends = (_to_mels(hertz, self.mel_type) for hertz in (self.f_min, self.f_max))
        corners = _to_hertz(np.linspace(next(ends), next(ends), self.n_mels + 2), self.mel_type)

        def triangles(mels: Array) -> tuple[int, Array]:
            low, peak, high = (corners[mels + offset, np.newaxis] for offset in range(3))
            first, last = np.searchsorted(bins, [low.min(), high.max()]).tolist()
            hertz = bins[first:last]
            heights = np.minimum((hertz - low) / (peak - low), (high - hertz) / (high - peak))
            scale = 2 / (high - low) if self.norm is NormType.SLANEY else 1
            return first, heights.clip(0) * scale

        return BandedMatrix(self.n_mels, triangles)


class MelSpectrogram(Spectrogram):
    """`Spectrogram` and then `MelScale`: from (..., time) to (..., n_mels, time).

    The arguments are theirs. The waveform must be longer than half of `n_fft`.

    Args:
        power: The exponent of the magnitudes, above 0.
        onesided: It has no effect, as the filters end at half of the sample rate.
        mel_scale: `MelScale`'s ``mel_type``.

    Example:
        >>> ds.audio.MelSpectrogram(16000, hop_length=160, n_mels=80)(np.zeros(16000)).shape
        (80, 101)
    """

    def __init__(
        self,
        sample_rate: int = 16000,
        n_fft: int = 400,
        win_length: int | None = None,
        hop_length: int | None = None,
        f_min: float = 0.0,
        f_max: float | None = None,
        pad: int = 0,
        n_mels: int = 128,
        window: WindowType = WindowType.HANN,
        power: float = 2.0,
        normalized: bool = False,
        center: bool = True,
        pad_mode: BorderType = BorderType.REFLECT,
        onesided: bool = True,
        norm: NormType = NormType.NONE,
        mel_scale: MelType = MelType.HTK,
    ) -> None:
        power = checks.positive("power", power)
        super().__init__(
            n_fft,
            win_length,
            hop_length,
            pad,
            window,
            power,
            normalized,
            center,
            pad_mode,
            onesided,
        )
        self.mel_scale = checks.member("mel_scale", mel_scale, MelType)
        scale = MelScale(n_mels, sample_rate, f_min, f_max, self.n_fft // 2 + 1, norm, mel_scale)
        self.sample_rate, self.n_mels, self.norm = scale.sample_rate, scale.n_mels, scale.norm
        self.f_min, self.f_max, self._filters = scale.f_min, scale.f_max, scale._filters

    def apply(self, value: Any) -> Array:
        waveform = signals.waveform(value)
        if waveform.shape[-1] <= self.n_fft // 2:
            raise InputError(
                f"n_fft is {self.n_fft}, so the waveform needs over {self.n_fft // 2} samples, "
                f"but (..., time) is {waveform.shape}"
            )
        frames = self._frames(waveform)
        *leading, length, _ = frames.shape
        result = signals.new_array((*leading, self.n_mels, length), frames.dtype)
        for span, spectra in self._spectra(frames, onesided=True):
            self._filters.multiply(self._magnitudes(spectra, frames), result[..., span])
        return result


def _to_mels(hertz: float, scale: MelType) -> float:
    if scale is MelType.HTK:
        return 2595 * math.log10(1 + hertz / 700)
    if hertz < _KNEE_HZ:
        return hertz / _KNEE_HZ * _KNEE_MELS
    return _KNEE_MELS + math.log(hertz / _KNEE_HZ) / _LOG_STEP


def _to_hertz(mels: Array, scale: MelType) -> Array:
    if scale is MelType.HTK:
        return 700 * (10 ** (mels / 2595) - 1)
    above = np.exp((mels - _KNEE_MELS) * _LOG_STEP)
    return _KNEE_HZ * np.where(mels < _KNEE_MELS, mels / _KNEE_MELS, above)
