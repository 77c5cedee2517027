import asyncio
import itertools
from collections import Counter

import numpy as np
import pytest

import streamds as ds
from streamds.workers import pacing
from tests.support import eventually, numbers, rows_then_error, values


class Throttled(Exception):
    def __init__(self, seconds):
        self.seconds = seconds


@pytest.fixture
def starts(monkeypatch):
    """The times at which calls were let through, on a clock that only the pacer's sleeps move."""
    now, times, sleep, attempt = [1.0], [], asyncio.sleep, pacing.Pacer._try_to_start

    class Clock:
        monotonic = staticmethod(lambda: now[0])

        @staticmethod
        async def sleep(seconds):
            now[0] += seconds + 1e-9
            await sleep(0)

    def noting(pacer):
        if not (seconds := attempt(pacer)):
            times.append(now[0])
        return seconds

    monkeypatch.setattr(pacing, "time", Clock)
    monkeypatch.setattr(pacing, "asyncio", Clock)
    monkeypatch.setattr(pacing.Pacer, "_try_to_start", noting)
    return times


def failing_once(error):
    tries = Counter()

    def function(x):
        tries[int(x)] += 1
        if tries[int(x)] == 1 and x % 2:
            raise error
        return x

    return function


def awaited(function):
    async def wrapper(x):
        return function(x)

    return wrapper


@pytest.mark.parametrize("kind", [awaited, lambda function: function])
def test_calls_and_their_retries_are_evenly_spaced(starts, kind):
    function = kind(failing_once(OSError()))
    data = numbers(20).map(function, "x", "x", 8, rate_limit=0.5, retries=1, retry_backoff=0)
    assert values(data) == list(range(20))
    assert np.diff(starts) == pytest.approx([2] * 29, abs=0.003)


def test_the_limit_holds_across_iterators_and_in_processes(starts):
    data = numbers(3).map(abs, rate_limit=1, executor="process", num_parallel_workers=1)
    assert values(data) == values(data) == [0, 1, 2]
    assert np.diff(starts) == pytest.approx([1] * 5, abs=0.003)


def test_the_search_for_a_bad_row_counts_too(starts):
    def function(batch):
        return {"x": [1 // x for x in batch["x"]]}

    data = numbers(4).map_rows(function, batch_size=4, rate_limit=1, on_error=lambda *_: None)
    assert values(data) == [1, 0, 0]
    assert len(starts) == 5


async def test_a_wait_that_the_server_asks_for_pauses_every_call(starts):
    tries = itertools.count()

    async def function(x):
        if next(tries) == 3:
            raise Throttled(30)
        return x

    data = numbers(10).map(function, "x", "x", 4, retries=1, retry_on=lambda error: error.seconds)
    assert [int(x) async for (x,) in data] == list(range(10))
    assert starts == pytest.approx([1] * 4 + [31] * 7)


@pytest.mark.parametrize(
    "retry_on", [OSError, (KeyError, OSError), lambda error: isinstance(error, OSError)]
)
@pytest.mark.parametrize("kind", [awaited, lambda function: function])
def test_only_the_chosen_errors_are_retried(retry_on, kind):
    def mapped(error):
        function = kind(failing_once(error))
        return numbers(4).map(function, retries=3, retry_backoff=0, retry_on=retry_on)

    assert values(mapped(ConnectionError())) == [0, 1, 2, 3]
    delivered, error = rows_then_error(mapped(ValueError()))
    assert (len(delivered), type(error.__cause__)) == (1, ValueError)


@pytest.mark.parametrize("retry_on", [lambda error: "2", lambda error: error.missing])
def test_a_mistake_in_retry_on_is_no_bad_row(retry_on):
    data = numbers(4).map(
        failing_once(OSError()), retries=1, retry_on=retry_on, on_error=lambda *_: None
    )
    assert "failed in retry_on" in str(rows_then_error(data)[1])


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"retry_on": OSError}, "needs retries"),
        ({"retry_on": int, "retries": 1}, "exception type"),
        ({"retry_on": awaited(bool), "retries": 1}, "plain one"),
        ({"rate_limit": 0}, "rate_limit"),
        ({"on_error": lambda error: None}, "two arguments"),
    ],
)
def test_wrong_options_are_refused(options, problem):
    with pytest.raises((TypeError, ValueError), match=problem):
        numbers(1).map(abs, **options)


def spoil(x):
    x += 100
    return 1 // int(x[0] - 101)


@pytest.mark.parametrize(
    "options", [{}, {"ordered": False}, {"executor": "process", "num_parallel_workers": 1}]
)
@pytest.mark.parametrize("is_async", [False, True])
def test_on_error_gets_the_whole_row_as_it_was(options, is_async):
    heard = []

    def note(row, error):
        heard.append((row["x"].tolist(), row["name"], type(error)))

    async def note_later(row, error):
        note(row, error)

    data = ds.NumpySlicesDataset({"x": [[0], [1], [2]], "name": ["a", "b", "c"]}, shuffle=False)
    data = data.map(spoil, on_error=note_later if is_async else note, **options)
    assert sorted(values(data.project("name"))) == ["a", "c"]
    assert heard == [([1], "b", ZeroDivisionError)]


def test_on_error_leaves_a_given_mode_in_force():
    heard = []
    data = numbers(3).map(
        lambda x: 1 // int(x - 1),
        on_error=lambda row, error: heard.append(row),
        error_samples_mode=ds.ErrorSamplesMode.RETURN,
    )
    assert (rows_then_error(data)[1].row, heard) == (1, [{"x": 1}])


def test_an_on_error_that_raises_stops_the_pipeline():
    def give_up(row, error):
        raise error

    error = rows_then_error(numbers(3).map(lambda x: 1 // int(x - 1), on_error=give_up))[1]
    assert (error.row, "in on_error" in str(error)) == (1, True)


def test_a_row_that_was_only_prefetched_is_tried_afresh_after_a_resume():
    bad, seen = {5}, set()

    def function(x):
        seen.add(int(x))
        return int(x) // (int(x) not in bad)

    data = numbers(9).map(function, on_error=lambda *_: None)
    with iter(data) as rows:
        next(rows)
        eventually(lambda: len(seen) == 9 and rows.skipped)
        state = rows.state_dict()
    bad = {7}
    with iter(data) as rows:
        rows.load_state_dict(state)
        assert values(rows) == [1, 2, 3, 4, 5, 6, 8]


@pytest.mark.filterwarnings("ignore:.*bad rows")
def test_a_write_that_carries_on_has_no_stand_in_for_a_row_that_fails_only_now(tmp_path):
    bad, seen = set(), set()

    def function(x):
        seen.add(int(x))
        return int(x) // (int(x) not in bad)

    def stop_once(x):
        eventually(lambda: len(seen) == 9)
        return int(x) // (bool(bad) or int(x) != 4)

    data = numbers(9).map(function, error_samples_mode=ds.ErrorSamplesMode.SKIP).map(stop_once)
    with pytest.raises(ds.PipelineError):
        data.write(tmp_path, format="jsonl", rows_per_file=3)
    bad = {7}
    data.write(tmp_path, format="jsonl", rows_per_file=3)
    assert sorted(values(ds.JsonLinesDataset(tmp_path))) == [0, 1, 2, 3, 4, 5, 6, 8]
