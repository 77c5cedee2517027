import importlib.util
import sys
import threading
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

import streamds as ds
from streamds.workers.remote import payload as shipment
from streamds.workers.remote.on_executor import OnExecutor
from streamds.workers.steps import Steps
from tests.support import numbers, rows, rows_then_error, values
from tests.workers.remote.worker_support import in_processes
from tests.workers.remote.worker_support import no_worker_is_left as no_worker_is_left

LOCK = threading.Lock()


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


def test_a_memmap_is_still_one_when_it_arrives(tmp_path):
    mapped = np.memmap(tmp_path / "cache", np.int32, "w+", shape=4)
    arrived, _ = shipment.unpack(shipment.pack(mapped[1:]).payload)
    arrived[0] = 7
    arrived.flush()
    assert (arrived.filename, mapped.tolist()) == (mapped.filename, [0, 7, 0, 0])


def test_modules_that_were_loaded_by_path_travel_even_under_anothers_name(tmp_path, monkeypatch):
    def load(name):
        spec = importlib.util.spec_from_file_location(name, tmp_path / "plugin.py")
        monkeypatch.setitem(sys.modules, name, module := importlib.util.module_from_spec(spec))
        spec.loader.exec_module(module)
        return module

    (tmp_path / "plugin.py").write_text("def scale(x):\n    return 2 * x\n")
    (tmp_path / "namesake.py").write_text("def scale(x):\n    return -x\n")
    monkeypatch.syspath_prepend(tmp_path)
    whole = load("used_as_a_module")
    steps = [load("not_on_the_path").scale, load("namesake").scale, lambda x: whole.scale(x)]
    assert values(in_processes(numbers(3), steps, 1)) == [0, 8, 16]


def test_old_steps_are_never_used_in_place_of_those_that_cannot_be_sent():
    runner = OnExecutor(None, pool := ProcessPoolExecutor(1))
    with pool:
        runner.catch_up(Steps(abs))
        runner.refresh()
        for _ in range(2):  # As each of an op's threads would.
            with pytest.raises(shipment.CannotTravel):
                runner.catch_up(Steps(threading.Lock().acquire))


def test_a_built_in_source_sends_a_worker_only_the_rows_that_it_computes(photos):
    data = in_processes(ds.ImageFolderDataset(photos), len, 1).batch(
        4, per_batch_map=lambda sizes, labels, _: (sizes, labels), executor="process"
    )
    for node in data._node.walk():
        if node.inputs:
            assert b"00.jpg" not in shipment.pack(node.steps).payload
            assert b"ImageFolder" not in shipment.pack(node.steps).payload
