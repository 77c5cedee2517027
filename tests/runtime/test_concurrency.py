import asyncio
import contextvars
import threading

import numpy as np
import pytest

import streamds as ds
from tests.support import TIMEOUT, async_values, numbers, stream, values


def test_a_generator_with_four_workers_gives_each_value_once():
    def batches(workers):
        data = ds.GeneratorDataset(lambda: iter(range(100)), "x", num_parallel_workers=workers)
        return values(data.batch(8))

    assert len(batches(4)) == 13
    assert [x for batch in batches(4) for x in batch] == list(range(100))
    assert batches(4) == batches(1)


def test_a_map_runs_on_as_many_threads_as_asked():
    together = threading.Barrier(5)

    def meet(x):
        together.wait(TIMEOUT)
        return x

    assert values(numbers(5).map(meet, num_parallel_workers=5)) == [0, 1, 2, 3, 4]


def test_order_holds_when_a_later_row_finishes_first():
    second_done = threading.Event()

    def out_of_order(x):
        if x == 0:
            assert second_done.wait(TIMEOUT)
        second_done.set()
        return x

    assert values(numbers(4).map(out_of_order, num_parallel_workers=2)) == [0, 1, 2, 3]


def test_a_generators_ready_rows_do_not_wait_for_its_next():
    seen = threading.Event()

    def burst():
        yield from range(1000)
        assert seen.wait(TIMEOUT)
        yield 1000

    count = 0
    for (x,) in ds.GeneratorDataset(burst, "x").map(lambda x: x):
        count += 1
        if x == 999:
            seen.set()
    assert count == 1001


async def test_an_async_generators_ready_rows_do_not_wait_for_its_next():
    seen = asyncio.Event()

    async def burst():
        for number in range(1000):
            yield number
        await asyncio.wait_for(seen.wait(), TIMEOUT)
        yield 1000

    count = 0
    async for (x,) in ds.GeneratorDataset(burst, "x"):
        count += 1
        if x == 999:
            seen.set()
    assert count == 1001


def test_rows_before_a_stuck_one_in_a_map_are_delivered():
    seen = threading.Event()

    def stuck_at_500(x):
        assert x != 500 or seen.wait(TIMEOUT)
        return x

    received = []
    for (x,) in numbers(2000).map(stuck_at_500):
        received.append(int(x))
        if x == 499:
            seen.set()
    assert received == list(range(2000))


@pytest.mark.parametrize("limit", [1, 50])
async def test_an_async_map_fills_but_never_exceeds_its_limit(limit):
    in_flight = peak = 0
    full = asyncio.Event()

    async def source():
        for number in range(200):
            yield number

    async def call(x):
        nonlocal in_flight, peak
        in_flight += 1
        peak = max(peak, in_flight)
        if in_flight == limit:
            full.set()
        await asyncio.wait_for(full.wait(), TIMEOUT)
        for _ in range(int(x) % 5):
            await asyncio.sleep(0)
        in_flight -= 1
        return x

    data = ds.GeneratorDataset(source, "x").map(call, num_parallel_workers=limit)
    assert await async_values(data) == list(range(200))
    assert peak == limit


async def test_a_plain_for_works_inside_a_running_loop():
    async def double(x):
        return x * 2

    assert values(stream(3).map(double)) == [0, 2, 4]


async def test_async_code_runs_on_the_callers_loop_and_blocking_code_does_not():
    loop, here, places = asyncio.get_running_loop(), threading.current_thread(), set()

    async def source():
        places.add(("source", asyncio.get_running_loop() is loop))
        yield 1

    async def fetch(x):
        places.add(("fetch", asyncio.get_running_loop() is loop))
        return x + 1

    def compute(x):
        places.add(("compute", threading.current_thread() is here))
        return x * 10

    assert await async_values(ds.GeneratorDataset(source, "x").map([fetch, compute, fetch])) == [21]
    assert places == {("source", True), ("fetch", True), ("compute", False)}


async def test_a_heartbeat_runs_while_a_map_blocks():
    blocked, beat = threading.Event(), threading.Event()

    def wait_for_beat(x):
        blocked.set()
        assert beat.wait(TIMEOUT)
        return x

    async def heartbeat():
        while not blocked.is_set():
            await asyncio.sleep(0.001)
        beat.set()

    rows, _ = await asyncio.gather(async_values(numbers(3).map(wait_for_beat)), heartbeat())
    assert rows == [0, 1, 2]


async def test_an_async_generator_stays_in_one_task_and_context():
    variable, tasks = contextvars.ContextVar("variable"), set()

    async def source():
        token = variable.set(1)
        async with asyncio.timeout(TIMEOUT):
            for number in range(3000):
                tasks.add(asyncio.current_task())
                yield number
        variable.reset(token)

    assert len(await async_values(ds.GeneratorDataset(source, "x"))) == 3000
    assert len(tasks) == 1


def test_a_generator_stays_on_one_thread_across_epochs():
    threads = set()

    def source():
        for number in range(3000):
            threads.add(threading.current_thread())
            yield np.array([number])

    rows = ds.GeneratorDataset(source, "x").create_tuple_iterator(num_epochs=2)
    assert [len(list(rows)), len(list(rows))] == [3000, 3000]
    assert len(threads) == 1
