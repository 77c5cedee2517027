"""Fused and whole-chunk forms give exactly what the plain ones do."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamds as ds
from streamds import transforms, vision
from streamds.transforms.compose import fused
from tests.support import rows

NORMALIZE = vision.Normalize([10, 20, 30], [3, 5, 7])
STEPS = [
    vision.Rescale(1 / 255, -0.1),
    vision.Normalize([0.13], [0.31]),
    vision.Normalize([0.5], [0.2], is_hwc=False),
    NORMALIZE,
    vision.Normalize([0.4, 0.5, 0.6], [0.1, 0.2, 0.3], is_hwc=False),
    vision.HWC2CHW(),
    vision.ToTensor(),
    vision.ToTensor(np.float16),
    vision.RandomHorizontalFlip(),
    vision.CenterCrop(3),
    transforms.TypeCast(np.float32),
]


def one_by_one(steps):
    """The same steps, hidden in functions so that no faster form is found."""
    return [lambda image, step=step: step(image) for step in steps]


def outcome(source, steps):
    ds.config.set_seed(0)
    try:
        read = rows(source.map(steps).batch(7))
    except ds.PipelineError as error:
        return error.row, str(error.__cause__)
    return [(row["image"].dtype, row["image"].shape, row["image"].tobytes()) for row in read]


@settings(max_examples=120)
@given(
    st.lists(st.sampled_from(STEPS), min_size=1, max_size=4),
    st.sampled_from([(4, 5), (4, 5, 1), (4, 5, 3), (3, 4, 3), (4, 5, 6), (2, 4, 5, 3)]),
    st.sampled_from([np.uint8, np.uint8, np.float32]),
)
@pytest.mark.filterwarnings("ignore:.*channels last")
def test_any_list_of_steps_matches_its_plain_form(steps, shape, dtype):
    images = np.random.default_rng(0).integers(0, 256, (30, *shape)).astype(dtype)
    source = ds.NumpySlicesDataset({"image": images})
    plain = outcome(source, one_by_one(steps))
    assert outcome(source, steps) == plain
    assert outcome(source, [lambda image: image, *steps]) == plain


@pytest.mark.parametrize(
    "first", [[vision.Decode(), vision.RandomResizedCrop(16)], [vision.RandomCropDecodeResize(16)]]
)
def test_the_training_steps_fuse_and_match_their_plain_form(photos, first):
    rest = [vision.RandomHorizontalFlip(), NORMALIZE, vision.HWC2CHW()]
    plain = one_by_one([vision.Decode(), vision.RandomResizedCrop(16), *rest])
    source = ds.ImageFolderDataset(photos).repeat(3)
    assert len(fused(first + rest)) == 3
    assert len(outcome(source, plain)) == 6
    assert outcome(source, first + rest) == outcome(source, plain)


def test_a_map_warns_of_geometry_after_the_channels_have_moved():
    data, scale = ds.NumpySlicesDataset([1]), vision.Rescale(1, 0)
    with pytest.warns(RuntimeWarning, match="RandomHorizontalFlip.*before ToTensor") as caught:
        data.map([vision.ToTensor(), scale, vision.RandomHorizontalFlip()])
    assert caught[0].filename == __file__
    data.map([vision.Resize(8), vision.ToTensor(), vision.ToPIL(), vision.Resize(8)])
