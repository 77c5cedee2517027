import errno
import importlib.util
import linecache
import os
import random
import signal
import threading
import warnings

import numpy as np
import psutil
import pytest

import streamds as ds
from streamds.executors import link, process_pool, shipment
from tests.support import async_values, eventually, numbers, rows, rows_then_error, values

LOCK = threading.Lock()


def workers():
    return [each for each in psutil.Process().children() if "executors.child" in _command(each)]


def _command(process):
    try:
        return " ".join(process.cmdline()) or "executors.child"  # A zombie has none.
    except psutil.Error:
        return ""


@pytest.fixture(autouse=True)
def no_worker_is_left():
    yield
    for idle in list(process_pool._lingering.values()):
        process_pool._end_all(idle)
    eventually(lambda: not workers())


def in_processes(data, function, count=2, **options):
    return data.map(function, num_parallel_workers=count, executor="process", **options)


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
    for iterator in (data.create_tuple_iterator(num_epochs=2) for _ in range(2)):
        for _ in range(2):
            source.offset += 100
            xs, seen = zip(*[(int(x), int(pid)) for x, pid in iterator], strict=True)
            assert xs == tuple(range(source.offset, source.offset + 12))
            pids.update(seen)
    assert len(pids) <= 2 and os.getpid() not in pids
    iterator.close()
    assert not workers()


def test_idle_workers_end_soon_after_their_iterator_has_finished(monkeypatch):
    monkeypatch.setattr(process_pool, "LINGER_SECONDS", 0.01)
    data = in_processes(numbers(3), lambda x: x, 1)
    assert values(data) == [0, 1, 2]
    eventually(lambda: not workers())


async def test_processes_serve_a_batch_map_under_async_for():
    def summed(xs, info):
        return np.array([sum(xs), info.get_batch_num(), os.getpid() != parent])

    parent = os.getpid()
    data = numbers(6).batch(2, per_batch_map=summed, executor="process", num_parallel_workers=1)
    assert await async_values(data) == [[1, 0, 1], [5, 1, 1], [9, 2, 1]]


def test_python_multiprocessing_needs_several_workers_and_python_code():
    def executor(operations, count):
        data = numbers(1).map(operations, num_parallel_workers=count, python_multiprocessing=True)
        return iter(data)._run.root.executor

    cast = ds.transforms.TypeCast("int32")
    assert executor(abs, 2) == executor(ds.transforms.RandomApply([abs]), 2) == "process"
    assert executor(abs, 1) == executor(abs, None) == executor(cast, 2) == "thread"


def test_a_lock_that_a_thread_of_the_parent_holds_is_free_in_a_worker():
    with LOCK:
        assert values(in_processes(numbers(3), under_the_lock, 1)) == [0, 1, 2]


def under_the_lock(x):
    with LOCK:
        return x


def test_what_cannot_be_pickled_is_an_error_before_any_row_that_names_the_op():
    lock = threading.Lock()
    delivered, error = rows_then_error(in_processes(numbers(3), lambda x: lock and x).batch(1))
    assert not delivered
    assert "Map(id=1)" in str(error) and "cannot be sent" in str(error) and "lock" in str(error)


def test_a_source_with_an_open_file_falls_back_on_one_thread(tmp_path):
    class Lines:
        def __len__(self):
            return 3

        def __getitem__(self, index):
            file.seek(index)
            return int(file.read(1)), threading.get_ident()

    (tmp_path / "digits").write_text("567")
    data = ds.GeneratorDataset(Lines(), ["x", "thread"], shuffle=False, num_parallel_workers=3)
    with (
        open(tmp_path / "digits") as file,
        pytest.warns(RuntimeWarning, match="one thread.*digits"),
    ):
        got = rows(data)
    assert [int(row["x"]) for row in got] == [5, 6, 7]
    assert len({int(row["thread"]) for row in got}) == 1


def test_a_view_of_a_memmap_travels_by_path(tmp_path):
    np.save(tmp_path / "large.npy", np.arange(10**6).reshape(1000, 1000))
    view = np.asarray(np.load(tmp_path / "large.npy", mmap_mode="r"))[::-2, 5:]
    assert len(shipment.pack(view).payload) < 1000
    assert values(in_processes(numbers(3), lambda x: view[x, 0], 1)) == view[:3, 0].tolist()


def test_a_function_from_a_module_that_was_loaded_by_path_travels(tmp_path, monkeypatch):
    (tmp_path / "plugin.py").write_text("def double(x):\n    return 2 * x\n")
    spec = importlib.util.spec_from_file_location("not_on_the_path", tmp_path / "plugin.py")
    monkeypatch.setitem(os.sys.modules, spec.name, module := importlib.util.module_from_spec(spec))
    spec.loader.exec_module(module)
    assert values(in_processes(numbers(3), module.double, 1)) == [0, 2, 4]


class Awkward(Exception):
    def __init__(self, code, lock):
        super().__init__(f"code {code}")
        self.lock = lock


def test_an_exception_comes_back_with_its_type_its_line_and_the_rows_before_it():
    def fail_on_nine(x):
        if x == 9:
            raise Awkward(7, threading.Lock())
        return x

    delivered, error = rows_then_error(in_processes(numbers(50), fail_on_nine, 1))
    assert [int(row["x"]) for row in delivered] == list(range(9))
    assert (error.row, type(error.__cause__), str(error.__cause__)) == (9, Awkward, "code 7")
    assert "raise Awkward(7" in error.__cause__.__notes__[0]


def large(x):
    return np.full(2**20, x, np.int32), "t" * int(x), {"a": np.arange(5000 + int(x))}


def check_large(data):
    got = rows(data)  # All kept, so none may lie in memory that is reused.
    assert len(got) == 12
    for x, row in enumerate(got):
        assert (row["big"] == x + 1).all() and row["text"] == "t" * x
        assert row["dict"]["a"].tolist() == list(range(5000 + x))


def through_a_worker():
    def add_one(big, *others):
        big += 1
        return big, *others

    names = ["big", "text", "dict"]
    return in_processes(numbers(12).map(large, "x", names), add_one, 1, input_columns=names)


def test_large_arrays_travel_in_one_slot_of_shared_memory(monkeypatch):
    piped, send = [], link.Connection.send
    monkeypatch.setattr(link.Connection, "send", lambda c, m: piped.append(m[-1]) or send(c, m))
    check_large(through_a_worker())
    assert sum(len(message) > 2**20 for message in piped) <= 2  # While the slot grows.


def test_a_shortage_of_shared_memory_is_one_warning_and_the_same_data(monkeypatch):
    def reserve(descriptor, size):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(link, "reserve", reserve)
    with pytest.warns(RuntimeWarning, match=r"5,\d{3},\d{3} bytes.*No space.*pipes") as caught:
        check_large(through_a_worker())
    assert len(caught) == 1

    ds.config.set_enable_shared_mem(False)
    check_large(through_a_worker())


def test_a_worker_that_dies_once_is_replaced_with_one_warning(tmp_path):
    def die_once(x):
        if x == 7 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(3)
        return x

    with pytest.warns(RuntimeWarning, match="exited with code 3") as caught:
        assert values(in_processes(numbers(100), die_once)) == list(range(100))
    assert len(caught) == 1


def always_dies_on_seven(x):
    if x == 7:
        os.kill(os.getpid(), signal.SIGKILL)
    return x


@pytest.mark.filterwarnings("ignore:.*being redone")
def test_a_row_that_always_kills_its_worker_is_named():
    delivered, error = rows_then_error(in_processes(numbers(100), always_dies_on_seven, 1))
    assert [int(row["x"]) for row in delivered] == list(range(7))
    assert error.row == 7 and "SIGKILL" in str(error)


def test_a_call_that_overruns_is_killed_and_its_row_can_be_skipped():
    def spin_on_two(x):
        while x == 2:
            sum(range(10**12))  # Holds the GIL.
        return x

    skip = ds.ErrorSamplesMode.SKIP
    iterator = iter(in_processes(numbers(5), spin_on_two, 1, timeout=1, error_samples_mode=skip))
    with pytest.warns(RuntimeWarning, match="bad rows"):
        assert values(iterator) == [0, 1, 3, 4]
    assert [row.row for row in iterator.skipped] == [2]
    assert "more than 1 s" in iterator.skipped[0].reason


def test_code_that_a_worker_cannot_load_is_an_error_even_when_skipping():
    class Unloadable:
        def __reduce__(self):
            return int, ("not a number",)

        def __call__(self, x):
            return x

    data = in_processes(numbers(5), Unloadable(), 1, error_samples_mode=ds.ErrorSamplesMode.SKIP)
    assert "not a number" in str(rows_then_error(data)[1])


def test_a_stuck_worker_is_reported_with_its_row_and_line_and_ends_with_its_iterator():
    def stuck_on_five(x):
        if x == 5:
            threading.Event().wait()
        return x

    ds.config.set_stall_timeout(0.2)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.filterwarnings("error", ".*row 5.*in stuck_on_five")
        _, error = rows_then_error(in_processes(numbers(9), stuck_on_five, 1))
    assert "threading.Event().wait()" in str(error)


def test_a_built_in_source_sends_a_worker_only_the_rows_that_it_computes(photos):
    data = in_processes(ds.ImageFolderDataset(photos), len, 1).batch(
        4, per_batch_map=lambda sizes, labels, _: (sizes, labels), executor="process"
    )
    for node in data._node.walk():
        if node.inputs:
            assert b"00.jpg" not in shipment.pack(node.steps).payload
            assert b"ImageFolder" not in shipment.pack(node.steps).payload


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


def test_a_change_between_epochs_reaches_workers_that_have_prefetched():
    class Scale:
        factor = 1

        def __call__(self, x):
            return self.factor

    ds.config.set_prefetch_size(1)
    data = in_processes(ds.NumpySlicesDataset(np.arange(20_000)), scale := Scale(), 1)
    with data.create_tuple_iterator(num_epochs=2) as iterator:
        assert set(values(iterator)) == {1}
        eventually(lambda: iterator._run.root.counters.rows > 20_000)
        scale.factor = 2
        assert values(iterator)[::19_999] == [1, 2]


def test_waiting_workers_are_not_used_once_the_environment_has_changed(monkeypatch):
    data = in_processes(numbers(1), lambda _: os.environ["FLAVOUR"], 1)
    for flavour in ("sweet", "sour"):
        monkeypatch.setenv("FLAVOUR", flavour)
        assert values(data) == [flavour]


def test_a_traceback_has_the_lines_of_code_that_is_in_no_file(monkeypatch):
    code = "def fail(x):\n    return {}[int(x)]\n"
    monkeypatch.setitem(linecache.cache, "cell_1.py", (0, None, code.splitlines(True), "cell_1.py"))
    exec(compile(code, "cell_1.py", "exec"), names := {"__name__": "__main__"})
    _, error = rows_then_error(in_processes(numbers(1), names["fail"], 1))
    assert "return {}[int(x)]" in error.__cause__.__notes__[0]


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
