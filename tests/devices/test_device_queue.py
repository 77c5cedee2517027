import numpy as np
import pytest

import streamds as ds
from tests.sinks import Late
from tests.support import eventually, numbers, pipeline_threads


def test_nothing_happens_before_send():
    queue = numbers(3).to_device()
    network = ds.connect_network_with_dataset(int, queue)
    for call in (queue.continue_send, queue.release, queue.stop_send):
        call()
    with pytest.raises(RuntimeError, match="call send first"):
        network()
    with pytest.raises(RuntimeError, match="cannot be iterated"):
        iter(queue)
    queue.send(num_epochs=2)
    assert [network() for _ in range(6)] == [0, 1, 2] * 2
    with pytest.raises(RuntimeError, match=r"2 epoch\(s\)"):
        network()


def test_send_fills_the_queue_in_the_background_and_can_be_paused():
    device, before = Late(), set(pipeline_threads())
    queue = numbers(9).device_que(device=device, device_queue_depth=1)
    queue.send()
    eventually(lambda: device.sent == 2)
    queue.stop_send()
    network = ds.connect_network_with_dataset(int, queue)
    assert [network(), network()] == [0, 1]
    with pytest.raises(RuntimeError, match="continue_send"):
        network()
    queue.continue_send()
    eventually(lambda: device.sent == 4)
    assert network() == 2
    queue.release()
    eventually(lambda: set(pipeline_threads()) <= before)


def test_a_second_send_replaces_the_pipeline_and_dropping_ends_it():
    queue, before = numbers(9).device_que(), set(pipeline_threads())
    network = ds.connect_network_with_dataset(int, queue)
    for _ in range(2):
        queue.send()
        assert [network(), network()] == [0, 1]
    del queue, network
    eventually(lambda: set(pipeline_threads()) <= before)


def test_whole_epochs_of_an_init_step_count_toward_those_sent():
    data = numbers(3)
    data.set_init_step(4)
    queue = data.device_que()
    network = ds.connect_network_with_dataset(int, queue)
    queue.send(num_epochs=2)
    assert [network(), network()] == [1, 2]
    with pytest.raises(RuntimeError, match=r"all 6 row\(s\) of the 2 epoch"):
        network()


def test_data_info_is_the_next_rows():
    with pytest.raises(RuntimeError, match="create_data_info_queue"):
        numbers(3).device_que().get_data_info()
    queue = numbers(3).batch(2).device_que(create_data_info_queue=True)
    network = ds.connect_network_with_dataset(len, queue)
    queue.send()
    for size in (2, 1, 2):
        assert queue.get_data_info() == ([np.int64], [[size]])
        assert network() == size
    queue.release()


def test_wrong_arguments_are_named():
    for name in ("send_epoch_end", "create_data_info_queue", "device", "device_queue_depth"):
        with pytest.raises(TypeError, match=f"{name} must be"):
            numbers(1).device_que(**{name: 1.5})
    with pytest.raises(ValueError, match="num_epochs"):
        numbers(1).device_que().send(0)


def test_it_describes_the_dataset_that_it_sends():
    data = ds.NumpySlicesDataset({"x": [1, 2, 3]}).batch(2)
    queue = data.device_que()
    assert (queue.get_col_names(), queue.get_dataset_size()) == (["x"], 2)
    assert ds.serialize(queue) == ds.serialize(data)
