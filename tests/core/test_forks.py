"""A forked child has its parent's locks, but not the threads that would free them."""

import contextlib
import os
import signal
import threading
import traceback

import numpy as np
import pytest

import streamds as ds
from streamds.core import chunk, opencv_threads
from streamds.core.locks import CopyableLock
from tests.support import TIMEOUT, numbers, values

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


def is_true_in_a_fork(check):
    if not (child := os.fork()):
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(TIMEOUT)
            os._exit(0 if check() else 1)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(2)
    return os.waitpid(child, 0)[1] == 0


class Gate:
    """Holds up the threads of this process, and not those of a fork."""

    def __init__(self):
        self.pid, self.reached, self.opened = os.getpid(), threading.Event(), threading.Event()

    def __call__(self, *_):
        if os.getpid() == self.pid:
            self.reached.set()
            self.opened.wait(2 * TIMEOUT)
        return 1

    @contextlib.contextmanager
    def holding(self, function):
        thread = threading.Thread(target=function)
        thread.start()
        try:
            assert self.reached.wait(TIMEOUT)
            yield
        finally:
            self.opened.set()
            thread.join()


def test_a_fork_can_read_a_source_that_its_parent_is_reading():
    class Source:
        def __len__(self):
            return 3

        def __getitem__(self, index):
            return gate() * index

    gate, data = Gate(), ds.GeneratorDataset(Source(), "x", shuffle=False)
    with gate.holding(lambda: values(data)):
        assert is_true_in_a_fork(lambda: values(data) == [0, 1, 2])


def test_a_fork_inside_a_lock_can_take_it_again_and_leave_both():
    def take_and_leave():
        with lock:
            pass
        outer.close()
        with lock:
            return True

    with contextlib.ExitStack() as outer:
        outer.enter_context(lock := CopyableLock())
        assert is_true_in_a_fork(take_and_leave)


def test_a_fork_that_leaves_a_lock_does_not_free_it_for_its_new_holder():
    def leave_while_another_holds():
        def hold():
            with lock:
                gate()

        gate = Gate()
        with gate.holding(hold):
            outer.close()
            return lock._lock.locked()

    with contextlib.ExitStack() as outer:
        outer.enter_context(lock := CopyableLock())
        assert is_true_in_a_fork(leave_while_another_holds)


def test_a_fork_can_iterate_while_its_parent_measures_a_chunk(monkeypatch):
    monkeypatch.setattr(chunk, "column_bytes", gate := Gate())
    with gate.holding(lambda: chunk.Chunk({"x": np.arange(1)}, np.arange(1)).nbytes):
        assert is_true_in_a_fork(lambda: values(numbers(3)) == [0, 1, 2])


def test_a_fork_can_limit_opencv_while_its_parent_does(monkeypatch):
    def limit():
        with opencv_threads.single_threaded_opencv():
            return True

    monkeypatch.setattr(opencv_threads.cv2, "setNumThreads", gate := Gate())
    with gate.holding(limit):
        assert is_true_in_a_fork(limit)
