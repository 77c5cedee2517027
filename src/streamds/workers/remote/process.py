"""One worker process, as its parent sees it."""

import contextlib
import fcntl
import functools
import io
import math
import mmap
import os
import re
import select
import signal
import socket
import sys
import time
import weakref
from collections.abc import Callable
from traceback import FrameSummary
from typing import Any

from streamds.core.stacks import Stack, stuck_at
from streamds.workers.remote.child import ROW_BYTES, STACK_SIGNAL
from streamds.workers.remote.jobs import Job
from streamds.workers.remote.launching import Child, Launch, closed_in_forks, fresh_interpreter
from streamds.workers.remote.link import Link, Parcel, nameless_file
from streamds.workers.remote.runner import WorkerDied
from streamds.workers.timeouts import timed_out

_FRAME = re.compile(r'^  File "(.*)", line (\d+) in (.*)$', re.MULTILINE)
_POLL_SECONDS = 0.1


def surroundings() -> object:
    return os.getcwd(), dict(os.environ), list(sys.path), list(sys.argv)


class WorkerProcess:
    """Used by one thread at a time, though any may `kill` it or ask for its `stack`.

    Attributes:
        digest: That of the steps which it has.
        inherited: What it took over from this process when it started.
    """

    def __init__(
        self, on_shortage: Callable[[int, OSError], None] | None, launch: Launch = fresh_interpreter
    ) -> None:
        self.digest: bytes | None = None
        self.has_answered = False
        self.inherited = surroundings()
        with contextlib.ExitStack() as on_failure:
            ours, theirs = socket.socketpair()
            on_failure.enter_context(theirs)
            ours.setblocking(False)
            self._link = Link(ours.detach(), nameless_file(), on_shortage)
            on_failure.callback(self._link.close)
            self._status = status = nameless_file()
            on_failure.callback(os.close, status)
            os.write(status, bytes(ROW_BYTES))
            held, holding = os.pipe()
            their_lifeline = on_failure.enter_context(io.FileIO(held))
            closed_in_forks.add(lifeline := on_failure.enter_context(io.FileIO(holding, "w")))
            self._link.send(Parcel(None, [self._link.slot, status, held]), self._link.is_ready)
            self._child = launch(theirs)
            with contextlib.suppress(ProcessLookupError):
                _kill_on_close(their_lifeline, self._child.pid)
            on_failure.pop_all()
        their_lifeline.close()
        theirs.close()
        self.end = weakref.finalize(
            self, _end, os.getpid(), self._child, lifeline, self._link, status
        )

    @property
    def has_ended(self) -> bool:
        return not self.end.alive

    @property
    def is_running(self) -> bool:
        """Neither dead nor stopped by a signal."""
        return self._child.is_running

    def ask(self, message: Any, timeout: float | None = None) -> Any:
        """Its answer. If it dies or takes too long, it is ended and that is raised.

        Only a job must be done within `timeout`, but no stop may last longer than that.
        """
        os.pwrite(self._status, bytes(ROW_BYTES), 0)
        limit = timeout or math.inf
        wait = functools.partial(self._wait, most_stopped=limit)
        try:
            self._link.send(message, wait)
            if wait(select.POLLIN, most_running=limit if isinstance(message, Job) else math.inf):
                answer, self.has_answered = self._link.receive(wait), True
                return answer
        except (EOFError, OSError):
            code = self._child.exit_code() if self._child.exits_within(1) else None
            self.end()
            raise WorkerDied(f"its worker process {_fate(code)}") from None
        where = stuck_at(self.stack())
        self.end()
        raise timed_out(limit, where)

    def _wait(self, event: int, most_stopped: float, most_running: float = math.inf) -> bool:
        """Until the link is ready. False if the worker has run for too long, not counting stops."""
        ran, checked, stopped_since = 0.0, time.monotonic(), math.inf
        while not self._link.is_ready(event, min(most_stopped, _POLL_SECONDS)):
            now, is_running = time.monotonic(), self.is_running
            if self._child.exits_within(0):  # Its children may be keeping the socket open.
                raise EOFError
            ran += now - checked if is_running else 0
            checked, stopped_since = now, math.inf if is_running else min(stopped_since, now)
            if now - stopped_since >= most_stopped:
                self.end()
                raise WorkerDied(f"its worker process was stopped for {most_stopped:g} s")
            if ran > most_running:
                return False
        return True

    def row_in_hand(self) -> int:
        """Its index in the job."""
        return int.from_bytes(os.pread(self._status, ROW_BYTES, 0), sys.byteorder)

    def stack(self) -> Stack:
        """Where it is. The handler is in C, so that it answers whoever holds the GIL."""
        if not self.has_answered:  # Too young to have the handler.
            return []
        start = os.fstat(self._status).st_size
        self._child.signal(STACK_SIGNAL)
        text = ""
        for _ in range(50):
            time.sleep(0.01)
            text = os.pread(self._status, 16 * mmap.PAGESIZE, start).decode(errors="replace")
            if text.endswith(("in <module>\n", "in _bootstrap\n", "...\n")):
                break
        frames = [FrameSummary(file, int(line), name) for file, line, name in _FRAME.findall(text)]
        return frames[::-1]

    def kill(self) -> None:
        if not self.has_ended:
            self._child.kill()

    def dismiss(self) -> None:
        """Have it exit once it has answered, so that it leaves no lock held or line unwritten."""
        if not self.has_ended:
            with contextlib.suppress(OSError):
                self._link.stop_sending()

    def await_exit(self, deadline: float) -> None:
        """Kill it if it is still there by then."""
        if not self.has_ended and not self._child.exits_within(deadline - time.monotonic()):
            self.kill()


def _kill_on_close(lifeline: io.FileIO, group: int) -> None:
    """Have the kernel signal a process group when the other end of this pipe closes.

    SIGKILL ends even a worker that is stopped. Systems other than Linux can send only SIGIO. The
    parent sets it up because a worker may be stopped before it has run a line.
    """
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -group)
    if hasattr(fcntl, "F_SETSIG"):
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def _end(parent: int, child: Child, lifeline: io.FileIO, link: Link, status: int) -> None:
    if os.getpid() != parent:
        return
    child.kill()
    child.exits_within(1)
    lifeline.close()
    link.close()
    os.close(status)


def _fate(code: int | None) -> str:
    if code is None:
        return "was lost"
    if code >= 0:
        return f"exited with code {code}"
    name = next((each.name for each in signal.Signals if each == -code), f"signal {-code}")
    hint = ", as happens when memory runs out" if code == -signal.SIGKILL else ""
    return f"was killed by {name}{hint}"
