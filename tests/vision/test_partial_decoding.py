"""Decoding that is fused with a resize: exact by default, and close with `scaled_decode`."""

import json
import random
from unittest import mock

import numpy as np
import pytest
from PIL import Image

import streamds as ds
from streamds import transforms, vision
from streamds.core.errors import InputError
from streamds.formats import turbojpeg
from streamds.formats.images import EncodedImage
from streamds.transforms.compose import fused
from streamds.vision import Inter
from tests.support import encode, picture, rows

INTERPOLATIONS = [each for each in Inter if each is not Inter.ANTIALIAS]
SCALED = vision.Decode(scaled_decode=True)
SHRINKING = [
    [vision.RandomResizedCrop(24)],
    [vision.ResizedCrop(33, 51, 200, 230, (20, 30))],
    [vision.Resize(37)],
    [vision.Resize((70, 20), Inter.AREA)],
    [vision.RandomResize(37)],
    [vision.Resize(37), vision.CenterCrop(30)],
]


@pytest.fixture(params=["with libjpeg-turbo", "without"], autouse=True)
def _either_way(request, monkeypatch):
    if request.param == "without":
        monkeypatch.setattr(turbojpeg, "region_decoder", lambda: None)


def one_by_one(steps, value):
    for step in steps:
        value = step(value)
    return value


def assert_fused_and_exact(steps, data):
    (together,) = fused(steps)
    np.testing.assert_array_equal(together(data), one_by_one(steps, data), strict=True)


def test_the_validation_steps_fuse_and_match_their_plain_form():
    rng = random.Random(0)

    def size(most):
        return rng.choice([rng.randint(1, most), (rng.randint(1, most), rng.randint(1, most))])

    for seed in range(400):
        shape = rng.randint(8, 240), rng.randint(8, 240), 3
        noise = np.random.default_rng(seed).integers(0, 256, shape, np.uint8)
        data = encode(noise, rng.choice(["JPEG"] * 9 + ["BMP"]), subsampling=rng.randrange(3))
        resize = vision.Resize(size(120), rng.choice(INTERPOLATIONS))
        assert_fused_and_exact([vision.Decode(), resize, vision.CenterCrop(size(70))], data)


def test_the_validation_steps_are_exact_on_real_photos(real_data):
    steps = [vision.Decode(), vision.Resize(256), vision.CenterCrop(224)]
    photos = sorted(real_data.glob("photos/*/*"))
    assert photos
    for path in photos:
        assert_fused_and_exact(steps, path.read_bytes())


def test_a_fixed_box_fuses_and_must_still_fit():
    steps = [vision.Decode(), vision.ResizedCrop(9, 21, 30, 40, 16)]
    assert_fused_and_exact(steps, encode(picture()))
    with pytest.raises(InputError, match="does not fit"):
        transforms.Compose(steps)(encode(picture(30, 30)))


def test_a_resize_alone_and_pil_images_are_left_unfused():
    assert len(fused([vision.Decode(), vision.Resize(8)])) == 2
    assert len(fused([vision.Decode(True), vision.Resize(8), vision.CenterCrop(4)])) == 3


def seeded(steps, data, seed):
    """The result, and the draw that comes after it."""
    ds.config.set_seed(seed)
    return transforms.Compose(steps)(data), transforms.RandomChoice(
        list(map(transforms.Fill, range(99)))
    )(0)


def turned(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return encode(picture(301, 403), exif=exif, quality=95)


FILES = {
    "plain": turned(1),
    "sideways": turned(6),
    "upside down": turned(3),
    "padded": turned(1) + b"\0",
    "progressive": encode(picture(301, 403), progressive=True, quality=95),
    "grey": encode(picture(301, 403)[..., 0], quality=95),
}


@pytest.mark.parametrize("kind", FILES)
@pytest.mark.parametrize("following", SHRINKING, ids=repr)
def test_scaled_decoding_keeps_shapes_and_draws_and_nearly_the_pixels(following, kind):
    differences = []
    for seed in range(4):
        (exact, draw), (close, same_draw) = (
            seeded([vision.Decode(apply_exif=True, scaled_decode=s), *following], FILES[kind], seed)
            for s in (False, True)
        )
        assert (close.shape, close.dtype, same_draw) == (exact.shape, exact.dtype, draw)
        differences.append(np.abs(close.astype(int) - exact).mean())
    assert 0 < max(differences) < 5


@pytest.mark.parametrize(
    ("size", "reduction"),
    [((20, 30), 8), ((21, 30), 4), ((20, 61), 2), ((80, 120), 2), ((81, 9), 1), ((500, 9), 1)],
)
def test_the_scale_is_the_smallest_that_is_no_smaller_than_the_target(size, reduction):
    whole = vision.RandomCropDecodeResize(size, (1, 1), (1.5, 1.5), scaled_decode=True)
    for step in (whole, transforms.Compose([SCALED, vision.Resize(size)])):
        with mock.patch.object(
            EncodedImage, "pixels", autospec=True, side_effect=EncodedImage.pixels
        ) as pixels:
            assert step(encode(picture(160, 240))).shape == (*size, 3)
        assert pixels.call_args.args[2] == reduction


def test_a_mask_beside_a_scaled_photo_is_not_scaled():
    files = FILES["plain"], encode(picture(301, 403), "PNG")
    (photo, mask), _ = seeded([lambda _: files, vision.RandomCropDecodeResize(16)], None, 0)
    scaled = vision.RandomCropDecodeResize(16, scaled_decode=True)
    (close, same), _ = seeded([lambda _: files, scaled], None, 0)
    assert np.array_equal(same, mask)
    assert 0 < np.abs(close.astype(int) - photo).mean() < 5


@pytest.mark.parametrize(
    "use",
    [
        lambda: SCALED(FILES["plain"]),
        lambda: ds.NumpySlicesDataset([1]).map(SCALED),
        lambda: ds.NumpySlicesDataset([1]).map([SCALED, vision.Invert(), vision.Resize(8)]),
        lambda: transforms.Compose([SCALED, vision.CenterCrop(8)]),
    ],
)
def test_scaled_decoding_with_nothing_to_take_the_scale_from_is_refused(use):
    with pytest.raises(InputError, match="directly after it"):
        use()


def test_scaled_decoding_to_a_pil_image_is_refused():
    with pytest.raises(InputError, match="needs to_pil=False"):
        vision.Decode(True, scaled_decode=True)


@pytest.mark.parametrize("scaled", [False, True])
def test_a_saved_pipeline_names_scaled_decoding_only_if_it_is_on(photos, scaled):
    for steps in (
        [vision.Decode(scaled_decode=scaled), vision.Resize(8)],
        [vision.RandomCropDecodeResize(8, scaled_decode=scaled)],
    ):
        ds.config.set_seed(0)
        data = ds.ImageFolderDataset(photos).map(steps)
        saved = ds.serialize(data)
        assert ("scaled_decode" in json.dumps(saved)) == scaled
        np.testing.assert_equal(rows(ds.deserialize(saved)), rows(data))
