"""Which maps leave their last steps to the device, and how their columns get there."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streamds.core.cells import Array, AsIs, Boxed, Cell, DType, unboxed
from streamds.core.columns import Column, cells_of
from streamds.core.errors import InputError
from streamds.devices.base import Device
from streamds.devices.lookup import ComputingDevice, Lookup
from streamds.devices.pixel_steps import PixelSteps, PutOff, split_steps
from streamds.graph.node import Chunks, Names
from streamds.graph.parts import Carrier
from streamds.graph.row_maps import Groups
from streamds.operators.map import Map
from streamds.operators.shared.stacking import stack
from streamds.runtime.passes import Pass
from streamds.runtime.stage import Stage
from streamds.transforms.base import Step
from streamds.workers.steps import Steps


@dataclass(frozen=True)
class _Odd:
    """An image of another type or rank than its column's first, which a batch could not stack.

    The steps may yet make the two alike, so a batch that has one travels as a list.
    """

    image: Array


class _ShortenedMap:
    """What a stage runs in place of its map's own `apply`.

    Attributes:
        is_last: Whether no later map adds steps for its column.
    """

    def __init__(self, stage: Stage, first: list[Step], put_off: PutOff) -> None:
        self.stage = stage
        self.put_off = put_off
        assert isinstance(stage.node, Map)
        self._map = copy.copy(stage.node)
        self._map.steps = Steps([*first, put_off], "boxed again")
        self._usual: tuple[DType, int] | None = None
        self.is_last = False

    def apply(self, current: Pass, pieces: Chunks, taken: Names, made: Names, *rest: Any) -> Chunks:
        chunks = self._map.apply(current, pieces, taken, made, *rest)
        return current.closing(self._marking_odd(chunks, *made)) if self.is_last else chunks

    async def _marking_odd(self, chunks: Chunks, name: str) -> Chunks:
        async for chunk in chunks:
            yield chunk.with_columns({**chunk.columns, name: self._marked(chunk.columns[name])})
            del chunk

    def _marked(self, column: Column) -> Column:
        samples = [column[0, ...]] if isinstance(column, np.ndarray) else column
        if not any(map(self._is_odd, samples)):
            return column
        return [Boxed(_Odd(cell)) if self._is_odd(cell) else cell for cell in cells_of(column)]

    def _is_odd(self, cell: Cell) -> bool:
        if isinstance(cell, AsIs):  # A batch of those becomes a list by itself.
            return False
        self._usual = self._usual or (cell.dtype, cell.ndim)
        return (cell.dtype, cell.ndim) != self._usual


@dataclass(frozen=True)
class Offloaded:
    """A column whose uint8 images still lack the last steps of some maps.

    Attributes:
        batch_axes: How many batch ops it has been through since.
    """

    maps: tuple[_ShortenedMap, ...]
    batch_axes: int = 0

    @property
    def steps(self) -> PixelSteps:
        return self.maps[-1].put_off.so_far

    def lookup(self, cell: Cell) -> Lookup:
        """The device's work on a cell. An InputError if the cell must be `finished` on the host."""
        if not isinstance(pixels := unboxed(cell), np.ndarray):
            raise InputError("its images differ in type or shape")
        if pixels.dtype != np.uint8:
            raise InputError("its images are not uint8 before those steps")
        return self.steps.lookup(pixels, self.batch_axes)

    def finished(self, name: str, cell: Cell) -> Cell:
        """The cell as it would be had nothing been offloaded."""

        def finish(value: Any, batch_axes: int) -> Cell:
            if isinstance(value, list):
                return stack(name, [finish(each, batch_axes - 1) for each in value])
            images = value.image if isinstance(value, _Odd) else value
            images = self.steps.on_host(images, batch_axes) if images.dtype == np.uint8 else images
            return AsIs(images) if isinstance(cell, AsIs) else images

        return finish(unboxed(cell), self.batch_axes)

    def warn(self, reason: str) -> None:
        for each in self.maps:
            _warn(each.stage, reason)


def offload_maps(root: Stage, device: Device) -> dict[str, Offloaded]:
    """Shorten the maps at or below a stage that has yet to be read. Gives their columns."""
    columns = dict(_offloaded_columns(root))
    if not isinstance(device, ComputingDevice):
        for column in columns.values():
            column.warn("only torch and JAX devices can run its steps")
        return {}
    for column in columns.values():
        column.maps[-1].is_last = True
        for each in column.maps:
            each.stage.stand_in = each
    return columns


def _offloaded_columns(stage: Stage) -> Iterator[tuple[str, Offloaded]]:
    node = stage.node
    below = [(*pair, each.columns) for each in stage.inputs for pair in _offloaded_columns(each)]
    if isinstance(node, Map) and node.is_offloaded(stage.settings):
        own = _own_column(stage, node, {name: column for name, column, _ in below})
        if own is not None:
            yield own
            below = [each for each in below if each[1].maps[0] not in own[1].maps]
    for name, column, before in below:
        carried = node.carried(name, before) if isinstance(node, Carrier) else None
        if carried is None:
            column.warn(f"{stage} may use or drop the column {name!r} on its way to the device")
        else:
            is_batch = isinstance(stage.info.row_map, Groups)
            yield carried, replace(column, batch_axes=column.batch_axes + is_batch)


def _own_column(
    stage: Stage, node: Map, below: dict[str, Offloaded]
) -> tuple[str, Offloaded] | None:
    """The one that a map makes. It carries on with its input's steps if it has only more."""
    taken, made = node.taken_and_made(stage.inputs[0].columns)
    first, last = split_steps(node.operations)
    if not last:
        _warn(stage, "it does not end in Rescale, Normalize, ToTensor, HWC2CHW or a widening cast")
        return None
    if not taken or len(made) > 1:
        _warn(stage, "it makes several columns" if taken else "it needs input_columns here")
        return None
    earlier = below.get(taken[0]) if len(taken) == 1 and not first else None
    if earlier is None or earlier.batch_axes or split_steps([*earlier.steps.steps, *last])[0]:
        return made[0], Offloaded((_ShortenedMap(stage, first, PutOff([], last)),))
    shortened = _ShortenedMap(stage, first, PutOff(earlier.steps.steps, last))
    return made[0], Offloaded((*earlier.maps, shortened))


def _warn(stage: Stage, reason: str) -> None:
    """Only if the map itself asked. The setting applies to every map, suitable or not."""
    if isinstance(stage.node, Map) and stage.node.offload:
        stage.warn_once("offload", f"offload=True is not honoured, because {reason}")
