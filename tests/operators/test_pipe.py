import asyncio
import itertools
import threading
import time

import pytest

import streamds as ds
from streamds.testing import check_resume
from tests.checkpoint.test_states import restored, state_after
from tests.support import async_values, numbers, rows, rows_then_error, stream, values


class Totals:
    """Its total goes on from one epoch to the next."""

    def __init__(self):
        self.total = self.calls = 0

    def add(self, row):
        self.total, self.calls = self.total + row["x"], self.calls + 1
        return {"total": self.total}

    def __call__(self, rows):
        for row in rows:
            yield self.add(row)

    def state_dict(self):
        return {"total": self.total}

    def load_state_dict(self, state):
        self.total = state["total"]


class AwaitedTotals(Totals):
    async def __call__(self, rows):
        async for row in rows:
            yield self.add(row)


each_kind = pytest.mark.parametrize("kind", [Totals, AwaitedTotals])


@each_kind
@pytest.mark.parametrize(
    "then",
    [lambda d: d, lambda d: d + d, lambda d: d.take(4), lambda d: d.repeat(2).shuffle(5).batch(2)],
)
def test_a_stage_with_a_state_resumes_in_any_epoch(kind, then):
    check_resume(lambda: then(stream(9).pipe(kind())), num_epochs=3)


@each_kind
def test_a_stage_with_a_state_is_not_replayed(kind):
    state = state_after(numbers(20_000).pipe(kind()).batch(100), 199)
    (rest,) = values(restored(numbers(20_000).pipe(stage := kind()).batch(100), state))
    assert (rest[-1], stage.calls < 10_000) == (sum(range(20_000)), True)


def test_queries_leave_its_state_alone():
    data = numbers(3).pipe(stage := Totals())
    assert (data.get_dataset_size(), data.get_col_names(), stage.total) == (3, ["total"], 0)
    assert values(data) == [0, 1, 3]


def test_a_stage_with_no_state_is_replayed_with_the_same_draws():
    def thinned(rows):
        return (row for row in rows if ds.row_rng().random() < 0.5)

    check_resume(lambda: numbers(30).pipe(thinned))


class Forgetful(Totals):
    def state_dict(self):
        return {"total": 0}


def test_a_state_that_leaves_something_out_is_reported():
    with (
        pytest.warns(RuntimeWarning, match="state_dict"),
        pytest.raises(AssertionError, match=r"after 2 row.*epoch 0.*'total' should be 3, and is 2"),
    ):
        check_resume(lambda: numbers(9).pipe(Forgetful()))


def test_a_list_that_the_stage_reuses_is_safe():
    def pairs(rows):
        held = []
        for row in rows:
            held.append(row["x"])
            if len(held) == 2:
                yield {"x": held}
                held.clear()

    assert values(numbers(4).pipe(pairs)) == [[0, 1], [2, 3]]


@each_kind
def test_its_failure_names_it_and_the_row_in_hand(kind):
    delivered, error = rows_then_error(
        ds.NumpySlicesDataset({"x": [1, 2, "a"]}, shuffle=False).pipe(kind())
    )
    assert (len(delivered), error.op, error.row) == (2, "Pipe", 2)
    assert kind.__name__ in str(error)


def test_it_cannot_hide_an_earlier_ops_failure():
    def forgiving(rows):
        try:
            yield from rows
        except Exception:
            return

    delivered, error = rows_then_error(numbers(5).map(lambda x: 1 // (3 - int(x))).pipe(forgiving))
    assert (len(delivered), error.op, error.row) == (3, "Map", 3)


@pytest.mark.parametrize("is_async", [False, True])
def test_it_is_closed_even_while_it_waits_for_a_row(is_async):
    closed = threading.Event()

    async def one_row():
        yield 1
        await asyncio.Event().wait()

    def plain(rows):
        try:
            yield from rows
        finally:
            closed.set()

    async def awaited(rows):
        try:
            async for row in rows:
                yield row
        finally:
            closed.set()

    with iter(ds.GeneratorDataset(one_row, "x").pipe(awaited if is_async else plain)) as iterator:
        assert int(next(iterator)[0]) == 1
    assert closed.is_set()


async def test_an_async_stage_runs_on_the_callers_loop_and_may_stop_early():
    loop = asyncio.get_running_loop()

    async def first(rows, count):
        assert asyncio.get_running_loop() is loop
        for _ in range(count):
            yield await anext(rows)

    endless = ds.GeneratorDataset(itertools.count, "x")
    assert await async_values(endless.pipe(lambda rows: first(rows, 2))) == [0, 1]


async def misreads(rows):
    for row in rows:
        yield row


@pytest.mark.parametrize(
    ("stage", "problem"),
    [(misreads, "async for"), (lambda rows: None, "must yield"), (lambda rows: [1], "got a int")],
)
def test_a_stage_of_the_wrong_shape_is_explained(stage, problem):
    assert problem in str(rows_then_error(numbers(2).pipe(stage))[1])


@each_kind
def test_waiting_for_input_is_not_its_work(kind):
    with iter(numbers(10).map(lambda x: time.sleep(0.02) or x, None, None, 1).pipe(kind())) as it:
        values(it)
        pipe, slow, _ = (stage.counters.statistics() for stage in it._run.stages)
    assert -0.1 * slow.work < pipe.work < 0.5 * slow.work
    assert pipe.starved > pipe.busy


def test_a_flat_map_takes_any_iterable_of_rows():
    async def awaited(x):
        return [x] * int(x)

    words = ds.NumpySlicesDataset({"text": ["a b", "", "c"]}, shuffle=False)
    assert values(words.flat_map(lambda text: str(text).split())) == ["a", "b", "c"]
    assert values(numbers(3).flat_map(awaited)) == [1, 2, 2]
    assert values(numbers(3).flat_map(lambda x: itertools.count(7)).take(2)) == [7, 8]
    assert numbers(2).flat_map(lambda x: [{"a": 1, "b": x}]).get_col_names() == ["a", "b"]
    assert "as a dict" in str(rows_then_error(numbers(2).flat_map(lambda x: [(x, x)]))[1])


def test_unbatch_names_a_row_that_it_cannot_take_apart():
    data = ds.GeneratorDataset([([1], [2]), ([1, 2], [3])], ["a", "b"], shuffle=False)
    delivered, error = rows_then_error(data.unbatch())
    assert (len(delivered), error.row) == (1, 1)
    assert "{'a': 2, 'b': 1}" in str(error)
    assert "no rows to take apart" in str(rows_then_error(numbers(1).unbatch())[1])


async def test_a_read_that_times_out_loses_no_row():
    timed_out = asyncio.Event()

    async def stalling():
        yield 0
        await timed_out.wait()
        yield 1

    async def impatient(rows):
        while True:
            try:
                yield await asyncio.wait_for(anext(rows), 0.01)
            except TimeoutError:
                if rows.position:
                    timed_out.set()
            except StopAsyncIteration:
                return

    assert await async_values(ds.GeneratorDataset(stalling, "x").pipe(impatient)) == [0, 1]


def test_unbatch_takes_a_dict_of_lists_apart():
    data = numbers(1).map_rows(lambda row: {"x": {"a": [1, 2]}}).unbatch()
    assert [int(row["x"]["a"]) for row in rows(data)] == [1, 2]
