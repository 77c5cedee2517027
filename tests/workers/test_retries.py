import asyncio
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

import streamds as ds
from streamds.workers.retries import Retries
from tests.support import eventually, numbers, pipeline_threads, rows_then_error, values
from tests.support import no_collector_pauses as no_collector_pauses


def as_async(function):
    async def awaited(x):
        return function(x)

    return awaited


@pytest.fixture(params=["thread", "async", "executor"])
def mapped(request):
    with ThreadPoolExecutor(2) as pool:
        yield lambda function, **options: numbers(40).map(
            as_async(function) if request.param == "async" else function,
            executor=pool if request.param == "executor" else None,
            **options,
        )


def flaky(failures):
    tries = Counter()

    def call(x):
        tries[row := int(x)] += 1
        x += ds.row_rng().integers(1000, 10**9)
        if row % 7 == 3 and tries[row] <= failures:
            raise ConnectionError("flaky")
        return x

    return call, tries


def test_a_retried_row_has_the_inputs_and_draws_of_its_first_try(mapped):
    ds.config.set_seed(5)
    expected = values(mapped(flaky(0)[0]))
    function, tries = flaky(2)
    assert values(mapped(function, retries=2, retry_backoff=0)) == expected
    assert tries == {row: 3 if row % 7 == 3 else 1 for row in range(40)}


def test_a_row_fails_once_its_retries_are_used_up(mapped):
    function, tries = flaky(99)
    delivered, error = rows_then_error(mapped(function, retries=2, retry_backoff=0))
    assert (len(delivered), error.row, tries[3]) == (3, 3, 3)
    assert "after 3 tries" in str(error) and isinstance(error.__cause__, ConnectionError)


def test_pauses_double_up_to_a_limit():
    pauses = [
        Retries(99, 1.0)._pause_after(None, tries, OSError(), None) for tries in (1, 2, 3, 90)
    ]
    assert [1 <= p / base <= 1.25 for p, base in zip(pauses, (1, 2, 4, 30), strict=True)] == [
        True
    ] * 4


def test_closing_cuts_a_backoff_short():
    failed = threading.Event()

    def fail(x):
        if x:
            failed.set()
            raise OSError
        return x

    with iter(numbers(2).map(fail, retries=1, retry_backoff=1000)) as iterator:
        next(iterator)
        failed.wait()
    eventually(lambda: not pipeline_threads())


def test_a_blocking_call_that_overruns_is_left_behind_and_tried_again():
    release, seen = threading.Event(), set()

    def hang_once(x):
        if x == 4 and 4 not in seen:
            seen.add(4)
            release.wait()
        return x

    try:
        data = numbers(9).map(hang_once, timeout=0.3, retries=3, retry_backoff=0)
        assert values(data) == list(range(9))
        seen.clear()
        _, error = rows_then_error(numbers(9).map(hang_once, timeout=0.3))
    finally:
        release.set()
    assert error.row == 4 and isinstance(error.__cause__, TimeoutError)
    assert "in hang_once: release.wait()" in str(error)
    eventually(lambda: not pipeline_threads())


def test_an_async_call_that_overruns_is_cancelled():
    cancelled = []

    async def hang(x):
        try:
            return await asyncio.Event().wait() if x == 2 else x
        except asyncio.CancelledError:
            cancelled.append(int(x))
            raise

    _, error = rows_then_error(numbers(5).map(hang, timeout=0.02, retries=1, retry_backoff=0))
    assert (error.row, cancelled) == (2, [2, 2])
    assert "more than 0.02 s" in str(error)


def test_a_call_that_hangs_costs_the_rows_behind_it_no_timeout():
    async def fetch(x):
        return x

    release, skip = threading.Event(), ds.ErrorSamplesMode.SKIP
    ds.config.set_num_parallel_workers(1)
    steps = [fetch, lambda x: x if x else release.wait()]
    data = numbers(8).map(steps, num_parallel_workers=8, timeout=0.5, error_samples_mode=skip)
    with pytest.warns(RuntimeWarning, match="row 0"):
        assert values(data) == list(range(1, 8))
    release.set()
