import itertools
import time

import numpy as np
import pytest

import streamds as ds
from tests.support import numbers, rows, rows_then_error, stream, values


async def is_even(x):
    return x % 2 == 0


@pytest.mark.parametrize("predicate", [lambda x: x % 2 == 0, is_even])
def test_filter_keeps_order_and_is_counted_exactly(predicate):
    data = numbers(3000).filter(predicate, num_parallel_workers=3)
    assert values(data) == list(range(0, 3000, 2))
    assert data.batch(100).get_dataset_size() == 15


def test_filter_sees_only_the_named_columns_and_keeps_all(photos):
    kept = rows(ds.ImageFolderDataset(photos).filter(lambda label: label == 1, "label"))
    assert sorted(r["image"].tobytes() for r in kept) == sorted(
        p.read_bytes() for p in photos.glob("dog/*")
    )


@pytest.mark.parametrize("predicate", [lambda x: (False, False), lambda x: is_even(x)])
def test_a_verdict_that_would_always_be_true_is_an_error(predicate):
    assert rows_then_error(numbers(3).filter(predicate))[0] == []


def test_a_filter_over_an_endless_repeat_counts_one_lap():
    assert numbers(5).repeat().filter(is_even).get_dataset_size() == 3
    assert numbers(5).repeat().take(12).filter(is_even).get_dataset_size() == 7


def test_zip_ends_with_its_shortest_input_even_beside_an_endless_one():
    endless = ds.GeneratorDataset(itertools.count, "y")
    data = ds.zip((stream(3), endless, numbers(2, name="z").repeat()))
    assert [list(row.values()) for row in rows(data)] == [[0, 0, 0], [1, 1, 1], [2, 2, 0]]
    assert data.get_dataset_size() == 3


def test_a_shuffled_dataset_used_twice_under_zip_stays_in_step():
    source = ds.NumpySlicesDataset({"a": np.arange(500), "b": np.arange(500)}).shuffle(9)
    read = rows(source.project("a").zip(source.project("b")).repeat(2))
    assert [r["a"] for r in read] == [r["b"] for r in read] != list(range(500)) * 2


def test_zip_and_rename_refuse_two_columns_with_one_name():
    assert "['x']" in str(rows_then_error(numbers(1).zip(numbers(1)))[1])
    pair = numbers(1).zip(numbers(1, name="y"))
    assert "one name" in str(rows_then_error(pair.rename("x", "y"))[1])


def test_rename_can_swap_names_and_files_are_still_read(photos):
    data = ds.ImageFolderDataset(photos, shuffle=False).rename(
        ["image", "label"], ["label", "image"]
    )
    row = rows(data.map(abs, "image").batch(1))[0]
    assert list(row) == ["label", "image"]
    assert row["label"].tobytes() == (photos / "cat" / "00.jpg").read_bytes()


def test_a_predicate_that_writes_in_place_changes_no_row():
    assert values(numbers(3).filter(lambda x: x.fill(9) is None)) == [0, 1, 2]


def test_a_filter_over_a_shuffled_shard_is_counted_pass_by_pass():
    ds.config.set_seed(1)
    data = ds.NumpySlicesDataset(np.arange(100), num_shards=2, shard_id=0).filter(lambda x: x % 3)
    mixed = data + data
    mixed.use_sampler(ds.RandomSampler())
    for each in (data.repeat(3), data + data, mixed):
        assert each.get_dataset_size() == len(values(each))


def test_a_users_source_under_zip_is_still_called_by_one_thread_at_a_time():
    class Seeking(list):
        def __getitem__(self, index):
            self.position = index
            time.sleep(0.0002)
            return self.position, self.position

    data = ds.GeneratorDataset(Seeking(range(100)), ["a", "b"], shuffle=False)
    assert [int(b) for _, b in data.project("a").zip(data.project("b"))] == list(range(100))
