"""Products with a matrix that is zero away from its diagonal, such as a bank of filters."""

from collections.abc import Callable

import numpy as np

from streamds.core.cells import Array

BAND_ROWS = 16
# Up to this many multiplications, OpenBLAS stays on the calling thread. Its own threads would spin
# on the cores that a map's threads need, and their number could only be set for the whole process.
_MOST_PRODUCTS = 2**18


class BandedMatrix:
    """`band` takes the numbers of some rows, and gives a first column and the values from there."""

    def __init__(self, rows: int, band: Callable[[Array], tuple[int, Array]]) -> None:
        self.rows = rows
        self.columns = 0
        self._bands: list[tuple[slice, slice, dict[str, Array]]] = []
        for top in range(0, rows, BAND_ROWS):
            bottom = min(top + BAND_ROWS, rows)
            left, values = band(np.arange(top, bottom))
            right = left + values.shape[1]
            by_type = {"f": values.astype(np.float32), "d": values}
            self._bands.append((slice(top, bottom), slice(left, right), by_type))
            self.columns = max(self.columns, right)

    def multiply(self, other: Array, out: Array) -> None:
        """Write ``self @ other`` to `out`."""
        for rows, columns, by_type in self._bands:
            values = by_type[other.dtype.char]
            step = max(1, _MOST_PRODUCTS // max(1, values.size))
            for start in range(0, other.shape[-1], step):
                span = slice(start, start + step)
                np.matmul(values, other[..., columns, span], out=out[..., rows, span])
