import random

import numpy as np
import pytest
from PIL import Image

import streamds as ds
from streamds import vision
from streamds.core.errors import InputError
from tests.support import encode, picture, rows


def decoders(height, width, **options):
    """Every way to decode an image of this size, each giving all of its pixels."""
    whole = {"scale": (1, 1), "ratio": (width / height,) * 2}
    crop = vision.RandomResizedCrop((height, width), **whole)
    return [
        vision.Decode(**options),
        lambda data: np.asarray(vision.Decode(to_pil=True, **options)(data)),
        vision.RandomCropDecodeResize((height, width), **whole, **options),
        ds.transforms.Compose([vision.Decode(**options), crop]),
    ]


def assert_close(found, expected, tolerance):
    assert (found.shape, found.dtype) == (expected.shape, np.uint8)
    assert np.abs(found.astype(int) - expected).mean() <= tolerance


def test_every_colour_mode_batches_as_rgb(tmp_path):
    red = Image.new("RGB", (20, 10), (255, 0, 0))
    (tmp_path / "a").mkdir()
    files = ["CMYK.jpg", "P.png", "RGB.jpg", "RGBA.png", "L.jpg", "LA.png"]
    for number, name in enumerate(files):
        red.convert(name.split(".")[0]).save(tmp_path / "a" / f"{number}{name}")
    steps = [vision.Decode(), vision.Resize((4, 6)), vision.Normalize([0] * 3, [255] * 3)]
    (batch,) = rows(ds.ImageFolderDataset(tmp_path, shuffle=False).map(steps).batch(6))
    assert batch["image"].shape == (6, 4, 6, 3)
    expected = [[1, 0, 0]] * 4 + [[0.3] * 3] * 2
    np.testing.assert_allclose(batch["image"][:, 0, 0], expected, atol=0.02)


@pytest.mark.parametrize("kind", ["PNG", "BMP", "TIFF", "PPM"])
def test_the_content_decides_the_format_not_the_name(tmp_path, kind):
    (tmp_path / "a").mkdir()
    (tmp_path / "a" / "photo.JPEG").write_bytes(encode(picture(), kind))
    for decode in decoders(48, 64):
        (row,) = rows(ds.ImageFolderDataset(tmp_path).map(decode))
        assert np.array_equal(row["image"], picture())


STORED_AS = {
    1: lambda upright: upright,
    2: lambda upright: upright[:, ::-1],
    3: lambda upright: upright[::-1, ::-1],
    4: lambda upright: upright[::-1],
    5: lambda upright: upright.swapaxes(0, 1),
    6: lambda upright: np.rot90(upright),
    7: lambda upright: upright[::-1, ::-1].swapaxes(0, 1),
    8: lambda upright: np.rot90(upright, -1),
}


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize("orientation", STORED_AS)
def test_every_path_gives_stored_pixels_unless_exif_is_asked_for(orientation, kind):
    stored, exif = STORED_AS[orientation](picture()).copy(), Image.Exif()
    exif[0x0112] = orientation
    data = encode(stored, kind, exif=exif, quality=95)
    for decode in decoders(*stored.shape[:2]):
        assert_close(decode(data), stored, 4)
    for decode in decoders(48, 64, apply_exif=True):
        assert_close(decode(data), picture(), 4)


def test_sixteen_bit_grey_keeps_its_contrast():
    ramp = np.array([[0, 0x4000, 0xFFFF]], np.uint16)
    assert vision.Decode()(encode(ramp, "PNG"))[0, :, 0].tolist() == [0, 0x40, 0xFF]


def test_bytes_after_a_jpegs_end_are_harmless():
    data = encode(picture())
    assert_close(vision.Decode()(data + b"\0padding"), vision.Decode()(data), 0.5)


def with_size(jpeg, side):
    at = jpeg.index(b"\xff\xc0") + 5
    return jpeg[:at] + side.to_bytes(2) * 2 + jpeg[at + 4 :]


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (b"", "empty"),
        (b"<html>404</html>", "starts with b'<html>"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 1 1\n", "not a readable image"),
        (encode(picture())[:-200], "cut short"),
        (encode(picture(), "PNG")[:-200], "cut short"),
        (with_size(encode(picture()), 15000), "MAX_IMAGE_PIXELS"),
        (with_size(encode(picture()), 15000) + b"\0", "MAX_IMAGE_PIXELS"),
    ],
    ids=range(7),
)
def test_a_bad_file_is_explained_on_every_path(data, problem):
    for decode in decoders(48, 64):
        with pytest.raises(InputError, match=problem):
            decode(data)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_mutated_files_decode_or_fail_cleanly(kind, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10**6)
    rng, outcomes = random.Random(0), set()
    for _ in range(400):
        data = bytearray(encode(picture(), kind))
        for _ in range(rng.randint(1, 3)):
            data[rng.randrange(len(data))] = rng.randrange(256)
        try:
            outcomes.add(vision.RandomCropDecodeResize(8)(bytes(data)).shape)
        except InputError:
            outcomes.add("refused")
    assert outcomes == {(8, 8, 3), "refused"}
