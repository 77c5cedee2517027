"""Decode(mode="unchanged"), for masks and depth maps."""

import numpy as np
import pytest
from PIL import Image

import streamds as ds
from streamds import transforms, vision
from streamds.core.lazy import cv2
from tests.support import encode, picture

DECODE = vision.Decode(mode="unchanged")
CLASSES = np.uint8([[0, 15, 15], [255, 3, 0]])


def palette_png():
    image = Image.fromarray(CLASSES)
    image.putpalette(np.random.default_rng(0).bytes(768))
    return encode(image, "PNG")


def test_a_palette_image_gives_its_indices():
    np.testing.assert_array_equal(DECODE(palette_png()), CLASSES, strict=True)
    assert vision.Decode(True, mode="unchanged")(palette_png()).mode == "P"


@pytest.mark.parametrize(
    ("pixels", "kind"),
    [
        (CLASSES, "PNG"),
        (picture(), "BMP"),
        (np.dstack([CLASSES] * 2), "PNG"),
        (np.dstack([CLASSES] * 4), "PNG"),
        (CLASSES * np.uint16(257), "PNG"),
        ((CLASSES * np.uint16(3)).astype(">u2"), "TIFF"),
        (CLASSES * np.int32(-70000), "TIFF"),
        (CLASSES / np.float32(7), "TIFF"),
    ],
)
def test_channels_and_type_are_the_files_own(pixels, kind):
    decoded = DECODE(encode(Image.fromarray(pixels), kind))
    np.testing.assert_array_equal(decoded, pixels.astype(pixels.dtype.name), strict=True)
    assert decoded.flags.writeable


def test_one_bit_gives_0_and_1():
    decoded = DECODE(encode(Image.fromarray(CLASSES > 0), "PNG"))
    np.testing.assert_array_equal(decoded, np.uint8(CLASSES > 0), strict=True)


@pytest.mark.parametrize("suffix", [".png", ".tiff"])
def test_colour_keeps_all_of_16_bits(suffix):
    rgb = picture() * np.uint16(251)
    np.testing.assert_array_equal(DECODE(cv2.imencode(suffix, rgb[..., ::-1])[1]), rgb, strict=True)


@pytest.mark.parametrize(
    "after", [[vision.RandomResizedCrop(2)], [vision.Resize(2), vision.CenterCrop(2)]]
)
def test_it_is_not_fused_into_a_decoder_of_rgb(after):
    assert transforms.Compose([DECODE, *after])(palette_png()).shape == (2, 2)


def test_damaged_and_huge_files_are_still_refused(monkeypatch):
    data = encode(picture(), "PNG")
    with pytest.raises(ValueError, match="cut short"):
        DECODE(data[: len(data) // 2])
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    with pytest.raises(ValueError, match="MAX_IMAGE_PIXELS"):
        DECODE(data)


def test_a_wrong_mode_is_refused():
    with pytest.raises(ValueError, match='"rgb" or "unchanged"'):
        vision.Decode(mode="L")
    with pytest.raises(ValueError, match='needs mode="rgb"'):
        vision.Decode(mode="unchanged", scaled_decode=True)


def test_the_default_mode_is_not_saved_so_that_older_states_still_match(photos):
    saved = ds.serialize(ds.ImageFolderDataset(photos).map(vision.Decode(), "image"))
    assert "mode" not in saved["operations"][0]["tensor_op_params"]
