import numpy as np
import pytest

import streamds as ds
from tests.support import numbers, rows, rows_then_error, values


def listed(items):
    return ds.GeneratorDataset([(item,) for item in items], "x", shuffle=False)


def test_the_last_batch_is_smaller_or_dropped():
    assert values(numbers(5).batch(2)) == [[0, 1], [2, 3], [4]]
    assert values(numbers(5).batch(2, drop_remainder=True)) == [[0, 1], [2, 3]]
    assert values(numbers(3).batch(2**31 - 1)) == [[0, 1, 2]]


def test_batches_span_laps_and_can_be_batched_again():
    assert values(numbers(3).repeat(2).batch(2).batch(3)) == [[[0, 1], [2, 0], [1, 2]]]


def test_text_of_different_lengths_is_batched():
    assert values(listed(["a", "bbb"]).batch(2)) == [["a", "bbb"]]


def test_dicts_are_stacked_key_by_key():
    (row,) = rows(listed([{"n": n, "inner": {"v": [n, n]}} for n in range(2)]).batch(2))
    assert row["x"]["n"].tolist() == [0, 1]
    assert row["x"]["inner"]["v"].tolist() == [[0, 0], [1, 1]]


def test_shapes_may_change_between_batches():
    assert values(listed([[1], [2], [3, 4], [5, 6]]).batch(2)) == [[[1], [2]], [[3, 4], [5, 6]]]


@pytest.mark.parametrize(
    ("odd", "problem"), [(np.zeros(2, int), "shape (2,)"), (2.5, "float64"), ({"a": 1}, "a dict")]
)
def test_a_row_unlike_its_batch_is_named_after_the_good_batches(odd, problem):
    delivered, error = rows_then_error(listed([*range(302), odd, 0]).batch(4))
    assert len(delivered) == 75
    assert (error.op, error.row) == ("Batch", 302)
    assert problem in str(error)


def test_large_rows_from_many_workers_land_in_their_own_places():
    data = numbers(100).map(lambda x: np.full(300_000, x, np.float32), num_parallel_workers=4)
    batches = [batch.asnumpy() for (batch,) in data.batch(16)]
    assert all(batch.flags.c_contiguous and batch.flags.writeable for batch in batches)
    assert np.array_equal(np.concatenate(batches)[:, [0, -1]].T, [range(100)] * 2)


def test_large_chunks_that_end_inside_a_batch_give_the_same_batches():
    rows = np.arange(9000 * 64).reshape(9000, 64)
    data = ds.NumpySlicesDataset(rows, shuffle=False).filter(lambda x: True).batch(70)
    batches = [x for (x,) in data.create_tuple_iterator(num_epochs=1, output_numpy=True)]
    assert [len(each) for each in batches] == [70] * 128 + [40]
    assert np.array_equal(np.concatenate(batches), rows)


@pytest.mark.parametrize("width", [2, 5000])
@pytest.mark.parametrize("ragged_first", [False, True])
def test_batches_have_native_byte_order_wherever_chunks_end(width, ragged_first):
    cells = [np.full(width, n, ">i4") for n in range(60)]
    data = listed([np.zeros(1), *cells]).skip(1) if ragged_first else listed(cells)
    for shuffled in (data, data.shuffle(9)):
        assert all(row["x"].dtype.isnative for row in rows(shuffled.batch(7)))
    assert [batch[0][0] for batch in values(data.batch(1))] == list(range(60))
