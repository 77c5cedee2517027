"""The transforms that are made of others."""

import itertools
import pickle
from collections import Counter

import numpy as np
import pytest

import streamds as ds
from streamds import vision
from streamds.transforms import (
    Compose,
    Concatenate,
    Duplicate,
    Fill,
    RandomApply,
    RandomChoice,
    RandomOrder,
)
from tests.support import values

RANDOM = [RandomApply, RandomChoice, RandomOrder]


def appending(digit):
    return lambda number: number * 10 + digit


def outcomes(transform, seed=0, workers=1):
    ds.config.set_seed(seed)
    data = ds.NumpySlicesDataset([0] * 600, shuffle=False)
    return values(data.map(transform, num_parallel_workers=workers))


def test_compose_runs_in_order_and_may_nest():
    transform = Compose([appending(1), Compose([appending(2), appending(3)])])
    assert transform(0) == 123
    assert set(outcomes(transform)) == {123}


def test_compose_passes_several_columns_between_steps():
    transform = Compose([Duplicate(), lambda a, b: (a, -b), Concatenate()])
    assert transform(np.array([1, 2])).tolist() == [1, 2, -1, -2]


@pytest.mark.parametrize(("prob", "least", "most"), [(0, 0, 0), (0.25, 110, 190), (1, 600, 600)])
def test_random_apply_runs_all_steps_or_none(prob, least, most):
    counts = Counter(outcomes(RandomApply([appending(1), appending(2)], prob)))
    assert set(counts) <= {0, 12}
    assert least <= counts[12] <= most


def test_random_choice_picks_evenly_and_takes_a_compose_as_one():
    steps = [appending(1), appending(2), Compose([appending(3), appending(4)])]
    counts = Counter(outcomes(RandomChoice(steps)))
    assert set(counts) == {1, 2, 34}
    assert min(counts.values()) > 160


def test_random_order_gives_every_order_evenly():
    counts = Counter(outcomes(RandomOrder(list(map(appending, (1, 2, 3))))))
    assert set(counts) == {int("".join(order)) for order in itertools.permutations("123")}
    assert min(counts.values()) > 70


@pytest.mark.parametrize("kind", RANDOM)
def test_draws_follow_the_seed_and_not_the_workers(kind):
    transform = kind([appending(1), RandomApply([appending(2)])])
    assert outcomes(transform) == outcomes(transform, workers=3) != outcomes(transform, seed=1)


@pytest.mark.parametrize("kind", RANDOM)
def test_several_columns_are_changed_together(kind):
    transform = kind([lambda a, b: (a + 1, b + 1), lambda a, b: (a * 3, b * 3)])
    data = ds.NumpySlicesDataset({"a": [1] * 50, "b": [1] * 50}).map(transform, ["a", "b"])
    pairs = {(int(a), int(b)) for a, b in data}
    assert len(pairs) == 2
    assert all(a == b for a, b in pairs)


@pytest.mark.parametrize("kind", [Compose, *RANDOM])
def test_opencv_use_is_taken_from_the_steps(kind):
    assert kind([Fill(0), RandomApply([vision.Resize(2)])]).uses_opencv
    assert not kind([Fill(0), abs]).uses_opencv


@pytest.mark.parametrize("kind", [Compose, *RANDOM])
def test_it_can_be_pickled(kind):
    assert pickle.loads(pickle.dumps(kind([Fill(1)])))(np.array(1)) == 1


@pytest.mark.parametrize("kind", [Compose, *RANDOM])
@pytest.mark.parametrize(
    ("steps", "error"), [([], ValueError), ([1], TypeError), ([Fill], TypeError), (abs, TypeError)]
)
def test_wrong_steps_fail_at_once(kind, steps, error):
    with pytest.raises(error, match="transforms"):
        kind(steps)


@pytest.mark.parametrize("kind", RANDOM)
def test_async_steps_are_refused(kind):
    async def fetch(value):
        return value

    with pytest.raises(TypeError, match=r"fetch .* is async"):
        kind([Compose([fetch])])


def test_prob_is_checked():
    with pytest.raises(ValueError, match="prob"):
        RandomApply([abs], 1.5)
