import linecache
import os
import signal
import sys
import threading
import warnings

import pytest

import streamds as ds
from tests.support import no_collector_pauses as no_collector_pauses
from tests.support import numbers, rows_then_error, values
from tests.workers.remote.worker_support import in_processes
from tests.workers.remote.worker_support import no_worker_is_left as no_worker_is_left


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


def test_a_worker_that_dies_once_is_replaced_with_one_warning(tmp_path):
    def die_once(x):
        if x == 7 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(3)
        return x

    with pytest.warns(RuntimeWarning, match="exited with code 3") as caught:
        assert values(in_processes(numbers(100), die_once)) == list(range(100))
    assert len(caught) == 1


def test_a_function_may_fork_and_close_its_output():
    def exit_code_of_a_fork(x):
        sys.stdout.close()
        if not (fork := os.fork()):
            sys.exit(int(x))
        return os.waitstatus_to_exitcode(os.waitpid(fork, 0)[1])

    assert values(in_processes(numbers(3), exit_code_of_a_fork, 1)) == [0, 1, 2]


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


def test_a_traceback_has_the_lines_of_code_that_is_in_no_file(monkeypatch):
    code = "def fail(x):\n    return {}[int(x)]\n"
    monkeypatch.setitem(linecache.cache, "cell_1.py", (0, None, code.splitlines(True), "cell_1.py"))
    exec(compile(code, "cell_1.py", "exec"), names := {"__name__": "__main__"})
    _, error = rows_then_error(in_processes(numbers(1), names["fail"], 1))
    assert "return {}[int(x)]" in error.__cause__.__notes__[0]
