"""Worker processes, from scripts of their own: what `__main__` holds, and how a script ends."""

import signal
import subprocess
import sys

import psutil
import pytest

from tests.support import TIMEOUT, eventually

WITH_NO_MAIN_GUARD = """
import streamds as ds

print("started")


class Scale:
    def __call__(self, x):
        return 10 * x


def adder(amount):
    return lambda x: x + amount


for executor in ("thread", "process"):
    data = ds.NumpySlicesDataset([1, 2, 3], shuffle=False)
    data = data.map([Scale(), adder(5), lambda x: -x], executor=executor, num_parallel_workers=1)
    print([int(x) for (x,) in data])

still_running = iter(data.repeat())
next(still_running)
"""

STUCK = """
import os
import streamds as ds


def spin(x):
    os.write(1, b"%d\\n" % os.getpid())
    return sum(range(10**13))


list(ds.NumpySlicesDataset([1, 2]).map(spin, executor="process", num_parallel_workers=2))
"""


def start(tmp_path, code):
    (tmp_path / "script.py").write_text(code)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, tmp_path / "script.py"], **pipes)


def test_lambdas_closures_and_classes_of_a_script_run_in_workers(tmp_path):
    output, errors = start(tmp_path, WITH_NO_MAIN_GUARD).communicate(timeout=TIMEOUT)
    assert (output, errors) == ("started\n" + "[-15, -25, -35]\n" * 2, "")


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_workers_that_hold_their_gil_end_with_the_script(tmp_path, ending):
    script = start(tmp_path, STUCK)
    workers = [psutil.Process(int(script.stdout.readline())) for _ in range(2)]
    script.send_signal(ending)
    try:
        _, errors = script.communicate(timeout=TIMEOUT)
    finally:
        script.kill()
    assert errors.count("Traceback") == (ending == signal.SIGINT)
    eventually(lambda: all(map(has_ended, workers)))


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
