"""Devices that give torch tensors."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamds.core import checks
from streamds.core.cells import Array
from streamds.core.errors import InputError, describe
from streamds.core.lazy import extra
from streamds.devices.base import Device
from streamds.devices.casting import Caster
from streamds.devices.lookup import LEVELS, ComputingDevice, Lookup
from streamds.devices.numbers import tensor_of

# torch has these unsigned types, but its losses, embeddings and indexing reject them.
_SIGNED = {"u2": "i8", "u4": "i8", "u8": "i8"}


def torch_device(given: Any, allowed: str) -> Device:
    torch = extra("torch", "torch", f"device={given!r}")
    try:
        device = torch.device(given)
    except RuntimeError:
        raise checks.wrong_value("device", allowed, given) from None
    return CudaDevice(torch, device) if device.type == "cuda" else TorchDevice(torch, device)


class TorchDevice(ComputingDevice):
    """A blocking ``.to``, which on the CPU shares the array's memory."""

    def __init__(self, torch: Any, device: Any) -> None:
        self._torch = torch
        try:  # This also settles which device a name without an index means.
            self._device = torch.empty(0, device=device).device
        except Exception as error:
            reason = describe(error).partition("\n")[0]
            raise InputError(f"torch cannot use the device '{device}': {reason}") from error
        self._caster = _caster_for(device)

    def put(self, array: Array) -> Any:
        array = self._caster.cast(array)
        # An axis of length 1 may have any stride and still count as contiguous.
        odd_strides = any(stride < 0 or stride % array.itemsize for stride in array.strides)
        if odd_strides or not array.flags.carray:  # Contiguous, aligned and writeable.
            array = array.copy()
        return tensor_of(self._torch, array).to(self._device)

    def put_tensor(self, tensor: Any) -> Any:
        return tensor.to(self._device)

    def look_up(self, lookup: Lookup) -> Any:
        return _looked_up(self._torch, lookup, self.put(lookup.table), self.put(lookup.pixels))

    def __str__(self) -> str:
        return f"torch's {self._device}"


class CudaDevice(ComputingDevice):
    """Copies through pinned buffers on a side stream, beside the consumer's kernels."""

    def __init__(self, torch: Any, device: Any) -> None:
        if not torch.cuda.is_available():
            built = torch.backends.cuda.is_built()
            reason = "torch finds no usable GPU" if built else "this build of torch has no CUDA"
            raise InputError(f"the device '{device}' is not available: {reason}")
        index = torch.cuda.current_device() if device.index is None else device.index
        if index >= (count := torch.cuda.device_count()):
            raise InputError(f"the device '{device}' is not available: torch finds {count} GPU(s)")
        self._torch = torch
        self._device = torch.device("cuda", index)
        self._caster = _caster_for(self._device)
        self._stream = _side_stream(torch, self._device)
        self._buffers: dict[int, Array] = {}  # For a row's first array, its second, and so on.
        self._buffers_in_use = 0
        self._is_copying = False

    def put(self, array: Array) -> Any:
        array = self._caster.cast(array)
        # A new thread is on GPU 0, where pinning or leaving a stream would create a context.
        self._torch.cuda.set_device(self._device)
        staged = self._buffer(array.nbytes).view(array.dtype).reshape(array.shape)
        np.copyto(staged, array)
        return self._copy(tensor_of(self._torch, staged))

    def put_tensor(self, tensor: Any) -> Any:
        torch = self._torch
        if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
            raise InputError(
                "a sparse, nested or quantized tensor cannot be registered with a CUDA stream; "
                "make it dense, or hold it in an object of your own and move it in your loop"
            )
        torch.cuda.set_device(self._device)
        if tensor.is_cuda:  # The kernels that make it may still be running.
            self._stream.wait_stream(torch.cuda.default_stream(tensor.device))
        elif type(tensor) is torch.Tensor and tensor.is_contiguous():
            # Any other is left for the driver to stage, since pinning may drop a subclass, and
            # fails on overlapping elements. torch reuses this memory only once it has been copied.
            tensor = tensor.pin_memory()
        return self._copy(tensor)

    def look_up(self, lookup: Lookup) -> Any:
        table, pixels = self.put(lookup.table), self.put(lookup.pixels)
        # Behind the copies, and before the event that `wait` records.
        with self._torch.cuda.stream(self._stream):
            return _looked_up(self._torch, lookup, table, pixels)

    def _copy(self, tensor: Any) -> Any:
        self._is_copying = True
        with self._torch.cuda.stream(self._stream):
            return tensor.to(self._device, non_blocking=True)

    def wait(self, values: Sequence[Any]) -> None:
        """After this, the buffers are free and any stream may read the tensors."""
        if self._is_copying:
            copied = self._torch.cuda.Event(blocking=True)  # It sleeps where the default spins.
            copied.record(self._stream)
            copied.synchronize()
        self._buffers_in_use, self._is_copying = 0, False

    def hand_over(self, values: Sequence[Any]) -> None:
        # Otherwise a dropped tensor's memory could take a new row while kernels still read it.
        stream = self._torch.cuda.current_stream(self._device)
        for tensor in values:
            tensor.record_stream(stream)

    def __str__(self) -> str:
        return f"torch's {self._device}"

    def _buffer(self, nbytes: int) -> Array:
        slot = self._buffers_in_use
        if slot not in self._buffers or len(self._buffers[slot]) < nbytes:
            size = 1 << max(nbytes - 1, 0).bit_length()  # Pinning is slow, so it grows rarely.
            pinned = self._torch.empty(size, dtype=self._torch.uint8, device="cpu", pin_memory=True)
            self._buffers[slot] = pinned.numpy()
        self._buffers_in_use += 1
        return self._buffers[slot][:nbytes]


@functools.cache
def _side_stream(torch: Any, device: Any) -> Any:
    """One for all iterators, since torch keeps freed memory for the stream that made it.

    Pinned buffers need no such care: torch gives an ended iterator's to the next that asks.
    """
    return torch.cuda.Stream(device)


def _looked_up(torch: Any, lookup: Lookup, table: Any, pixels: Any) -> Any:
    # The transposing is done while the values are one byte each. Indexing would need int64.
    places = pixels.permute(lookup.order).contiguous().to(torch.int32)
    if lookup.channel_axis is not None:
        starts = torch.arange(0, lookup.table.size, LEVELS, dtype=torch.int32, device=pixels.device)
        places.add_(starts.view(lookup.channel_shape))
    return table.view(-1).index_select(0, places.view(-1)).view(lookup.shape)


def _caster_for(device: Any) -> Caster:
    replacements = _SIGNED | {"f8": "f4", "c16": "c8"} if device.type == "mps" else _SIGNED
    return Caster(replacements, f"torch's {device}", "cast the column in a map")
