"""The main function of a worker process."""

import contextlib
import faulthandler
import functools
import mmap
import os
import signal
import sys
import threading
import time

from streamds.core.lazy import cv2
from streamds.workers.remote.errors import PackedError
from streamds.workers.remote.jobs import Job, run_job
from streamds.workers.remote.link import Link
from streamds.workers.remote.payload import unpack
from streamds.workers.steps import Steps

# The status file starts with the index of the row in hand. On this signal, the stack follows.
ROW_BYTES = 8
STACK_SIGNAL = signal.SIGUSR1


def serve(parent: int, socket: int, slot: int, status: int) -> None:
    """Answer pickled steps with None or an error, a job with its result, and None with None."""
    _die_with(parent)
    for descriptor in (socket, slot, status):
        os.set_inheritable(descriptor, False)
    faulthandler.register(STACK_SIGNAL, status, all_threads=False)
    row = memoryview(mmap.mmap(status, ROW_BYTES)).cast("q")
    on_row, link = functools.partial(row.__setitem__, 0), Link(socket, slot)
    # A fork of the user's must not answer for us. Cached, since a fork may fork again.
    os.register_at_fork(after_in_child=functools.cache(link.close))
    steps, seeder = Steps([]), None
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            message = link.receive(link.is_ready)
            answer: object = None
            if isinstance(message, Job):
                answer = run_job(message, steps, seeder, on_row)
            elif message is not None:
                steps = Steps([])  # Or two copies of a large source would be held at once.
                try:
                    steps, seeder = unpack(message)
                    if steps.uses_opencv or "cv2" in sys.modules:
                        cv2.setNumThreads(1)  # The other workers have the other cores.
                except Exception as error:
                    answer = PackedError.of(error)
            _flush_output()  # A worker ends by being killed.
            link.send(answer, link.is_ready)


def _flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, OSError, ValueError):  # It is missing or closed.
            stream.flush()


def _die_with(parent: int) -> None:
    os.dup(0)  # Our input is the parent's lifeline, which must stay open whatever the user closes.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def watch() -> None:  # For other systems, and for a fork made in C that holds the pipe open.
        while os.getppid() == parent:
            time.sleep(0.5)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()
