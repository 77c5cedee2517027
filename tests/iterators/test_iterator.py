import asyncio
import threading

import numpy as np
import pytest

import streamds as ds
from tests.support import async_values, eventually, numbers, values


def pairs():
    return ds.NumpySlicesDataset({"b": [1, 2], "a": ["x", "yy"]}, shuffle=False)


def test_dict_rows_keep_column_order_and_hold_tensors_except_for_text():
    row = next(pairs().create_dict_iterator())
    assert list(row) == ["b", "a"]
    assert isinstance(row["b"], ds.Tensor)
    assert isinstance(row["a"], np.ndarray)


def test_tuple_rows_are_lists_of_the_chosen_columns():
    row = next(pairs().create_tuple_iterator(["a", "b"], output_numpy=True))
    assert row == ["x", 1]
    assert [(type(cell), cell.shape) for cell in row] == [(np.ndarray, ())] * 2


def test_do_copy_gives_cells_their_own_memory():
    rows = ds.NumpySlicesDataset(np.zeros((99, 2))).create_tuple_iterator(None, 1, True, True)
    assert all(cell.flags.owndata for (cell,) in rows)


def test_each_loop_is_an_epoch_until_there_are_no_more():
    rows = numbers(2).create_tuple_iterator(num_epochs=2)
    assert [values(rows), values(rows)] == [[0, 1], [0, 1]]
    with pytest.raises(RuntimeError, match="2 epoch"):
        next(rows)


async def test_each_async_loop_is_an_epoch_until_there_are_no_more():
    rows = numbers(2).create_tuple_iterator(num_epochs=2)
    assert [await async_values(rows), await async_values(rows)] == [[0, 1], [0, 1]]
    with pytest.raises(RuntimeError, match="2 epoch"):
        await anext(rows)


def test_a_datasets_own_iterator_stays_exhausted():
    rows = iter(numbers(2))
    assert [values(rows), values(rows)] == [[0, 1], []]


def test_a_loop_after_break_carries_on():
    rows = numbers(4).create_tuple_iterator()
    for _ in rows:
        break
    assert [values(rows), values(rows)] == [[1, 2, 3], [0, 1, 2, 3]]


def test_iterators_are_independent():
    data = numbers(50)
    assert [(int(a), int(b)) for (a,), (b,) in zip(data, data, strict=True)] == [
        (n, n) for n in range(50)
    ]


def test_empty_epochs_end():
    with ds.NumpySlicesDataset([1]).skip(1).create_tuple_iterator() as rows:
        assert [values(rows) for _ in range(3)] == [[], [], []]


async def test_an_iterator_keeps_to_the_kind_of_loop_used_first():
    with iter(numbers(3)) as rows:
        next(rows)
        with pytest.raises(RuntimeError, match="began with `for`"):
            await anext(rows)
    async with aiter(numbers(3)) as rows:
        await anext(rows)
        with pytest.raises(RuntimeError, match="began with `async for`"):
            next(rows)


async def test_a_cancelled_wait_loses_no_row():
    go = asyncio.Event()

    async def source():
        await go.wait()
        yield 1
        yield 2

    rows = aiter(ds.GeneratorDataset(source, "x"))
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(anext(rows), 0.01)
    go.set()
    assert await async_values(rows) == [1, 2]


def test_an_iterator_whose_loop_has_ended_says_so():
    rows = aiter(numbers(10**9))

    async def first():
        await anext(rows)

    asyncio.run(first())
    with pytest.raises(ds.PipelineError, match="event loop ended"):
        asyncio.run(async_values(rows))


@pytest.mark.parametrize("started", [False, True])
def test_a_closed_iterator_refuses(started):
    with iter(numbers(3)) as rows:
        if started:
            next(rows)
    with pytest.raises(RuntimeError, match="closed"):
        next(rows)


def test_a_built_in_source_prefetches_a_reshuffled_next_epoch(photos):
    workers = set()

    def note_worker(image):
        workers.add(threading.current_thread())
        return len(image)

    ds.config.set_seed(0)
    data = ds.ImageFolderDataset(photos).map(note_worker, num_parallel_workers=1).batch(12)
    with data.create_tuple_iterator(num_epochs=3) as rows:
        orders = [values(rows)]
        for _ in range(2):
            eventually(lambda: rows._run.root.gauge.occupancy().rows)
            orders.append(values(rows))
    first, second, third = (order for (order,) in orders)
    assert first != second != third
    assert sorted(first) == sorted(second) == sorted(third)
    assert len(workers) == 1


def test_a_users_source_starts_an_epoch_only_when_asked():
    class Source:
        epoch = 0

        def __iter__(self):
            yield self.epoch

    source = Source()
    with ds.GeneratorDataset(source, "x").create_tuple_iterator() as rows:
        for source.epoch in range(50):
            assert values(rows) == [source.epoch]


def test_it_knows_its_columns_before_and_after_a_stop():
    data = ds.GeneratorDataset([{"x": 1, "y": 2}])
    iterator = data.create_tuple_iterator(["y"])
    assert iterator.get_col_names() == ["y"]
    next(iterator)
    iterator.stop()
    assert iterator.get_col_names() == ["y"]
    with pytest.raises(RuntimeError, match="closed"):
        next(iterator)
