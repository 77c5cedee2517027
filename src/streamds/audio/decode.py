"""Decode: an audio file's bytes to a waveform."""

from typing import Any

from streamds.core import checks
from streamds.core.cells import Array
from streamds.formats.audio import decode_audio, library
from streamds.formats.file_bytes import file_bytes
from streamds.transforms.base import Transform

MAX_SAMPLE_RATE = 2**22


class Decode(Transform):
    """Decode a WAV, FLAC, MP3 or Ogg file's bytes to a (channels, time) float32 waveform.

    Full scale is from -1 to 1. The bytes may be in a dict under ``"bytes"``, as in Hugging Face's
    Parquet files. A file that is cut short, that has no samples, or that would give more than
    2**29 of them, is an error. It needs the extra ``streamds[audio]``.

    Args:
        sample_rate: Resample to this many samples a second, with soxr. By default each file keeps
            its own rate, which the result does not tell.
        mono: Give the mean of the channels, with the shape (time,).

    Example:
        >>> import soundfile
        >>> soundfile.write("stereo.flac", np.zeros((44100, 2)), 44100)
        >>> data = Path("stereo.flac").read_bytes()
        >>> ds.audio.Decode()(data).shape, ds.audio.Decode(16000, mono=True)(data).shape
        ((2, 44100), (16000,))
    """

    def __init__(self, sample_rate: int | None = None, mono: bool = False) -> None:
        self.sample_rate = checks.optional_integer("sample_rate", sample_rate, 1, MAX_SAMPLE_RATE)
        self.mono = checks.flag("mono", mono)
        library("soundfile")
        library("soxr")

    def apply(self, value: Any) -> Array:
        waveform = decode_audio(file_bytes(value, "audio").data, self.sample_rate, self.mono)
        return waveform[0] if self.mono else waveform
