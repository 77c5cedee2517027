import bisect

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamds as ds
from tests.support import numbers, rows, rows_then_error, values


def ragged(lengths):
    return ds.GeneratorDataset([np.arange(1, n + 1) for n in lengths], "x", shuffle=False)


def model_padded(lengths, width=None):
    width = width or max(lengths)
    return [([*range(1, n + 1)] + [-1] * width)[:width] for n in lengths]


def test_a_callable_size_is_asked_once_a_batch_and_told_where_it_is():
    asked = []

    def size(info):
        asked.append((info.get_epoch_num(), info.get_batch_num()))
        return info.get_epoch_num() + 1

    read = numbers(2).batch(size).repeat(2).create_tuple_iterator(num_epochs=2)
    assert [values(read), values(read)] == [[[0], [1]] * 2, [[0, 1]] * 2]
    assert asked == [(0, 0), (0, 1)] * 2 + [(1, 0)] * 2


def test_a_size_below_one_is_an_error_after_the_batches_before_it():
    delivered, error = rows_then_error(numbers(9).batch(lambda info: 2 - info.get_batch_num()))
    assert len(delivered) == error.row == 2
    assert "batch_size" in str(error)


def numbered(xs, info):
    assert isinstance(xs, list)
    return [x * 10 for x in xs], np.array(info.get_batch_num())


async def async_numbered(xs, info):
    return numbered(xs, info)


@pytest.mark.parametrize("function", [numbered, async_numbered])
def test_per_batch_map_gets_lists_and_may_give_lists_or_arrays(function):
    data = numbers(5).zip(numbers(5, name="y"))
    data = data.batch(2, per_batch_map=function, input_columns="y", output_columns=["tens", "n"])
    read = [{name: cell.tolist() for name, cell in row.items()} for row in rows(data.skip(1))]
    assert read == [{"tens": [20, 30], "n": 1, "x": [2, 3]}, {"tens": [40], "n": 2, "x": [4]}]


def test_per_batch_map_can_even_out_ragged_rows():
    data = ragged([1, 3]).batch(2, per_batch_map=lambda xs, _: ([x[:1] for x in xs],))
    assert values(data) == [[[1], [1]]]


lengths = st.lists(st.integers(1, 8), min_size=1, max_size=20)


@settings(max_examples=40)
@given(lengths, st.integers(1, 5), st.none() | st.integers(1, 9))
def test_padded_batches_match_the_model(lengths, size, width):
    expected = [model_padded(lengths[at : at + size], width) for at in range(0, len(lengths), size)]
    assert values(ragged(lengths).padded_batch(size, pad_info={"x": ([width], -1)})) == expected


@settings(max_examples=40)
@given(lengths, st.booleans(), st.booleans())
def test_buckets_match_the_model(lengths, to_boundary, drop):
    boundaries, sizes, buckets, expected = [3, 6, 9], [3, 2, 4, 1], [[], [], []], []

    def give(index):
        expected.append(model_padded(buckets[index], to_boundary and boundaries[index] - 1))
        buckets[index] = []

    for length in lengths:
        buckets[index := bisect.bisect(boundaries, length)].append(length)
        if len(buckets[index]) == sizes[index]:
            give(index)
    for index in range(3):
        if buckets[index] and not drop:
            give(index)

    pad_info = {"x": ([None], -1)}
    data = ragged(lengths).bucket_batch_by_length(
        ["x"], boundaries, sizes, None, pad_info, to_boundary, drop
    )
    assert values(data) == expected
    assert data.get_dataset_size() == len(expected)


@pytest.mark.parametrize("value", [0.5, 2**70, "x"])
def test_a_pad_value_that_the_column_cannot_hold_is_an_error(value):
    data = ragged([1, 2]).padded_batch(2, pad_info={"x": (None, value)})
    assert "cannot hold" in str(rows_then_error(data)[1])


def test_a_row_of_another_rank_is_named():
    data = ds.GeneratorDataset(lambda: iter([np.ones(1)] * 5 + [np.ones((1, 1))]), "x")
    delivered, error = rows_then_error(data.padded_batch(2, pad_info={}))
    assert (len(delivered), error.row) == (2, 5)


@pytest.mark.parametrize("budget", [2**10, 2**30])
def test_buckets_that_filled_before_a_failure_are_delivered_in_memory_of_their_own(budget):
    ds.config.set_memory_budget(budget)
    data = ragged([2] * 200 + [9, 9]).bucket_batch_by_length(
        ["x"], [5], [2, 2], pad_info={"x": ([None], 0)}, pad_to_bucket_boundary=True
    )
    delivered, error = rows_then_error(data)
    assert [row["x"].tolist() for row in delivered] == [[[1, 2, 0, 0]] * 2] * 100
    assert all(row["x"].base is None for row in delivered)
    assert "no boundary to pad to" in str(error)


def test_a_dict_needs_a_length_function():
    data = ds.GeneratorDataset([({"a": 1},)], "x").bucket_batch_by_length(["x"], [5], [2, 2])
    assert "give an element_length_function" in str(rows_then_error(data)[1])
