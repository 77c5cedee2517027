"""Crops at a given place, padding, flips, rotations and affine maps."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import streamds as ds
from streamds import vision
from streamds.vision import Border, Inter
from tests.support import picture

RAMP = np.arange(1, 21, dtype=np.uint8).reshape(4, 5)
KINDS = pytest.mark.parametrize("kind", [np.asarray, Image.fromarray], ids=["array", "pil"])


@pytest.fixture(autouse=True)
def seeded():
    ds.config.set_seed(0)


def source_index(index, length, border):
    """Where a padded line takes its sample from."""
    if border is Border.EDGE or length == 1:
        return min(max(index, 0), length - 1)
    edge = int(border is Border.SYMMETRIC)
    while not 0 <= index < length:
        index = -index - edge if index < 0 else 2 * (length - 1) - index + edge
    return index


@settings(max_examples=60)
@given(
    st.integers(1, 4),
    st.integers(1, 5),
    st.tuples(*[st.integers(0, 6)] * 4),
    st.sampled_from(Border),
    st.sampled_from([np.asarray, Image.fromarray]),
)
def test_pad_agrees_with_a_plain_model(height, width, padding, border, kind):
    left, top, right, bottom = padding

    def sample(y, x):
        if border is Border.CONSTANT and not (0 <= y < height and 0 <= x < width):
            return 99
        return RAMP[source_index(y, height, border), source_index(x, width, border)]

    columns = range(-left, width + right)
    expected = [[sample(y, x) for x in columns] for y in range(-top, height + bottom)]
    padded = vision.Pad(padding, 99, border)(kind(RAMP[:height, :width]))
    assert np.array(padded).tolist() == expected


@pytest.mark.parametrize(
    ("mode", "corner"), [("L", 7), ("P", 7), ("LA", (7, 255)), ("RGBA", (7, 8, 9, 255))]
)
def test_padding_of_a_pil_image_is_opaque_and_keeps_the_palette(mode, corner):
    image = Image.fromarray(picture()).convert(mode)
    padded = vision.Pad(1, (7, 8, 9))(image)
    assert (padded.mode, padded.getpixel((0, 0))) == (mode, corner)
    assert padded.getpalette() == image.getpalette()


def test_a_box_may_touch_the_edge_but_not_cross_it():
    assert vision.Crop((3, 3), (1, 2))(RAMP).tolist() == [[19, 20]]
    assert vision.ResizedCrop(3, 3, 1, 2, (1, 4), Inter.NEAREST)(RAMP).tolist() == [
        [19, 19, 20, 20]
    ]
    for transform in (vision.Crop((3, 3), 2), vision.ResizedCrop(0, 4, 1, 2, 8)):
        with pytest.raises(ValueError, match=r"does not fit in an image of \(4, 5\)"):
            transform(RAMP)


def test_five_crop_gives_the_corners_and_then_the_middle():
    crops = vision.FiveCrop((2, 3))(Image.fromarray(RAMP))
    assert [(crop.size, crop.getpixel((0, 0))) for crop in crops] == [
        ((3, 2), first) for first in (1, 3, 11, 13, 7)
    ]
    with pytest.raises(ValueError, match="does not fit"):
        vision.FiveCrop(5)(Image.fromarray(RAMP))
    for of_array, of_pil in zip(vision.FiveCrop((2, 3))(RAMP), crops, strict=True):
        np.testing.assert_array_equal(of_array, of_pil)


def test_vertical_flips_are_as_frequent_as_asked_and_shared_by_columns():
    flip = vision.RandomVerticalFlip(0.3)
    pairs = [flip(RAMP, RAMP[..., np.newaxis]) for _ in range(500)]
    assert all((image == mask[..., 0]).all() for image, mask in pairs)
    flipped = [(image == RAMP[::-1]).all() for image, _ in pairs]
    assert np.mean(flipped) == pytest.approx(0.3, abs=0.06)


def test_random_resize_draws_one_of_four_interpolations_for_a_row():
    image = np.random.default_rng(0).integers(0, 256, (9, 12), np.uint8)
    flags = cv2.INTER_NEAREST, cv2.INTER_LINEAR, cv2.INTER_CUBIC, cv2.INTER_AREA
    expected = {cv2.resize(image, (7, 20), interpolation=flag).tobytes() for flag in flags}
    pairs = [vision.RandomResize((20, 7))(image, image) for _ in range(60)]
    assert {(a.tobytes(), b.tobytes()) for a, b in pairs} == {(each, each) for each in expected}


@KINDS
@pytest.mark.parametrize("turns", [-1, 0, 1, 2, 5])
def test_quarter_turns_are_exact(kind, turns):
    rotate = vision.RandomRotation((90 * turns, 90 * turns), expand=True)
    np.testing.assert_array_equal(rotate(kind(RAMP)), np.rot90(RAMP, turns))


def test_rotation_keeps_its_center_in_place():
    turned = vision.RandomRotation((180, 180), center=(1, 0), fill_value=99)(RAMP)
    assert turned[:2].tolist() == [[3, 2, 1, 99, 99], [99] * 5]


@KINDS
@pytest.mark.parametrize("make", [vision.RandomRotation, vision.RandomAffine])
def test_the_fill_is_red_green_blue(kind, make):
    turned = make((45, 45), fill_value=(1, 2, 3))(kind(picture()))
    assert np.array(turned)[0, 0].tolist() == [1, 2, 3]


@pytest.mark.parametrize("dtype", [bool, np.int32, np.int64])
def test_a_mask_of_any_type_can_be_turned(dtype):
    mask = (RAMP.astype(np.int64) % 3 * 2**24 + RAMP % 2).astype(dtype)
    turned = vision.RandomRotation((180, 180))(mask)
    np.testing.assert_array_equal(turned, mask[::-1, ::-1], strict=True)


def test_many_channels_are_turned_and_filled_alike():
    turned = vision.RandomRotation((45, 45), fill_value=9)(np.dstack([RAMP] * 7))
    assert (turned == turned[..., :1]).all()
    assert turned[0, 0, 0] == 9


def drawn_maps(transform, count=200):
    """The linear part and the shift of each map from input to output, about the middle."""
    y, x = np.mgrid[-20:21, -30:31].astype(np.float32)
    results = np.stack([transform(np.dstack([x, y])) for _ in range(count)])
    across, down = results[:, 20, 33] - results[:, 20, 27], results[:, 23, 30] - results[:, 17, 30]
    linear = np.linalg.inv(np.stack([across, down], axis=2) / 6)
    return linear, -np.einsum("nij,nj->ni", linear, results[:, 20, 30])


def assert_uniform(samples, low, high):
    quantiles = np.quantile(samples, [0, 0.25, 0.5, 0.75, 1])
    np.testing.assert_allclose(quantiles, np.linspace(low, high, 5), atol=(high - low) / 10)


@pytest.mark.parametrize(
    ("degrees", "low", "high"), [(30, -30, 30), ((10, 50), 10, 50), (360, -180, 180)]
)
def test_angles_are_uniform(degrees, low, high):
    linear, _ = drawn_maps(vision.RandomRotation(degrees, Inter.BILINEAR))
    assert_uniform(np.degrees(np.arctan2(linear[:, 0, 1], linear[:, 0, 0])), low, high)


def test_affine_angles_scales_and_shifts_are_uniform():
    affine = vision.RandomAffine((0, 40), (-0.1, 0.1, 0, 0.2), (1, 1.5), resample=Inter.BILINEAR)
    linear, shift = drawn_maps(affine)
    assert_uniform(np.degrees(np.arctan2(linear[:, 1, 0], linear[:, 0, 0])), 0, 40)
    assert_uniform(np.sqrt(np.linalg.det(linear)), 1, 1.5)
    assert_uniform(shift[:, 0], -6.1, 6.1)
    assert_uniform(shift[:, 1], 0, 8.2)


def test_one_number_shears_along_x_only():
    linear, _ = drawn_maps(vision.RandomAffine(0, shear=20, resample=Inter.BILINEAR))
    assert_uniform(np.degrees(np.arctan(linear[:, 0, 1])), -20, 20)
    np.testing.assert_allclose(linear[:, 1, 0], 0, atol=0.01)


def test_two_shares_shift_a_pil_image_either_way_in_x_and_y():
    dot = Image.new("L", (5, 5))
    dot.putpixel((2, 2), 255)
    shift = vision.RandomAffine(0, (0.4, 0.2))
    places = {shift(dot).getbbox()[:2] for _ in range(300)}
    assert places == {(x, y) for x in range(5) for y in (1, 2, 3)}
    assert vision.RandomAffine(0, (0.2, 0.2, -0.4, -0.4))(dot).getbbox()[:2] == (3, 0)
    with pytest.raises(ValueError, match=r"pass \(-0.4, 0.4, -0.2, 0.2\)"):
        shift(np.array(dot))


@pytest.mark.parametrize("dtype", ["bool", "int8", "int32", "int64"])
def test_nearest_resizes_labels_of_any_type(dtype):
    labels = np.eye(2, dtype=dtype)
    resized = vision.Resize(4, vision.Inter.NEAREST)(labels)
    np.testing.assert_array_equal(resized, labels.repeat(2, 0).repeat(2, 1), strict=True)


def test_an_interpolation_that_pillow_lacks_makes_an_array_of_a_pil_image():
    resize = vision.Resize(2, vision.Inter.AREA)
    np.testing.assert_array_equal(resize(Image.fromarray(RAMP)), resize(RAMP), strict=True)


def test_antialias_turns_a_pil_image_by_right_angles_only():
    def turned(angle):
        turn = vision.RandomRotation((angle, angle), vision.Inter.ANTIALIAS, expand=True)
        return turn(Image.fromarray(RAMP))

    np.testing.assert_array_equal(turned(90), np.rot90(RAMP))
    with pytest.raises(ValueError, match=r"by 30 degrees; use Inter\.BICUBIC"):
        turned(30)
