import gc
import os
import random
import sys

import numpy as np
import pytest

import streamds as ds
from streamds.workers.remote import process_pool
from tests.support import async_values, eventually, numbers, values
from tests.workers.remote.worker_support import in_processes, workers
from tests.workers.remote.worker_support import no_worker_is_left as no_worker_is_left


def draw_everywhere(_):
    own = ds.row_rng().integers(2**63)
    return np.array([own, np.random.randint(2**63, dtype=np.int64), random.getrandbits(63)])


def test_draws_differ_between_rows_epochs_and_shards_but_not_between_worker_counts():
    def draws(count, shard, executor="process"):
        ds.config.set_seed(3)
        data = ds.NumpySlicesDataset(np.arange(128), num_shards=2, shard_id=shard)
        data = data.map(draw_everywhere, num_parallel_workers=count, executor=executor)
        with data.create_tuple_iterator(num_epochs=2) as iterator:
            return np.array([values(iterator), values(iterator)])

    first = draws(1, 0)
    assert len(np.unique([first, draws(2, 1)])) == 2 * 2 * 64 * 3
    assert np.array_equal(first, draws(4, 0))
    assert np.array_equal(first[..., 0], draws(2, 0, "thread")[..., 0])


class Source:
    def __init__(self):
        self.offset = 0

    def __len__(self):
        return 12

    def __getitem__(self, index):
        return index + self.offset, os.getpid()


def test_workers_last_across_epochs_and_iterators_and_see_changes_made_in_between():
    source = Source()
    data = ds.GeneratorDataset(source, ["x", "pid"], shuffle=False, num_parallel_workers=2)
    pids = set()
    first, second = (data.create_tuple_iterator(num_epochs=2) for _ in range(2))
    with first, second:
        for iterator in (first, first, second, second):
            source.offset += 100
            xs, seen = zip(*[(int(x), int(pid)) for x, pid in iterator], strict=True)
            assert xs == tuple(range(source.offset, source.offset + 12))
            pids.update(seen)
        assert len(pids) <= 2 and os.getpid() not in pids
        second.close()
        assert not workers()


def test_idle_workers_last_until_their_dataset_is_dropped():
    data = in_processes(numbers(3), lambda x: os.getpid(), 1)
    assert len({*values(data), *values(data)}) == len(workers()) == 1
    del data
    gc.collect()
    assert not workers()


def test_a_new_dataset_for_each_epoch_does_not_pile_up_workers(monkeypatch):
    monkeypatch.setattr(process_pool, "_MOST_IDLE_CREWS", 2)
    kept = [in_processes(numbers(1), abs, 1) for _ in range(3)]
    assert list(map(values, kept)) == [[0]] * 3 and len(workers()) == 2


def test_workers_share_a_large_array_and_what_one_writes_is_its_own():
    table = np.arange(2**20)

    def look_up(x):
        table[-1] += 1
        with open("/proc/self/maps") as maps:
            starts = [(int(line.partition("-")[0], 16), "(deleted)" in line) for line in maps]
        return table[x], max(each for each in starts if each[0] <= table.ctypes.data)[1]

    data = in_processes(numbers(4), look_up, output_columns=["x", "is_shared"])
    for offset in (0, 10):
        table += offset
        assert [(int(x), bool(s)) for x, s in data] == [(n + offset, True) for n in range(4)]
    assert table[-1] == 2**20 + 9


def test_a_frozen_application_is_told_to_fork(monkeypatch):
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    with pytest.raises(ds.PipelineError, match=r"PyInstaller.*start_method\(.fork.\)"):
        values(in_processes(numbers(1), abs))


async def test_processes_serve_a_batch_map_under_async_for():
    def summed(xs, info):
        return np.array([sum(xs), info.get_batch_num(), os.getpid() != parent])

    parent = os.getpid()
    data = numbers(6).batch(2, per_batch_map=summed, executor="process", num_parallel_workers=1)
    assert await async_values(data) == [[1, 0, 1], [5, 1, 1], [9, 2, 1]]


def test_python_multiprocessing_needs_several_workers_and_python_code():
    def executor(operations, count):
        data = numbers(1).map(operations, num_parallel_workers=count, python_multiprocessing=True)
        return iter(data)._run.root.workers.executor

    cast = ds.transforms.TypeCast("int32")
    assert executor(abs, 2) == executor(ds.transforms.RandomApply([abs]), 2) == "process"
    assert executor(abs, 1) == executor(abs, None) == executor(cast, 2) == "thread"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"executor": "processes"}, "executor must be"),
        ({"executor": 4}, "executor must be"),
        ({"executor_options": {"num_cpus": 1}}, 'needs executor="ray"'),
        ({"executor": "ray", "executor_options": {"cpus": 1}}, "num_cpus"),
        ({"error_samples_mode": "skip"}, "ErrorSamplesMode.SKIP"),
        ({"error_budget": 3}, "needs an error_samples_mode"),
        ({"retry_backoff": 1}, "needs retries"),
        ({"timeout": 0}, "timeout must be"),
    ],
)
def test_a_wrong_argument_is_refused_at_once(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        numbers(1).map(abs, **arguments)


def test_an_executor_is_refused_where_it_would_do_nothing():
    async def awaited(x):
        return x

    for build in (
        lambda: numbers(1).map(awaited, executor="process"),
        lambda: numbers(1).batch(1, executor="process"),
        lambda: ds.GeneratorDataset(lambda: iter([1]), "x", executor="process"),
    ):
        with pytest.raises(ValueError, match="executor"):
            build()


def test_generators_that_travel_with_the_code_are_seeded_for_each_row():
    def draws(count):
        ds.config.set_seed(3)
        return values(in_processes(numbers(40), lambda _: [draw() for draw in sources], count))

    sources = [random.random, np.random.random, random.Random(0).random]
    sources += [np.random.default_rng(0).random, np.random.RandomState(0).random]
    first = draws(1)
    assert len(np.unique(first)) == 40 * 5 and first == draws(2)


def test_a_change_between_epochs_reaches_workers_that_have_prefetched(monkeypatch):
    class Scale:
        factor = 1

        def __call__(self, x):
            return self.factor

    monkeypatch.setattr(
        "streamds.runtime.chunk_sizer.MAX_ROWS", 10
    )  # Or a whole epoch is prefetched.
    ds.config.set_prefetch_size(1)
    data = in_processes(ds.NumpySlicesDataset(np.arange(200)), scale := Scale(), 1)
    with data.create_tuple_iterator(num_epochs=2) as iterator:
        assert set(values(iterator)) == {1}
        eventually(lambda: iterator._run.root.counters.rows > 200)
        scale.factor = 2
        assert values(iterator)[::199] == [1, 2]


def test_waiting_workers_are_not_used_once_the_environment_has_changed(monkeypatch):
    data = in_processes(numbers(1), lambda _: os.environ["FLAVOUR"], 1)
    for flavour in ("sweet", "sour"):
        monkeypatch.setenv("FLAVOUR", flavour)
        assert values(data) == [flavour]


class ManyPaths:
    def __init__(self):
        self.paths = [f"photos/{number:07}.jpg" for number in range(10**6)]

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return len(self.paths[index])


def test_the_memory_of_workers_with_a_large_source_is_flat_after_the_first_epoch():
    def memory():
        return sum(worker.memory_info().rss for worker in workers())

    data = ds.GeneratorDataset(ManyPaths(), "x", num_samples=20_000, num_parallel_workers=4)
    with data.batch(100).create_tuple_iterator() as iterator:
        after = [len(list(iterator)) and (len(workers()), memory()) for _ in range(3)]
    assert [count for count, _ in after] == [4, 4, 4]
    assert after[2][1] < 1.05 * after[0][1]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_that_closes_an_iterator_leaves_its_parents_workers_alone():
    with iter(in_processes(numbers(40_000), abs, 1)) as iterator:
        next(iterator)
        if not (child := os.fork()):
            iterator.close()
            process_pool._close_all()
            os._exit(0)
        os.waitpid(child, 0)
        assert values(iterator)[-1] == 39_999  # With no warning of a death.
