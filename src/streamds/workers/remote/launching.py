"""The ways to start a worker process. Each is given its end of a socket, and runs `serve`."""

import contextlib
import functools
import gc
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import threading
import time
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from multiprocessing import reduction
from multiprocessing.connection import Connection
from typing import Any, TypeAlias

import psutil

from streamds.core.errors import InputError
from streamds.workers.remote import pickling
from streamds.workers.remote.child import Server, serve
from streamds.workers.remote.seeding import users_modules

_BOOT = """import sys
parent, descriptor, paths = map(int, sys.argv[1:4])
sys.path[:], sys.argv[:] = sys.argv[4 : 4 + paths], sys.argv[4 + paths :]
from streamds.workers.remote.child import StepServer, serve
serve(parent, descriptor, StepServer)"""
_ANSWER_SECONDS = 30
_POLL_SECONDS = 0.002
_HALTED = (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)
_GONE = (psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD)

closed_in_forks: weakref.WeakSet[Any] = weakref.WeakSet()
"""Our ends of the pipes whose closing ends a process. A fork must not keep that alive."""


def _close_inherited() -> None:
    for each in list(closed_in_forks):
        each.close()


os.register_at_fork(after_in_child=_close_inherited)


class Child(ABC):
    """A process that leads a session of its own, so that Ctrl-C is for the parent alone."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self._process: psutil.Process | None = None
        with contextlib.suppress(psutil.Error):
            self._process = psutil.Process(pid)

    @abstractmethod
    def exit_code(self) -> int | None:
        """Once it has exited, and if that can be told."""

    @property
    def is_running(self) -> bool:
        """Neither dead nor stopped by a signal."""
        return self._status() not in _HALTED + _GONE

    def exits_within(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not (has_exited := self._has_exited()) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        return has_exited

    def signal(self, number: int) -> None:
        with contextlib.suppress(psutil.Error):
            if self._process is not None:
                self._process.send_signal(number)

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)  # With whatever it has started.
        self.signal(signal.SIGKILL)  # It may have yet to start its session.

    def _has_exited(self) -> bool:
        return self._status() in _GONE

    def _status(self) -> str:
        try:
            return psutil.STATUS_DEAD if self._process is None else self._process.status()
        except psutil.Error:
            return psutil.STATUS_DEAD


Launch: TypeAlias = Callable[[socket.socket], Child]


class _Own(Child):
    """One that this process started itself, and so can wait for."""

    def __init__(self, pid: int, poll: Callable[[], int | None]) -> None:
        super().__init__(pid)
        self._poll = poll

    def exit_code(self) -> int | None:
        return self._poll()

    def _has_exited(self) -> bool:
        return self._poll() is not None


def fresh_interpreter(theirs: socket.socket) -> Child:
    """A fork would copy held locks, and multiprocessing's spawn would run the script again."""
    if getattr(sys, "frozen", False):
        raise InputError(
            "a frozen application, such as one from PyInstaller, has no interpreter to start "
            'workers with; call config.set_multiprocessing_start_method("fork") first'
        )
    flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
    arguments = map(str, (os.getpid(), theirs.fileno(), len(sys.path), *sys.path, *sys.argv))
    process = subprocess.Popen(
        [sys.executable, "-P", *flags, "-c", _BOOT, *arguments],
        stdin=subprocess.DEVNULL,
        pass_fds=[theirs.fileno()],
        # Or each worker would have its own order for a set of strings.
        env={"PYTHONHASHSEED": "0", **os.environ},
        start_new_session=True,
    )
    return _Own(process.pid, process.poll)


def spawned(context: Any, make_server: Callable[[], Server], theirs: socket.socket) -> Child:
    """By a context of multiprocessing that does not fork, and so pickles `make_server`."""
    arguments = os.getpid(), theirs, make_server
    process = context.Process(target=_serve_in_session, args=arguments, daemon=True)
    process.start()
    return _Own(process.pid, lambda: process.exitcode)


def _serve_in_session(parent: int, theirs: socket.socket, make: Callable[[], Server]) -> None:
    os.setsid()
    serve(parent, theirs.detach(), make)


def _fork(target: Callable[..., None], *arguments: Any) -> Child:
    def begin() -> None:
        signal.set_wakeup_fd(-1)  # The script's handlers and its event loop are not for us.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        gc.freeze()  # A collection would write to every object's page, and so copy it.
        pickling.note_fork()
        multiprocessing.current_process().daemon = False  # Or it could have no children.
        target(*arguments)

    users_modules()
    process = multiprocessing.get_context("fork").Process(target=begin, daemon=True)
    process.start()
    return _Own(process.pid or 0, lambda: process.exitcode)


class Template:
    """A fork of this process, with one thread, that workers and their replacements are forked from.

    Make it before the run's threads start. A later fork could copy a lock that one of them holds.

    Args:
        make_server: Is called in each worker, with the arguments that `launch` was given.
    """

    def __init__(self, make_server: Callable[..., Server]) -> None:
        self._connection, theirs = multiprocessing.Pipe()
        closed_in_forks.add(self._connection)
        self._lock = threading.Lock()
        with theirs:
            child = _fork(_serve_template, theirs, os.getpid(), make_server)
        self.end = weakref.finalize(self, _end_template, os.getpid(), self._connection, child)

    def launch(self, theirs: socket.socket, *arguments: Any) -> Child:
        if (pid := self.ask(arguments, theirs)) is None:
            raise OSError("the process that workers are forked from has ended")
        if isinstance(pid, OSError):
            raise pid
        return _Forked(pid, self)

    def ask(self, question: Any, theirs: socket.socket | None = None) -> Any:
        """Its answer, or None if it gives none."""
        with self._lock, contextlib.suppress(EOFError, OSError, TypeError):
            self._connection.send(question)
            if theirs is not None:
                reduction.send_handle(self._connection, theirs.fileno(), 0)
            if self._connection.poll(_ANSWER_SECONDS):
                return self._connection.recv()
            self._connection.close()  # A late answer would be taken for the next question's.
        return None


class _Forked(Child):
    def __init__(self, pid: int, template: Template) -> None:
        super().__init__(pid)
        self._template = weakref.ref(template)

    def exit_code(self) -> int | None:
        template = self._template()
        return None if template is None else template.ask(self.pid)


def _serve_template(connection: Connection, parent: int, make: Callable[..., Server]) -> None:
    """Answer a tuple of arguments with a new worker's id, and such an id with its exit code."""
    os.setsid()
    closed_in_forks.add(connection)
    context, workers = multiprocessing.get_context("fork"), dict[Any, Any]()
    with contextlib.suppress(EOFError, OSError):
        while True:
            if isinstance(question := connection.recv(), int):
                workers[question].join(1)
                connection.send(workers.pop(question).exitcode)
                continue
            with socket.socket(fileno=reduction.recv_handle(connection)) as theirs:
                arguments = parent, theirs, functools.partial(make, *question)
                worker = context.Process(target=_serve_in_session, args=arguments)
                try:
                    worker.start()
                except OSError as error:
                    connection.send(error)
                    continue
            workers[worker.pid] = worker
            connection.send(worker.pid)
    for worker in workers.values():
        worker.kill()
        worker.join()
    os._exit(0)


def _end_template(parent: int, connection: Connection, template: Child) -> None:
    if os.getpid() == parent:
        connection.close()
        if not template.exits_within(1):
            template.kill()
            template.exits_within(1)
