"""The last op of an iterator with a device."""

import functools
import threading
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from streamds.core import checks
from streamds.core.cells import (
    NUMERIC_KINDS,
    AsIs,
    Boxed,
    Cell,
    DType,
    copy_cell,
    map_leaves,
    unboxed,
)
from streamds.core.chunk import Chunk
from streamds.core.columns import first_cell
from streamds.core.conversion import settled
from streamds.core.errors import InputError, PipelineError, describe
from streamds.core.failures import StepError, unwrap_step
from streamds.core.settings import Settings
from streamds.core.tensor import Tensor
from streamds.devices.base import Device
from streamds.devices.channel import Channel, Receipt
from streamds.devices.choosing import Host, name_of
from streamds.devices.lookup import ComputingDevice
from streamds.devices.nested import map_nested
from streamds.devices.numbers import array_of, is_array_of_numbers, is_torch_tensor
from streamds.devices.shapes import shape_of, type_of
from streamds.devices.torch_tensors import CudaDevice, TorchDevice
from streamds.graph.node import Chunks, Node
from streamds.graph.parts import RunState, WorkerSpec
from streamds.graph.row_maps import OneToOne
from streamds.operators.map import Map
from streamds.runtime.passes import Pass
from streamds.runtime.queues import Occupancy
from streamds.runtime.stage import Stage

if TYPE_CHECKING:
    from streamds.devices.offload import Offloaded

_ROW = "row"
_DEPTH = 2


class _SentRow(NamedTuple):
    cells: list[Cell]
    values: list[Any]  # Those on the device.
    nbytes: int
    receipt: Receipt


class _Plan(RunState):
    offloaded: Mapping[str, "Offloaded"] | None = None  # None until the first pass.


def checked_depth(depth: Any) -> int:
    return _DEPTH if depth is None else checks.integer("device_queue_depth", depth, 1)


class Transfer(Node):
    """Each chunk is one row, so that the queue's depth counts rows on the device.

    Unlike other nodes it belongs to one iterator, whose channel it holds.
    """

    name = "DeviceQueue"
    role = "transfer"

    def __init__(
        self, source: Node, device: Device, depth: int | None, do_copy: bool, channel: Channel
    ) -> None:
        super().__init__(source)
        self.device = device
        self.channel = channel
        self._depth = checked_depth(depth)
        self._do_copy = do_copy
        self._sent_at = 0.0  # An epoch's pass begins while the one before is still sending.
        # After load_state_dict, the replaced pipeline's thread may still be in the middle of a row.
        self._using_device = threading.Lock()

    def workers(self, settings: Settings) -> WorkerSpec:
        functions = [f"the transfer to {name_of(self.device)}"]
        return WorkerSpec(functions=functions, queue_depth=self._depth)

    def row_map(self) -> OneToOne:
        return OneToOne()

    def run_state(self) -> RunState:
        return _Plan()

    async def chunks(self, current: Pass) -> Chunks:
        stage = current.stage
        if stage.state.offloaded is None:
            stage.state.offloaded = self._offload(stage)
        asked, feeding = time.perf_counter(), _feeding(stage, 0)
        async for chunk in current.read():
            for index in range(len(chunk)):
                row, waited = (
                    chunk[index : index + 1],
                    time.perf_counter() - max(asked, self._sent_at),
                )
                with stage.counters.awaiting_room:
                    await self.channel.admit(stage)
                try:
                    sent = await current.call(self._send, row, stage, waited, feeding)
                except Exception as error:
                    cause, step = unwrap_step(error)
                    raise current.row_failure(cause, row, 0, step) from None
                self._sent_at = time.perf_counter()
                yield row.with_columns({_ROW: [sent]})
                asked, feeding = time.perf_counter(), _feeding(stage, len(chunk) - index - 1)

    def receive(self, chunk: Chunk) -> list[Cell]:
        """The cells of one of its chunks, for the consumer's thread."""
        sent: _SentRow = first_cell(chunk.columns[_ROW])
        self.channel.deliver(sent.receipt, functools.partial(self._hand_over, sent.values, chunk))
        return sent.cells

    def _offload(self, stage: Stage) -> Mapping[str, "Offloaded"]:
        maps = (node for node in self.walk() if isinstance(node, Map))
        if isinstance(self.device, Host) or not any(m.is_offloaded(stage.settings) for m in maps):
            return {}
        from streamds.devices.offload import offload_maps  # It imports streamds.vision.

        return offload_maps(stage.inputs[0], self.device)

    def _hand_over(self, values: list[Any], chunk: Chunk) -> None:
        try:
            self.device.hand_over(values)
        except Exception as error:  # An iterator has lost the row, so it must not carry on.
            message = f"{self.name} failed in hand_over on row {chunk.start}: {describe(error)}"
            raise PipelineError(message, self.name, chunk.start, chunk.origin(0).file) from error

    def _send(self, row: Chunk, stage: Stage, waited: float, feeding: Occupancy) -> _SentRow:
        began, names = time.perf_counter(), stage.columns
        on_host = [first_cell(row.columns[name]) for name in names]
        on_host = [map_leaves(settled, copy_cell(c) if self._do_copy else c) for c in on_host]
        sending = _Sending(self.device, stage.state.offloaded)
        with self._using_device:
            try:
                cells = list(map(sending.cell, names, on_host))
            finally:
                self.device.wait(sending.values)
        receipt = Receipt(
            sending.types, sending.shapes, waited, time.perf_counter() - began, feeding
        )
        return _SentRow(cells, sending.values, row.nbytes, receipt)


class _Sending:
    """The copies of one row.

    Attributes:
        values: What the device has given for them.
        types, shapes: Those of its columns on the host, had nothing been offloaded.
    """

    def __init__(self, device: Device, offloaded: Mapping[str, "Offloaded"]) -> None:
        self.values: list[Any] = []
        self.types: list[DType] = []
        self.shapes: list[list[int]] = []
        self._offloaded = offloaded
        self._device = device
        self._in_flight: list[Any] = []  # A device may read these without holding them.

    def cell(self, name: str, cell: Cell) -> Any:
        """A settled cell as the consumer is to get it."""
        try:
            if (column := self._offloaded.get(name)) is not None:
                return self._offloaded_cell(name, cell, column)
            return self._plain_cell(cell)
        except Exception as error:
            raise StepError(f"the transfer of column {name!r}", error) from None

    def _plain_cell(self, cell: Cell) -> Any:
        self.types.append(type_of(cell))
        self.shapes.append(list(shape_of(cell)))
        return map_leaves(self._leaf, cell)

    def _offloaded_cell(self, name: str, cell: Cell, column: "Offloaded") -> Any:
        assert isinstance(self._device, ComputingDevice)
        try:
            lookup = column.lookup(cell)
            self._in_flight.append(lookup)
            self.values.append(self._device.look_up(lookup))
        except InputError as refusal:
            # If the fault is not the offloading's, this raises as it would without.
            value = self._plain_cell(column.finished(name, cell))
            column.warn(str(refusal))
            return value
        self.types.append(lookup.table.dtype)
        self.shapes.append(list(lookup.shape))
        return self.values[-1]

    def _leaf(self, leaf: Cell) -> Any:
        is_boxed = isinstance(leaf, Boxed)
        if isinstance(self._device, Host) and (is_boxed or leaf.dtype.kind not in NUMERIC_KINDS):
            return unboxed(leaf)  # As from an iterator with no device.
        return map_nested(self._put, leaf.value) if is_boxed else self._put(leaf)

    def _put(self, value: Any) -> Any:
        source = value.asnumpy() if isinstance(value, Tensor) else value
        put: Callable[[Any], Any] = self._device.put
        if is_array_of_numbers(source):
            source = np.asarray(source)
        elif is_torch_tensor(source) and isinstance(self._device, TorchDevice | CudaDevice):
            put = self._device.put_tensor
        elif is_torch_tensor(source):
            source = array_of(source)
        else:
            return value
        self._in_flight.append(source)
        self.values.append(put(source))
        return self.values[-1]


def send_now(device: Device, value: Any) -> Any:
    """An object with its arrays and tensors on a device, for the calling thread to use."""
    sending = _Sending(device, {})
    try:
        sent = sending.cell("batch", AsIs(value))
    except StepError as error:
        raise error.cause from None
    finally:
        device.wait(sending.values)
    device.hand_over(sending.values)
    return sent


def _feeding(stage: Stage, rows_in_hand: int) -> Occupancy:
    """The nearest queue before a stage, with the rows that the stage has taken but not sent."""
    source = stage.inputs[0]
    while source.node.inline:
        source = source.inputs[0]
    queue = source.gauge.occupancy()
    return Occupancy(queue.rows + rows_in_hand, queue.capacity + rows_in_hand, queue.nbytes)
