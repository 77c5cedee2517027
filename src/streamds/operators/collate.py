"""Making one row of a group of rows."""

from collections.abc import Iterable

from streamds.core.cells import Cell
from streamds.core.chunk import Chunk
from streamds.engine.failures import Fault
from streamds.operators.padding import PadInfo, padded
from streamds.operators.stacking import Unstackable, stack


def collate(group: Chunk, names: Iterable[str], pad_info: PadInfo | None = None) -> dict[str, Cell]:
    """The named columns stacked. Those in `pad_info` are padded, or all if it is empty."""
    cells = {}
    for name in names:
        column = group.columns[name]
        try:
            if pad_info is not None and (name in pad_info or not pad_info):
                cells[name] = padded(name, column, *pad_info.get(name, (None, None)))
            else:
                cells[name] = stack(name, column)
        except Unstackable as error:
            raise Fault(
                error, int(group.positions[error.index]), group.origin(error.index)
            ) from None
    return cells
