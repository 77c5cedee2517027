"""executor="ray" on a real cluster of two nodes."""

import asyncio
import contextlib
import gc
import importlib.util
import itertools
import json
import os
import subprocess
import sys
import threading
import time
import warnings
from pathlib import Path

import numpy as np
import psutil
import pytest

import streamds as ds
from streamds import vision
from streamds.workers.remote import on_ray
from tests.integration import ray_cluster
from tests.support import (
    TIMEOUT,
    async_eventually,
    async_values,
    eventually,
    numbers,
    rows_then_error,
    values,
)

# Ray leaves its processes' log files for the garbage collector to close.
pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
if importlib.util.find_spec("ray") is None:  # Importing it would fix its settings.
    pytest.skip("Ray is not installed", allow_module_level=True)


@pytest.fixture(scope="module")
def cluster():
    # By default Ray takes about 20 s to declare a node dead.
    checks = {"initial_delay_ms": 0, "period_ms": 500, "failure_threshold": 3}
    config = {f"health_check_{name}": value for name, value in checks.items()}
    with ray_cluster.local_cluster(num_cpus=1, _system_config=config) as cluster:
        ray_cluster.add_node(cluster, {"second": 1}, num_cpus=1, num_gpus=1)
        yield cluster
    gc.collect()  # Now, while warnings of Ray's open files are ignored.


@pytest.fixture(autouse=True)
def ray(cluster):
    return sys.modules["ray"]


def test_in_an_unordered_map_a_slow_row_holds_up_no_other(tmp_path):
    def function(x):
        while x == 3 and not (tmp_path / "go").exists():
            time.sleep(0.01)
        return x

    with iter(numbers(20).map(function, "x", "x", 2, ordered=False, executor="ray")) as rows:
        assert 3 not in values(itertools.islice(rows, 19))
        (tmp_path / "go").touch()
        assert values(rows) == [3]


@pytest.fixture
def doomed(ray, cluster):
    """A third node for the test to remove. Ray hears of its coming and its going only later."""
    node = ray_cluster.add_node(cluster, {"doomed": 1}, num_cpus=2)
    ray.get(ray.remote(resources={"doomed": 1})(lambda: None).remote(), timeout=TIMEOUT)
    yield node
    if node in cluster.worker_nodes:
        cluster.remove_node(node)
    eventually(lambda: sum(each["Alive"] for each in ray.nodes()) == 2)


def contents(data, between=lambda: None):
    """Two epochs, as bytes. `between` is called after the first row."""
    cells = []
    with data.create_tuple_iterator(num_epochs=2, output_numpy=True) as iterator:
        for index, row in enumerate(itertools.chain.from_iterable([iterator] * 2)):
            cells += [(cell.dtype, cell.shape, cell.tobytes()) for cell in row]
            if not index:
                between()
    return cells


def noisy(x):
    return x + ds.row_rng().random(3)


class Noise:
    def __init__(self, function):
        self.function = function

    def __len__(self):
        return 60

    def __getitem__(self, index):
        return self.function(index)


def with_map(function, **where):
    return ds.NumpySlicesDataset(np.arange(60)).map(function, **where).batch(4)


def with_per_batch_map(function, **where):
    data = ds.NumpySlicesDataset(np.arange(60))
    return data.batch(4, per_batch_map=lambda xs, _: ([function(x) for x in xs],), **where)


def with_source(function, **where):
    return ds.GeneratorDataset(Noise(function), "x", **where).batch(4)


each_op = pytest.mark.parametrize("build", [with_map, with_per_batch_map, with_source])


def node_id():
    return sys.modules["ray"].get_runtime_context().get_node_id()


def preferring(node):
    scheduling = sys.modules["ray"].util.scheduling_strategies
    strategy = scheduling.NodeAffinitySchedulingStrategy(node.node_id, soft=True)
    return {"executor": "ray", "executor_options": {"scheduling_strategy": strategy}}


def test_every_process_listens_on_loopback_only():
    listening = []
    for each in [psutil.Process(), *psutil.Process().children(recursive=True)]:
        with contextlib.suppress(psutil.NoSuchProcess):  # Some are short-lived.
            listening += [c for c in each.net_connections() if c.status == "LISTEN"]
    assert {c.laddr.ip.removeprefix("::ffff:") for c in listening} == {"127.0.0.1"}


@each_op
def test_the_output_is_that_of_threads(build):
    ds.config.set_seed(5)
    assert contents(build(noisy, executor="ray")) == contents(build(noisy, executor="thread"))


def test_random_image_transforms_give_the_bytes_that_threads_give(photos):
    def run(executor):
        steps = [vision.Decode(), vision.RandomResizedCrop(224), vision.RandomHorizontalFlip()]
        steps += [vision.RandomColorAdjust(0.4, 0.4), vision.HWC2CHW()]
        return contents(ds.ImageFolderDataset(photos).map(steps, executor=executor).batch(5))

    ds.config.set_seed(5)
    assert run("ray") == run("thread")


async def test_async_for_works():
    assert await async_values(numbers(20).map(np.negative, executor="ray")) == [*range(0, -20, -1)]


@pytest.mark.parametrize(
    ("build", "gently"), [(with_map, False), (with_per_batch_map, True), (with_source, False)]
)
def test_a_lost_node_costs_no_row(build, gently, cluster, doomed, tmp_path):
    doomed_id, stuck = doomed.node_id, tmp_path / "stuck"

    def hangs_there(x):
        if node_id() == doomed_id and x % 3 == 0:
            stuck.touch()
            threading.Event().wait()
        return noisy(x)

    def remove():
        eventually(stuck.exists)
        cluster.remove_node(doomed, allow_graceful=gently)

    ds.config.set_seed(5)
    expected = contents(build(noisy, executor="thread"))
    ds.config.set_error_samples_mode(ds.ErrorSamplesMode.SKIP)
    (remover := threading.Thread(target=remove)).start()
    with pytest.warns(RuntimeWarning, match="being redone"):
        assert contents(build(hangs_there, **preferring(doomed))) == expected
    remover.join()


def test_large_results_that_are_lost_with_their_node_are_made_again(cluster, doomed):
    def run(between=lambda: None, **where):
        data = numbers(48).map(lambda x: ds.row_rng().random(2**15), **where)
        return contents(data, between)

    ds.config.set_seed(5)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        assert run(executor="thread") == run(
            lambda: cluster.remove_node(doomed, allow_graceful=False), **preferring(doomed)
        )


@pytest.mark.parametrize("losses", [6, 99])
def test_no_row_is_blamed_however_many_nodes_are_lost(losses, ray, monkeypatch):
    real, tries = on_ray.OnRay._result_of, itertools.count()

    def unlucky(runner, job):
        if next(tries) < losses:
            raise ray.exceptions.NodeDiedError("gone")
        return real(runner, job)

    monkeypatch.setattr(on_ray.OnRay, "_result_of", unlucky)
    monkeypatch.setattr(on_ray, "_POLL_SECONDS", 0.001)
    data = numbers(1).map(abs, executor="ray", error_samples_mode=ds.ErrorSamplesMode.SKIP)
    with pytest.warns(RuntimeWarning, match="node was lost"):
        if losses == 6:
            assert values(data) == [0]
        else:
            assert rows_then_error(data)[1].row is None


def test_a_worker_that_outlives_its_nodes_object_store_costs_no_row(ray, monkeypatch):
    broken = ray.exceptions.RayTaskError("_run_task", "", OSError("Broken pipe"))
    faults, result_of = [broken.as_instanceof_cause()], on_ray.OnRay._result_of

    def failing_once(runner, job):
        if faults:
            raise faults.pop()
        return result_of(runner, job)

    monkeypatch.setattr(on_ray.OnRay, "_result_of", failing_once)
    with pytest.warns(RuntimeWarning, match="node was lost"):
        assert values(numbers(5).map(abs, executor="ray")) == [*range(5)]


def test_a_row_that_kills_its_worker_is_named():
    data = numbers(5).map(lambda x: os._exit(1) if x == 3 else x, executor="ray")
    with pytest.warns(RuntimeWarning, match="worker died"):
        delivered, error = rows_then_error(data)
    assert (len(delivered), error.row) == (3, 3)


def test_tasks_get_their_resources_and_a_gpu_task_keeps_its_worker(cluster):
    def where(_):
        context = sys.modules["ray"].get_runtime_context()
        return json.dumps([node_id(), os.getpid(), context.get_assigned_resources()])

    options = {"num_cpus": 0.5, "num_gpus": 1, "resources": {"second": 0.25}}
    data = numbers(1).map(where, executor="ray", executor_options=options)
    nodes, pids, resources = zip(*(json.loads(*values(data)) for _ in range(8)), strict=True)
    assert cluster.head_node.node_id not in nodes
    assert resources == ({"CPU": 0.5, "GPU": 1, "second": 0.25},) * 8
    assert len(set(pids)) < 8


def test_needs_that_no_node_meets_are_a_warning_and_bad_ones_an_error():
    for options, problem in [
        ({"num_cpus": 2}, "no Ray node has"),
        ({"accelerator_type": "T4"}, "accelerator_type:T4"),
        ({"num_gpus": -1}, "num_gpus"),
    ]:
        with warnings.catch_warnings(action="ignore" if "num_gpus" in options else "error"):
            _, error = rows_then_error(
                numbers(1).map(abs, executor="ray", executor_options=options)
            )
        assert problem in str(error)


def test_the_function_is_unpickled_once_for_each_worker():
    class Counted:
        def __setstate__(self, _):
            self.copy = os.urandom(8).hex()

        def __call__(self, _):
            time.sleep(0.01)
            return os.getpid(), self.copy

    counted = Counted()
    counted.weights = np.zeros(2**17)
    data = numbers(80).map(counted, "x", ["pid", "copy"], executor="ray")
    seen = {(int(pid), str(copy)) for _ in range(2) for pid, copy in data}
    assert len(seen) == len(dict(seen))


@pytest.mark.parametrize("ragged", [False, True])
def test_large_arrays_travel_through_the_object_store_and_can_be_written(ragged, monkeypatch):
    def add_one(array):
        array += 1
        return array

    real, arrived = on_ray.OnRay._result_of, []

    def noting(runner, job):
        result = real(runner, job)
        arrived.append(result.columns[0][0].flags.writeable)
        return result

    monkeypatch.setattr(on_ray.OnRay, "_result_of", noting)
    data = numbers(12).map(lambda x: np.full(2**17 + ragged * int(x), x))
    data = data.map(add_one, executor="ray").map(add_one)
    made = [add_one(row) for (row,) in data.create_tuple_iterator(num_epochs=1, output_numpy=True)]
    assert [set(row.tolist()) for row in made] == [{x + 3} for x in range(12)]
    assert arrived and not any(arrived)  # They were views of the store, not copies.


def fails_at_seven(x):
    return 1 // (int(x) - 7)


def test_an_error_names_its_row_and_carries_the_workers_traceback():
    (expected, local), (delivered, error) = (
        rows_then_error(numbers(20).map([abs, fails_at_seven], executor=executor))
        for executor in ("thread", "ray")
    )
    assert (delivered, error.row, str(error)) == (expected, 7, str(local))
    assert isinstance(error.__cause__, ZeroDivisionError)
    assert "in fails_at_seven" in error.__cause__.__notes__[0]


@pytest.mark.parametrize("mode", [ds.ErrorSamplesMode.SKIP, ds.ErrorSamplesMode.REPLACE])
def test_bad_rows_are_treated_as_on_threads(mode):
    def run(executor):
        data = numbers(20).map(fails_at_seven, executor=executor, error_samples_mode=mode)
        with (
            warnings.catch_warnings(action="ignore"),
            data.create_tuple_iterator(num_epochs=1) as iterator,
        ):
            return values(iterator), [bad.row for bad in iterator.skipped]

    assert run("ray") == run("thread")
    assert run("ray")[1] == [7]


def test_a_try_that_fails_or_hangs_is_made_again_with_the_same_draws(tmp_path):
    def flaky(x):
        result = noisy(x)
        if x in (2, 5) and not (tried := tmp_path / str(x)).exists():
            tried.touch()
            return 1 / 0 if x == 2 else threading.Event().wait()
        return result

    ds.config.set_seed(5)
    data = numbers(9).map(flaky, executor="ray", retries=3, retry_backoff=0, timeout=1)
    assert values(data) == values(numbers(9).map(noisy))
    assert len(list(tmp_path.iterdir())) == 2


def test_a_timeout_names_its_row():
    # With a second try, so that a pause of the machine is not taken for another row's timeout.
    options = {"executor": "ray", "timeout": 0.5, "retries": 1}
    data = numbers(4).map(lambda x: time.sleep(60 * (x == 2)) or x, **options)
    _, error = rows_then_error(data)
    assert (error.row, type(error.__cause__)) == (2, TimeoutError)


@each_op
def test_a_state_moves_between_threads_and_ray(build):
    ds.config.set_seed(5)
    seen, state = [], None
    for executor, steps in [("ray", 3), ("thread", 4), ("ray", None)]:
        with build(noisy, executor=executor).create_tuple_iterator(num_epochs=1) as iterator:
            if state:
                iterator.load_state_dict(state)
            seen += values(itertools.islice(iterator, steps))
            state = iterator.state_dict()
    assert seen == values(build(noisy, executor="thread"))


async def test_closing_cancels_the_tasks(ray, tmp_path):
    def hangs(x):  # On every row, since Ray may start them in any order.
        (tmp_path / str(x)).touch()
        while True:
            time.sleep(0.01)

    async with numbers(99).map(hangs, executor="ray").create_tuple_iterator() as iterator:
        asking = asyncio.ensure_future(anext(iterator))
        await async_eventually(lambda: len(list(tmp_path.iterdir())) == 2)
        await async_eventually(lambda: "CPU" not in ray.available_resources())
        asking.cancel()
    await async_eventually(lambda: ray.available_resources().get("CPU") == 2)


def test_the_profile_shows_the_workers_time_and_does_not_take_it_for_the_gil(tmp_path):
    def spins(x):
        began = time.thread_time()
        while time.thread_time() - began < 0.02:
            pass
        return x

    with ds.Profiler(tmp_path) as profiler:
        values(numbers(120).map([abs, spins], executor="ray"))
    report = profiler.analyse()
    (op, _) = report._profile.pipelines[0].ops
    assert (op.executor, op.workers) == ("ray", 4)
    assert op.total.cpu > 120 * 0.02 > op.total.cpu / 2
    assert len(op.step_seconds) == 2
    assert report.bottleneck.op == "Map" and report.bottleneck.cause != "gil"


def trainer():
    """Made here, so that it travels by value. It gives its rows, and the CPUs that each had."""

    def train(ready=lambda: None):
        import ray

        def cpus(x):
            return x, ray.get_runtime_context().get_assigned_resources().get("CPU", 0)

        ready()
        data = ds.GeneratorDataset(range(40), "x", shuffle=False)
        data = data.map(cpus, "x", ["x", "cpus"], executor="ray")
        rows = [(int(x), float(held)) for _ in range(2) for x, held in data]
        assert [x for x, _ in rows] == [*range(40)] * 2
        return {held for _, held in rows}

    return train


@pytest.mark.parametrize("bundles", [1, 2])
def test_an_actor_in_a_placement_group_is_not_left_waiting_for_its_own_cpu(ray, bundles):
    train = trainer()

    class Trainer:
        def run(self):
            return train()

    group = ray.util.placement_group([{"CPU": 1}] * bundles)
    strategy = ray.util.scheduling_strategies.PlacementGroupSchedulingStrategy(
        group, placement_group_capture_child_tasks=True
    )
    actors = ray.remote(num_cpus=1, scheduling_strategy=strategy)(Trainer)
    actors = [actors.remote() for _ in range(bundles)]
    try:
        ray.get([actor.__ray_ready__.remote() for actor in actors], timeout=TIMEOUT)
        deadline = time.monotonic() + TIMEOUT
        # With a CPU to spare in the cluster, the jobs move there once it has a worker.
        while ray.get(actors[0].run.remote(), timeout=TIMEOUT) == {0} and bundles == 1:
            assert time.monotonic() < deadline
    finally:
        ray.util.remove_placement_group(group)
    eventually(lambda: ray.available_resources().get("CPU") == 2)


def test_tasks_that_hold_every_cpu_lend_them_to_their_pipelines(ray, tmp_path):
    train = trainer()

    def meet(name, rank):
        (tmp_path / f"{name}{rank}").touch()
        while not (tmp_path / f"{name}{1 - rank}").exists():
            time.sleep(0.01)

    def in_step(rank):
        cpus = train(lambda: meet("began", rank))
        meet("ended", rank)
        return cpus

    tasks = [ray.remote(num_cpus=1)(in_step).remote(rank) for rank in range(2)]
    try:
        assert ray.get(tasks, timeout=TIMEOUT) == [{0}, {0}]
    finally:
        for task in tasks:
            ray.cancel(task, force=True)


def test_a_script_may_end_with_tasks_in_flight(cluster):
    script = f"""
import time, types
import streamds as ds
from tests.integration import ray_cluster
ray_cluster.join(types.SimpleNamespace(address={cluster.address!r}))
data = ds.GeneratorDataset(range(9999), "x")
rows = iter(data.map(lambda x: time.sleep(0.01) or x, executor="ray"))
next(rows)
"""
    root = Path(__file__).parents[2]
    ended = subprocess.run([sys.executable, "-c", script], cwd=root, capture_output=True, text=True)
    assert (ended.returncode, "Traceback" in ended.stderr) == (0, False), ended.stderr


def test_with_no_cluster_there_is_an_error_and_none_is_started(ray, cluster, monkeypatch):
    data = numbers(10**6).map(lambda x: time.sleep(0.002) or x, executor="ray")
    midway, between_epochs = iter(data), numbers(2).map(abs, executor="ray")
    between_epochs = between_epochs.create_tuple_iterator(num_epochs=9)
    next(midway), values(between_epochs)
    with monkeypatch.context() as patch:
        patch.setattr(ray, "init", lambda: pytest.fail("a cluster would have been started"))
        ray.shutdown()
        for iterator in (midway, between_epochs):
            with pytest.raises(ds.PipelineError, match="Ray has been shut down"):
                for _ in range(8):
                    values(iterator)
        assert "call ray.init() first" in str(rows_then_error(data)[1])
    ray_cluster.join(cluster)
    assert values(data.take(3)) == [0, 1, 2]


def test_objects_and_tensors_travel_unchanged():
    torch = pytest.importorskip("torch")
    held = [Path("a"), b"a\0", [[1], [2, 3]], {"role": None}, 2**70]
    rows = [{"x": held, "t": torch.full((2,), n, dtype=torch.bfloat16)} for n in range(4)]
    data = ds.GeneratorDataset(rows, shuffle=False, as_is=True)
    data = data.map(lambda t: t + 1, "t", executor="ray").map_rows(dict, executor="ray")
    data = data.batch(
        4,
        collate_fn=lambda rows: {"x": rows[3]["x"], "t": torch.stack([r["t"] for r in rows])},
        executor="ray",
    )
    ((x, t),) = data.create_tuple_iterator(num_epochs=1, device="cpu")
    assert (x, t.dtype, t[:, 0].tolist()) == (held, torch.bfloat16, [1, 2, 3, 4])
