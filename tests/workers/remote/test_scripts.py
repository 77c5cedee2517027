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
import subprocess
import streamds as ds


def spin(x):
    os.write(1, b"%d %d\\n" % (os.getpid(), subprocess.Popen(["sleep", "600"]).pid))
    return sum(range(10**13))


list(ds.NumpySlicesDataset([1, 2]).map(spin, executor="process", num_parallel_workers=2))
"""

STOPPED = """
import os
import signal
import sys
from streamds.workers.remote.process import WorkerProcess

worker = WorkerProcess(None)
if sys.argv[1] != "starting":
    worker.ask(b"")
os.kill(worker._child.pid, signal.SIGSTOP)
os.waitpid(worker._child.pid, os.WUNTRACED)
if sys.argv[1] != "outlived by a fork" or not os.fork():
    print(worker._child.pid, flush=True)
sys.stdin.read()
"""

MADE_ON_IMPORT = """
import sys
import numpy as np

ARGUMENTS = sys.argv[1:]
ORDER = "".join(set("abcdefghijklmnop"))
RNG = np.random.default_rng(0)
"""

USING_THAT = """
import functools
import streamds as ds
import made


@functools.cache
def factorial(n):
    return n * factorial(n - 1) if n else 1


class Look:
    @functools.cached_property
    def six(self):
        return factorial(3)

    def __call__(self, x):
        alike = made.ARGUMENTS, ds.config.get_seed(), self.six
        return str(alike), made.ORDER, made.RNG.integers(2**62)


def seen(workers):
    ds.config.set_seed(5)
    data = ds.NumpySlicesDataset(list(range(8)), ["x"]).map(
        Look(), "x", ["alike", "order", "draw"], workers, executor="process"
    )
    return [[cell.tolist() for cell in row] for row in data]


rows = seen(1)
print(rows[0][0], len({row[2] for row in rows}), rows == seen(2))
"""


def start(tmp_path, code, *arguments):
    (tmp_path / "script.py").write_text(code)
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE) | {"text": True}
    return subprocess.Popen([sys.executable, tmp_path / "script.py", *arguments], **pipes)


def test_lambdas_closures_and_classes_of_a_script_run_in_workers(tmp_path):
    output, errors = start(tmp_path, WITH_NO_MAIN_GUARD).communicate(timeout=TIMEOUT)
    assert (output, errors) == ("started\n" + "[-15, -25, -35]\n" * 2, "")


def test_workers_agree_with_the_script_and_each_other_on_what_their_imports_make(tmp_path):
    (tmp_path / "made.py").write_text(MADE_ON_IMPORT)
    output, errors = start(tmp_path, USING_THAT, "--size", "9").communicate(timeout=TIMEOUT)
    assert (output, errors) == ("(['--size', '9'], 5, 6) 8 True\n", "")


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_workers_that_hold_their_gil_end_with_the_script_as_do_their_children(tmp_path, ending):
    script = start(tmp_path, STUCK)
    pids = (script.stdout.readline() + script.stdout.readline()).split()
    workers = [psutil.Process(int(pid)) for pid in pids]
    script.send_signal(ending)
    try:
        _, errors = script.communicate(timeout=TIMEOUT)
    finally:
        script.kill()
    assert errors.count("Traceback") == (ending == signal.SIGINT)
    eventually(lambda: all(map(has_ended, workers)))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has F_SETSIG")
@pytest.mark.parametrize("moment", ["starting", "idle", "outlived by a fork"])
def test_a_stopped_worker_ends_with_a_script_that_is_killed(tmp_path, moment):
    with start(tmp_path, STOPPED, moment) as script:
        worker = psutil.Process(int(script.stdout.readline()))
        script.kill()
        try:
            eventually(lambda: has_ended(worker))
        finally:
            if not has_ended(worker):
                worker.kill()


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
