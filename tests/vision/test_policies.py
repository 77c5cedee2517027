"""RandomSelectSubpolicy and RandAugment."""

from collections import Counter

import numpy as np
import pytest

import streamds as ds
from streamds import vision
from tests.support import picture

IMAGE = picture(33, 44) // 2 + 90


@pytest.fixture(autouse=True)
def seeded():
    ds.config.set_seed(0)


def outcomes(transform, count=500):
    return Counter(transform(IMAGE).tobytes() for _ in range(count))


def test_one_subpolicy_is_drawn_and_its_steps_run_in_order_by_their_chances():
    select = vision.RandomSelectSubpolicy(
        [[(lambda x: x + 1, 1.0), (lambda x: x * 10, 0.2)], [(lambda x: -x, 0.5)]]
    )
    counts = Counter(select(1) for _ in range(2000))
    shares = {result: count / 2000 for result, count in counts.items()}
    assert shares == pytest.approx({2: 0.4, 20: 0.1, -1: 0.25, 1: 0.25}, abs=0.03)


def test_a_subpolicy_takes_several_columns():
    select = vision.RandomSelectSubpolicy([[(vision.RandomVerticalFlip(1), 1)]])
    np.testing.assert_array_equal(select(IMAGE, IMAGE), [IMAGE[::-1]] * 2)


def test_an_async_step_is_refused():
    async def step(image):
        return image

    with pytest.raises(TypeError, match="async"):
        vision.RandomSelectSubpolicy([[(step, 1)]])


def test_rand_augment_draws_evenly_from_five_operations_and_nine_with_a_sign():
    shares = sorted(count / 2800 for count in outcomes(vision.RandAugment(1), 2800).values())
    assert shares == pytest.approx([1 / 28] * 18 + [1 / 14] * 5, abs=0.015)


def test_the_magnitude_sets_how_far_operations_go():
    drawn = outcomes(vision.RandAugment(1, 5, 11, fill_value=(1, 2, 3)))
    halfway = [
        vision.RandomAffine((15, 15), fill_value=(1, 2, 3)),
        vision.RandomAffine(0, (9 / 44, 9 / 44), fill_value=(1, 2, 3)),
        vision.RandomAffine(0, (0, 0, -7 / 33, -7 / 33), fill_value=(1, 2, 3)),
        vision.RandomColorAdjust((1.45, 1.45)),
        vision.RandomPosterize(6),
        vision.RandomSolarize((128, 128)),
        vision.Equalize(),
    ]
    assert [each for each in halfway if each(IMAGE).tobytes() not in drawn] == []


def test_num_ops_operations_follow_each_other():
    assert list(outcomes(vision.RandAugment(0), 5)) == [IMAGE.tobytes()]
    assert len(outcomes(vision.RandAugment(2), 200)) > 100
