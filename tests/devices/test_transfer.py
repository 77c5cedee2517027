import asyncio
import sys
import threading

import numpy as np
import pytest

import streamds as ds
from tests.sinks import Late, assert_blocks_match_labels, labelled_blocks
from tests.support import (
    async_eventually,
    async_values,
    eventually,
    numbers,
    pipeline_threads,
    stream,
    values,
)


class Same(ds.Device):
    def put(self, array):
        return array


def failing(method, on_call):
    device, calls = Same(), iter(range(1000))

    def call(argument):
        if next(calls) == on_call:
            raise OSError("the link is down")
        return argument

    setattr(device, method, call)
    return device


@pytest.mark.parametrize("device", [Late, Same])
def test_batches_match_their_labels_and_kept_ones_never_change(device):
    batches = list(labelled_blocks(12).create_tuple_iterator(num_epochs=1, device=device()))
    assert_blocks_match_labels(batches, 12)


async def test_late_copies_match_their_labels_for_an_async_consumer():
    async with labelled_blocks(12).create_tuple_iterator(device=Late()) as rows:
        assert_blocks_match_labels([batch async for batch in rows], 12)


def test_a_device_changes_no_order_or_random_draw():
    data = numbers(40).shuffle(8).map(lambda x: x + ds.row_rng().random()).batch(3)
    epochs = []
    for device in (None, Late()):
        ds.config.set_seed(1)
        rows = data.create_tuple_iterator(num_epochs=2, device=device)
        epochs.append([values(rows), values(rows)])
        assert len(rows) == 14
    assert epochs[0] == epochs[1]
    assert epochs[0][0] != epochs[0][1]


def test_text_stays_on_the_host_and_dicts_keep_their_structure():
    class Tagged(ds.Device):
        def put(self, array):
            return "sent", array.tolist()

    cell = {"a": 1, "inner": {"b": [2, 3], "word": "hi", "nothing": None}}
    data = ds.GeneratorDataset(lambda: iter([("text", cell, 4)]), ["t", "d", "n"])
    (row,) = data.create_dict_iterator(num_epochs=1, device=Tagged())
    inner = {"b": ("sent", [2, 3]), "word": "hi", "nothing": None}
    assert row == {"t": "text", "d": {"a": ("sent", 1), "inner": inner}, "n": ("sent", 4)}
    assert values(data.create_tuple_iterator(["t"], 1, device=failing("put", 0))) == ["text"]


@pytest.mark.parametrize(("depth", "ahead"), [(None, 3), (1, 2), (5, 6)])
def test_the_queue_fills_to_its_depth_with_one_more_row_in_hand(depth, ahead):
    device = Late()
    with numbers(100).create_tuple_iterator(device=device, device_queue_depth=depth) as rows:
        for taken in range(1, 20):
            next(rows)
            eventually(lambda taken=taken: device.sent >= taken + ahead)
            assert device.sent == taken + ahead


def test_a_built_in_sources_next_epoch_is_on_the_device_before_it_is_asked_for():
    ds.config.set_seed(0)
    device = Late()
    with ds.NumpySlicesDataset(np.arange(20)).create_tuple_iterator(device=device) as rows:
        epochs = []
        for done in range(1, 4):
            epochs.append(tuple(values(rows)))
            eventually(lambda done=done: device.sent >= 20 * done + 2)
    assert len(set(epochs)) == 3
    assert len(device.threads["put"]) == 1


async def test_copies_run_off_the_loop_and_the_hand_over_on_it():
    device = Late()
    rows = stream(5).create_tuple_iterator(num_epochs=1, device=device)
    assert await async_values(rows) == [0, 1, 2, 3, 4]
    assert device.threads["hand_over"] == {threading.current_thread()}
    assert threading.current_thread() not in device.threads["put"]


async def test_cancelling_a_wait_for_a_slow_copy_loses_no_row():
    began, finish = threading.Event(), threading.Event()
    device = Same()
    device.wait = lambda _: (began.set(), finish.wait())
    rows = numbers(3).create_tuple_iterator(num_epochs=1, device=device)
    waiting = asyncio.ensure_future(anext(rows))
    await async_eventually(began.is_set)
    waiting.cancel()
    finish.set()
    assert await async_values(rows) == [0, 1, 2]


@pytest.mark.parametrize("method", ["put", "wait", "hand_over"])
def test_a_devices_failure_comes_after_the_rows_before_it_and_is_final(method):
    before = set(pipeline_threads())
    rows = numbers(9).create_tuple_iterator(device=failing(method, 2))
    assert [int(next(rows)[0]) for _ in range(2)] == [0, 1]
    for _ in range(2):
        with pytest.raises(ds.PipelineError, match=r"row 2.*the link is down") as caught:
            next(rows)
    assert (caught.value.op, caught.value.row) == ("DeviceQueue", 2)
    assert isinstance(caught.value.__cause__, OSError)
    assert ("column 'x'" in str(caught.value)) == (method == "put")
    eventually(lambda: set(pipeline_threads()) <= before)


async def test_a_devices_failure_reaches_an_async_consumer():
    with pytest.raises(ds.PipelineError, match="column 'x' on row 1"):
        await async_values(numbers(9).create_tuple_iterator(device=failing("put", 1)))


def test_copies_that_began_are_waited_for_when_a_later_column_fails():
    device, waited = failing("put", 1), []
    device.wait = waited.append
    with pytest.raises(ds.PipelineError, match="column 'y'"):
        next(ds.zip((numbers(1, 7), numbers(1, name="y"))).create_tuple_iterator(device=device))
    assert waited == [[7]]


def test_do_copy_gives_each_value_memory_of_its_own():
    data = ds.NumpySlicesDataset(np.zeros((50, 2)))
    assert all(
        x.base is None for (x,) in data.create_tuple_iterator(None, 1, False, True, device=Same())
    )


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"device": 0}, TypeError, r"device must be .*streamds\[torch\].*streamds\[jax\]"),
        ({"device": Same}, TypeError, "device must be"),
        ({"device": "cpu"}, ImportError, r"streamds\[torch\]"),
        ({"device": Same(), "output_numpy": True}, ValueError, "output_numpy"),
        ({"device": Same(), "device_queue_depth": 0}, ValueError, "device_queue_depth"),
        ({"device_queue_depth": 2}, ValueError, "needs a device"),
    ],
)
def test_wrong_arguments_fail_at_creation(options, error, message, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(error, match=message):
        numbers(1).create_dict_iterator(**options)


async def test_a_restarted_pipeline_waits_for_the_row_that_the_device_is_still_copying():
    copying, overlaps, began_again = threading.Lock(), [], threading.Event()

    class Slow(Same):
        def put(self, array):
            overlaps.append(not copying.acquire(blocking=False))
            if len(overlaps) == 3:
                began_again.set()
            return array

        def wait(self, values):
            if len(overlaps) == 2:
                began_again.wait(0.1)  # It is set in time only if the two overlap.
            if copying.locked():
                copying.release()

    async with numbers(5).create_tuple_iterator(device=Slow()) as rows:
        state = rows.state_dict()
        await anext(rows)
        await async_eventually(lambda: len(overlaps) >= 2)
        rows.load_state_dict(state)
        assert await async_values(rows) == [0, 1, 2, 3, 4]
    assert not any(overlaps)
