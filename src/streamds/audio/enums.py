"""The choices that audio transforms offer."""

from enum import Enum


class BorderType(str, Enum):  # noqa: UP042
    """How to pad a waveform: with zeros, its edge, or a mirror image without or with the edge.

    Example:
        >>> ds.audio.Spectrogram(pad_mode=ds.audio.BorderType.EDGE).pad_mode.name
        'EDGE'
    """

    CONSTANT = "constant"
    EDGE = "edge"
    REFLECT = "reflect"
    SYMMETRIC = "symmetric"


class MelType(str, Enum):  # noqa: UP042
    """The mel scale: HTK's is logarithmic, and Slaney's is linear below 1 kHz.

    Example:
        >>> ds.audio.MelScale(mel_type=ds.audio.MelType.SLANEY).mel_type.name
        'SLANEY'
    """

    HTK = "htk"
    SLANEY = "slaney"


class NormType(str, Enum):  # noqa: UP042
    """Whether each mel filter has a peak of 1, or with SLANEY an area of 1.

    Example:
        >>> ds.audio.MelScale(norm=ds.audio.NormType.SLANEY).norm.name
        'SLANEY'
    """

    SLANEY = "slaney"
    NONE = "none"


class ResampleMethod(str, Enum):  # noqa: UP042
    """The window on the resampling filter: Hann's for SINC_INTERPOLATION, or Kaiser's.

    Example:
        >>> ds.audio.Resample().resample_method.name
        'SINC_INTERPOLATION'
    """

    SINC_INTERPOLATION = "sinc_interpolation"
    KAISER_WINDOW = "kaiser_window"


class ScaleType(str, Enum):  # noqa: UP042
    """What a spectrogram holds: a tenfold power is 10 dB, and a tenfold magnitude is 20 dB.

    Example:
        >>> ds.audio.AmplitudeToDB(ds.audio.ScaleType.MAGNITUDE).stype.name
        'MAGNITUDE'
    """

    POWER = "power"
    MAGNITUDE = "magnitude"


class WindowType(str, Enum):  # noqa: UP042
    """The window on each frame of a spectrogram. All are periodic, and Kaiser's beta is 12.

    Example:
        >>> ds.audio.Spectrogram(window=ds.audio.WindowType.HAMMING).window.name
        'HAMMING'
    """

    BARTLETT = "bartlett"
    BLACKMAN = "blackman"
    HAMMING = "hamming"
    HANN = "hann"
    KAISER = "kaiser"
