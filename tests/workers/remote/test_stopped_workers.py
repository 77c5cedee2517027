"""Workers that get SIGSTOP, as from a debugger, a scheduler or a mistaken `kill`."""

import os
import signal
import sys
import threading
import time

import psutil
import pytest

from streamds.workers.remote import process, process_pool
from streamds.workers.remote.process import WorkerProcess
from streamds.workers.remote.runner import WorkerDied
from tests.support import eventually, numbers, values
from tests.workers.remote.worker_support import in_processes, workers
from tests.workers.remote.worker_support import no_worker_is_left as no_worker_is_left

pytestmark = pytest.mark.skipif(not hasattr(os, "waitid"), reason="a stop cannot be seen")

LIMIT = 0.5
MORE_THAN_A_SOCKET_HOLDS = 2**23


def stop(worker):
    worker.suspend()
    eventually(lambda: worker.status() == psutil.STATUS_STOPPED)


def stop_once(marker):
    if not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGSTOP)


class OnLoading:
    """A function of a row, whose arrival in a worker makes a call."""

    def __init__(self, *call):
        self.call = call

    def __setstate__(self, state):
        function, *arguments = state["call"]
        function(*arguments)

    def __call__(self, x):
        return x


def check_replaced(data, expected):
    with pytest.warns(RuntimeWarning, match="was stopped for 0.5 s"):
        assert values(data) == expected


@pytest.mark.parametrize("has_changed", [False, True])
def test_no_row_is_blamed_for_workers_that_were_stopped_while_idle(monkeypatch, has_changed):
    monkeypatch.setattr(process_pool, "_MOST_FAILED_STARTS", 1)
    monkeypatch.setattr("streamds.workers.remote.runner.MOST_DEATHS_ON_A_ROW", 1)
    offset = [0]
    data = in_processes(numbers(3), lambda x: x + offset[0], 1, timeout=LIMIT)
    assert values(data) == [0, 1, 2]
    eventually(lambda: process_pool._lingering)
    stop(*workers())
    offset[0] += has_changed
    check_replaced(data, [x + has_changed for x in range(3)])


def test_a_worker_that_is_stopped_while_loading_is_replaced(tmp_path):
    function = OnLoading(stop_once, tmp_path / "stopped")
    check_replaced(in_processes(numbers(3), function, 1, timeout=LIMIT), [0, 1, 2])


def test_a_worker_that_is_stopped_in_a_row_is_replaced(tmp_path):
    def stop_on_one(x):
        if x == 1:
            stop_once(tmp_path / "stopped")
        return x

    check_replaced(in_processes(numbers(3), stop_on_one, 1, timeout=LIMIT), [0, 1, 2])


def test_a_worker_that_is_stopped_while_answering_is_replaced(tmp_path):
    def stop_after_the_next_write(x):
        def on_call(frame, event, function):
            if event == "c_return" and function is os.write:
                stop_once(tmp_path / "stopped")

        sys.setprofile(on_call)
        return "t" * MORE_THAN_A_SOCKET_HOLDS

    data = in_processes(numbers(1), stop_after_the_next_write, 1, timeout=LIMIT)
    check_replaced(data.map(lambda text: len(str(text))), [MORE_THAN_A_SOCKET_HOLDS])


def test_a_large_message_to_a_stopped_worker_is_given_up():
    worker = WorkerProcess(None)
    stop(*workers())
    with pytest.raises(WorkerDied, match="was stopped"):
        worker.ask(bytes(MORE_THAN_A_SOCKET_HOLDS), LIMIT)


def test_the_time_for_which_a_worker_is_stopped_does_not_count_against_its_row(monkeypatch):
    def stop_often(x):
        for _ in range(4):
            os.kill(os.getpid(), signal.SIGSTOP)
            time.sleep(0.05)  # For long enough to be seen running.
        return x

    def resume_each_time():
        for _ in range(4):
            eventually(lambda: [each.status() for each in workers()] == [psutil.STATUS_STOPPED])
            time.sleep(0.4)  # The stop's length is what is tested.
            workers()[0].resume()

    monkeypatch.setattr(process, "_POLL_SECONDS", 0.01)
    (thread := threading.Thread(target=resume_each_time)).start()
    assert values(in_processes(numbers(1), stop_often, 1, timeout=1.5)) == [0]
    thread.join()


def test_a_slow_start_does_not_count_against_the_timeout():
    function = OnLoading(time.sleep, 2 * LIMIT)
    assert values(in_processes(numbers(3), function, 1, timeout=LIMIT)) == [0, 1, 2]


def test_closing_ends_a_stopped_worker_that_has_no_timeout(tmp_path):
    def stop_on_one(x):
        if x == 1:
            stop_once(tmp_path / "stopped")
        return x

    with iter(in_processes(numbers(2), stop_on_one, 1)) as iterator:
        next(iterator)
        eventually(lambda: workers()[0].status() == psutil.STATUS_STOPPED)
    eventually(lambda: not workers())
