"""Where a loop ends when sink_size is -1."""

import asyncio
import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamds as ds
from tests.sinks import Late
from tests.support import eventually, numbers, stream


def of_sizes(*sizes):
    left = itertools.chain(sizes, itertools.repeat(0))
    return ds.GeneratorDataset(lambda: iter(range(next(left))), "x")


def loops(data, count, step=lambda network: network(), is_async=False):
    """What each step of each loop gave."""
    helper = ds.DatasetHelper(data, epoch_num=count)
    network = ds.connect_network_with_dataset(int, helper)

    async def async_loops():
        async with helper:
            return [[step(network) async for _ in helper] for _ in range(count)]

    if is_async:
        return asyncio.run(async_loops())
    with helper:
        return [[step(network) for _ in helper] for _ in range(count)]


@settings(max_examples=30)
@given(st.lists(st.integers(0, 4), min_size=1, max_size=4), st.booleans())
def test_a_connected_loop_ends_with_its_epoch_whatever_its_length(sizes, is_async):
    got = loops(of_sizes(*sizes), len(sizes), is_async=is_async)
    assert got == [list(range(size)) for size in sizes]


def test_rows_that_are_skipped_as_bad_shorten_the_loop():
    data = numbers(4).map(lambda x: x + 0 // int(x), error_samples_mode=ds.ErrorSamplesMode.SKIP)
    with pytest.warns(RuntimeWarning, match="bad rows"):
        assert loops(data, 2) == [[1, 2, 3]] * 2


@pytest.mark.parametrize("is_connected", [False, True])
@pytest.mark.parametrize(("steps", "rest"), [(1, [1, 2]), (3, [0, 1, 2])])
def test_the_loop_after_a_break_has_the_rest_of_the_epoch_or_the_next(steps, rest, is_connected):
    with ds.DatasetHelper(stream(3), epoch_num=2) as helper:
        step = ds.connect_network_with_dataset(int, helper) if is_connected else int
        assert [step(*inputs) for inputs in itertools.islice(helper, steps)] == [0, 1, 2][:steps]
        assert [step(*inputs) for inputs in helper] == rest


@pytest.mark.parametrize("is_async", [False, True])
def test_steps_that_do_not_call_the_network_are_counted(is_async):
    assert loops(stream(3), 2, lambda _: None, is_async) == [[None] * 3] * 2


def test_steps_that_are_drawn_ahead_lose_no_row():
    with ds.DatasetHelper(stream(3), epoch_num=2) as helper:
        network = ds.connect_network_with_dataset(int, helper)
        assert [[network() for _ in list(helper)] for _ in range(2)] == [[0, 1, 2]] * 2


@pytest.mark.parametrize(("size", "comparison"), [(3, "fewer"), (5, "more")])
def test_an_epoch_that_belies_a_count_gives_a_warning(size, comparison):
    data = of_sizes(4, size, size)  # The first is for counting.
    data.__loop_size__ = 2
    with pytest.warns(UserWarning, match=f"{comparison} rows than the 4"):
        assert loops(data, 1) == [[1, 3 % size]]


def test_a_true_count_gives_no_warning():
    data = stream(4)
    data.__loop_size__ = 2
    assert loops(data, 3) == [[1, 3]] * 3


def test_stopping_in_the_last_step_lets_the_loop_end():
    device, got = Late(), []
    with ds.DatasetHelper(numbers(2), device=device) as helper:
        for (x,) in helper:
            got.append(int(x))
            eventually(lambda: device.sent == 2)
            helper.stop_send()
        assert got == [0, 1]
        with pytest.raises(RuntimeError, match="continue_send"):
            list(helper)
