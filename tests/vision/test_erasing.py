"""CutOut and RandomErasing."""

import numpy as np
import pytest
from PIL import Image

import streamds as ds
from streamds import vision


@pytest.fixture(autouse=True)
def seeded():
    ds.config.set_seed(0)


def extent(mask):
    """(height, width) of the one solid box in a mask."""
    height, width = mask.any(axis=1).sum(), mask.any(axis=0).sum()
    assert mask.sum() == height * width
    return height, width


@pytest.mark.parametrize(("shape", "is_hwc"), [((6, 8, 3), True), ((3, 6, 8), False)])
def test_cut_out_is_a_square_through_all_channels_and_fair_to_every_pixel(shape, is_hwc):
    cut = vision.CutOut(3, is_hwc=is_hwc)
    holes = np.stack([cut(np.ones(shape)) == 0 for _ in range(1500)])
    holes = np.moveaxis(holes, -1 if is_hwc else 1, 0)
    assert (holes == holes[0]).all()
    assert np.max([extent(hole) for hole in holes[0]], axis=0).tolist() == [3, 3]
    np.testing.assert_allclose(holes[0].mean(axis=0), 3 / 10 * 3 / 12, atol=0.025)


def test_cut_out_makes_several_patches():
    holes = (vision.CutOut(1, 7)(np.ones((500, 500, 1), bool)) == 0).sum()
    assert holes == 7


def test_cut_out_in_the_wrong_layout_says_which_it_expected():
    with pytest.raises(ValueError, match=r"\(H, W, C\) = \(3, 32, 32\)"):
        vision.CutOut(8)(np.ones((3, 32, 32)))


def test_erased_boxes_follow_prob_scale_and_ratio():
    erase = vision.RandomErasing(0.6, (0.1, 0.2), (1, 3))
    boxes = np.array([extent(erase(np.ones((1, 100, 100), bool))[0] == 0) for _ in range(500)])
    heights, widths = boxes[boxes[:, 0] > 0].T
    assert len(heights) / 500 == pytest.approx(0.6, abs=0.06)
    ends_and_middle = [0, 0.5, 1]
    areas = np.quantile(heights * widths, ends_and_middle)
    np.testing.assert_allclose(areas, [1000, 1500, 2000], atol=100)
    np.testing.assert_allclose(np.quantile(widths / heights, ends_and_middle), [1, 2, 3], atol=0.15)


def erased_samples(value, dtype):
    result = vision.RandomErasing(1, (0.25, 0.25), (1, 1), value)(np.full((3, 64, 64), 999, dtype))
    return result[result != 999].reshape(3, 32 * 32)


def test_what_is_written_into_the_box():
    assert (erased_samples(7, np.float32) == 7).all()
    assert (erased_samples((1, 2, 3), np.float32).T == [1, 2, 3]).all()
    noise = erased_samples("random", np.float32)
    assert (noise.mean(), noise.std()) == pytest.approx((0, 1), abs=0.1)
    assert np.unique(erased_samples("random", np.int16)).tolist() == list(range(256))


def test_a_box_that_never_fits_leaves_the_image_alone():
    assert vision.RandomErasing(1, (1, 1))(np.ones((1, 8, 8))).all()


def test_inplace_writes_to_the_input_unless_that_is_read_only():
    erase, image = vision.RandomErasing(1, inplace=True), np.ones((3, 32, 32))
    frozen = np.broadcast_to(1.0, image.shape)
    assert erase(image) is image
    assert not image.all()
    assert not erase(frozen).all()


def test_erasing_needs_channels_first():
    with pytest.raises(TypeError, match=r"put ToTensor\(\) first"):
        vision.RandomErasing()(Image.new("RGB", (8, 8)))
    with pytest.raises(ValueError, match="value has 3 levels"):
        vision.RandomErasing(value=(1, 2, 3))(np.ones((8, 8, 3)))
