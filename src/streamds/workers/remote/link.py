"""Messages between a worker process and its parent. Large arrays go through shared memory."""

import errno
import io
import mmap
import os
import pickle
import select
import socket as sockets
import tempfile
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from streamds.workers.remote.pickling import dumps

_SHARE_FROM_BYTES = 16 * 1024
_ALIGNMENT = 64
_LENGTH_BYTES = 8

Wait: TypeAlias = Callable[[int], object]
"""Called with ``POLLIN`` or ``POLLOUT`` when a non-blocking socket is not ready. It may raise."""


class Parcel(NamedTuple):
    """A message with file descriptors. The receiver gets copies of them, which it must close."""

    content: Any
    descriptors: list[Any]


def nameless_file() -> int:
    """Memory that can be shared by descriptor. With no name, not even a kill can leave it over."""
    if hasattr(os, "memfd_create"):
        return os.memfd_create("streamds")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


def reserve(descriptor: int, size: int) -> None:
    """Take the pages now. A shortage found only on writing would be a SIGBUS."""
    if hasattr(os, "posix_fallocate"):
        os.posix_fallocate(descriptor, 0, size)
    else:
        os.ftruncate(descriptor, size)


class Link:
    """The two ends take turns, so one slot of memory serves both directions.

    Args:
        on_shortage: Given at the one end that may enlarge the slot. It is told the bytes wanted
            and the error, if that fails.
    """

    def __init__(
        self, socket: int, slot: int, on_shortage: Callable[[int, OSError], None] | None = None
    ) -> None:
        self.socket = socket
        self.slot = slot
        self._on_shortage = on_shortage
        self._memory = np.empty(0, np.uint8)

    def send(self, message: Any, wait: Wait) -> None:
        if isinstance(message, Parcel):
            self._write(pickle.dumps((0, len(message.descriptors), None, b"")), wait)
            for descriptor in message.descriptors:
                self._with_socket(
                    sockets.send_fds, [b"d"], [descriptor], event=select.POLLOUT, wait=wait
                )
            message = message.content
        if isinstance(message, bytes):  # It may be huge, and pickling would copy it twice.
            self._write(pickle.dumps((0, 0, [], b"")), wait)
            self._write(message, wait)
            return
        spans: list[tuple[int, int]] = []
        used = wanted = 0

        def stays_in_pipe(buffer: pickle.PickleBuffer) -> bool:
            nonlocal used, wanted
            data = np.frombuffer(buffer.raw(), np.uint8)
            if len(data) < _SHARE_FROM_BYTES:
                return True
            padded = len(data) + -len(data) % _ALIGNMENT
            wanted += padded
            if used + padded > len(self._memory):
                return True
            self._memory[used : used + len(data)] = data
            spans.append((used, used + len(data)))
            used += padded
            return False

        pickled = dumps(message, stays_in_pipe)
        self._make_room(wanted)
        self._write(pickle.dumps((len(self._memory), wanted, spans, pickled)), wait)

    def receive(self, wait: Wait) -> Any:
        """Its large arrays are views of the slot, which hold only until the next `send`."""
        size, wanted, spans, pickled = pickle.loads(self._read(wait))
        if spans is None:
            descriptors = [self._receive_descriptor(wait) for _ in range(wanted)]
            return Parcel(self.receive(wait), descriptors)
        if not pickled:
            return self._read(wait)
        if size > len(self._memory):
            self._map(size)
        self._make_room(wanted)
        return pickle.loads(pickled, buffers=[self._memory[a:b].data for a, b in spans])

    def is_ready(self, event: int, seconds: float | None = None) -> bool:
        """Wait for up to `seconds`. With no limit it is a `Wait`."""
        poller = select.poll()
        poller.register(self.socket, event)
        return bool(poller.poll(None if seconds is None else 1000 * seconds))

    def close(self) -> None:
        os.close(self.socket)
        self.socket = -1  # Its number may go to another file.
        self._memory = np.empty(0, np.uint8)
        os.close(self.slot)

    def stop_sending(self) -> None:
        """The other end reads an end of file, whoever else has this one open."""
        self._with_socket(sockets.socket.shutdown, sockets.SHUT_WR, event=0, wait=id)

    def _receive_descriptor(self, wait: Wait) -> int:
        mark, descriptors, *_ = self._with_socket(
            sockets.recv_fds, 1, 1, event=select.POLLIN, wait=wait
        )
        if not descriptors:
            raise OSError(errno.EMFILE, "too many files are open") if mark else EOFError
        os.set_inheritable(descriptors[0], False)
        return descriptors[0]

    def _with_socket(
        self, call: Callable[..., Any], *arguments: Any, event: int, wait: Wait
    ) -> Any:
        while True:
            # With a default timeout set, making this object would change how the socket blocks.
            was_blocking = os.get_blocking(self.socket)
            borrowed = sockets.socket(fileno=self.socket)
            try:
                borrowed.setblocking(was_blocking)
                return call(borrowed, *arguments)
            except BlockingIOError:
                wait(event)
            finally:
                borrowed.detach()

    def _write(self, data: bytes, wait: Wait) -> None:
        length = len(data).to_bytes(_LENGTH_BYTES)
        for part in [length + data] if len(data) < _SHARE_FROM_BYTES else [length, data]:
            rest = memoryview(part)
            while rest:
                try:
                    rest = rest[os.write(self.socket, rest) :]
                except BlockingIOError:
                    wait(select.POLLOUT)

    def _read(self, wait: Wait) -> bytes:
        return self._read_exactly(int.from_bytes(self._read_exactly(_LENGTH_BYTES, wait)), wait)

    def _read_exactly(self, size: int, wait: Wait) -> bytes:
        data = io.BytesIO()
        while data.tell() < size:
            try:
                if not data.write(os.read(self.socket, size - data.tell())):
                    raise EOFError
            except BlockingIOError:
                wait(select.POLLIN)
        return data.getvalue()

    def _make_room(self, wanted: int) -> None:
        """For the next message of that size."""
        if wanted <= len(self._memory) or self._on_shortage is None:
            return
        size = wanted + wanted // 4
        try:
            reserve(self.slot, size)
            self._map(size)
        except OSError as error:
            report, self._on_shortage = self._on_shortage, None
            report(size, error)

    def _map(self, size: int) -> None:
        self._memory = np.frombuffer(mmap.mmap(self.slot, size), np.uint8)
