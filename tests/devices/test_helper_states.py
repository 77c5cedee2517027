import asyncio
import itertools
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamds as ds
from tests.sinks import Late, growing
from tests.support import TIMEOUT, async_eventually, async_values, numbers

LOOPS = 3


def steps(state, sink_size, is_connected, peeks, loops):
    """Each step's row and each end of a loop, with the state after it."""
    data = ds.NumpySlicesDataset(np.arange(5))
    with ds.DatasetHelper(data, sink_size=sink_size, epoch_num=LOOPS) as helper:
        network = ds.connect_network_with_dataset(int, helper) if is_connected else int
        if state is not None:
            helper.load_state_dict(json.loads(json.dumps(state)))
        for loop in range(loops):
            if peeks and state is None:
                helper.get_data_info()  # The helper now holds a row that nobody has taken.
                yield "peek", helper.state_dict()
            for inputs in helper:
                yield network(*inputs), helper.state_dict()
            yield f"end {LOOPS - loops + loop}", helper.state_dict()


@settings(max_examples=40)
@given(st.sampled_from([-1, 2, 5, 7]), st.booleans(), st.booleans(), st.data())
def test_a_restored_helper_does_what_the_saved_one_did_next(sink_size, connected, peeks, data):
    events, states = zip(*steps(None, sink_size, connected, peeks, LOOPS), strict=True)
    cut = data.draw(st.integers(0, len(events) - 1))
    rest = [event for event in events[cut + 1 :] if event != "peek"]
    loops = sum(isinstance(event, str) for event in rest)
    assert [event for event, _ in steps(states[cut], sink_size, connected, False, loops)] == rest


def test_a_row_that_was_held_at_release_is_not_lost_and_an_iterators_state_is_refused():
    data = ds.NumpySlicesDataset([5, 6], shuffle=False)
    with ds.DatasetHelper(data) as first, ds.DatasetHelper(data) as second:
        first.get_data_info()
        first.release()
        second.load_state_dict(first.state_dict())
        assert [int(x) for (x,) in second] == [5, 6]
        with pytest.raises(ValueError, match="not the state of a DatasetHelper"):
            second.load_state_dict(iter(data).state_dict())


def loops_of(helper, count):
    network = ds.connect_network_with_dataset(int, helper)
    return [[network() for _ in helper] for _ in range(count)]


async def async_loops_of(helper, count):
    network = ds.connect_network_with_dataset(int, helper)
    return [[network() async for _ in helper] for _ in range(count)]


def shard(ranks):
    return ds.NumpySlicesDataset(np.arange(8), shuffle=False, num_shards=ranks, shard_id=0)


def state_after(steps, helper):
    with helper:
        assert len(list(itertools.islice(helper, steps))) == steps
        return helper.state_dict()


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    ("then", "steps", "now", "rest"),
    [(1, 4, 2, [4, 6]), (2, 2, 1, [4, 5, 6, 7]), (2, 4, 1, []), (1, 0, 2, [0, 2, 4, 6])],
)
def test_on_other_ranks_a_connected_loop_ends_with_the_epoch(then, steps, now, rest, is_async):
    helper = ds.DatasetHelper(shard(now), epoch_num=2)
    helper.load_state_dict(state_after(steps, ds.DatasetHelper(shard(then), epoch_num=2)))
    loops = asyncio.run(async_loops_of(helper, 2)) if is_async else loops_of(helper, 2)
    assert loops == [rest, list(range(0, 8, now))]


def test_an_epoch_that_other_ranks_finished_is_not_taken_for_an_empty_dataset():
    with ds.DatasetHelper(shard(1), sink_size=3, epoch_num=2) as helper:
        helper.load_state_dict(state_after(4, ds.DatasetHelper(shard(2), True, 5, 2)))
        assert loops_of(helper, 2) == [[], [0, 1, 2]]


@pytest.mark.parametrize("epochs", [1, 3])
def test_after_set_init_step_a_connected_loop_ends_with_the_epoch(epochs):
    data = numbers(5)
    data.set_init_step(7)
    expected = [[2, 3, 4], [0, 1, 2, 3, 4]][:epochs]
    assert loops_of(ds.DatasetHelper(data, epoch_num=epochs), len(expected)) == expected


@settings(max_examples=40)
@given(st.sampled_from([2, 5, 7]), st.integers(0, 14))
def test_set_init_step_leaves_a_helper_where_so_many_steps_would(sink_size, init_step):
    def steps_and_ends(init_step):
        ds.config.set_seed(0)
        data, events = ds.NumpySlicesDataset(np.arange(5)), []
        data.set_init_step(init_step)
        helper = ds.DatasetHelper(data, sink_size=sink_size, epoch_num=LOOPS)
        with helper, pytest.raises(RuntimeError, match=f"{LOOPS} epoch"):
            while True:
                events.extend(int(x) for (x,) in helper)
                events.append("end")
        return events

    assert steps_and_ends(init_step) == steps_and_ends(0)[init_step + init_step // sink_size :]


def test_whole_epochs_and_loops_of_an_init_step_do_not_count_toward_a_single_one():
    data = numbers(5)
    data.set_init_step(16)
    with ds.DatasetHelper(data, sink_size=7) as helper:
        assert loops_of(helper, 1) == [[1, 2, 3, 4, 0]]
        with pytest.raises(RuntimeError, match="have been taken"):
            loops_of(helper, 1)


def test_data_info_after_loading_is_the_next_rows():
    with ds.DatasetHelper(growing()) as helper:
        next(iter(helper))
        helper.load_state_dict(state_after(3, ds.DatasetHelper(growing())))
        assert helper.get_data_info()[1][0] == [32, 4]


async def test_a_row_that_the_replaced_pipeline_sent_is_not_waited_for():
    device = Late()
    async with ds.DatasetHelper(numbers(50), device=device) as helper, asyncio.timeout(TIMEOUT):
        state, rows = helper.state_dict(), aiter(helper)
        await anext(rows)
        await async_eventually(lambda: device.sent == 4)
        helper.stop_send()
        await anext(rows)
        await async_eventually(lambda: helper._feed.channel._resumed)  # The sender has paused.
        helper.continue_send()
        await asyncio.sleep(0)  # It is about to run.
        helper.load_state_dict(state)
        await asyncio.sleep(0)
        helper.stop_send()
        with pytest.raises(RuntimeError, match="continue_send"):
            await async_values(helper)


@pytest.mark.parametrize("format", [1, 2])
def test_a_stored_state_gives_the_steps_that_followed_it(format):
    stored = json.loads(
        (Path(__file__).parents[1] / f"stored/helper_state_format_{format}.json").read_text()
    )
    assert stored["state"]["streamds_state_format"] == format
    assert [event for event, _ in steps(stored["state"], 7, True, False, 2)] == stored["rest"]
