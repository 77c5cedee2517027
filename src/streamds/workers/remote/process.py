"""One worker process, as its parent sees it.

It is a fresh interpreter: forking would copy locks that other threads hold, and multiprocessing's
spawn would run the user's script again.
"""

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
import subprocess
import sys
import time
import weakref
from collections.abc import Callable
from traceback import FrameSummary
from typing import Any

from streamds.core.stacks import Stack, stuck_at
from streamds.workers.remote.child import ROW_BYTES, STACK_SIGNAL
from streamds.workers.remote.jobs import Job
from streamds.workers.remote.link import Link, nameless_file
from streamds.workers.remote.runner import WorkerDied
from streamds.workers.timeouts import timed_out

_BOOT = """import sys
*descriptors, paths = map(int, sys.argv[1:6])
sys.path[:], sys.argv[:] = sys.argv[6 : 6 + paths], sys.argv[6 + paths :]
from streamds.workers.remote.child import serve
serve(*descriptors)"""
_FRAME = re.compile(r'^  File "(.*)", line (\d+) in (.*)$', re.MULTILINE)
_POLL_SECONDS = 0.1

_lifelines: weakref.WeakSet[io.FileIO] = weakref.WeakSet()


def surroundings() -> object:
    return os.getcwd(), dict(os.environ), list(sys.path), list(sys.argv)


class WorkerProcess:
    """Used by one thread at a time, though any may `kill` it or ask for its `stack`.

    Attributes:
        digest: That of the steps which it has.
        inherited: What it took over from this process when it started.
    """

    def __init__(self, on_shortage: Callable[[int, OSError], None] | None) -> None:
        self.digest: bytes | None = None
        self.inherited = surroundings()
        with contextlib.ExitStack() as on_failure:
            ours, theirs = map(on_failure.enter_context, socket.socketpair())
            slot = nameless_file()
            on_failure.callback(os.close, slot)
            self._status = status = nameless_file()
            on_failure.callback(os.close, status)
            os.write(status, bytes(ROW_BYTES))
            held, holding = os.pipe()
            their_lifeline = on_failure.enter_context(io.FileIO(held))
            _lifelines.add(lifeline := on_failure.enter_context(io.FileIO(holding, "w")))
            passed = theirs.fileno(), slot, status
            flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
            arguments = map(str, (os.getpid(), *passed, len(sys.path), *sys.path, *sys.argv))
            self._process = subprocess.Popen(
                [sys.executable, "-P", *flags, "-c", _BOOT, *arguments],
                stdin=their_lifeline,
                pass_fds=passed,
                # Or each worker would have its own order for a set of strings.
                env={"PYTHONHASHSEED": "0", **os.environ},
                start_new_session=True,  # Ctrl-C is for the parent alone.
            )
            _kill_on_close(their_lifeline, self._process.pid)
            on_failure.pop_all()
        their_lifeline.close()
        theirs.close()
        ours.setblocking(False)
        self._link = Link(ours.detach(), slot, on_shortage)
        self.end = weakref.finalize(
            self, _end, os.getpid(), self._process, lifeline, self._link, status
        )

    @property
    def has_ended(self) -> bool:
        return not self.end.alive

    @property
    def is_running(self) -> bool:
        """Neither dead nor stopped by a signal. Python 3.12 on macOS cannot see a stop."""
        if not hasattr(os, "waitid"):
            return self._process.poll() is None
        changes = os.WEXITED | os.WSTOPPED | os.WNOHANG | os.WNOWAIT
        try:
            return os.waitid(os.P_PID, self._process.pid, changes) is None
        except ChildProcessError:
            return False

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
                return self._link.receive(wait)
        except (EOFError, OSError):
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(1)  # For its own exit code, before it is given ours.
            self.end()
            raise WorkerDied(f"its worker process {_fate(self._process.returncode)}") from None
        where = stuck_at(self.stack())
        self.end()
        raise timed_out(limit, where)

    def _wait(self, event: int, most_stopped: float, most_running: float = math.inf) -> bool:
        """Until the link is ready. False if the worker has run for too long, not counting stops."""
        ran, checked, stopped_since = 0.0, time.monotonic(), math.inf
        while not self._link.is_ready(event, min(most_stopped, _POLL_SECONDS)):
            now, is_running = time.monotonic(), self.is_running
            if self._process.poll() is not None:  # Its children may be keeping the socket open.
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
        if self.digest is None:  # Too young to have the handler.
            return []
        start = os.fstat(self._status).st_size
        self._process.send_signal(STACK_SIGNAL)
        text = ""
        for _ in range(50):
            time.sleep(0.01)
            text = os.pread(self._status, 16 * mmap.PAGESIZE, start).decode(errors="replace")
            if text.endswith(("in <module>\n", "...\n")):
                break
        frames = [FrameSummary(file, int(line), name) for file, line, name in _FRAME.findall(text)]
        return frames[::-1]

    def kill(self) -> None:
        if not self.has_ended:
            _kill(self._process)


def _kill_on_close(lifeline: io.FileIO, group: int) -> None:
    """Have the kernel signal a process group when the other end of this pipe closes.

    SIGKILL ends even a worker that is stopped. Systems other than Linux can send only SIGIO. The
    parent sets it up because a worker may be stopped before it has run a line.
    """
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -group)
    if hasattr(fcntl, "F_SETSIG"):
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def _drop_lifelines() -> None:
    """Or a fork of ours that outlives us would keep our workers alive."""
    for lifeline in _lifelines:
        lifeline.close()


os.register_at_fork(after_in_child=_drop_lifelines)


def _kill(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)  # With whatever it has started.


def _end(
    parent: int, process: subprocess.Popen[bytes], lifeline: io.FileIO, link: Link, status: int
) -> None:
    if os.getpid() != parent:
        return
    _kill(process)
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(1)
    lifeline.close()
    link.close()
    os.close(status)


def _fate(code: int | None) -> str:
    if code is None or code >= 0:
        return f"exited with code {code}"
    name = next((each.name for each in signal.Signals if each == -code), f"signal {-code}")
    hint = ", as happens when memory runs out" if code == -signal.SIGKILL else ""
    return f"was killed by {name}{hint}"
