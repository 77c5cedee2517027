import asyncio
import copy
import itertools
import pickle
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamds as ds
from tests.sinks import Late, evaluate_growing_rows, growing
from tests.support import async_values, eventually, numbers, pipeline_threads, stream, values


def connected(data, *arguments, network=int, **options):
    helper = ds.DatasetHelper(data, *arguments, **options)
    return helper, ds.connect_network_with_dataset(network, helper)


def test_a_connected_network_gets_rows_of_changing_shape():
    def relu(*inputs):
        assert all(isinstance(each, ds.Tensor) for each in inputs)
        return [np.maximum(each, 0) for each in inputs]

    evaluate_growing_rows(relu)


@settings(max_examples=60)
@given(
    st.sampled_from([numbers, stream]),
    st.integers(1, 5),
    st.sampled_from([-1, 1, 2, 3, 7]),
    st.integers(1, 3),
    st.booleans(),
    st.booleans(),
)
def test_loops_cut_one_stream_until_the_epochs_and_the_loops_are_done(
    source, size, sink_size, epochs, is_connected, is_async
):
    helper, steps = ds.DatasetHelper(source(size), True, sink_size, epochs), []
    step = ds.connect_network_with_dataset(int, helper) if is_connected else int

    def loops():
        while True:
            steps.append([])
            for inputs in helper:
                steps[-1].append(step(*inputs))

    async def async_loops():
        while True:
            steps.append([])
            async for inputs in helper:
                steps[-1].append(step(*inputs))

    length = size if sink_size == -1 else sink_size
    total = epochs * max(size, length)
    with pytest.raises(RuntimeError, match=rf"all {total} row\(s\) of the {epochs} epoch"):
        asyncio.run(async_loops()) if is_async else loops()
    rows = [number % size for number in range(total)]
    assert steps == [rows[at : at + length] for at in range(0, total + 1, length)]


def test_a_loop_after_break_carries_on():
    helper = ds.DatasetHelper(numbers(5), sink_size=3, epoch_num=-1)
    assert values(itertools.islice(helper, 1)) == [0]
    assert values(helper) == [1, 2, 3]
    assert helper.sink_size() == 3


def test_a_source_is_not_counted_unless_a_loop_needs_that():
    assert values(ds.DatasetHelper(ds.GeneratorDataset(iter([1, 2]), "x"))) == [1, 2]
    helper, network = connected(ds.GeneratorDataset(itertools.count(), "x"), sink_size=2)
    assert [network() for _ in helper] == [0, 1]


def test_an_endless_repeat_makes_a_lap_for_each_loop():
    helper = ds.DatasetHelper(numbers(3).repeat())
    assert [values(helper), values(helper)] == [[0, 1, 2]] * 2


def test_an_empty_dataset_cannot_fill_a_loop():
    assert list(ds.DatasetHelper(stream(0))) == []
    with pytest.raises(RuntimeError, match="no rows"):
        list(ds.DatasetHelper(stream(0), sink_size=2, epoch_num=-1))


def test_each_epoch_and_each_new_helper_reshuffles():
    ds.config.set_seed(0)
    data = ds.NumpySlicesDataset(np.arange(20))
    pairs = [connected(data, epoch_num=2) for _ in range(2)]
    orders = {tuple(network() for _ in helper) for helper, network in pairs for _ in range(2)}
    assert len(orders) == 4


def test_loop_size_is_the_steps_in_each_call():
    data, seen = numbers(6), []
    data.__loop_size__ = 3
    helper, network = connected(data, network=lambda x: seen.append(int(x)) or int(x))
    with pytest.raises(TypeError, match="no arguments"):
        network("state")
    assert [network(*inputs) for inputs in helper] == [2, 5]
    assert seen == list(range(6))


async def test_a_loop_size_above_the_epochs_wraps():
    data = numbers(3)
    data.__loop_size__ = 5
    helper, network = connected(data)
    async with helper:
        assert [network() async for _ in helper] == [1]


@pytest.mark.parametrize("loop_size", [4, 0])
def test_a_loop_size_must_divide_the_loop(loop_size):
    data = numbers(6)
    data.__loop_size__ = loop_size
    with pytest.raises(ValueError, match="__loop_size__"):
        ds.DatasetHelper(data)


async def test_outside_sink_mode_a_loop_is_an_epoch():
    helper = ds.DatasetHelper(numbers(3), False, sink_size=2, epoch_num=2)
    assert [await async_values(helper), await async_values(helper)] == [[0, 1, 2]] * 2
    for call in (helper.stop_send, helper.continue_send, helper.get_data_info):
        with pytest.raises(RuntimeError, match="dataset_sink_mode=True"):
            call()
    with pytest.raises(RuntimeError, match="dataset_sink_mode=True"):
        ds.connect_network_with_dataset(int, helper)


def test_the_networks_attributes_stay_reachable_and_arguments_go_before_the_row():
    class Network:
        training = False

        def train(self):
            self.training = True

        def __call__(self, state, x, *, scale):
            return state + scale * int(x)

    inner = Network()
    _, network = connected(numbers(3, 5), network=inner)
    network.train()
    network.phase = "eval"
    assert (network.training, inner.training, inner.phase) == (True, True, "eval")
    assert not hasattr(network, "missing")
    assert "train" in dir(network)
    assert network(1, scale=10) == 51


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, pickle.dumps])
def test_a_connected_network_cannot_be_copied(duplicate):
    class Copyable:
        def __call__(self, x):
            return int(x)

        def __deepcopy__(self, _):
            return Copyable()

    for feeder in (ds.DatasetHelper(numbers(3)), numbers(3).device_que()):
        with pytest.raises(TypeError, match=r"cannot be pickled or copied.*__wrapped__"):
            duplicate(ds.connect_network_with_dataset(Copyable(), feeder))


def test_a_helper_feeds_one_network():
    helper, network = connected(numbers(3))
    assert [network(), ds.connect_network_with_dataset(int, helper)()] == [0, 1]
    with pytest.raises(ValueError, match="another network"):
        ds.connect_network_with_dataset(float, helper)
    with pytest.raises(ValueError, match="connected already"):
        connected(numbers(3), network=network)


def test_data_info_is_that_of_the_steps_row_and_takes_none():
    helper, network = connected(growing(), network=lambda *row: [list(x.shape) for x in row])
    types, shapes = helper.types_shapes()
    assert (types[:2], shapes[:2]) == ([np.float32, np.int32], [[32, -1], [32, -1, -1, 3]])
    assert helper.get_data_info()[1][0] == [32, 1]
    widths = []
    for _ in helper:
        before = helper.get_data_info()
        assert before == (types, network()) == helper.get_data_info()
        widths.append(before[1][0][1])
    assert widths == list(range(1, 10))
    plain = ds.DatasetHelper(growing())
    assert [plain.get_data_info()[1][0][1] for _ in plain] == widths


def test_stopping_keeps_the_rows_that_were_sent_and_continuing_loses_none():
    device = Late()
    helper, network = connected(numbers(20), device=device)
    assert network() == 0
    eventually(lambda: device.sent == 4)
    helper.stop_send()
    assert [network() for _ in range(3)] == [1, 2, 3]
    with pytest.raises(RuntimeError, match="continue_send"):
        network()
    assert device.sent == 4
    helper.continue_send()
    assert [network() for _ in range(16)] == list(range(4, 20))


def test_a_pipelines_error_reaches_the_networks_caller():
    _, network = connected(numbers(3).map(lambda x: 1 // (1 - int(x))))
    assert network() == 1
    with pytest.raises(ds.PipelineError, match=r"Map.*row 1"):
        network()


@pytest.mark.parametrize("is_stopped", [False, True])
@pytest.mark.parametrize("is_released", [False, True])
def test_releasing_or_dropping_leaves_no_thread(is_released, is_stopped):
    before = set(pipeline_threads())
    helper, network = connected(stream(10**6).map(abs), sink_size=5)
    assert [network() for _ in helper] == [0, 1, 2, 3, 4]
    assert set(pipeline_threads()) - before
    if is_stopped:
        helper.stop_send()
        network()
    if is_released:
        helper.release()
        with pytest.raises(RuntimeError, match="released"):
            network()
    else:
        del helper, network
    eventually(lambda: set(pipeline_threads()) <= before)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"dataset": [1]}, TypeError),
        ({"dataset_sink_mode": 1}, TypeError),
        ({"sink_size": 1.0}, TypeError),
        ({"sink_size": 0}, ValueError),
        ({"sink_size": -2}, ValueError),
        ({"epoch_num": 0}, ValueError),
        ({"device": 1}, TypeError),
        ({"device_queue_depth": 0}, ValueError),
    ],
)
def test_a_wrong_argument_is_named(options, error):
    with pytest.raises(error, match=f"{next(iter(options))} must be"):
        ds.DatasetHelper(**{"dataset": numbers(1)} | options)


def test_connecting_checks_its_arguments():
    with pytest.raises(TypeError, match="network must be"):
        connected(numbers(1), network=3)
    with pytest.raises(TypeError, match="dataset_helper must be"):
        ds.connect_network_with_dataset(int, numbers(1))


def test_the_mindspore_adapter_says_what_it_needs(monkeypatch):
    monkeypatch.setitem(sys.modules, "mindspore.dataset", None)
    with pytest.raises(ImportError, match="needs the package mindspore"):
        ds.to_mindspore(numbers(1))
    with pytest.raises(ValueError, match="endless"):
        ds.to_mindspore(numbers(1).repeat())
