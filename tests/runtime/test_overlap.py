"""The next epoch starts while this one drains."""

import asyncio
import threading

import numpy as np
import pytest

import streamds as ds
from tests.support import TIMEOUT, Recorded, eventually, values


def slices(count):
    return ds.NumpySlicesDataset(np.arange(count), "x", shuffle=False)


@pytest.mark.parametrize("is_async", [False, True])
def test_the_next_epochs_calls_begin_while_the_last_row_is_still_in_progress(is_async):
    calls, next_epoch = [], threading.Event()

    def call(x):
        calls.append(int(x))
        if calls.count(0) == 2:
            next_epoch.set()
        if x == 3:
            assert next_epoch.wait(TIMEOUT)
        return x

    async def awaited(x):
        return await asyncio.to_thread(call, x)

    data = slices(4).map(awaited if is_async else call, num_parallel_workers=2).batch(3)
    with data.create_tuple_iterator(num_epochs=2) as rows:
        assert [values(rows), values(rows)] == [[[0, 1, 2], [3]]] * 2


def test_two_epochs_share_one_limit_on_calls():
    flying, peaks = set(), []

    async def call(x):
        flying.add(mine := object())
        peaks.append(len(flying))
        for _ in range(int(x) % 5 * 3):
            await asyncio.sleep(0)
        flying.remove(mine)
        return x

    with slices(10).map(call, num_parallel_workers=4).create_tuple_iterator(num_epochs=20) as rows:
        assert [x for _ in range(20) for x in values(rows)] == [*range(10)] * 20
    assert max(peaks) == 4


def test_a_failure_in_the_next_epoch_comes_after_all_of_this_one():
    seen = []

    def call(x):
        seen.append(int(x))
        return x + 0 // (seen.count(0) < 2)

    rows = slices(3).map(call, num_parallel_workers=1).create_tuple_iterator()
    first = next(rows)
    eventually(lambda: seen.count(0) >= 2)
    assert values([first]) + values(rows) == [0, 1, 2]
    with pytest.raises(ds.PipelineError, match="ZeroDivisionError"):
        next(rows)


def test_a_users_source_beside_a_built_in_one_starts_only_when_asked():
    data = ds.GeneratorDataset(source := Recorded(3), "y").zip(slices(3))
    with data.create_tuple_iterator() as rows:
        values(rows)
        eventually(lambda: not rows._run.root.counters.open.count)
        assert len(source.read) == 3
        next(rows)
        assert len(source.read) > 3
