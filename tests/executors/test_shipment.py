import importlib.util
import os
import threading

import numpy as np
import pytest

import streamds as ds
from streamds.executors import shipment
from tests.executors.worker_support import in_processes
from tests.executors.worker_support import no_worker_is_left as no_worker_is_left
from tests.support import numbers, rows, rows_then_error, values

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


def test_a_function_from_a_module_that_was_loaded_by_path_travels(tmp_path, monkeypatch):
    (tmp_path / "plugin.py").write_text("def double(x):\n    return 2 * x\n")
    spec = importlib.util.spec_from_file_location("not_on_the_path", tmp_path / "plugin.py")
    monkeypatch.setitem(os.sys.modules, spec.name, module := importlib.util.module_from_spec(spec))
    spec.loader.exec_module(module)
    assert values(in_processes(numbers(3), module.double, 1)) == [0, 2, 4]


def test_a_built_in_source_sends_a_worker_only_the_rows_that_it_computes(photos):
    data = in_processes(ds.ImageFolderDataset(photos), len, 1).batch(
        4, per_batch_map=lambda sizes, labels, _: (sizes, labels), executor="process"
    )
    for node in data._node.walk():
        if node.inputs:
            assert b"00.jpg" not in shipment.pack(node.steps).payload
            assert b"ImageFolder" not in shipment.pack(node.steps).payload
