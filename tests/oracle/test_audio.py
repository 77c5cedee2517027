"""The audio transforms give MindSpore's results and errors, eagerly and in a map."""

import enum
import inspect

import mindspore.dataset.audio
import numpy as np
import pytest

import streamds
from tests.oracle.compare import OURS, THEIRS, same_error

LIBRARIES = (OURS, THEIRS)
WAVE, SPECTRA = (2, 1000), (2, 201, 9)


def noise(shape, dtype=np.float32):
    values = np.random.default_rng(0).normal(0, 20, shape)
    return (np.abs(values) ** 2 if shape[-2:] == SPECTRA[-2:] else values).astype(dtype)


def build(lib, source):
    return eval(source, vars(lib.ds.audio).copy())


def eagerly(lib, source, value):
    return build(lib, source)(value)


def in_a_map(lib, source, value):
    data = lib.ds.NumpySlicesDataset({"x": value[np.newaxis]}, shuffle=False)
    (row,) = data.map(build(lib, source), "x").create_tuple_iterator(None, 1, True)
    return row[0]


def assert_close(run, source, value):
    ours, theirs = (run(lib, source, value) for lib in LIBRARIES)
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    np.testing.assert_allclose(ours, theirs, 0, 1e-4 * np.abs(theirs.astype(float)).max())


OF_WAVES = [
    "Spectrogram()",
    "Spectrogram(64, 41, 10, 7)",
    "Spectrogram(63, 40, 9, center=False)",
    "Spectrogram(63, power=1, normalized=True)",
    "Spectrogram(64, power=0.5, onesided=False)",
    "Spectrogram(63, onesided=False)",
    "Spectrogram(64, power=0)",
    "Spectrogram(64, power=0, normalized=True)",
    "Spectrogram(4, 1, 100)",
    *(f"Spectrogram(64, 50, window=WindowType.{w.name})" for w in streamds.audio.WindowType),
    *(f"Spectrogram(64, pad_mode=BorderType.{b.name})" for b in streamds.audio.BorderType),
    "Spectrogram(64, pad=5, pad_mode=BorderType.SYMMETRIC)",
    "MelSpectrogram()",
    "MelSpectrogram(22051, 512, 400, 160, 50., 7000., 3, 80, WindowType.HAMMING, 1., True, False)",
    "MelSpectrogram(n_mels=80, norm=NormType.SLANEY, mel_scale=MelType.SLANEY)",
    "MelSpectrogram(n_fft=127, n_mels=9, pad_mode=BorderType.EDGE)",
    "Resample()",
    "Resample(48000, 16000)",
    "Resample(44100, 16000)",
    "Resample(8000, 22050, lowpass_filter_width=16, rolloff=0.8)",
    "Resample(2.5, 7.9)",
    "Resample(3, 2, ResampleMethod.KAISER_WINDOW)",
    "Resample(2, 3, ResampleMethod.KAISER_WINDOW, beta=5.)",
]
OF_SPECTRA = [
    "MelScale()",
    "MelScale(40, 22051, 100., 5000., 201, NormType.SLANEY, MelType.SLANEY)",
    "MelScale(3, f_min=-50., f_max=20000., norm=NormType.SLANEY)",
    "MelScale(20, f_min=1500, mel_type=MelType.SLANEY)",
    "AmplitudeToDB()",
    "AmplitudeToDB(ScaleType.MAGNITUDE, 3., 1e-2, 30.)",
    "AmplitudeToDB(ref_value=1., amin=10., top_db=12)",
    "TimeMasking()",
    "TimeMasking(False, 3, 6, 2.5)",
    "FrequencyMasking(False, 30, 5, 1)",
]
CASES = [(source, WAVE) for source in OF_WAVES] + [(source, SPECTRA) for source in OF_SPECTRA]
EACH_CLASS = [
    ("Spectrogram(64)", (1000,)),
    ("MelSpectrogram()", (1000,)),
    ("Resample(3, 2)", (1000,)),
    ("Resample()", (1000,)),
    ("MelScale()", (201, 9)),
    ("AmplitudeToDB(top_db=20.)", (201, 9)),
    ("TimeMasking(False, 2)", (201, 9)),
    ("FrequencyMasking(False, 2)", (201, 9)),
]
CLASSES = sorted({source.partition("(")[0] for source, _ in EACH_CLASS})


@pytest.mark.parametrize("run", [eagerly, in_a_map])
@pytest.mark.parametrize(("source", "shape"), CASES)
def test_results(run, source, shape):
    assert_close(run, source, noise(shape))


@pytest.mark.parametrize(("source", "shape"), EACH_CLASS)
def test_types_and_leading_axes(source, shape):
    for dtype in (np.float16, np.float64, np.int16, np.int64, np.bool_):
        if (source, dtype) != ("MelSpectrogram()", np.float64):  # MindSpore gives stray memory.
            assert_close(eagerly, source, noise(shape, dtype))
    for leading in ((3,), (2, 3)):
        assert_close(eagerly, source, noise((*leading, *shape)))


@pytest.mark.parametrize("source", ["Spectrogram(8)", "Resample(441, 160)", "Resample(1, 3)"])
@pytest.mark.parametrize("length", [3, 4, 5, 441, 442])
def test_short_waveforms(source, length):
    assert_close(eagerly, source, noise((length,)))


@pytest.mark.parametrize("source", ["TimeMasking(True, 2, 1)", "FrequencyMasking(True, 2, 9)"])
def test_the_same_masks_can_be_drawn(source):
    def draw(lib, seed):
        lib.ds.config.set_seed(seed)  # Once seeded, MindSpore's transform draws only one mask.
        return build(lib, source)(np.ones((2, 3, 4), np.float32)).tobytes()

    def drawn(lib):
        return {draw(lib, seed) for seed in range(500)}

    assert drawn(OURS) == drawn(THEIRS)


@pytest.mark.parametrize("run", [eagerly, in_a_map])
@pytest.mark.parametrize(
    ("source", "value"),
    [
        *((source, np.full(shape, "a")) for source, shape in EACH_CLASS if source != "Resample()"),
        *((source, np.ones(201)) for source, shape in EACH_CLASS if len(shape) == 2),
        ("Spectrogram()", np.array(1.0)),
        ("Spectrogram(8, center=False)", np.ones(7)),
        ("Spectrogram(1)", np.ones(7)),
        ("MelSpectrogram()", np.ones(200)),
        ("MelScale()", np.ones((200, 3))),
        ("MelScale(n_stft=1)", np.ones((1, 3))),
        ("Resample(0.5, 2)", np.ones(7)),
        ("TimeMasking(True, 4)", np.ones((9, 3))),
        ("TimeMasking(False, 2, 2)", np.ones((9, 3))),
        ("FrequencyMasking(False, 4)", np.ones((3, 9))),
    ],
    ids=lambda each: each if isinstance(each, str) else str(each.shape),
)
def test_wrong_input(run, source, value):
    same_error(lambda lib: run(lib, source, value))


@pytest.mark.parametrize(("source", "shape"), EACH_CLASS)
def test_what_is_not_one_array(source, shape):
    same_error(lambda lib: build(lib, source)(noise(shape), noise(shape)))
    same_error(lambda lib: build(lib, source)(noise(shape)[:0]))


def differs_on_purpose(name, parameter, value):
    if (name, parameter) in (("MelSpectrogram", "f_min"), ("Resample", "rolloff")):
        return type(value) is int  # MindSpore takes only a float for these.
    # MindSpore does not check beta, and takes zeros that give no filters.
    return parameter == "beta" or (
        name == "MelSpectrogram" and parameter in ("sample_rate", "n_mels", "f_max") and value == 0
    )


@pytest.mark.parametrize("name", CLASSES)
def test_each_argument_is_taken_or_refused_alike(name):
    def outcome(lib, arguments):
        try:
            getattr(lib.ds.audio, name)(**arguments)
        except (TypeError, ValueError) as error:
            return TypeError if isinstance(error, TypeError) else ValueError

    differences = []
    for parameter in inspect.signature(getattr(streamds.audio, name)).parameters:
        for value in (-1, -0.5, 0, 2, 2.5, 500, 9000, 2**31, 1e30, True, None, "hann", [2]):
            ours, theirs = (outcome(lib, {parameter: value}) for lib in LIBRARIES)
            if ours != theirs and not differs_on_purpose(name, parameter, value):
                differences.append((parameter, value, ours, theirs))
    assert not differences, "\n".join(map(str, differences))


@pytest.mark.parametrize("name", CLASSES)
def test_signatures(name):
    def defaults(lib):
        parameters = inspect.signature(getattr(lib.ds.audio, name).__init__).parameters
        return [(each.name, each.default) for each in parameters.values()]

    assert defaults(OURS) == defaults(THEIRS)


@pytest.mark.parametrize("module", ["audio", "audio.transforms", "audio.utils"])
def test_every_name_is_present_or_said_to_be_absent(module):
    ours, theirs = (eval(module, vars(root).copy()) for root in (streamds, mindspore.dataset))
    for name, value in vars(theirs).items():
        home = getattr(value, "__module__", "")
        if name[0] == "_" or not home.startswith("mindspore.dataset.audio.") or "valid" in home:
            continue
        if name not in ours.__all__:
            with pytest.raises(AttributeError, match="is absent"):
                getattr(ours, name)
        elif issubclass(value, enum.Enum):
            assert getattr(ours, name).__members__ == value.__members__
