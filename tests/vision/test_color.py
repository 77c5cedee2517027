"""Colour, tone, sharpness and blur, and conversion to and from PIL images."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import streamds as ds
from streamds import vision
from tests.support import picture

RAMP = np.arange(256, dtype=np.uint8).reshape(16, 16)
KINDS = pytest.mark.parametrize("kind", [np.asarray, Image.fromarray], ids=["array", "pil"])
LEVELS = st.lists(st.integers(0, 255), min_size=1, max_size=40)


@pytest.fixture(autouse=True)
def seeded():
    ds.config.set_seed(0)


def grey_of(image):
    return (image @ [0.299, 0.587, 0.114])[..., np.newaxis]


@pytest.mark.parametrize("factor", [0, 0.4, 1.8])
@pytest.mark.parametrize(
    ("name", "base"),
    [
        ("brightness", lambda _: 0),
        ("contrast", lambda x: grey_of(x).mean()),
        ("saturation", grey_of),
    ],
)
def test_an_adjustment_blends_with_its_base_and_only_integers_saturate(name, base, factor):
    image, adjust = picture(), vision.RandomColorAdjust(**{name: (factor, factor)})
    expected = factor * image.astype(float) + (1 - factor) * base(image)
    for dtype in (np.float32, np.float64):
        np.testing.assert_allclose(adjust(image.astype(dtype)), expected, atol=0.01)
    for given_image in (image, Image.fromarray(image)):
        np.testing.assert_allclose(adjust(given_image), expected.clip(0, 255), atol=1.5)


@KINDS
@pytest.mark.parametrize(("turn", "expected"), [(1 / 3, [0, 255, 0]), (-1 / 3, [0, 0, 255])])
def test_a_third_of_a_turn_takes_red_to_another_primary(kind, turn, expected):
    turned = vision.RandomColorAdjust(hue=(turn, turn))(kind(np.uint8([[[255, 0, 0]]])))
    np.testing.assert_allclose(np.array(turned)[0, 0], expected, atol=7)


def test_a_change_of_hue_keeps_alpha():
    turned = vision.RandomColorAdjust(hue=0.5)(Image.new("RGBA", (1, 1), (255, 0, 0, 77)))
    assert turned.getpixel((0, 0))[3] == 77


@pytest.mark.parametrize(("amount", "low", "high"), [(0.4, 0.6, 1.4), (2, 0, 3), ((2, 5), 2, 5)])
def test_factors_are_uniform_and_never_negative(amount, low, high):
    adjust, white = vision.RandomColorAdjust(amount), np.ones((1, 1, 3), np.float32)
    factors = [adjust(white).mean() for _ in range(400)]
    expected = np.linspace(low, high, 3)
    np.testing.assert_allclose(np.quantile(factors, [0, 0.5, 1]), expected, atol=(high - low) / 12)


def test_adjustments_come_in_either_order():
    adjust = vision.RandomColorAdjust(brightness=(2, 2), contrast=(0, 0))
    black_and_white = np.uint8([[[0] * 3, [200] * 3]])
    assert {int(adjust(black_and_white)[0, 0, 0]) for _ in range(40)} == {128, 200}


def test_sharpening_overshoots_at_an_edge_and_leaves_the_border():
    step = np.float32([[0, 0, 13, 13]] * 3)
    expected = [step[0], [0, -3, 16, 13], step[0]]
    np.testing.assert_allclose(vision.RandomSharpness((2, 2))(step), expected, atol=1e-4)


def test_blur_spreads_a_point_into_the_kernel_with_x_first():
    point = np.zeros((9, 9))
    point[4, 4] = 1
    across, down = np.exp(-(np.arange(-1, 2) ** 2) / 2), np.exp(-(np.arange(-2, 3) ** 2) / 8)
    kernel = np.outer(down, across) / (down.sum() * across.sum())
    blurred = vision.GaussianBlur((3, 5), (1, 2))(point)
    np.testing.assert_allclose(blurred, np.pad(kernel, [(2, 2), (3, 3)]), atol=1e-9)


@settings(max_examples=60)
@given(LEVELS, st.integers(0, 49), st.lists(st.integers(0, 255), max_size=3))
def test_auto_contrast_agrees_with_a_plain_model(levels, cutoff, ignore):
    counted = sorted(level for level in levels if level not in ignore)
    cut = len(counted) * cutoff // 100
    kept = counted[cut : len(counted) - cut]
    expected = levels
    if len(set(kept)) > 1:
        expected = np.clip([(x - kept[0]) * 255 // (kept[-1] - kept[0]) for x in levels], 0, 255)
    stretched = vision.AutoContrast(cutoff, ignore)(np.uint8([levels]))
    np.testing.assert_allclose(stretched[0], expected, atol=1)


@settings(max_examples=40)
@given(LEVELS.filter(lambda levels: len(set(levels)) > 1))
def test_equalize_agrees_with_a_plain_model(levels):
    above_darkest = [level for level in levels if level > min(levels)]
    expected = [
        255 * sum(x <= level for x in above_darkest) / len(above_darkest) for level in levels
    ]
    np.testing.assert_allclose(vision.Equalize()(np.uint8([levels]))[0], expected, atol=0.51)


@pytest.mark.parametrize("transform", [vision.AutoContrast(), vision.Equalize(), vision.Invert()])
def test_channels_are_treated_one_by_one(transform):
    image = picture() // np.uint8([2, 3, 4])
    planes = [transform(image[..., channel : channel + 1]) for channel in range(3)]
    np.testing.assert_array_equal(transform(image), np.dstack(planes), strict=True)


def test_posterize_draws_from_the_whole_range_of_bits():
    posterize = vision.RandomPosterize((2, 4))
    steps = {tuple(np.unique(posterize(RAMP))) for _ in range(60)}
    assert steps == {tuple(range(0, 256, step)) for step in (64, 32, 16)}


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_solarize_inverts_between_two_levels_or_from_one_up(dtype):
    solarize, ramp, spans = vision.RandomSolarize((10, 12)), RAMP.astype(dtype), set()
    for _ in range(100):
        result = solarize(ramp)
        changed = ramp[result != ramp]
        np.testing.assert_array_equal(result[result != ramp], 255 - changed, strict=True)
        spans.add((changed.min(), changed.max()))
    assert spans == {(10, 11), (10, 12), (11, 12), (10, 255), (11, 255), (12, 255)}


def test_random_grayscale_is_as_frequent_as_asked():
    red, transform = Image.new("RGB", (1, 1), (255, 0, 0)), vision.RandomGrayscale(0.3)
    pixels = [transform(red).getpixel((0, 0)) for _ in range(500)]
    assert set(pixels) == {(255, 0, 0), (76, 76, 76)}
    assert pixels.count((76, 76, 76)) / 500 == pytest.approx(0.3, abs=0.06)


@pytest.mark.parametrize(
    ("transform", "image", "message"),
    [
        (vision.Equalize(), picture().astype(np.float32), "uint8 image, got float32"),
        (vision.AutoContrast(), picture().transpose(2, 0, 1), "1 or 3 channels on the last axis"),
        (vision.RandomColor(), RAMP, "3 channels"),
        (vision.RandomColorAdjust(hue=0.1), picture() / 255, "uint8 image"),
        (vision.GaussianBlur(3), picture().astype(np.int64), "cast to uint8 or float32"),
        (vision.ToPIL(), picture().transpose(2, 0, 1), "channels on the last axis"),
    ],
)
def test_an_unsuitable_array_is_refused_with_the_reason(transform, image, message):
    with pytest.raises(ValueError, match=message):
        transform(image)


@pytest.mark.parametrize(("channels", "mode"), [(1, "L"), (2, "LA"), (3, "RGB"), (4, "RGBA")])
def test_conversions_keep_the_pixels_and_share_no_memory(channels, mode):
    array = np.dstack([RAMP] * channels)
    image = vision.ToPIL()(array)
    array[...] = 0
    back = vision.ToNumpy()(image)
    assert (image.mode, back.flags.writeable) == (mode, True)
    np.testing.assert_array_equal(back, np.dstack([RAMP] * channels).squeeze())


def test_to_pil_says_what_to_do_with_float_colours():
    with pytest.raises(TypeError, match="cast to uint8"):
        vision.ToPIL()(picture() / 255)


@pytest.mark.parametrize(
    ("transform", "channels"),
    [(vision.Grayscale(), 1), (vision.Grayscale(3), 3), (vision.RandomGrayscale(1.0), 3)],
)
def test_an_array_turns_grey_as_a_pil_image_does(transform, channels):
    grey = transform(picture())
    assert grey.shape == (48, 64, channels)
    of_pil = np.atleast_3d(transform(vision.ToPIL()(picture())))
    np.testing.assert_allclose(grey.astype(int), of_pil, atol=1)
