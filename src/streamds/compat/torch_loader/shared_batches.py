"""A worker's batches in shared memory, which the consumer uses with no copy and then gives back.

torch makes new shared memory for each tensor, whose pages the kernel must then clear and map.
"""

import contextlib
import mmap
import os
import pickle
import sys
import threading
import weakref
from collections import deque
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data._utils import collate

from streamds.core.cells import Array
from streamds.workers.remote.link import Parcel, nameless_file
from streamds.workers.remote.pickling import dumps

_SHARE_FROM_BYTES = 64 * 1024
_LEAST_SEGMENT_BYTES = 32 * 2**20  # Only the pages that are used take memory.
# Each takes a file descriptor in the consumer, who may keep every batch. The rest are copied.
_MOST_SEGMENTS = 16
_ALIGNMENT = 64
_POPULATE_FOR_WRITING = 23  # Linux's MADV_POPULATE_WRITE, which the mmap module does not name.


class Packed(NamedTuple):
    """A pickle, and the segment, start and end of each of its buffers.

    Attributes:
        new: The segments whose descriptors come with it.
    """

    pickled: bytes
    spans: list[tuple[int, int, int]]
    new: list[int]


@dataclass
class _Segment:
    memory: mmap.mmap
    descriptor: int | None  # Until the consumer has been sent it.
    whole: "weakref.ref[Array] | None" = None  # The base of the arrays in it.
    reserved: int = 0
    loans: int = 0

    @property
    def is_free(self) -> bool:
        return not self.loans and (self.whole is None or self.whole() is None)


class Arena:
    """The worker's side. Each batch takes a segment that is free, and fills it from the start."""

    def __init__(self) -> None:
        self._segments: dict[int, _Segment] = {}
        self._open: tuple[_Segment, Array] | None = None
        self._used = 0
        self._sent: list[int] = []
        self._owner = os.getpid(), threading.get_ident()

    def take_over_collating(self) -> None:
        """Have torch's ``default_collate`` stack tensors here, whoever calls it in this process."""
        theirs = collate.default_collate_fn_map[torch.Tensor]

        def stacked(batch: Any, *, collate_fn_map: Any = None) -> Any:
            first = batch[0]
            if first.is_nested or first.layout != torch.strided or not first.is_cpu:
                return theirs(batch, collate_fn_map=collate_fn_map)
            shape = len(batch), *first.shape
            memory = self.allocate(len(batch) * first.numel() * first.element_size())
            if memory is None or type(first) is not torch.Tensor or first.is_quantized:
                out = first.new_empty(shape)
            else:
                out = torch.from_numpy(memory).view(first.dtype).view(shape)
            return torch.stack(batch, 0, out=out)

        if theirs is collate.collate_tensor_fn:
            collate.default_collate_fn_map[torch.Tensor] = stacked

    def allocate(self, size: int) -> Array | None:
        """None if it is too small to be worth sharing, or there is no room."""
        # The dataset's own threads and forks collate too, and would be given the same bytes.
        if size < _SHARE_FROM_BYTES or self._owner != (os.getpid(), threading.get_ident()):
            return None
        try:
            if self._open is None or self._used + size > len(self._open[1]):
                self._open, self._used = self._free_segment(size), 0
            if self._open is None:
                return None
            (segment, whole), start = self._open, self._used
            self._used += size + -size % _ALIGNMENT
            segment.reserved = _populate(segment, start + size)
        except OSError:
            return None
        return whole[start : start + size]

    def pack(self, value: Any) -> Parcel:
        spans: list[tuple[int, int, int]] = []

        def stays_inside(buffer: pickle.PickleBuffer) -> bool:
            data = np.frombuffer(buffer.raw(), np.uint8)
            if (span := self._span_of(data)) is None and (
                copy := self.allocate(len(data))
            ) is not None:
                copy[:] = data
                held.append(copy)
                span = self._span_of(copy)
            spans.extend([span] if span else [])
            return span is None

        held: list[Array] = []
        try:
            pickled = dumps(value, stays_inside)
        finally:
            self._open = None
        used = {number: self._segments[number] for number, _, _ in spans}
        new = {number: each.descriptor for number, each in used.items() if each.descriptor}
        for segment in used.values():
            segment.loans, segment.descriptor = segment.loans + 1, None
        self._sent = list(new.values())
        return Parcel(Packed(pickled, spans, list(new)), self._sent)

    def take_back(self, numbers: list[int]) -> None:
        for number in numbers:
            self._segments[number].loans -= 1
        while self._sent:
            os.close(self._sent.pop())

    def _span_of(self, data: Array) -> tuple[int, int, int] | None:
        for number, segment in self._segments.items() if len(data) >= _SHARE_FROM_BYTES else ():
            if segment.whole is not None and (whole := segment.whole()) is not None:
                start = data.ctypes.data - whole.ctypes.data
                if 0 <= start <= len(whole) - len(data):
                    return number, start, start + len(data)
        return None

    def _free_segment(self, size: int) -> tuple[_Segment, Array] | None:
        free = [number for number, each in self._segments.items() if each.is_free]
        number = next((each for each in free if len(self._segments[each].memory) >= size), None)
        if number is None:
            if (number := free[0] if free else len(self._segments)) == _MOST_SEGMENTS:
                return None
            self._replace(number, max(size + size // 2, _LEAST_SEGMENT_BYTES))
        segment = self._segments[number]
        whole = np.frombuffer(segment.memory, np.uint8)
        segment.whole = weakref.ref(whole)
        return segment, whole

    def _replace(self, number: int, size: int) -> None:
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(os.close, descriptor := nameless_file())
            os.ftruncate(descriptor, size)
            old, new = self._segments.get(number), _Segment(mmap.mmap(descriptor, size), descriptor)
            on_failure.pop_all()
        self._segments[number] = new
        if old is not None and old.descriptor is not None:
            os.close(old.descriptor)


def _populate(segment: _Segment, end: int) -> int:
    """One call takes a fraction of the time of a fault on each page."""
    if end > segment.reserved and sys.platform == "linux":
        start = segment.reserved - segment.reserved % mmap.PAGESIZE
        with contextlib.suppress(OSError):  # Older kernels lack it.
            segment.memory.madvise(_POPULATE_FOR_WRITING, start, end - start)
    return max(end, segment.reserved)


class BatchReader:
    """The consumer's side, for one worker."""

    def __init__(self) -> None:
        self._segments: dict[int, mmap.mmap] = {}
        self._returned: deque[int] = deque()

    def unpack(self, parcel: Parcel) -> Any:
        pickled, spans, new = parcel.content
        for number, descriptor in zip(new, parcel.descriptors, strict=True):
            with open(descriptor, "r+b") as file:
                self._segments[number] = mmap.mmap(file.fileno(), 0)
        wholes = {number: np.frombuffer(self._segments[number], np.uint8) for number, _, _ in spans}
        for number, whole in wholes.items():
            weakref.finalize(whole, self._returned.append, number).atexit = False
        return pickle.loads(pickled, buffers=[wholes[n][start:end] for n, start, end in spans])

    def returned(self) -> list[int]:
        """The segments of which no array is left since the last call."""
        return [self._returned.popleft() for _ in range(len(self._returned))]
