"""Perspective and RandomPerspective."""

import numpy as np
import pytest
from PIL import Image

import streamds as ds
from streamds import vision
from streamds.vision import Inter

START, END = [(2, 3), (25, 2), (27, 17), (4, 16)], [(5, 5), (22, 1), (28, 18), (1, 14)]


@pytest.mark.parametrize("dtype", [np.uint8, np.int64])
def test_each_start_point_lands_on_its_end_point(dtype):
    image = np.zeros((20, 30), dtype)
    for label, (x, y) in enumerate(START, 1):
        image[y, x] = label
    warped = vision.Perspective(np.array(START), END, Inter.NEAREST)(image)
    assert (warped.dtype, [warped[y, x] for x, y in END]) == (dtype, [1, 2, 3, 4])


def test_points_that_define_no_perspective_are_refused():
    with pytest.raises(ValueError, match="end_points must have no three points on one line"):
        vision.Perspective(START, [(0, 0), (1, 1), (2, 2), (0, 5)])


def test_corners_move_inward_by_at_most_the_scale():
    ds.config.set_seed(0)
    choices = [vision.RandomPerspective(0.5, 0.75).choose(20, 40) for _ in range(400)]
    moves = np.array([np.subtract(end, start) for start, end in filter(None, choices)])
    inward = moves * [(1, 1), (-1, 1), (-1, -1), (1, -1)]
    assert len(moves) == pytest.approx(300, abs=30)
    assert (inward.min(axis=0).tolist(), inward.max(axis=0).tolist()) == (
        [[0, 0]] * 4,
        [[10, 5]] * 4,
    )


def test_a_pil_image_and_an_array_get_the_same_draw():
    image, covered = np.full((60, 80), 200, np.uint8), []
    for given in (image, Image.fromarray(image)):
        ds.config.set_seed(3)
        covered.append(np.asarray(vision.RandomPerspective(0.8, 1)(given)) > 100)
    assert covered[0].mean() < 0.7
    assert (covered[0] != covered[1]).mean() < 0.03


@pytest.mark.parametrize("kind", [np.asarray, Image.fromarray])
@pytest.mark.parametrize(
    "transform", [vision.Perspective(START, END), vision.RandomPerspective(0.6, 1, Inter.BILINEAR)]
)
def test_the_matrix_takes_each_point_to_where_its_pixel_went(transform, kind):
    for axis, ramp in enumerate(np.mgrid[:20, :30][::-1]):  # Each pixel holds its own x, or y.
        image = kind(np.float32(ramp + 0.5))
        ds.config.set_seed(2)
        result = transform(image)
        ds.config.set_seed(2)
        source = np.linalg.solve(transform.matrix(image, result), [15.5, 10.5, 1])
        assert np.asarray(result)[10, 15] == pytest.approx(source[axis] / source[2], abs=0.03)
