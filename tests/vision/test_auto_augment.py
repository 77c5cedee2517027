"""AutoAugment and TrivialAugmentWide."""

from collections import Counter

import pytest

import streamds as ds
from streamds import vision
from streamds.transforms import Compose
from tests.support import picture

IMAGE = picture(40, 44) // 2 + 90


def shares(transform, count):
    ds.config.set_seed(0)
    counts = Counter(transform(IMAGE).tobytes() for _ in range(count))
    return lambda *steps: counts[Compose(list(steps))(IMAGE).tobytes()] / count


def test_the_steps_of_a_subpolicy_run_in_order_by_their_chances():
    share_of = shares(vision.AutoAugment(), 1500)
    # Two of the 25 pairs invert with probability 0.6 and then equalize.
    assert share_of(vision.Invert(), vision.Equalize()) == pytest.approx(2 / 25 * 0.6, abs=0.015)


def test_a_policy_shifts_by_a_share_of_the_side_either_way():
    share_of = shares(vision.AutoAugment(vision.AutoAugmentPolicy.CIFAR10, fill_value=5), 600)
    for pixels in (-18, 18):  # 150 / 331 of 40.
        assert share_of(vision.RandomAffine(0, (0, 0, pixels / 40, pixels / 40), fill_value=5))


def test_trivial_augment_draws_an_operation_a_strength_and_a_sign_evenly():
    share_of = shares(vision.TrivialAugmentWide(2), 1500)
    strongest = {
        vision.RandomAffine((135, 135)): 1 / 56,
        vision.RandomAffine(0, (-32 / 44, -32 / 44)): 1 / 56,
        vision.AdjustContrast(1.99): 1 / 56,
        vision.RandomPosterize(2): 1 / 28,
        vision.Invert(): 1 / 28,
        vision.Equalize(): 1 / 14,
    }
    assert {step: share_of(step) for step in strongest} == pytest.approx(strongest, rel=0.5)
