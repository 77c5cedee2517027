"""The module names that ported scripts import, and the names that only MindSpore has."""

import numpy as np
import pytest

import streamds as ds
import streamds.vision.c_transforms as C
import streamds.vision.py_transforms as P
from streamds import vision
from streamds.transforms import Compose
from streamds.vision import absent
from streamds.vision.transforms import Resize
from streamds.vision.utils import Inter
from tests.support import rows

MEAN, STD = np.array([0.5, 0.4, 0.3]), np.array([0.2, 0.25, 0.3])


def images(photos, operations):
    data = ds.ImageFolderDataset(photos, shuffle=False).map(operations, "image")
    return np.stack([row["image"] for row in rows(data)])


def test_every_spelling_leads_to_the_same_classes():
    assert (vision.c_transforms, vision.py_transforms) == (C, P)
    assert Resize is C.Resize is P.Resize is vision.Resize
    assert Inter is C.Inter is P.Inter is vision.Inter
    assert set(vision.transforms.__all__) >= {name for name in vision.__all__ if name[0].isupper()}


def test_old_scripts_of_either_kind_give_the_same_input_to_a_model(photos):
    on_arrays = [C.Decode(), C.CenterCrop(32), C.Normalize(MEAN * 255, STD * 255), C.HWC2CHW()]
    on_pil = [P.Decode(), P.CenterCrop(32), P.ToTensor(), P.Normalize(MEAN, STD)]
    expected = images(photos, on_arrays)
    assert (expected.shape, expected.dtype) == ((12, 3, 32, 32), np.float32)
    np.testing.assert_allclose(images(photos, Compose(on_pil)), expected, atol=0.05)


def test_the_old_decode_gives_a_pil_image_even_before_a_crop_that_could_fuse(photos):
    steps = [P.Decode(), P.RandomResizedCrop(8), P.Grayscale(), P.ToTensor(), P.ToType(np.float16)]
    result = images(photos, steps)
    assert (result.shape, result.dtype) == ((12, 1, 8, 8), np.float16)


def test_the_old_cutout_always_hits_the_image():
    ds.config.set_seed(0)
    cut = P.Cutout(5)
    holes = {int((cut(np.ones((1, 8, 8))) == 0).sum()) for _ in range(300)}
    assert holes == {rows * columns for rows in (2, 3, 4) for columns in (2, 3, 4)}


def test_old_arguments_that_cannot_be_honoured_are_refused():
    with pytest.raises(RuntimeError, match="rgb must be True"):
        C.Decode(rgb=False)
    with pytest.raises(ValueError, match="mean must be a number from 0 to 1"):
        P.Normalize([120], [0.5])


@pytest.mark.parametrize(
    ("module", "names"),
    [
        (vision, absent.TRANSFORMS + absent.UTILS),
        (vision.transforms, absent.TRANSFORMS),
        (vision.utils, absent.UTILS),
        (C, "RgbToBgr SoftDvppDecodeResizeJpeg"),
        (P, "RgbToBgr not_random"),
    ],
    ids=["vision", "transforms", "utils", "c_transforms", "py_transforms"],
)
def test_a_name_that_only_mindspore_has_is_told_from_a_misspelling(module, names):
    for name in names.split():
        with pytest.raises(AttributeError, match=f"{module.__name__}.{name} .*MindSpore has it"):
            getattr(module, name)
    with pytest.raises(AttributeError, match="has no attribute 'Resise'"):
        _ = module.Resise
