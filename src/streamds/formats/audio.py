"""Decoding audio files with libsndfile, and resampling them with soxr as they are read."""

import functools
import io
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from streamds.core.cells import Array
from streamds.core.errors import InputError
from streamds.core.lazy import extra
from streamds.formats.audio_containers import Stream, streams_in

MOST_SAMPLES = 2**29
MOST_RATE_RATIO = 1024

_BLOCK_SAMPLES = 2**20
_UNKNOWN_LENGTH = 2**63 - 1
_MP3_SLACK = 2 * 1152  # Encoders differ on whether the first and last frames count.


def library(name: str) -> Any:
    return extra(name, "audio", "Decoding audio")


def decode_audio(data: memoryview, sample_rate: int | None, mono: bool) -> Array:
    """A (channels, time) float32 array. A long file is never held at its own rate and channels."""
    pieces: list[Array] = []
    samples, first = 0, None
    for stream in streams_in(data):
        with _open(stream) as file:
            first = first or (file.samplerate, file.channels)
            rate, channels = sample_rate or first[0], 1 if mono else first[1]
            if not mono and file.channels != channels:
                raise InputError("the number of channels changes within the file; pass mono=True")
            if max(rate / file.samplerate, file.samplerate / rate) > MOST_RATE_RATIO:
                raise InputError(
                    f"the file claims {file.samplerate} Hz, which is over {MOST_RATE_RATIO} times "
                    f"more or less than {rate} Hz"
                )
            if file.frames != _UNKNOWN_LENGTH:
                _check_size(samples + file.frames * rate // file.samplerate * channels)
            blocks = _blocks(file, max(1, rate // file.samplerate))
            if channels != file.channels:
                blocks = map(_mixed, blocks)
            if rate != file.samplerate:
                blocks = _resampled(blocks, file.samplerate, rate, channels)
            for block in blocks:
                _check_size(samples := samples + block.size)
                pieces.append(block.T)
    if not samples:
        raise InputError("the audio file has no samples")
    if len(pieces) == 1:
        return np.ascontiguousarray(pieces[0])
    return np.concatenate(pieces, axis=1, out=np.empty((channels, samples // channels), np.float32))


def _open(data: Stream) -> Any:
    try:
        return _reader_class()(_as_file(data))
    except library("soundfile").LibsndfileError as error:
        if bytes(data[4:8]) == b"ftyp" or bytes(data[:4]) == b"\x1a\x45\xdf\xa3":
            raise InputError(
                "MP4, M4A and WebM files are not supported; convert them to FLAC or Ogg"
            ) from None
        raise InputError(
            f"not a WAV, FLAC, MP3 or Ogg file, or a damaged one: {error.error_string}"
        ) from None


@functools.cache
def _reader_class() -> Any:
    """soundfile seeks after each read, which garbles MP3 and fails in FLAC of unknown length."""
    return type("Reader", (library("soundfile").SoundFile,), {"seekable": lambda _: False})


def _as_file(data: Stream) -> int | io.BytesIO:
    """libsndfile reads a descriptor without the GIL, and closes it even if it cannot be decoded.

    To read a Python file it takes the GIL, twice for each frame of an MP3 file.
    """
    if not hasattr(os, "memfd_create"):
        return io.BytesIO(data)
    with open(os.memfd_create("audio"), "w+b") as file:
        file.write(data)
        file.seek(0)
        return os.dup(file.fileno())


def _check_size(samples: int) -> None:
    if samples > MOST_SAMPLES:
        raise InputError(
            f"the audio would have at least {samples} samples, over the limit of {MOST_SAMPLES}; "
            "pass mono=True or a lower sample_rate, or split the file"
        )


def _blocks(file: Any, growth: int) -> Iterator[Array]:
    """(time, channels) arrays, small enough to be `growth` times as long once resampled."""
    size, done = max(1, _BLOCK_SAMPLES // (file.channels * growth)), 0
    length = file.frames
    while done < length and len(block := _read(file, min(size, length - done))):
        done += len(block)
        yield block
    if length != _UNKNOWN_LENGTH and done < length - (_MP3_SLACK if file.format == "MP3" else 0):
        raise InputError(
            f"the {file.format} file is cut short or damaged: it has {done} of {length} samples"
        )


def _read(file: Any, count: int) -> Array:
    try:
        # libsndfile would convert these in reads of 8 KiB.
        if file.subtype == "PCM_16" and file.format != "FLAC":
            return file.read(count, "int16", always_2d=True) * np.float32(2**-15)
        return file.read(count, "float32", always_2d=True)
    except library("soundfile").LibsndfileError as error:
        raise InputError(
            f"the {file.format} file is cut short or damaged: {error.error_string}"
        ) from None


def _mixed(block: Array) -> Array:
    """The mean of the channels. NumPy's own is slow along so short an axis."""
    return functools.reduce(np.add, block.T)[:, np.newaxis] / np.float32(block.shape[1])


def _resampled(blocks: Iterator[Array], old: int, new: int, channels: int) -> Iterator[Array]:
    resampler = library("soxr").ResampleStream(old, new, channels)
    yield from map(resampler.resample_chunk, blocks)
    yield resampler.resample_chunk(np.empty((0, channels), np.float32), last=True)
