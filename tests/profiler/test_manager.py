import json
import time

import pytest

import streamds as ds
from streamds import transforms
from streamds.profiler.step_log import StepLog
from streamds.profiler.thinned import Thinned
from tests.support import numbers, values

PER_STEP = ["batch_time", "pipeline_time", "push_time", "connector_size", "connector_capacity"]


@pytest.fixture
def manager(default_config):
    ds.config.set_monitor_sampling_interval(10)
    manager = ds.ProfilingManager()
    manager.init()
    manager.start()
    yield manager
    manager.stop()


def nine_ops(photos, count=20):
    """With the loop over epochs, which is op 0. An epoch has `count` steps."""
    data = ds.ImageFolderDataset(photos, decode=True, sampler=ds.SequentialSampler(0, 2))
    data = data.repeat(count).shuffle(count)
    data = data.map(transforms.OneHot(count), ["label"], ["label"], column_order=["label"])
    return data.take(count).batch(count, True).repeat(count)


def check_window(window, op_id):
    """Gives the number of steps."""
    assert all(0 <= percent <= 100 for percent in window.user_cpu() + window.sys_cpu())
    samples = {
        len(window.user_cpu(op_id)),
        len(window.sys_cpu(op_id)),
        len(window.connector_size(op_id)),
    }
    assert min(samples) > 0
    assert 0 <= window.empty_queue_frequency() <= 1
    assert all(map(int.__le__, window.connector_size(), window.connector_capacity()))
    (steps,) = {len(getattr(window, query)()) for query in PER_STEP}
    return steps


def test_queries_by_epoch(manager, photos):
    rows = nine_ops(photos).create_tuple_iterator(num_epochs=3)
    with pytest.raises(RuntimeError, match="epoch"):
        manager.by_epoch(0)
    assert [len(list(rows)) for _ in range(3)] == [20] * 3
    with pytest.raises(RuntimeError):
        next(rows)
    assert [check_window(manager.by_epoch(epoch), epoch - 1) for epoch in (1, 2, 3)] == [20] * 3
    assert manager.get_num_of_profiled_epochs() == 3
    with pytest.raises(RuntimeError, match="epoch"):
        manager.by_epoch(4)


def test_queries_by_step(manager, photos):
    rows = nine_ops(photos).create_tuple_iterator(num_epochs=3)
    for start, end, query in [
        (0, 0, "user_cpu"),
        (0, 2, "batch_time"),
        (2, 0, "pipeline_time"),
        (1, 0, "push_time"),
    ]:
        with pytest.raises(RuntimeError, match="not among those recorded"):
            getattr(manager.by_step(start, end), query)()
    assert sum(len(list(rows)) for _ in range(3)) == 60
    for step in range(1, 10):
        assert check_window(manager.by_step(step, step), step - 1) == 1
        assert 0 <= manager.by_step(step - 1, step).empty_queue_frequency() <= 1
    with pytest.raises(RuntimeError, match="no op 10"):
        manager.by_step(9, 9).user_cpu(10)
    with pytest.raises(RuntimeError, match="not among"):
        manager.by_step(0, 1).user_cpu()


def test_queries_by_time(manager, photos):
    rows, times = nine_ops(photos).create_tuple_iterator(num_epochs=5), []
    for _ in range(5):
        times.append(time.monotonic() * 1000)
        list(rows)
    times.append(time.monotonic() * 1000)
    steps = [check_window(manager.by_time(*times[n : n + 2]), n) for n in range(5)]
    assert steps == [21, 21, 21, 21, 20]  # Up to the first step that ends after the window.
    with pytest.raises(RuntimeError, match="before"):
        manager.by_time(times[1], times[1])
    with pytest.raises(RuntimeError, match="no step"):
        manager.by_time(times[5], times[5] + 1).batch_time()


def test_a_step_holds_a_sample_at_any_interval(manager):
    manager.stop()
    ds.config.set_monitor_sampling_interval(10**6)
    manager.start()
    with iter(numbers(5000)) as rows:
        assert len(list(zip(range(4999), rows, strict=False))) == 4999
        assert [check_window(manager.by_step(step, step), 0) for step in (1, 4096, 4999)] == [1] * 3


def test_saved_files_are_named_by_rank_and_cover_the_first_iterator(
    manager, photos, tmp_path, monkeypatch
):
    monkeypatch.setenv("RANK_ID", "2")
    data = ds.ImageFolderDataset(photos, sampler=ds.SequentialSampler(0, 3)).project("label")
    data = data.skip(1).repeat(2).batch(2)
    assert (data.get_dataset_size(), data.output_shapes()) == (2, [[2]])
    assert len(values(data)) + len(values(numbers(9))) == 11
    assert manager.is_profiling_enabled()
    manager.stop()
    assert not manager.is_profiling_enabled()
    manager.save(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {
        "pipeline_profiling_2.json",
        "minddata_cpu_utilization_2.json",
        "dataset_iterator_profiling_2.txt",
    }
    lines = [
        list(map(int, line.split()))
        for line in (tmp_path / "dataset_iterator_profiling_2.txt").read_text().splitlines()
    ]
    assert [(line[0], line[2]) for line in lines] == [
        (kind, step) for step in (1, 2) for kind in (0, 0, 0, 1)
    ]
    assert [line[1] for line in lines[:3]] == [1, 2, 0]


def test_ops_are_numbered_root_first_and_listed_last_branch_first(manager, tmp_path):
    _ = (numbers(1).map(abs) + numbers(1)).batch(1).create_dict_iterator()
    manager.save(tmp_path)
    ops = json.loads((tmp_path / "pipeline_profiling_0.json").read_text())["op_info"]
    assert [
        (op["op_id"], op["op_type"], op.get("children"), bool(op["metrics"])) for op in ops
    ] == [
        (0, "EpochCtrlOp", [1], False),
        (1, "BatchOp", [2], True),
        (2, "ConcatOp", [3, 5], False),
        (5, "GeneratorOp", None, True),
        (3, "MapOp", [4], True),
        (4, "GeneratorOp", None, True),
    ]
    assert not (tmp_path / "dataset_iterator_profiling_0.txt").exists()


def layout(value):
    if isinstance(value, dict):
        return {key: layout(each) for key, each in value.items()}
    if isinstance(value, list):
        return [layout(each) for each in value[: 9 if isinstance(value[0], dict) else 1]]
    return type(value)


@pytest.mark.parametrize("name", ["pipeline_profiling_0.json", "minddata_cpu_utilization_0.json"])
def test_files_have_the_layout_of_mindspores(manager, real_data, tmp_path, name):
    list(numbers(9).map(abs).shuffle(2).batch(2).create_tuple_iterator())
    manager.save(tmp_path)
    ours, theirs = (
        json.loads((at / name).read_text()) for at in (tmp_path, real_data / "profiler")
    )
    assert layout(ours) == layout(theirs)


def test_starting_again_drops_old_records_and_steps_run_on(manager):
    with iter(numbers(9)) as rows:
        next(rows), next(rows)
        manager.stop()
        manager.start()
        next(rows)
    assert len(manager.by_step(3, 3).batch_time()) == 1
    with pytest.raises(RuntimeError, match="3 to 3"):
        manager.by_step(2, 3).batch_time()


def test_calls_out_of_turn_are_errors(tmp_path):
    manager = ds.ProfilingManager()
    for call in (
        manager.start,
        manager.stop,
        lambda: manager.by_epoch(1),
        lambda: manager.save(""),
    ):
        with pytest.raises(RuntimeError):
            call()
    manager.init()
    for call in (ds.ProfilingManager().init, manager.stop):
        with pytest.raises(RuntimeError):
            call()
    manager.start()
    for call in (manager.init, manager.start, lambda: manager.save(tmp_path / "missing")):
        with pytest.raises(RuntimeError):
            call()
    manager.stop()
    manager.stop()
    manager.save(tmp_path)
    assert not list(tmp_path.iterdir())


def test_the_step_log_keeps_every_step_and_few_in_memory():
    log = StepLog()
    for step in range(10_000):
        log.append(step, 0, 0, 0)
    assert log.read(4000, 9000)["time"].tolist() == list(range(4000, 9000))
    assert sum(map(len, log.blocks())) == len(log) == 10_000
    assert len(log._recent) < 4 * 4096


def test_a_thinned_series_stays_small_and_loses_nothing_that_it_merges():
    series = Thinned(10, int.__add__)
    for number in range(5000):
        series.append(number)
        assert len(series.items) <= 11
    assert (series.items[0], sum(series.items)) == (0, sum(range(5000)))
