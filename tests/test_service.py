import asyncio
import contextvars
import json
import threading

import anyio
import numpy as np
import pytest

import streamds as ds
from tests.support import eventually, numbers, on_both_loops, pipeline_threads


def inverted(batch):
    return {"y": [12 // x for x in batch["x"]]}


async def gathered(service, requests):
    """Each request's answer or exception."""
    results = [None] * len(requests)

    async def ask(index):
        try:
            results[index] = await service(requests[index])
        except Exception as error:
            results[index] = error

    async with anyio.create_task_group() as tasks:
        for index in range(len(requests)):
            tasks.start_soon(ask, index)
    return results


class Gate:
    """An async function that holds the rows that say so until it is opened."""

    def __init__(self):
        self.opened, self.reached, self.seen, self.left = anyio.Event(), anyio.Event(), [], []

    async def __call__(self, row):
        self.seen.append(row["x"])
        try:
            if row["x"] < 0:
                self.reached.set()
                await self.opened.wait()
        finally:
            self.left.append(row["x"])
        return row


@on_both_loops
@pytest.mark.parametrize(
    "build",
    [
        lambda d: d.map_rows(inverted, batch_size=8, batch_timeout=0.002),
        lambda d: d.map_rows(inverted, batch_size=8).rename("y", "z").rename("z", "y"),
        lambda d: d.map(abs).map(lambda x: 12 // int(x), "x", "y").project("y"),
        lambda d: d.map(
            lambda x: 12 // int(x), "x", "y", error_samples_mode=ds.ErrorSamplesMode.REPLACE
        ),
        lambda d: d.map_rows(inverted, batch_size=8, executor="process", num_parallel_workers=1),
    ],
)
async def test_each_caller_gets_its_own_answer_or_error(build):
    async with ds.Service(build) as service:
        results = await gathered(service, [{"x": x % 7} for x in range(60)])
        assert await service({"x": 4}) == {"y": 3}
    for x, result in enumerate(results):
        if x % 7:
            assert result == {"y": 12 // (x % 7)}
        else:
            assert isinstance(result, ds.PipelineError)
            assert isinstance(result.__cause__, ZeroDivisionError)


@on_both_loops
async def test_requests_gather_into_a_batch_while_the_model_is_busy():
    sizes, busy, free = [], threading.Event(), threading.Event()

    def model(batch):
        sizes.append(len(batch["x"]))
        busy.set()
        assert free.wait(60)
        return batch

    def build(requests):
        return requests.map_rows(model, batch_size=8, batch_timeout=0.01, num_parallel_workers=1)

    async with ds.Service(build) as service, anyio.create_task_group() as tasks:
        tasks.start_soon(service, {"x": 0})
        await anyio.to_thread.run_sync(busy.wait)
        tasks.start_soon(gathered, service, [{"x": 1}] * 16)
        await anyio.to_thread.run_sync(eventually, lambda: len(service._pipeline.pending) == 17)
        free.set()
    assert sizes == [1, 8, 8]


@on_both_loops
async def test_a_slow_or_cancelled_caller_disturbs_nobody():
    gate = Gate()
    async with ds.Service(lambda d: d.map_rows(gate), close_timeout=0) as service:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(service, {"x": -1})
            await gate.reached.wait()
            assert await gathered(service, [{"x": 1}] * 200) == [{"x": 1}] * 200
            tasks.cancel_scope.cancel()
        gate.opened.set()
        assert await service({"x": 2}) == {"x": 2}


@on_both_loops
async def test_a_full_service_makes_callers_wait():
    gate, requests = Gate(), [{"x": -n} for n in range(1, 20)]
    async with ds.Service(lambda d: d.map_rows(gate), max_pending=3) as service:

        async def ask():
            assert await gathered(service, requests) == requests

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(ask)
            await anyio.to_thread.run_sync(eventually, lambda: len(gate.seen) == 3)
            await anyio.wait_all_tasks_blocked()
            assert len(gate.seen) == 3
            gate.opened.set()


@on_both_loops
@pytest.mark.parametrize("finishes", [False, True])
async def test_closing_answers_or_fails_every_caller(finishes):
    gate, results = Gate(), []

    async def ask(service):
        results.extend(await gathered(service, [{"x": -1}] * 2))

    async def open_when_closing(service):
        with pytest.raises(RuntimeError, match="closed"):
            await service({"x": 1})  # It waits for room.
        gate.opened.set()

    service = ds.Service(lambda d: d.map_rows(gate), max_pending=2, close_timeout=60 * finishes)
    async with anyio.create_task_group() as tasks:
        async with service:
            tasks.start_soon(ask, service)
            await anyio.to_thread.run_sync(eventually, lambda: len(gate.seen) == 2)
            if finishes:
                tasks.start_soon(open_when_closing, service)
        assert gate.left == [-1, -1]
    assert [type(result) for result in results] == [dict if finishes else RuntimeError] * 2
    await anyio.to_thread.run_sync(eventually, lambda: not pipeline_threads())


@on_both_loops
async def test_a_cancel_scope_waits_for_the_calls_to_end():
    gate = Gate()
    async with anyio.create_task_group() as tasks:
        with anyio.CancelScope() as scope:
            async with ds.Service(lambda d: d.map_rows(gate)) as service:
                tasks.start_soon(gathered, service, [{"x": -1}])
                await gate.reached.wait()
                scope.cancel()
                await anyio.sleep_forever()
        assert gate.left == [-1]


@on_both_loops
async def test_a_malformed_request_harms_no_other_even_if_it_is_the_first():
    requests = [{"wrong": 1}, {"x": -1}, {"x": -2, "more": "a"}, {}, [1], {"x": -3}]
    async with ds.Service(lambda d: d.map(abs, "x")) as service:
        assert "no column 'x'" in str((await gathered(service, requests[:1]))[0])
        results = await gathered(service, requests)
    assert [r for r in results if isinstance(r, dict)] == [
        {"x": 1},
        {"x": 2, "more": "a"},
        {"x": 3},
    ]


@on_both_loops
async def test_values_go_in_and_out_as_they_are():
    array = np.arange(3)

    def answer(row):
        row["array"] += 1
        return row if row["text"] else {"problem": None}

    request = {"text": "é\0", "array": array, "chat": [{"role": "user"}], "none": None}
    async with ds.Service(lambda d: d.map_rows(answer)) as service:
        assert await service(request | {"text": ""}) == {"problem": None}
        result = await service(request)
    assert (result.pop("array").tolist(), array.tolist()) == ([1, 2, 3], [0, 1, 2])
    assert result == {"text": "é\0", "chat": [{"role": "user"}], "none": None}


@on_both_loops
async def test_being_idle_is_no_stall():
    ds.config.set_multiprocessing_timeout_interval(1)
    async with ds.Service(lambda d: d.map_rows(inverted, batch_size=4)) as service:
        await service({"x": 1})
        watchdog = service._pipeline._run._watchdog
        watchdog._limit = 0  # Any call that it finds is then overdue.
        assert list(watchdog._look()) == []


@on_both_loops
async def test_the_profile_has_latency_percentiles(tmp_path):
    async with ds.Profiler(tmp_path) as profiler, ds.Service(lambda d: d.map(abs)) as service:
        await gathered(service, [{"x": 1}] * 20)
    report = profiler.analyse()
    assert list(report.latency) == ["p50", "p90", "p95", "p99", "max"]
    assert 0 < report.latency["p50"] <= report.latency["p99"] <= report.latency["max"]
    assert "latency p50" in str(report)
    saved = json.loads((tmp_path / "profiler/streamds_profile_0.json").read_text())
    assert saved["pipelines"][0]["latency"] == report.latency


@pytest.mark.parametrize(
    ("build", "problem"),
    [
        (lambda d: d.batch(2), "cannot have a Batch"),
        (lambda d: d.filter(bool), "cannot have a Filter"),
        (lambda d: d.cache(), "cannot have a Cache|cannot be read"),
        (lambda d: numbers(3).map(abs), "the dataset that it is given"),
        (lambda d: d.flat_map(list), "cannot be read"),
        (lambda d: None, "a Dataset"),
    ],
)
def test_a_pipeline_that_is_not_one_to_one_is_refused(build, problem):
    with pytest.raises((TypeError, ValueError, ds.PipelineError), match=problem):
        ds.Service(build)


async def test_a_service_must_be_open():
    service = ds.Service(lambda d: d)
    with pytest.raises(RuntimeError, match="not open"):
        await service({"x": 1})
    async with service:
        assert await service({"x": 1}) == {"x": 1}
    with pytest.raises(RuntimeError, match="closed"):
        await service({"x": 1})


@on_both_loops
async def test_a_cancelled_callers_call_gives_up_its_place():
    gate, failed = Gate(), []

    def build(requests):
        return requests.map_rows(gate, num_parallel_workers=1, on_error=lambda *a: failed.append(a))

    async with ds.Service(build) as service:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(service, {"x": -1})
            tasks.start_soon(service, {"x": -2})
            await gate.reached.wait()
            tasks.cancel_scope.cancel()
        assert await service({"x": 1}) == {"x": 1}
    assert (gate.left, failed) == (gate.seen, [])


@pytest.mark.parametrize("batch_size", [None, 4])
@pytest.mark.parametrize("error", [asyncio.CancelledError, SystemExit])
async def test_whatever_a_function_raises_is_its_own_callers_error(batch_size, error):
    async def function(row):
        if 1 in np.ravel(row["x"]):
            raise error
        return row

    async with ds.Service(lambda d: d.map_rows(function, batch_size=batch_size)) as service:
        first, second, third = await gathered(service, [{"x": 0}, {"x": 1}, {"x": 2}])
    assert (first, type(second), third) == ({"x": 0}, ds.PipelineError, {"x": 2})


async def test_an_odd_first_result_does_not_spoil_the_service_for_good():
    def build(requests):
        return requests.map_rows(lambda row: row if row["x"] else {"odd": 0}).map_rows(dict)

    async with ds.Service(build) as service:
        assert await service({"x": 0}) == {"odd": 0}
        await gathered(service, [{"x": 1}])
        assert await service({"x": 2}) == {"x": 2}


@on_both_loops
async def test_no_callers_context_reaches_anothers_request():
    name = contextvars.ContextVar("name")
    name.set("opener")
    async with ds.Service(lambda d: d.map_rows(lambda row: {"name": name.get()})) as service:
        name.set("caller")
        assert await service({"x": 1}) == {"name": "opener"}
