import asyncio
import itertools

import pytest

import streamds as ds
from tests.support import numbers, stream, values


def never(x):
    raise AssertionError("this map must not run")


def test_a_known_size_reads_nothing():
    class Unreadable:
        __len__ = lambda _: 10  # noqa: E731
        __getitem__ = never

    data = ds.GeneratorDataset(Unreadable(), "x").map(never).skip(1).repeat(3).batch(4)
    assert data.get_dataset_size() == len(data) == len(data.create_dict_iterator()) == 7


def test_counting_reads_a_generator_once_and_runs_no_map():
    calls = []

    def source():
        calls.append(1)
        yield from range(10)

    data = ds.GeneratorDataset(source, "x").map(never)
    assert [data.batch(4).get_dataset_size(), data.repeat(2).get_dataset_size()] == [3, 20]
    assert len(calls) == 1


def test_len_is_refused_when_only_reading_tells():
    with pytest.raises(TypeError, match="get_dataset_size"):
        len(stream(3))
    with pytest.raises(TypeError, match="endless"):
        len(numbers(3).repeat())
    assert stream(0)


def test_take_bounds_an_endless_source():
    assert ds.GeneratorDataset(itertools.count, "x").take(7).batch(2).get_dataset_size() == 4
    assert numbers(5).repeat().take(12).get_dataset_size() == 12


def test_an_endless_repeat_counts_as_one_lap():
    assert numbers(5).repeat().batch(2).get_dataset_size() == 3


def test_counting_does_not_use_up_a_one_shot_iterator():
    data = ds.GeneratorDataset(iter([1, 2]), "x")
    with pytest.raises(ds.PipelineError, match="generator function itself"):
        data.get_dataset_size()
    assert values(data) == [1, 2]


async def test_the_async_count_reads_on_the_callers_loop():
    loops = []

    async def source():
        loops.append(asyncio.get_running_loop())
        for number in range(5):
            yield number

    assert await (ds.GeneratorDataset(source, "x") + numbers(2)).aget_dataset_size() == 7
    assert loops == [asyncio.get_running_loop()]


async def test_a_failure_while_counting_is_a_pipeline_error():
    data = ds.GeneratorDataset(lambda: map(never, [1]), "x")
    with pytest.raises(ds.PipelineError, match="must not run"):
        data.get_dataset_size()
    with pytest.raises(ds.PipelineError, match="must not run"):
        await data.aget_dataset_size()
