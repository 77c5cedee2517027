import itertools

import numpy as np
import pytest

import streamds as ds
from tests.support import numbers, pipeline_threads, rows_then_error, stream, values


def up_to(n):
    return stream(int(n), name="y")


async def async_up_to(n):
    return up_to(n)


@pytest.mark.parametrize("func", [up_to, async_up_to])
def test_each_rows_dataset_is_read_in_turn(func):
    data = numbers(4).flat_map(func)
    assert (data.get_col_names(), data.get_dataset_size()) == (["y"], 6)
    assert values(data) == [0, 0, 1, 0, 1, 2]
    assert values(data.skip(2).take(2)) == [1, 0]


def test_it_streams_and_keeps_no_finished_threads():
    data = ds.GeneratorDataset(itertools.count, "x").flat_map(lambda n: numbers(1, int(n)))
    with iter(data) as read:
        assert values(itertools.islice(read, 200)) == list(range(200))
        assert len(pipeline_threads()) < 50


def test_each_rows_dataset_is_shuffled_differently():
    ds.config.set_seed(0)
    orders = values(numbers(5).flat_map(lambda _: numbers(12).shuffle(12).batch(12)))
    assert len(set(map(tuple, orders))) == 5


def test_a_dataset_with_other_columns_is_an_error_at_its_row():
    delivered, error = rows_then_error(
        numbers(3).flat_map(lambda n: numbers(1, name="ab"[int(n > 1)]))
    )
    assert (len(delivered), error.op, error.row) == (2, "FlatMap", 2)


def tens(**options):
    def ten_from(x):
        return ds.NumpySlicesDataset(np.arange(10) + 10 * x, "y", **options)

    return ds.NumpySlicesDataset([0, 1, 2, 3]).flat_map(ten_from)


def test_ranks_agree_on_shards_inside_it_and_above_it():
    inside = [tens(num_shards=2, shard_id=rank) for rank in range(2)]
    above = [tens() + numbers(1, 40, "y") for _ in range(2)]
    for rank, data in enumerate(above):
        data.use_sampler(ds.DistributedSampler(2, rank, shuffle=False))
    assert sorted(values(inside[0]) + values(inside[1])) == list(range(40))
    assert sorted(values(above[0]) + values(above[1])) == list(range(41))


def test_parts_split_from_it_stay_disjoint():
    train, test = tens().split([30, 10])
    assert sorted(values(train + test)) == list(range(40))
    assert sorted(values(train.split([10, 20])[1].concat(test))) == sorted(
        {*values(train.split([10, 20])[1]), *values(test)}
    )


def test_an_inner_failure_names_the_outer_row_and_file_too(photos):
    data = ds.ImageFolderDataset(photos, shuffle=False)
    error = rows_then_error(data.flat_map(lambda _, n: numbers(1).map(lambda x: 1 // int(n - 1))))[
        1
    ]
    assert (error.op, error.row, error.file) == ("FlatMap", 6, str(photos / "dog" / "00.jpg"))
    assert isinstance(error.__cause__.__cause__, ZeroDivisionError)
