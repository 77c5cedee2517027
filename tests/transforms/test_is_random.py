"""`is_random` is true of just those transforms that draw."""

import io

import numpy as np
import pytest
import soundfile
from PIL import Image

from streamds import audio, text, transforms, vision
from streamds.core.randomness import RowRandom, drawing_from
from streamds.serialization.vocabulary import TRANSFORMS
from streamds.transforms.compose import fused
from tests.support import picture
from tests.videos import video
from tests.vision.test_every_transform import ON_ARRAYS, OTHERS, name_of

IMAGE = picture(12, 15)
LABEL = np.array(1)
AFTER_DECODE = [
    [vision.RandomResize(4)],
    [vision.Resize(4)],
    [vision.Resize(4), vision.CenterCrop(2)],
    [vision.ResizedCrop(0, 0, 4, 4, 2)],
]
ALL = [
    *ON_ARRAYS,
    *OTHERS,
    *fused([vision.Decode(), vision.RandomResizedCrop(4), vision.Rescale(2, 1), vision.HWC2CHW()]),
    transforms.Compose([vision.Invert(), lambda image: image]),
    transforms.Compose([vision.Invert(), transforms.Compose([vision.RandomCrop(4)])]),
    *(fused([vision.Decode(scaled_decode=True), *steps])[0] for steps in AFTER_DECODE),
    audio.AmplitudeToDB(),
    audio.Decode(),
    audio.FrequencyMasking(True, 2),
    audio.FrequencyMasking(False, 2),
    audio.MelScale(2, n_stft=12),
    audio.MelSpectrogram(n_fft=8, n_mels=2),
    audio.Resample(8000, 4000),
    audio.Spectrogram(8),
    audio.TimeMasking(True, 2),
    text.AddToken("a"),
    text.Lookup(text.Vocab.from_list(["a"])),
    text.PythonTokenizer(str.split),
    text.Truncate(1),
    text.WhitespaceTokenizer(),
    transforms.Concatenate(),
    transforms.Duplicate(),
    transforms.Fill(1),
    transforms.Mask(transforms.Relational.EQ, 1),
    transforms.OneHot(3),
    transforms.PadEnd([20, 20, 3]),
    transforms.RandomApply([vision.Invert()]),
    transforms.RandomChoice([vision.Invert(), vision.Equalize()]),
    transforms.RandomOrder([vision.Invert(), vision.Equalize()]),
    transforms.Slice(0),
    transforms.TypeCast("int32"),
    transforms.py_transforms.OneHotOp(3),
]


def input_for(transform):
    name = name_of(transform)
    if type(transform).__module__.startswith("streamds.text"):
        return [np.array("a" if "Tokenizer" in name else ["a", "a"])]
    if isinstance(transform, audio.Decode):
        soundfile.write(file := io.BytesIO(), np.zeros(8), 8000, format="WAV")
        return [file.getvalue()]
    if type(transform).__module__.startswith("streamds.audio"):
        return [IMAGE[..., 0].astype(np.float32)]
    if name in ("DecodeClip", "DecodeVideo"):
        return [video()]
    if "Decode" in name:
        Image.fromarray(IMAGE).save(file := io.BytesIO(), "JPEG")
        return [file.getvalue()]
    if name.endswith("Batch"):
        return [np.stack([IMAGE.T] * 2), np.eye(2)]
    if name in ("FiveCrop", "Grayscale", "RandomGrayscale"):
        return [Image.fromarray(IMAGE)]
    if name in ("Cutout", "RandomErasing"):
        return [IMAGE.T]
    return [{"Concatenate": IMAGE[0, 0], "OneHot": LABEL, "OneHotOp": LABEL}.get(name, IMAGE)]


def test_the_list_leaves_no_transform_out():
    assert set(TRANSFORMS.values()) - set(map(type, ALL)) == {text.Tokenize}  # It needs an extra.


@pytest.mark.parametrize("transform", ALL, ids=name_of)
def test_a_transform_is_random_if_and_only_if_it_draws(transform):
    asked = []
    with drawing_from(RowRandom(0, lambda: asked.append(1) or 0)):
        transform(*input_for(transform))
    assert transform.is_random is bool(asked)


@pytest.mark.parametrize("transform", ALL, ids=name_of)
def test_no_transform_writes_into_its_input(transform):
    values = [v.copy() if isinstance(v, np.ndarray) else v for v in input_for(transform)]
    for value in values:
        if isinstance(value, np.ndarray):
            value.flags.writeable = False
    for position in range(8):
        with drawing_from(RowRandom(0, lambda position=position: position)):
            transform(*values)
    for value, original in zip(values, input_for(transform), strict=True):
        np.testing.assert_array_equal(value, original)
