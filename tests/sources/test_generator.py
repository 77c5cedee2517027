import threading

import numpy as np
import pytest

import streamds as ds
from tests.support import rows, rows_then_error, values


def generator():
    yield from range(3)


async def async_generator():
    for number in range(3):
        yield number


class Iterable:
    def __iter__(self):
        return generator()


class AsyncIterable:
    def __aiter__(self):
        return async_generator()


class Rewinding:
    """Its own iterator, as MindSpore's examples write one."""

    def __init__(self, length=3):
        self.length = length

    def __iter__(self):
        self.next = 0
        return self

    def __next__(self):
        if self.next == self.length:
            raise StopIteration
        self.next += 1
        return self.next - 1


class AsyncRewinding(Rewinding):
    __aiter__ = Rewinding.__iter__

    async def __anext__(self):
        number = next(self, None)
        if number is None:
            raise StopAsyncIteration
        return number


class IterableDataset(Iterable):
    """Shaped like torch's."""

    def __getitem__(self, index):
        raise NotImplementedError

    def __len__(self):
        return 3


async def coroutine_giving_a_list():
    return [0, 1, 2]


@pytest.mark.parametrize(
    "source",
    [
        generator,
        async_generator,
        lambda: generator(),
        lambda: async_generator(),
        coroutine_giving_a_list,
        Iterable(),
        AsyncIterable(),
        Rewinding(),
        AsyncRewinding(),
        IterableDataset(),
        [0, 1, 2],
        np.arange(3),
    ],
    ids=lambda source: getattr(source, "__name__", type(source).__name__),
)
def test_every_kind_of_source_gives_its_rows_on_every_pass(source):
    data = ds.GeneratorDataset(source, "x", shuffle=False)
    assert data.get_dataset_size() == 3
    assert values(data.repeat(2)) == values(data) * 2 == [0, 1, 2] * 2
    assert values(ds.GeneratorDataset(source, "x", num_samples=2, shuffle=False)) == [0, 1]


def test_tuples_and_lists_are_split_into_columns():
    data = ds.GeneratorDataset(lambda: iter([(1, "a"), [2, "b"]]), ["n", "text"])
    assert rows(data) == [{"n": 1, "text": "a"}, {"n": 2, "text": "b"}]


def test_a_row_with_the_wrong_number_of_values_is_named():
    delivered, error = rows_then_error(
        ds.GeneratorDataset(lambda: iter([(1, 2), (3,)]), ["a", "b"])
    )
    assert (len(delivered), error.row) == (1, 1)
    assert "expected 2 value(s)" in str(error)


def test_declared_types_are_checked_not_converted():
    data = ds.GeneratorDataset(lambda: iter([1, 2, 2.5]), "x", [ds.dtype.int64])
    delivered, error = rows_then_error(data)
    assert len(delivered) == error.row == 2
    assert "float64, but was declared int64" in str(error)


class OneShot(Rewinding):
    next = 0

    def __iter__(self):
        return self


@pytest.mark.parametrize("make", [generator, async_generator, lambda: iter(range(3)), OneShot])
def test_reading_a_one_shot_iterator_twice_says_what_to_pass(make):
    delivered, error = rows_then_error(ds.GeneratorDataset(make(), "x").repeat(2))
    assert len(delivered) == 3
    assert "generator function itself" in str(error)


def test_an_abandoned_iterator_steals_no_rows_from_a_source_that_rewinds():
    data = ds.GeneratorDataset(Rewinding(40_000), "x")
    abandoned = iter(data)
    next(abandoned)
    assert values(data) == list(range(40_000))
    with pytest.raises(ds.PipelineError, match="another iterator"):
        list(abandoned)


def test_a_length_that_is_wrong_is_warned_of_and_drops_nothing():
    class Understated(Iterable):
        def __len__(self):
            return 2

    with pytest.warns(RuntimeWarning, match=r"gave 3 rows, but its len\(\) is 2"):
        assert values(ds.GeneratorDataset(Understated(), "x").repeat(2).skip(2)) == [2, 0, 1, 2]


def test_an_indexable_is_shuffled_by_default_and_read_by_one_thread():
    threads = set()

    class Items(list):
        def __getitem__(self, index):
            threads.add(threading.current_thread())
            assert type(index) is int
            return index

    read = values(ds.GeneratorDataset(Items(range(500)), "x"))
    assert read != sorted(read) == list(range(500))
    assert len(threads) == 1


def test_list_does_not_run_a_generator_twice():
    calls = []
    assert len(list(ds.GeneratorDataset(lambda: calls.append(1) or generator(), "x"))) == 3
    assert calls == [1]


def test_a_zip_of_lists_serves_every_epoch_and_can_be_sharded():
    def pairs(**options):
        return ds.GeneratorDataset(zip([1, 2], np.arange(2), strict=True), ["a", "b"], **options)

    data = pairs()
    assert (data.get_dataset_size(), values(data), values(data)) == (2, [1, 2], [1, 2])
    assert values(pairs(shuffle=False, num_shards=2, shard_id=1)) == [2]
    lazy = ds.GeneratorDataset(zip(map(abs, [1, 2]), strict=True), "a")
    assert values(lazy) == [1, 2]
    with pytest.raises(ds.PipelineError, match="can be read only once"):
        values(lazy)
