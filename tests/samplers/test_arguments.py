from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamds as ds
from streamds.core.order import Order
from tests.support import values


@settings(max_examples=40)
@given(st.integers(1, 30), st.integers(1, 6), st.booleans())
def test_shards_are_equally_long_and_cover_every_row(count, num_shards, shuffle):
    shards = [
        ds.GeneratorDataset(range(count), "x", shuffle=shuffle, num_shards=num_shards, shard_id=n)
        for n in range(num_shards)
    ]
    read = [values(shard) for shard in shards]
    assert {len(each) for each in read} == {len(shards[0])} == {-(-count // num_shards)}
    unpadded = [x for step in zip(*read, strict=True) for x in step][:count]
    assert (sorted(unpadded) if shuffle else unpadded) == list(range(count))


@pytest.mark.parametrize(("num_samples", "expected"), [(30, 30), (99, 40), (0, 40)])
def test_num_samples_draws_without_replacement(num_samples, expected):
    data = ds.NumpySlicesDataset(np.arange(40), num_samples=num_samples)
    assert len(set(values(data))) == len(data) == expected


@pytest.mark.parametrize("length", [1, 2, 1000, 2**16 + 1, 2**18])
def test_a_shuffled_order_is_a_well_mixed_permutation(length):
    positions = np.arange(length)
    items = Order.shuffled(length, key=5).at(positions)
    assert np.array_equal(np.sort(items), positions)
    if length > 2:
        assert abs(np.corrcoef(items, positions)[0, 1]) < 4 / length**0.5
        assert abs(np.corrcoef(items[1:], items[:-1])[0, 1]) < 4 / length**0.5


def test_every_small_order_is_equally_likely():
    seen = Counter(tuple(Order.shuffled(3, key).at(np.arange(3))) for key in range(3000))
    assert len(seen) == 6
    assert min(seen.values()) > 420
