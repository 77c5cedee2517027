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
from collections.abc import Callable
from typing import Any, Protocol

from streamds.core.lazy import cv2
from streamds.workers.remote.errors import PackedError
from streamds.workers.remote.jobs import Job, run_job
from streamds.workers.remote.link import Link, Parcel
from streamds.workers.remote.payload import unpack
from streamds.workers.remote.seeding import Seeder, generators_in
from streamds.workers.steps import Steps

# The status file starts with the index of the row in hand. On this signal, the stack follows.
ROW_BYTES = 8
STACK_SIGNAL = signal.SIGUSR1


class Server(Protocol):
    def answer(self, message: Any, on_row: Callable[[int], None]) -> Any:
        """`on_row` may be told the index of each row as it begins."""


def serve(parent: int, socket: int, make_server: Callable[[], Server]) -> None:
    """Answer each message in turn, and None with None, until the parent has no more."""
    os.set_inheritable(socket, False)
    os.set_blocking(socket, True)
    link = Link(socket, -1)
    with contextlib.suppress(EOFError, ConnectionError):
        # The third is the parent's lifeline, which has only to stay open.
        link.slot, status, _ = link.receive(link.is_ready).descriptors
        _die_with(parent)
        faulthandler.register(STACK_SIGNAL, status, all_threads=False)
        row = memoryview(mmap.mmap(status, ROW_BYTES)).cast("q")
        on_row = functools.partial(row.__setitem__, 0)
        # A fork of the user's must not answer for us. Cached, since a fork may fork again.
        os.register_at_fork(after_in_child=functools.cache(link.close))
        server = make_server()
        while True:
            message = link.receive(link.is_ready)
            answer = None if message is None else server.answer(message, on_row)
            _flush_output()  # A worker may end by being killed.
            link.send(answer, link.is_ready)
            del message, answer


class StepServer:
    """Answers pickled steps with None or an error, and a job with its result.

    Args:
        inherited: The steps that it has from the start, if it is a fork.
    """

    def __init__(self, inherited: Steps | None = None) -> None:
        self._steps, self._seeder = inherited or Steps([]), None
        if inherited is not None:
            self._seeder = Seeder(generators_in(inherited), is_fork=True)
            self._use_one_core()
            if "torch" in sys.modules:  # Its pool's threads are not in a fork, and it would hang.
                sys.modules["torch"].set_num_threads(1)

    def answer(self, message: Any, on_row: Callable[[int], None]) -> Any:
        if isinstance(message, Job):
            return run_job(message, self._steps, self._seeder, on_row)
        self._steps = Steps([])  # Or two copies of a large source would be held at once.
        try:
            payload, shared = message if isinstance(message, Parcel) else (message, [])
            self._steps, self._seeder = unpack(payload, *shared)
            self._use_one_core()
        except Exception as error:
            return PackedError.of(error)
        return None

    def _use_one_core(self) -> None:
        if self._steps.uses_opencv or "cv2" in sys.modules:
            cv2.setNumThreads(1)  # The other workers have the other cores.


def _flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, OSError, ValueError):  # It is missing or closed.
            stream.flush()


def _die_with(parent: int) -> None:
    """For systems other than Linux, and for a fork made in C that holds the lifeline open."""
    is_our_parent = os.getppid() == parent

    def watch() -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            while os.getppid() == parent or not is_our_parent:
                os.kill(parent, 0)
                time.sleep(0.5)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()
