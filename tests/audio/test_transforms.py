import math
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamds as ds
from streamds import audio
from streamds.audio import banded, spectrogram
from streamds.core.errors import InputError
from tests.support import rows

EVERY = [
    audio.Spectrogram(16),
    audio.MelSpectrogram(n_fft=16, n_mels=4),
    audio.MelScale(4, n_stft=9),
    audio.Resample(3, 2),
    audio.AmplitudeToDB(),
    audio.TimeMasking(False, 3),
    audio.FrequencyMasking(False, 3),
]


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


def tone(hertz, rate):
    return np.sin(2 * np.pi * hertz * np.arange(rate) / rate)


@settings(max_examples=30)
@given(st.integers(2, 24), st.integers(1, 30), st.integers(24, 90), st.sampled_from([1, 2, 0.7]))
def test_a_spectrogram_is_the_fourier_sum_of_each_windowed_frame(n_fft, hop, length, power):
    wave, times = noise(length), np.arange(n_fft)
    window = np.sin(np.pi * times / n_fft) ** 2
    basis = np.exp(-2j * np.pi * np.outer(np.arange(n_fft // 2 + 1), times) / n_fft)
    frames = [wave[start : start + n_fft] for start in range(0, length - n_fft + 1, hop)]
    expected = np.transpose([abs(basis @ (frame * window)) ** power for frame in frames])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spectrogram, "_BLOCK_SAMPLES", 50)
        found = audio.Spectrogram(n_fft, hop_length=hop, power=power, center=False)(wave)
    np.testing.assert_allclose(found, expected, atol=1e-8)


@settings(max_examples=30)
@given(st.integers(1, 30), st.integers(1, 30), st.integers(1, 80), st.integers(1, 8))
def test_resampling_sums_a_windowed_sinc_around_each_new_sample(old, new, length, width):
    wave, cutoff = noise(length), 0.99 * min(1, new / old)
    expected = []
    for index in range(math.ceil(length * new / old)):
        crossings = (np.arange(length) - index * old / new) * cutoff
        window = np.cos(crossings / width * np.pi / 2) ** 2 * (abs(crossings) < width)
        expected.append((wave * np.sinc(crossings) * window * cutoff).sum())
    found = audio.Resample(old, new, lowpass_filter_width=width)(wave)
    np.testing.assert_allclose(found, wave if old == new else expected, atol=1e-9)


@pytest.mark.parametrize("rate", [8000, 16001, 44100])
def test_a_resampled_tone_keeps_its_pitch(rate):
    found = audio.Resample(rate, 16000)(tone(440, rate))
    np.testing.assert_allclose(found[99:-99], tone(440, 16000)[99:-99], atol=0.01)


def test_mel_filters_are_triangles_that_are_evenly_spaced_in_mels():
    corners = 700 * np.expm1(np.linspace(np.log1p(100 / 700), np.log1p(7000 / 700), 42))
    bins = np.linspace(0, 8000, 201)
    expected = [np.interp(bins, corners[n : n + 3], [0, 1, 0]) for n in range(40)]
    found = audio.MelScale(40, f_min=100, f_max=7000)(np.eye(201))
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_filters_that_cover_no_frequency_give_zeros():
    found = audio.MelScale(64, f_min=10, f_max=30)(np.ones((201, 5)))
    np.testing.assert_array_equal(found, np.zeros((64, 5)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_mel_spectrogram_is_its_two_steps_in_products_too_small_for_threads(dtype, monkeypatch):
    wave, sizes, matmul = noise(2, 99_000).astype(dtype), [], np.matmul

    def counted(left, right, out):
        sizes.append(left.size * right.shape[-1])
        matmul(left, right, out=out)

    monkeypatch.setattr(banded.np, "matmul", counted)
    expected = audio.MelScale(80)(audio.Spectrogram()(wave))
    np.testing.assert_allclose(audio.MelSpectrogram(n_mels=80)(wave), expected, rtol=1e-5)
    assert max(sizes) <= 2**18


def test_each_recording_of_a_batch_has_its_own_floor_of_decibels():
    batch = np.array([[1, 1e4], [0, 1e-2]]).reshape(2, 1, 1, 2)
    np.testing.assert_allclose(audio.AmplitudeToDB(top_db=30)(batch).ravel(), [10, 40, -50, -20])


def test_masks_are_drawn_for_each_row_whatever_the_workers():
    def masked(workers):
        ds.config.set_seed(1)
        data = ds.NumpySlicesDataset({"x": np.ones((200, 3, 4))}, shuffle=False)
        data = data.map(audio.TimeMasking(True, 2), num_parallel_workers=workers)
        return ["".join(str(int(each)) for each in row["x"].max(axis=0)) for row in rows(data)]

    assert masked(1) == masked(3)
    assert set(masked(1)) == {"1111", "0111", "1011", "1101", "1110", "0011", "1001", "1100"}


@pytest.mark.parametrize("step", EVERY, ids=lambda step: type(step).__name__)
def test_the_input_is_left_alone_and_only_float64_stays_float64(step):
    for given_type, result_type in (("f8", "f8"), ("f4", "f4"), ("i2", "f4")):
        value = (9 * noise(2, 9, 40)).astype(given_type)
        value.flags.writeable = False
        result = step(value)
        assert result.dtype == result_type and result.flags.c_contiguous
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(step))(value), result)


@pytest.mark.parametrize("step", EVERY, ids=lambda step: type(step).__name__)
def test_what_is_no_signal_is_refused(step):
    for value in (
        np.zeros((9, 0)),
        np.array(1.0),
        np.full((9, 40), "a"),
        np.ones((9, 40), complex),
    ):
        with pytest.raises(InputError, match="expected"):
            step(value)


@pytest.mark.parametrize(
    "call",
    [
        lambda: audio.Spectrogram(pad=2**30)(np.ones(9)),
        lambda: audio.Spectrogram(2**16, hop_length=1)(np.ones(2**16)),
        lambda: audio.Resample(1, 2**9)(np.ones(2**22, np.float32)),
        lambda: audio.Resample(2**24, 2**24 - 1),
    ],
)
def test_a_huge_result_is_refused_before_it_is_made(call):
    with pytest.raises(InputError, match="over"):
        call()


def test_mindspores_other_names_are_said_to_be_absent():
    for module in (audio, audio.transforms):
        with pytest.raises(AttributeError, match="MFCC is absent"):
            _ = module.MFCC
    with pytest.raises(ImportError, match="create_dct is absent"):
        from streamds.audio.utils import create_dct  # noqa: F401
