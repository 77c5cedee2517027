"""Part of a JPEG has the pixels of the whole, whichever library decodes it."""

import importlib.util
import io
import os
import random
from types import SimpleNamespace
from unittest import mock

import cv2
import numpy as np
import pytest
from PIL import Image

from streamds.core.errors import InputError
from streamds.formats import jpeg, turbojpeg
from streamds.formats.images import EncodedImage
from streamds.formats.jpeg import REDUCTIONS, read_header, reduced
from tests.support import encode, picture

SAMPLINGS = [0x111111, 0x211111, 0x121111, 0x221111, 0x411111]


@pytest.fixture(params=["installed", "named"])
def decoder(request):
    """The copy of libjpeg-turbo that users get, and one that STREAMDS_TURBOJPEG names."""
    if request.param == "named":
        if not (path := os.environ.get("STREAMDS_TURBOJPEG")):
            pytest.skip("STREAMDS_TURBOJPEG is not set")
        return turbojpeg.RegionDecoder(path)
    if turbojpeg.region_decoder() is None and not importlib.util.find_spec("pylibjxl"):
        pytest.skip("libjpeg-turbo 3 is not installed")
    assert turbojpeg.region_decoder() is not None
    return turbojpeg.region_decoder()


def using(decoder):
    return mock.patch.object(turbojpeg, "region_decoder", lambda: decoder)


def any_jpeg(rng):
    """Noise, in which any change of smoothing shows."""
    shape = [rng.choice([rng.randint(1, 20), rng.randint(1, 200)]) for _ in range(2)]
    noise = np.random.default_rng(rng.getrandbits(32)).integers(0, 256, (*shape, 3), np.uint8)
    options = {
        cv2.IMWRITE_JPEG_QUALITY: rng.randint(5, 100),
        cv2.IMWRITE_JPEG_SAMPLING_FACTOR: rng.choice(SAMPLINGS),
        cv2.IMWRITE_JPEG_PROGRESSIVE: int(rng.random() < 0.15),
        cv2.IMWRITE_JPEG_OPTIMIZE: rng.randrange(2),
        cv2.IMWRITE_JPEG_RST_INTERVAL: rng.choice([0, 0, 0, 1, 7]),
    }
    image = noise[..., 0] if rng.random() < 0.15 else noise
    data = cv2.imencode(".jpg", image, [n for pair in options.items() for n in pair])[1].tobytes()
    if rng.random() < 0.2:
        exif = Image.Exif()
        exif[0x0112] = rng.randint(1, 8)
        segment = exif.tobytes()
        data = data[:2] + b"\xff\xe1" + (len(segment) + 2).to_bytes(2) + segment + data[2:]
    return data + b"\0" * (rng.random() < 0.1)


def damaged(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(min(len(data), 700) if rng.random() < 0.3 else len(data))
        stray = rng.choice([b"", rng.randbytes(1), bytes([0xFF, rng.randrange(0xC0, 0x100)])])
        data[at : at + rng.choice([0, 1, 1, 1, 50])] = stray
    return bytes(data[: rng.randrange(len(data))] + b"\xff\xd9" if rng.random() < 0.1 else data)


def any_window(rng, image, reduction):
    sides = (reduced(side, reduction) for side in (image.height, image.width))
    return tuple(slice(*sorted(rng.sample(range(side + 1), 2))) for side in sides)


def assert_a_window_is_exact(image, decoder, rng, reduction):
    whole, window = image.pixels(None, reduction), any_window(rng, image, reduction)
    assert whole.shape == (reduced(image.height, reduction), reduced(image.width, reduction), 3)
    for each in (decoder, None):
        with using(each):
            assert np.array_equal(image.pixels(window, reduction)[window], whole[window])


def any_reduction(rng, image):
    return image.reduction_within(
        min(rng.choice([1, 1, 1, *REDUCTIONS]), image.height, image.width)
    )


def test_a_window_of_any_jpeg_is_exact_and_silent(decoder, capfd):
    rng = random.Random(0)
    for _ in range(600):
        image = EncodedImage(any_jpeg(rng), apply_exif=rng.random() < 0.5)
        for _ in range(3):
            assert_a_window_is_exact(image, decoder, rng, any_reduction(rng, image))
    assert capfd.readouterr().err == ""


def test_windows_of_real_photos_are_exact_and_silent(decoder, real_data, capfd):
    rng, photos = random.Random(0), sorted(real_data.glob("photos/*/*"))
    assert photos
    for path in photos:
        image = EncodedImage(path.read_bytes())
        for reduction in (1, 1, any_reduction(rng, image)):
            assert_a_window_is_exact(image, decoder, rng, reduction)
    assert capfd.readouterr().err == ""


def outcome(data, seed):
    rng = random.Random(seed)
    try:
        image = EncodedImage(data, apply_exif=rng.random() < 0.3)
        window = any_window(rng, image, reduction := any_reduction(rng, image))
        return image.pixels(window, reduction)[window].tobytes()
    except InputError as error:
        return str(error)


@pytest.mark.filterwarnings("ignore")
def test_a_damaged_file_has_the_same_outcome_with_and_without_the_library(decoder, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10**6)
    rng, kinds = random.Random(0), set()
    for seed in range(1500):
        data = damaged(any_jpeg(rng), rng)
        with using(None):
            expected = outcome(data, seed)
        with using(decoder):
            assert outcome(data, seed) == expected, seed
        kinds.add(type(expected))
    assert kinds == {bytes, str}


def test_the_library_does_the_work_on_every_sound_sequential_file(decoder):
    rng = random.Random(1)
    for _ in range(200):
        data = np.frombuffer(any_jpeg(rng), np.uint8)
        if (header := read_header(data)).has_one_scan:
            reduction = rng.choice(REDUCTIONS)
            window = any_window(rng, header, reduction)
            assert decoder.decode(data, header, window, reduction) is not None
    with using(decoder), mock.patch("streamds.formats.images.decode_with_opencv") as opencv:
        EncodedImage(encode(picture())).pixels(np.s_[9:20, 30:40])
    opencv.assert_not_called()


@pytest.mark.parametrize(
    ("options", "stops_early"),
    [({}, True), ({"progressive": True}, False), ({"restart_marker_rows": 1}, False)],
)
def test_without_the_library_decoding_stops_below_the_window(options, stops_early):
    image = EncodedImage(encode(picture(150, 70), **options))
    with using(None):
        assert (len(image.pixels(np.s_[3:9, 0:5])) < 150) == stops_early


def test_a_library_that_is_missing_old_or_unlike_opencv_is_passed_over(monkeypatch):
    find = turbojpeg.region_decoder.__wrapped__
    with monkeypatch.context() as patch:
        patch.setattr(turbojpeg, "_candidates", lambda: ["no-such.so", np.random.mtrand.__file__])
        assert find() is None
    monkeypatch.setattr(turbojpeg.RegionDecoder, "decode", lambda *_: np.zeros((48, 64, 3)))
    assert find() is None


def test_part_of_a_photo_that_others_follow_is_exact_and_silent(capfd):
    first, second = (Image.fromarray(picture(*size)) for size in [(300, 70), (40, 40)])
    first.save(file := io.BytesIO(), "MPO", save_all=True, append_images=[second])
    image, window = EncodedImage(file.getvalue()), np.s_[3:9, 0:5]
    with using(None):
        part = image.pixels(window)
    assert len(part) < 300
    assert np.array_equal(part[window], image.pixels()[window])
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_an_opencv_that_decodes_only_to_bgr_gives_the_same_pixels(monkeypatch, reduction):
    image, find = EncodedImage(encode(picture())), turbojpeg.region_decoder.__wrapped__
    expected, has_library = image.pixels(None, reduction), find() is not None
    older = {name: value for name, value in vars(cv2).items() if name != "IMREAD_COLOR_RGB"}
    for module in (jpeg, turbojpeg):
        monkeypatch.setattr(module, "cv2", SimpleNamespace(**older))
    assert np.array_equal(image.pixels(None, reduction), expected)
    assert (find() is not None) == has_library
