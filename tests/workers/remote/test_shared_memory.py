import errno
import tracemalloc

import numpy as np
import pytest

import streamds as ds
from streamds.workers.remote import link
from streamds.workers.remote.payload import pack
from streamds.workers.remote.process import WorkerProcess
from streamds.workers.steps import Steps
from tests.support import numbers, rows
from tests.workers.remote.worker_support import in_processes
from tests.workers.remote.worker_support import no_worker_is_left as no_worker_is_left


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
    piped, write = [], link.Link._write
    monkeypatch.setattr(link.Link, "_write", lambda *args: piped.append(args[1]) or write(*args))
    check_large(through_a_worker())
    assert sum(len(message) > 2**20 for message in piped) <= 2  # While the slot grows.


def test_sending_a_worker_its_code_makes_no_copy_of_that():
    payload, worker = pack(Steps(np.zeros(2**20).take)).payload, WorkerProcess(None)
    tracemalloc.start()
    try:
        assert worker.ask(payload) is None
        assert tracemalloc.get_traced_memory()[1] < len(payload) / 2
    finally:
        tracemalloc.stop()
        worker.end()


def test_a_shortage_of_shared_memory_is_one_warning_and_the_same_data(monkeypatch):
    def reserve(descriptor, size):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(link, "reserve", reserve)
    with pytest.warns(RuntimeWarning, match=r"5,\d{3},\d{3} bytes.*No space.*pipes") as caught:
        check_large(through_a_worker())
    assert len(caught) == 1

    ds.config.set_enable_shared_mem(False)
    check_large(through_a_worker())
