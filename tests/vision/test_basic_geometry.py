import numpy as np
import pytest
from PIL import Image

import streamds as ds
from streamds import vision
from tests.support import picture, rows

GRID = np.arange(1, 13, dtype=np.uint8).reshape(3, 4)


@pytest.fixture(autouse=True)
def seeded(default_config):
    ds.config.set_seed(0)


@pytest.mark.parametrize(
    ("shape", "size", "expected"),
    [
        ((6, 9, 3), 5, (5, 7, 3)),
        ((9, 6), 4, (6, 4)),
        ((6, 9, 1), (2, 3), (2, 3, 1)),
        ((6, 9, 7), (2, 3), (2, 3, 7)),
        ((2, 6, 9, 3), 4, (2, 4, 6, 3)),
    ],
)
def test_resize_keeps_channels_and_frames(shape, size, expected):
    resized = vision.Resize(size)(np.full(shape, 7, np.uint8))
    assert resized.shape == expected
    assert (resized == 7).all()


@pytest.mark.parametrize(
    "transform",
    [
        vision.Resize((4, 6)),
        vision.CenterCrop((4, 6)),
        vision.RandomCrop((4, 6), padding=2),
        vision.RandomResizedCrop((4, 6)),
    ],
)
def test_a_pil_image_stays_one_and_an_array_gets_its_own_memory(transform):
    assert transform(Image.fromarray(picture())).size == (6, 4)
    image = picture()
    assert not np.shares_memory(transform(image), image)


def test_center_crop_pads_a_smaller_image():
    assert vision.CenterCrop((1, 6))(GRID).tolist() == [[0, 5, 6, 7, 8, 0]]


def test_random_crop_reaches_every_place():
    assert {int(vision.RandomCrop(2)(GRID)[0, 0]) for _ in range(100)} == {1, 2, 3, 5, 6, 7}


@pytest.mark.parametrize(
    ("mode", "first_row"),
    [
        (vision.Border.CONSTANT, [9, 1, 2, 3, 4, 9]),
        (vision.Border.EDGE, [1, 1, 2, 3, 4, 4]),
        (vision.Border.REFLECT, [2, 1, 2, 3, 4, 3]),
    ],
)
def test_random_crop_pads_first(mode, first_row):
    crop = vision.RandomCrop((3, 6), (1, 0), fill_value=9, padding_mode=mode)
    assert (
        crop(GRID)[0].tolist() == np.asarray(crop(Image.fromarray(GRID)))[0].tolist() == first_row
    )


def test_random_crop_pads_a_small_image_only_if_asked():
    assert vision.RandomCrop(6, pad_if_needed=True)(GRID).sum() == GRID.sum()
    with pytest.raises(RuntimeError, match="pad_if_needed"):
        vision.RandomCrop(6)(GRID)


def test_resized_crop_boxes_lie_inside_and_span_the_ranges():
    crop = vision.RandomResizedCrop(8, scale=(0.2, 0.5), ratio=(0.5, 2))
    top, left, height, width = np.array([crop.choose(300, 400) for _ in range(2000)]).T
    assert min(top.min(), left.min(), (300 - top - height).min(), (400 - left - width).min()) == 0
    share, ratio = height * width / 120_000, width / height
    np.testing.assert_allclose([share.min(), share.max()], [0.2, 0.5], atol=0.01)
    np.testing.assert_allclose(np.percentile(ratio, [0, 50, 100]), [0.5, 1, 2], atol=0.07)


def test_resized_crop_falls_back_to_the_middle():
    assert vision.RandomResizedCrop(8, scale=(1, 1), ratio=(1, 1)).choose(10, 100) == (
        0,
        45,
        10,
        10,
    )


def test_flips_happen_as_often_as_asked():
    data = ds.NumpySlicesDataset(np.tile(GRID, (2000, 1, 1))).map(vision.RandomHorizontalFlip(0.25))
    assert 430 < sum(int(image[0, 0]) == 4 for (image,) in data) < 570


@pytest.mark.parametrize(
    "transform", [vision.RandomCrop(9), vision.RandomResizedCrop(9), vision.RandomHorizontalFlip()]
)
def test_several_columns_are_transformed_alike(transform):
    images = np.stack([picture()] * 20)
    read = rows(ds.NumpySlicesDataset({"a": images, "b": images}).map(transform, ["a", "b"]))
    assert all(np.array_equal(row["a"], row["b"]) for row in read)
    assert len({row["a"].tobytes() for row in read}) > 1


def test_undecoded_bytes_get_a_hint():
    with pytest.raises(RuntimeError, match=r"Decode\(\) first"):
        vision.Resize(4)(np.zeros(100, np.uint8))
