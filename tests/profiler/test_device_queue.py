import json
import time

import numpy as np
import pytest

import streamds as ds
from streamds.profiler.verdict import judge
from tests.profiler.test_verdict import op, ten_seconds
from tests.support import no_collector_pauses as no_collector_pauses
from tests.support import numbers


class Slow(ds.Device):
    def put(self, array):
        time.sleep(0.005)
        return array


def test_push_times_are_in_the_queries_and_in_the_sinks_file(tmp_path):
    stale = tmp_path / "dataset_iterator_profiling_0.txt"
    stale.write_text("an earlier run's")
    manager = ds.ProfilingManager()
    manager.init()
    manager.start()
    helper = ds.DatasetHelper(numbers(8).batch(2).take(3), epoch_num=2, device=Slow())
    network = ds.connect_network_with_dataset(len, helper)
    assert [network() for _ in range(2) for _ in helper] == [2] * 6
    manager.stop()
    manager.save(tmp_path)

    assert manager.get_num_of_profiled_epochs() == 2
    window = manager.by_step(1, 6)
    push, batch, pipeline = window.push_time(), window.batch_time(), window.pipeline_time()
    assert min(push) >= 5 and min(pipeline) >= 0
    assert np.add(push, pipeline) == pytest.approx(batch)
    assert all(map(int.__le__, window.connector_size(), window.connector_capacity()))

    lines = np.loadtxt(tmp_path / "device_queue_profiling_0.txt", int).reshape(6, 4, 5)
    assert (lines[:, :3, :2] == [[0, 1], [0, 2], [0, 0]]).all() and (lines[:, 3, 0] == 1).all()
    assert (np.arange(1, 7) == lines[:, :, 2].T).all()
    assert lines[:, 0, 3].tolist() == list(map(int, push))
    assert (lines[:, 0, 3] + lines[:, 2, 3] == lines[:, 1, 3]).all()
    assert lines[:, 3, 3].tolist() == window.connector_size()
    assert not stale.exists()


def test_the_default_device_is_traced_as_a_data_queue_op(tmp_path):
    with ds.Profiler(tmp_path):
        assert len(list(ds.DatasetHelper(numbers(4).batch(2)))) == 2
    folder = tmp_path / "profiler"
    root, *below = json.loads((folder / "pipeline_profiling_0.json").read_text())["op_info"]
    assert (root["op_type"], root["op_id"], root["metrics"]) == ("DataQueueOp", 0, None)
    assert [each["op_type"] for each in below] == ["BatchOp", "GeneratorOp"]
    assert len((folder / "device_queue_profiling_0.txt").read_text().splitlines()) == 8


def test_a_slow_transfer_is_named_as_such(tmp_path):
    with ds.Profiler(tmp_path) as profiler:
        list(numbers(40).create_tuple_iterator(num_epochs=1, device=Slow()))
    verdict = profiler.analyse().bottleneck
    assert (verdict.kind, verdict.op, verdict.op_id) == ("op", "DeviceQueue", 0)
    assert "the transfer to Slow" in verdict.explanation
    assert "fewer bytes" in verdict.advice


def test_a_slow_op_before_the_transfer_keeps_the_blame():
    transfer = op(0, "DeviceQueue", [1], is_parallel=False, busy=1, work=1, starved=9)
    assert judge(ten_seconds(transfer, op(1, "Map", [], awaited=9, work=10)), 4).op == "Map"


def test_many_tiny_transfers_call_for_larger_batches():
    transfer = op(0, "DeviceQueue", [1], is_parallel=False, busy=10, work=0.05)
    assert judge(ten_seconds(transfer, op(1, "Map", [])), 4).advice.startswith(".batch(")
