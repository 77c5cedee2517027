import asyncio
import json
import random
import threading
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamds as ds
from streamds.runtime import run
from tests.model import examples
from tests.support import numbers, rows_then_error, stream, values

SKIP = ds.ErrorSamplesMode.SKIP
_timing = random.SystemRandom()


async def dawdle(x):
    for _ in range(_timing.choice([0, 0, 1, 3, 40])):
        await asyncio.sleep(0)
    return x


def holding_back(slow, release):
    def function(x):
        if x == slow:
            assert release.wait(60)
        return x

    return function


@pytest.mark.parametrize("slow", [0, 150])
@pytest.mark.parametrize("executor", ["thread", ThreadPoolExecutor])
def test_a_slow_row_holds_up_no_other(slow, executor):
    release = threading.Event()
    with ThreadPoolExecutor(2) as pool:
        chosen = "thread" if executor == "thread" else pool
        data = numbers(300).map(
            holding_back(slow, release), "x", "x", 2, ordered=False, executor=chosen
        )
        with iter(data) as rows:
            first = values(islice(rows, 299))
            release.set()
            assert (sorted(first), values(rows)) == ([x for x in range(300) if x != slow], [slow])


def test_a_slow_row_in_a_process_holds_up_no_other(tmp_path):
    def function(x):
        import time

        while x == 3 and not (tmp_path / "go").exists():
            time.sleep(0.01)
        return x

    with iter(numbers(40).map(function, "x", "x", 2, ordered=False, executor="process")) as rows:
        assert 3 not in values(islice(rows, 39))
        (tmp_path / "go").touch()
        assert values(rows) == [3]


async def test_a_slow_async_call_holds_up_no_other_and_is_made_again_after_a_resume():
    release, called = asyncio.Event(), Counter()

    async def function(row):
        called[row["x"]] += 1
        if row["x"] == 1:
            await release.wait()
        return row

    data = stream(500).map_rows(function, num_parallel_workers=4, ordered=False)
    async with aiter(data) as rows:
        assert 1 not in [int((await anext(rows))[0]) for _ in range(499)]
        state = rows.state_dict()
    assert len(json.dumps(state)) < 2000
    release.set()
    async with aiter(data) as rows:
        rows.load_state_dict(state)
        assert [int(x) async for (x,) in rows] == [1]
    assert called == Counter([*range(500), 1])


def test_a_row_keeps_its_own_draws_and_other_columns():
    def drawn(ordered):
        ds.config.set_seed(3)
        data = ds.NumpySlicesDataset({"x": np.arange(50), "id": np.arange(50)})
        data = data.map([dawdle, lambda x: x + ds.row_rng().random()], ordered=ordered)
        return sorted((int(i), float(x)) for x, i in data)

    assert drawn(False) == drawn(True)


def test_take_and_skip_pick_the_same_rows_as_in_order():
    data = numbers(100).map(dawdle, ordered=False)
    assert sorted(values(data.skip(10).take(20))) == list(range(10, 30))
    assert len(data) == 100


@pytest.mark.parametrize(
    "then",
    [
        lambda data: data.zip(numbers(60, name="y")).project("x"),
        lambda data: data.cache(),
        lambda data: data.filter(lambda x: True).split([59, 1], False)[0] + numbers(1, 59),
    ],
)
def test_the_order_is_kept_for_an_op_that_knows_rows_by_position(then):
    assert values(then(numbers(60).map(dawdle, ordered=False))) == list(range(60))


def test_a_failure_names_the_row_of_the_input():
    data = numbers(60).map([dawdle, lambda x: 1 // int(x - 41)], ordered=False)
    assert rows_then_error(data)[1].row == 41
    data = numbers(60).map(
        [dawdle, lambda x: 1 // int(x % 20)], ordered=False, on_error=lambda *_: None
    )
    with iter(data) as rows:
        assert len(values(rows)) == 57
        assert sorted(row.row for row in rows.skipped) == [0, 20, 40]


def test_callbacks_are_refused():
    class Callback(ds.DSCallback):
        def ds_begin(self, context):
            pass

    with pytest.raises(ValueError, match="ordered=True"):
        numbers(1).map(abs, callbacks=Callback(), ordered=False)


def test_a_state_does_not_load_into_an_ordered_map():
    state = iter(numbers(9).map(abs, ordered=False)).state_dict()
    with pytest.raises(ValueError, match="ordered"):
        iter(numbers(9).map(abs)).load_state_dict(state)


async def dawdle_together(batch):
    return await dawdle(batch)


async def fail_on_sevens(x):
    return int(await dawdle(x)) // (int(x) % 7 > 0)


def passed_on(rows):
    yield from rows


def twice(x):
    yield from [x, x]


def same(rows):
    return rows


STEPS = {
    "unordered": (lambda d: d.map(dawdle, "x", "x", 5, ordered=False), same),
    "unordered on threads": (lambda d: d.map(int, "x", "x", 3, ordered=False), same),
    "unordered batches": (
        lambda d: d.map_rows(dawdle_together, batch_size=3, ordered=False),
        same,
    ),
    "timed batches of rows": (
        lambda d: d.map_rows(dawdle_together, batch_size=3, batch_timeout=0),
        same,
    ),
    "unordered skipping": (
        lambda d: d.map(fail_on_sevens, ordered=False, error_samples_mode=SKIP),
        lambda rows: [x for x in rows if x % 7],
    ),
    "skipping": (
        lambda d: d.map(lambda x: int(x) // (int(x) % 5 > 0), error_samples_mode=SKIP),
        lambda rows: [x for x in rows if x % 5],
    ),
    "timed batches": (lambda d: d.map(dawdle).batch(4, timeout=0).unbatch(), same),
    "batches": (lambda d: d.batch(3).unbatch(), same),
    "shuffle": (lambda d: d.shuffle(6), same),
    "filter": (lambda d: d.filter(lambda x: x % 3), lambda rows: [x for x in rows if x % 3]),
    "pipe": (lambda d: d.pipe(passed_on), same),
    "flat_map": (lambda d: d.flat_map(twice), lambda rows: 2 * rows),
    "repeat": (lambda d: d.repeat(2), lambda rows: 2 * rows),
    "concat": (lambda d: numbers(3, 1) + d + numbers(2, 1), lambda rows: [*rows, 1, 2, 3, 1, 2]),
    "mix": (
        lambda d: ds.mix([d, numbers(4, 1)], stop="drain"),
        lambda rows: [*rows, 1, 2, 3, 4],
    ),
}


@examples(120)
@given(
    st.sampled_from([numbers, stream]),
    st.integers(3, 60),
    st.lists(st.sampled_from(list(STEPS)), max_size=2),
    st.sampled_from([name for name in STEPS if "unordered" in name or "timed" in name]),
    st.lists(st.sampled_from(list(STEPS)), max_size=3),
    st.lists(st.integers(0, 25), max_size=4),
)
def test_restoring_loses_no_row_and_repeats_none(source, count, before, timed, after, stops):
    data, expected = source(count), list(range(count))
    for name in [*before, timed, *after]:
        data, expected = STEPS[name][0](data), STEPS[name][1](expected)
    delivered, state = [], None
    with warnings.catch_warnings(), pytest.MonkeyPatch.context() as patch:
        warnings.filterwarnings("ignore", ".*bad rows are listed")
        patch.setattr(run, "TRIM_SECONDS", 0)
        for stop in [*stops, None]:
            with iter(data) as rows:
                if state is not None:
                    rows.load_state_dict(json.loads(json.dumps(state)))
                delivered += values(islice(rows, stop))
                state = rows.state_dict()
    assert sorted(delivered) == sorted(expected)


@pytest.mark.parametrize("step", ["unordered", "timed batches"])
@pytest.mark.parametrize("ranks", [(2, 3, 2), (1, 2, 1), (3, 2, 4)])
def test_other_ranks_carry_on_with_each_row_once(step, ranks):
    def iterator(count, rank):
        data = ds.NumpySlicesDataset({"x": np.arange(120)}, num_shards=count, shard_id=rank)
        return iter(STEPS[step][0](data))

    ds.config.set_seed(1)
    delivered, states = [], None
    for count, stop in zip(ranks, [7, 9, None], strict=True):
        saved = []
        for rank in range(count):
            with iterator(count, rank) as rows:
                if states:
                    rows.load_state_dict(states)
                delivered += values(islice(rows, stop))
                saved.append(rows.state_dict())
        states = saved
    assert sorted(delivered) == list(range(120))


def test_overlapping_epochs_stay_apart():
    with numbers(30).map(dawdle, ordered=False).create_tuple_iterator(num_epochs=4) as rows:
        assert [sorted(values(rows)) for _ in range(4)] == [list(range(30))] * 4
