import asyncio
import contextvars
import gc
import threading

import anyio
import numpy as np
import pytest

import streamds as ds
from tests.support import async_values, eventually, numbers, on_both_loops, pipeline_threads, values


async def on_this_loop(value=None):
    await anyio.sleep(0)
    assert threading.current_thread() is threading.main_thread()
    return value


async def counted():
    for number in range(6):
        yield await on_this_loop(number)


class Indexable:
    def __len__(self):
        return 6

    async def __getitem__(self, index):
        return await on_this_loop(index)


class Callback(ds.DSCallback):
    async def ds_step_begin(self, context):
        await on_this_loop()


async def opened():
    return await on_this_loop(range(6))


async def piped(rows):
    async for row in rows:
        yield await on_this_loop(row)


async def expanded(x):
    yield await on_this_loop(x)


async def is_any(x):
    return await on_this_loop(True)


async def collated(rows):
    return await on_this_loop({"x": np.array(rows[0]["x"])})


@on_both_loops
@pytest.mark.parametrize(
    "build",
    [
        lambda: numbers(6).map(abs),
        lambda: ds.GeneratorDataset(counted, "x"),
        lambda: ds.GeneratorDataset(opened, "x"),
        lambda: ds.GeneratorDataset(Indexable(), "x", shuffle=False),
        lambda: numbers(6).map(on_this_loop),
        lambda: numbers(6).map([abs, on_this_loop, abs], timeout=60, retries=1, rate_limit=1e4),
        lambda: numbers(6).map(abs, callbacks=Callback()),
        lambda: numbers(6).map_rows(on_this_loop, batch_size=4),
        lambda: numbers(6).filter(is_any),
        lambda: numbers(6).batch(1, collate_fn=collated),
        lambda: ds.GeneratorDataset(counted, "x").pipe(piped).pipe(piped),
        lambda: numbers(6).flat_map(expanded),
    ],
)
async def test_the_users_async_code_runs_on_the_callers_loop(build):
    async with build().create_tuple_iterator(num_epochs=2) as rows:
        assert [await async_values(rows) for _ in range(2)] == [list(range(6))] * 2
    assert await build().aget_dataset_size() == 6


@on_both_loops
async def test_calls_overlap_and_keep_their_draws_and_the_callers_context():
    everyone, arrived, name = anyio.Event(), [], contextvars.ContextVar("name")

    async def meet(x):
        arrived.append(name.get())
        if len(arrived) == 8:
            everyone.set()
        await everyone.wait()
        return ds.row_rng().random()

    name.set("caller")
    ds.config.set_seed(1)
    drawn = await async_values(numbers(8).map(meet, num_parallel_workers=8))
    assert drawn == values(numbers(8).map(lambda x: ds.row_rng().random()))
    assert arrived == ["caller"] * 8


@on_both_loops
async def test_an_error_or_a_timeout_names_its_row():
    async def function(x):
        if x == 2:
            await anyio.sleep_forever()
        return 1 // int(x - 4)

    with pytest.raises(ds.PipelineError, match=r"row 0.*took more than"):
        await async_values(numbers(1, 2).map(function, timeout=0.01))
    with pytest.raises(ds.PipelineError, match=r"row 1.*ZeroDivisionError"):
        await async_values(numbers(2, 3).map(function))


@on_both_loops
@pytest.mark.parametrize("is_waiting", [False, True])
async def test_leaving_a_cancelled_scope_waits_for_the_sources_finally(is_waiting):
    ended = []

    async def source():
        try:
            yield 1
            while not is_waiting:
                yield 2
            await anyio.sleep_forever()
        finally:
            with anyio.CancelScope(shield=True):
                for _ in range(20):
                    await anyio.sleep(0)
            ended.append(True)

    with anyio.CancelScope() as scope:
        async with aiter(ds.GeneratorDataset(source, "x").map(abs)) as rows:
            await anext(rows)
            scope.cancel()
            await anyio.sleep_forever()
    assert (ended, scope.cancelled_caught) == ([True], True)


@on_both_loops
async def test_a_source_may_hold_a_task_group():
    async def source():
        send, receive = anyio.create_memory_object_stream()

        async def produce():
            with send:
                for number in range(50):
                    await send.send(number)

        async with anyio.create_task_group() as tasks, receive:
            tasks.start_soon(produce)
            async for number in receive:
                yield number

    assert await async_values(ds.GeneratorDataset(source, "x")) == list(range(50))


@on_both_loops
async def test_cancelling_a_wait_loses_no_row():
    delivered = []
    async with aiter(numbers(200).map(on_this_loop, num_parallel_workers=1)) as rows:
        for attempt in range(10**6):
            with anyio.move_on_after(attempt % 50 * 2e-5):
                if (row := await anext(rows, None)) is None:
                    break
                delivered.append(int(row[0]))
    assert delivered == list(range(200))


@on_both_loops
async def test_a_dropped_iterator_leaves_nothing_running():
    async for _ in ds.GeneratorDataset(counted, "x").repeat().map(abs):
        break
    gc.collect()
    await anyio.to_thread.run_sync(eventually, lambda: not pipeline_threads())


@on_both_loops
async def test_a_state_resumes():
    data = ds.GeneratorDataset(counted, "x").map(on_this_loop, ordered=False)
    async with aiter(data) as first, aiter(data) as second:
        delivered = [int((await anext(first))[0]) for _ in range(2)]
        second.load_state_dict(first.state_dict())
        assert sorted(delivered + await async_values(second)) == list(range(6))


@on_both_loops
async def test_awrite_runs_the_users_code_on_the_callers_loop(tmp_path):
    data = ds.GeneratorDataset(counted, "x").map(on_this_loop, ordered=False)
    assert len(await data.awrite(tmp_path, format="jsonl", rows_per_file=4)) == 2
    assert sorted(await async_values(ds.JsonLinesDataset(tmp_path))) == list(range(6))


@on_both_loops
async def test_a_plain_loop_inside_a_call_has_a_loop_of_its_own():
    async def same(x):
        return x

    async def total(x):
        return sum(values(numbers(3).map(same)))

    assert await async_values(numbers(2).map(total)) == [3, 3]


def test_rows_are_not_skipped_as_bad_once_trio_has_stopped():
    async def same(x):
        return x

    failed = []
    rows = aiter(numbers(10**6).map(same, on_error=lambda *both: failed.append(both)))
    anyio.run(rows.__anext__, backend="trio")
    with pytest.raises(ds.PipelineError, match="its loop has ended"):
        anyio.run(async_values, rows, backend="trio")
    assert failed == []


def test_an_asyncio_pipeline_inside_a_function_keeps_to_asyncio():
    async def on_asyncio(x):
        await asyncio.sleep(0)
        return x

    data = numbers(2).map(lambda x: sum(asyncio.run(async_values(numbers(3).map(on_asyncio)))))
    assert anyio.run(async_values, data, backend="trio") == [3, 3]


def test_an_interrupt_that_a_function_raises_on_trio_reaches_the_consumer():
    async def function(x):
        raise KeyboardInterrupt

    with pytest.raises(ds.PipelineError, match="KeyboardInterrupt"):
        anyio.run(async_values, numbers(2).map(function), backend="trio")
