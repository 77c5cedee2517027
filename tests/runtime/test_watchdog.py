import asyncio
import functools
import re
import threading
import warnings

import pytest

import streamds as ds
from tests.support import eventually, numbers, rows_then_error, values
from tests.support import no_collector_pauses as no_collector_pauses


@pytest.fixture
def release():
    ds.config.set_stall_timeout(0.3)
    yield (event := threading.Event())
    event.set()


def stuck_pipelines(release):
    def blocking(x):
        if x == 5:
            release.wait()
        return x

    async def awaiting(x):
        if x == 5:
            await asyncio.Event().wait()
        return x

    async def holding_the_loop(x):
        if x == 5:
            release.wait()
        return x

    def generator():
        yield from range(5)
        release.wait()

    async def async_generator():
        for x in range(5):
            yield x
        await asyncio.Event().wait()

    maps = {f.__name__: numbers(9).map(f) for f in (blocking, awaiting, holding_the_loop)}
    return maps | {f.__name__: ds.GeneratorDataset(f, "x") for f in (generator, async_generator)}


@pytest.mark.parametrize("name", stuck_pipelines(None))
def test_a_stall_is_reported_with_its_op_row_time_and_line(name, release):
    _, error = rows_then_error(stuck_pipelines(release)[name])  # Warnings are errors here.
    place = rf"test_watchdog.py:\d+, in {name}: .*wait\(\)"
    pattern = rf"(Map|Generator)\(id=0\) has been stuck on row 5 for ([\d.]+) s, at .*{place}"
    assert float(re.fullmatch(pattern, str(error))[2]) >= 0.3


@pytest.mark.parametrize(
    ("before", "timeout"), [([], 600), ([functools.partial(asyncio.sleep, 0)], None)]
)
def test_a_timeout_or_an_async_step_hides_neither_the_row_nor_the_line(before, timeout, release):
    def blocking(x):
        if x == 5:
            release.wait()
        return x

    _, error = rows_then_error(numbers(9).map([*before, blocking], timeout=timeout))
    assert re.search(r"on row 5 for .* in blocking: release.wait\(\)", str(error))


def test_the_pipeline_carries_on_after_a_report(release):
    with warnings.catch_warnings(record=True) as reports:
        warnings.simplefilter("always")
        threading.Thread(target=lambda: [eventually(lambda: reports), release.set()]).start()
        assert values(stuck_pipelines(release)["blocking"]) == list(range(9))
    assert "row 5" in str(reports[0].message)


def test_a_paused_consumer_is_no_stall(release):
    ds.config.set_prefetch_size(1)

    async def awaited(x):
        return x

    with iter(numbers(10**6).map(abs).map(awaited)) as iterator:
        next(iterator)
        watchdog = iterator._run._watchdog
        eventually(lambda: iterator._run.root.counters.awaiting_room.count)
        eventually(lambda: not list(watchdog._look()) and not watchdog._seen)


def test_mindspores_settings_reach_the_watchdog():
    ds.config.set_multiprocessing_timeout_interval(7)
    assert ds.config.get_stall_timeout() == ds.config.get_multiprocessing_timeout_interval() == 7
    ds.config.set_enable_watchdog(False)
    with iter(numbers(10**6)) as iterator:
        next(iterator)
        assert not iterator._run._watchdog.thread.is_alive()
