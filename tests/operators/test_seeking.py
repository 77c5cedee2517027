"""take, skip and repeat, and the work that they save."""

import itertools

import streamds as ds
from tests.support import Recorded, numbers, rows_then_error, stream, values


def test_skipped_rows_of_an_indexable_are_never_read():
    source = Recorded(10**12)
    data = ds.GeneratorDataset(source, "x").map(lambda x: x).batch(10).repeat(2)
    (batch,) = values(data.skip(10**9).take(1))
    assert source.read == batch


def test_seeking_through_a_shuffle_reads_little_more_than_its_buffer():
    source = Recorded(50_000)
    data = ds.GeneratorDataset(source, "x", shuffle=False).shuffle(100)
    assert len(values(data.skip(40_000).take(5))) == 5
    assert len(source.read) <= 105


def test_take_reads_no_further_than_it_needs():
    counter = itertools.count()
    assert values(ds.GeneratorDataset(lambda: (n for n in counter), "x").take(5)) == [0, 1, 2, 3, 4]
    assert next(counter) == 5


def test_counts_past_the_end_are_harmless():
    assert values(stream(3).take(9)) == values(stream(3).take(-1)) == [0, 1, 2]
    assert values(stream(3).skip(9)) == []


def test_repeating_nothing_for_ever_ends():
    assert values(stream(0).repeat()) == []


def test_project_picks_and_orders_columns():
    data = ds.GeneratorDataset([(1, 2, 3)], ["a", "b", "c"])
    assert [[int(cell) for cell in row] for row in data.project(["c", "a"])] == [[3, 1]]
    assert "no column 'z'" in str(rows_then_error(numbers(1).project("z"))[1])
