"""As much of torch as the CUDA device uses, with everything that CUDA may delay being delayed.

A stream runs its work only when something waits for it, or before memory that it uses is reused.
As in torch's allocator, a dropped tensor's memory goes straight back to the stream that made it,
and only ``record_stream`` tells of other streams that use it.
"""

import contextlib
import threading
import weakref
from collections import deque
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np


class Place(NamedTuple):
    type: str
    index: int | None

    def __str__(self):
        return self.type if self.index is None else f"{self.type}:{self.index}"


class FakeDevice(Place):
    def __new__(cls, given, index=None):
        kind, _, number = str(given).partition(":")
        return super().__new__(cls, kind, int(number) if number else index)


class Stream:
    def __init__(self, device):
        self.device = device
        self.free = deque()
        self._work = deque()
        self._lock = threading.RLock()

    def enqueue(self, work):
        self._work.append(work)

    def wait_stream(self, other):
        self.enqueue(other.run_until)

    def run_until(self, last=None):
        with self._lock:
            while self._work and (last is None or last in self._work):
                self._work.popleft()()


class Event:
    def __init__(self, blocking=False):
        self._mark = lambda: None

    def record(self, stream):
        self._stream = stream
        stream.enqueue(self._mark)

    def synchronize(self):
        self._stream.run_until(self._mark)


class HostTensor:
    layout = "strided"
    is_cuda = is_nested = is_quantized = False

    def __init__(self, torch, array):
        self._torch, self._array = torch, array

    def is_contiguous(self):
        return True

    def pin_memory(self):
        self._torch.gpus_touched.add(self._torch.cuda.current_device())
        self._torch.pinned.append(self._array.copy())
        return HostTensor(self._torch, self._torch.pinned[-1])

    def to(self, device, non_blocking):
        assert non_blocking
        stream = self._torch.cuda.current_stream(device)
        assert stream not in self._torch.default_streams
        tensor = GpuTensor(stream, self._array, self._torch)
        self._torch.bytes_sent += self._array.nbytes
        memory = tensor.memory
        stream.enqueue(lambda: np.copyto(memory, self._array))
        return tensor


class GpuTensor(HostTensor):
    is_cuda = True

    def __init__(self, stream, like, torch=None):
        self.device, self._users, self._torch = stream.device, set(), torch
        self.memory = np.zeros_like(like)
        if stream.free:
            memory, users = stream.free.popleft()
            if (memory.shape, memory.dtype) == (like.shape, like.dtype):
                self.memory = memory
                for user in users:
                    user.run_until()
        weakref.finalize(self, stream.free.append, (self.memory, self._users))

    def to(self, target, non_blocking=False):
        if isinstance(target, type):
            return self._kernel(lambda x: x.astype(target))
        assert target == self.device
        return self

    def permute(self, order):
        return self._kernel(lambda x: x.transpose(order))

    def contiguous(self):
        return self._kernel(np.copy)

    def view(self, shape):
        return self._kernel(lambda x: x.reshape(shape))

    def index_select(self, axis, places):
        return self._kernel(lambda x, places: x.take(places, axis, mode="clip"), places)

    def add_(self, other):
        mine, added = self.memory, other.memory
        self._torch.cuda.current_stream(self.device).enqueue(lambda: np.add(mine, added, out=mine))

    def _kernel(self, function, *others):
        return self._torch.launch(self.device, function, *(t.memory for t in (self, *others)))

    def record_stream(self, stream):
        self._users.add(stream)


class FakeTorch:
    device = FakeDevice
    uint8, int32 = np.uint8, np.int32
    strided = "strided"
    Tensor = HostTensor

    def __init__(self, gpus=2):
        self.pinned = []
        self.bytes_sent = 0
        self.gpus_touched = set()
        self.default_streams = [Stream(FakeDevice("cuda", index)) for index in range(gpus)]
        self._thread = threading.local()
        self.backends = SimpleNamespace(cuda=SimpleNamespace(is_built=lambda: True))
        self.cuda = SimpleNamespace(
            Stream=Stream,
            Event=Event,
            is_available=lambda: gpus > 0,
            device_count=lambda: gpus,
            current_device=lambda: vars(self._thread).get("gpu", 0),
            set_device=lambda device: setattr(self._thread, "gpu", device.index),
            current_stream=self._current_stream,
            default_stream=lambda device: self.default_streams[device.index],
            stream=self._on_stream,
        )

    def empty(self, size, *, dtype, device, pin_memory):
        assert (device, pin_memory) == ("cpu", True)
        self.gpus_touched.add(self.cuda.current_device())
        self.pinned.append(memory := np.empty(size, dtype))
        return SimpleNamespace(numpy=lambda: memory)

    def arange(self, *bounds, dtype, device):
        return self.launch(device, lambda: np.arange(*bounds, dtype=dtype))

    def launch(self, device, function, *memories):
        """A kernel on the current stream. It reads its inputs only when it runs."""
        stream = self.cuda.current_stream(device)
        tensor = GpuTensor(stream, np.array(function(*memories), order="C"), self)
        memory = tensor.memory
        stream.enqueue(lambda: np.copyto(memory, function(*memories)))
        return tensor

    def from_numpy(self, array):
        assert not array.size or any(np.may_share_memory(array, p) for p in self.pinned)
        return HostTensor(self, array)

    def _current_stream(self, device):
        return vars(self._thread).get(str(device), self.default_streams[device.index])

    @contextlib.contextmanager
    def _on_stream(self, stream):
        self.gpus_touched.add(self.cuda.current_device())
        before = self._current_stream(stream.device)
        setattr(self._thread, str(stream.device), stream)
        yield
        setattr(self._thread, str(stream.device), before)
