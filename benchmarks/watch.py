"""Start `measure.py`, and read the CPU time and memory of it and its children from outside."""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
import threading
from pathlib import Path

import environments
import measure
import numpy as np
import psutil

SAMPLING_SECONDS = 0.1
EXIT_SECONDS = 3
PATIENCE_SECONDS = 120


class Failed(Exception):
    """A contender crashed or hung."""


def run(python, workload, contender, folder, seconds):
    """The figures of one process, whose output has been verified."""
    number = workload.CONTENDERS.index(contender)
    script = Path(__file__).with_name("measure.py")
    command = [python, script, workload.__name__, str(number), folder, str(seconds)]
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        with _started(command, log, PATIENCE_SECONDS + 2 * seconds) as child:
            facts = _follow(child)
        if "rows" not in facts:
            log.seek(0)
            raise Failed(log.read()[-2000:].strip() or "it hung, or was killed")
    workload.verify(np.array(facts.pop("fingerprints")), folder)
    rows = facts["rows"]
    facts["cpu_seconds_per_row"] = facts.pop("cpu_seconds") / rows
    return {"rows_per_second": rows / facts["seconds"], **facts}


@contextlib.contextmanager
def _started(command, log, patience):
    """A process group of its own, which cannot outlive this block to slow the next contender."""

    def kill():
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)

    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=log,
        text=True,
        env=environments.variables(),
        start_new_session=True,
    ) as child:
        timer = threading.Timer(patience, kill)
        timer.start()
        try:
            yield child
            child.stdin.close()
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(EXIT_SECONDS)  # A normal exit frees its shared memory.
        finally:
            timer.cancel()
            kill()


def _follow(child):
    """Reading memory slows a process, so it is sampled up to the timed window and after it."""
    process, facts, samples = psutil.Process(child.pid), {}, []
    timing = threading.Event()

    def sample():
        while not timing.wait(SAMPLING_SECONDS):
            samples.append(_total(process, _memory))

    try:
        for line in child.stdout:
            if not line.startswith(measure.PREFIX):
                continue
            event, news = json.loads(line.removeprefix(measure.PREFIX))
            facts.update(news)
            if event == "began":
                threading.Thread(target=sample).start()
            elif event == "timing":
                timing.set()
                cpu_before = _total(process, _cpu_seconds)
            elif event == "timed":
                facts["cpu_seconds"] = _total(process, _cpu_seconds) - cpu_before
                facts["peak_bytes"] = max([*samples, _total(process, _memory)])
                break
    finally:
        timing.set()
    return facts


def _total(process, read):
    total = 0
    with contextlib.suppress(psutil.NoSuchProcess):
        for member in [process, *process.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                total += read(member)
    return total


def _cpu_seconds(process):
    times = process.cpu_times()
    return times.user + times.system + times.children_user + times.children_system


def _memory(process):
    """On Linux, the proportional size, so that pages shared with workers count once."""
    return process.memory_full_info().pss if psutil.LINUX else process.memory_info().rss
