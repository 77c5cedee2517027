"""``dataset[i]``."""

import copy
import pickle

import pytest

import streamds as ds
from tests.support import numbers, stream, values


@pytest.mark.parametrize("options", [{}, {"num_shards": 3, "shard_id": 1}, {"sampler": [7, 2]}])
def test_an_index_is_a_place_in_the_next_epoch_and_stays_so(options):
    ds.config.set_seed(3)
    data = ds.GeneratorDataset(range(10), "x", **options)
    indexed = [data[index] for index in range(len(data))]
    assert indexed == values(data) == [data[index] for index in range(len(data))]
    assert len(pickle.loads(pickle.dumps(data))) == len(copy.deepcopy(data)) == len(indexed)


def test_a_new_sampler_gives_a_new_order():
    data = ds.NumpySlicesDataset({"x": [5, 6], "y": ["a", "b"]}, shuffle=False)
    assert data[0] == (5, "a")
    data.use_sampler([1])
    assert data[0] == (6, "b")
    assert ds.PaddedDataset([{"x": 1}, {"x": 2}])[1] == (2,)


def test_what_has_no_such_row_says_so():
    with pytest.raises(IndexError, match="index 3 is outside the dataset's 3 rows"):
        numbers(3)[3]
    with pytest.raises(TypeError, match="index must be an int"):
        numbers(3)[:1]
    with pytest.raises(RuntimeError, match="indexing needs a source with __getitem__"):
        stream(3)[0]


def test_a_dataset_as_a_source_keeps_its_order_unless_rows_are_picked():
    assert values(ds.GeneratorDataset(numbers(9), "x")) == list(range(9))
    assert values(ds.GeneratorDataset(numbers(9), "x", sampler=[4, 1])) == [4, 1]
