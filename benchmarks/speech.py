"""400 recordings of 2 to 15 s, shuffled: decode, resample to 16 kHz, 80 log-mels, pad.

Half are FLAC at 16 kHz, as in LibriSpeech. The others are WAV at 22 kHz and MP3 at 48 kHz.
"""

import functools
import random
from functools import partial
from pathlib import Path

import numpy as np
from contest import (
    BATCH,
    CORES,
    Contender,
    Target,
    cut_into_epochs,
    in_batches,
    require_rows,
    tuple_epochs,
)

ROWS = 400
SECONDS = (2, 15)
KINDS = [("flac", 16000), ("wav", 22050), ("flac", 16000), ("mp3", 48000)]
RATE, N_FFT, HOP, MELS, TOP_DB = 16000, 400, 160, 80, 80
COLUMNS = [((MELS, None), np.float32)]
TARGETS = [Target(1.0, "torch")]

WINDOW = np.hanning(N_FFT + 1)[:-1].astype(np.float32)


def streamds(folder):
    import streamds as ds

    steps = [
        ds.audio.Decode(RATE, mono=True),
        ds.audio.MelSpectrogram(RATE, N_FFT, hop_length=HOP, n_mels=MELS),
        ds.audio.AmplitudeToDB(top_db=TOP_DB),
    ]
    data = ds.FileDataset(folder, shuffle=True).map(steps, "data").project("data")
    return tuple_epochs(data.padded_batch(BATCH, pad_info={}))


def read(path):
    import soundfile
    import soxr

    sound, rate = soundfile.read(path, dtype="float32")
    return sound if rate == RATE else soxr.resample(sound, rate, RATE)


@functools.cache
def mel_filters():
    top = np.log1p(RATE / 2 / 700)
    corners, bins = 700 * np.expm1(np.linspace(0, top, MELS + 2)), np.fft.rfftfreq(N_FFT, 1 / RATE)
    return np.float32([np.interp(bins, corners[n : n + 3], [0, 1, 0]) for n in range(MELS)])


def with_numpy(path, product=np.matmul):
    padded = np.pad(read(path), N_FFT // 2, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, N_FFT)[::HOP]
    # With a norm, NumPy 2.4's FFT of float32 is several times as fast.
    power = np.abs(np.fft.rfft(frames * (WINDOW * N_FFT), norm="forward")) ** 2
    decibels = 10 * np.log10(np.maximum(product(mel_filters(), power.T), 1e-10, dtype=np.float32))
    return np.maximum(decibels, decibels.max() - TOP_DB)


def with_numpy_in_a_worker(path):
    """torch does the product, since a worker holds its BLAS to one thread, and not NumPy's."""
    from torch import from_numpy

    return with_numpy(path, lambda left, right: (from_numpy(left) @ from_numpy(right)).numpy())


def with_torch(path):
    import torch

    sound, window, filters = map(torch.from_numpy, (read(path), WINDOW, mel_filters()))
    spectra = torch.stft(sound, N_FFT, HOP, window=window, return_complex=True)
    decibels = (filters @ (spectra.real**2 + spectra.imag**2)).clamp_(1e-10).log10_().mul_(10)
    return decibels.clamp_(decibels.max() - TOP_DB).numpy()


def pad(rows):
    batch = np.zeros((len(rows), MELS, max(row.shape[1] for row in rows)), np.float32)
    for slot, row in zip(batch, rows, strict=True):
        slot[:, : row.shape[1]] = row
    return batch


def files(folder):
    return sorted(Path(folder).iterdir())


def torch(folder, load, workers):
    from torch import from_numpy
    from torch.utils.data import DataLoader

    paths = files(folder)

    class Recordings:
        def __getitem__(self, index):
            return load(paths[index])

    def endless():
        while True:
            yield from random.sample(range(ROWS), ROWS)

    def collate(rows):
        return (from_numpy(pad(rows)),)

    options = {"sampler": endless(), "num_workers": workers, "collate_fn": collate}
    return cut_into_epochs(DataLoader(Recordings(), BATCH, **options), ROWS)


def loop(folder):
    paths = files(folder)
    return lambda: ((pad(b),) for b in in_batches(map(with_numpy, random.sample(paths, ROWS))))


def fingerprint(batch):
    """Padding adds nothing to it."""
    _, mels, frames = batch.shape
    weights = np.outer(2 + np.sin(np.arange(mels)), 2 + np.cos(np.arange(frames)))
    return (batch * weights).sum(axis=(1, 2)) / 1e4


def verify(fingerprints, folder):
    expected = [fingerprint(with_numpy(path)[np.newaxis])[0] for path in files(folder)]
    require_rows(fingerprints, expected, "shuffled")


CONTENDERS = [
    Contender("streamds", "defaults", streamds),
    *(
        Contender("torch", f"{name}, {n} workers", partial(torch, load=load, workers=n))
        for name, load in (("NumPy's FFT", with_numpy_in_a_worker), ("torch.stft", with_torch))
        for n in (0, CORES, CORES + 1, 2 * CORES)
    ),
    Contender("loop", "NumPy", loop),
]
ABSENT = dict.fromkeys(["mindspore", "tensorflow", "grain", "spdl"], "no set-up has been written")
