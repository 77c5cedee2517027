"""The last op of an iterator with a device."""

import functools
from dataclasses import dataclass
from typing import Any

from streamds.core import checks
from streamds.core.cells import TEXT_KINDS, Array, Cell, map_arrays
from streamds.core.chunk import Chunk
from streamds.core.columns import first_cell
from streamds.core.settings import Settings
from streamds.devices.base import Device
from streamds.engine.node import Chunks, Names, Node, Size
from streamds.engine.ordered import StepError, unwrap_step
from streamds.engine.request import Request
from streamds.engine.stage import Stage

_ROW = "row"


@dataclass(frozen=True)
class _SentRow:
    cells: list[Cell]
    values: list[Any]  # Those on the device.
    nbytes: int


class Transfer(Node):
    """Each chunk is one row, so that the queue's depth counts rows on the device."""

    name = "DeviceQueue"
    one_to_one = True

    def __init__(self, source: Node, device: Device, depth: int, do_copy: bool) -> None:
        super().__init__(source)
        self.device = device
        self._depth = checks.integer("device_queue_depth", depth, 1)
        self._do_copy = do_copy

    def size(self, inputs: list[Size]) -> Size:
        return inputs[0]

    def queue_limits(self, settings: Settings, memory: int) -> tuple[int, int]:
        return self._depth, checks.INT64_MAX  # The budget is for the host's memory.

    async def chunks(self, stage: Stage, request: Request) -> Chunks:
        async for chunk in stage.read(request.of(request.rows)):
            for index in range(len(chunk)):
                row = chunk[index : index + 1]
                try:
                    sent = await stage.call(self._send, row, stage.columns)
                except Exception as error:
                    cause, step = unwrap_step(error)
                    raise stage.row_failure(cause, row, 0, step) from None
                yield row.with_columns({_ROW: [sent]})

    def receive(self, chunk: Chunk) -> list[Cell]:
        """The cells of one of its chunks, for the consumer's thread."""
        (sent,) = chunk.columns[_ROW]
        self.device.hand_over(sent.values)
        return sent.cells

    def _send(self, row: Chunk, names: Names) -> _SentRow:
        in_flight: list[Array] = []  # A device may read these without holding them.
        values: list[Any] = []

        def put(name: str, array: Array) -> Any:
            array = array.copy() if self._do_copy else array
            if array.dtype.kind in TEXT_KINDS:
                return array
            in_flight.append(array)
            try:
                values.append(self.device.put(array))
            except Exception as error:
                raise StepError(f"the transfer of column {name!r}", error) from None
            return values[-1]

        try:
            cells = [
                map_arrays(functools.partial(put, name), first_cell(row.columns[name]))
                for name in names
            ]
        finally:
            self.device.wait(values)
        return _SentRow(cells, values, row.nbytes)
