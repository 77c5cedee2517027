"""Running a quick map on the thread of the generator below it.

Two pieces of Python cannot overlap, and on one thread each row is copied once and not twice.
"""

import sys
from collections.abc import Generator, Iterator
from typing import Any

import numpy as np

from streamds.core.cells import NUMERIC_KINDS
from streamds.core.failures import Failed, unwrap_step
from streamds.core.randomness import RowRandom, drawing_from
from streamds.runtime.counters import Cost
from streamds.runtime.passes import Pass
from streamds.runtime.stage import Stage
from streamds.runtime.workers import charge_other_op
from streamds.workers.row_buffer import UNSHARED, RowBuffer

MAPPED = "\0mapped"
"""The name of a chunk's only column, where that holds the map's results already."""

# A slower function may be waiting or in native code, and then gains from threads of its own.
QUICK_SECONDS = 20e-6


class Fusion:
    """One pass's offer, from a map of one column, to a generator of one column.

    Attributes:
        put_back: The row that ended it, by being no plain array.
    """

    def __init__(self, current: Pass, function: Any, step: str | None) -> None:
        self.put_back: list[Any] = []
        self.columns = current.stage.columns
        self._stage, self._key = current.stage, current.row_key
        self._function, self._step = function, step
        self._map_share: float | None = None
        self._is_over = self._has_source_failed = False

    def takes_next(self, source: Stage) -> bool:
        """It begins once both ops have proved quick, and ends for good when they are not."""
        own, mapping = source.workers.sizer.row_seconds, self._stage.workers.sizer.row_seconds
        if self._map_share is None and not self._is_over and max(own, mapping) < QUICK_SECONDS:
            self._map_share = mapping / (own + mapping)
        elif self._map_share is not None and own > 2 * QUICK_SECONDS:
            self._is_over = True
        return self._map_share is not None and not self._is_over

    def fill(self, rows: RowBuffer, iterator: Iterator[Any], random: RowRandom) -> bool:
        """As ``rows.extend``, on the generator's thread. `random` has the generator's draws."""
        arrays, began = self._arrays(iterator), Cost.now()
        either: Any = _EitherRandom(arrays, random, RowRandom(self._key, random.position))
        try:
            with drawing_from(either):
                return rows.extend(arrays, self._function) or bool(self.put_back)
        except BaseException as error:
            if self._has_source_failed:
                raise
            raise self._failure(error, random.position()) from None
        finally:
            share = self._map_share or 0.0
            charge_other_op(self._stage.counters, Cost._make(share * n for n in began.until_now()))

    def _arrays(self, iterator: Iterator[Any]) -> Generator[Any, None, None]:
        """Each is the function's to write into, so one that the generator may hold is copied."""
        ndarray, references, dtype = np.ndarray, sys.getrefcount, None
        try:
            for row in iterator:
                if type(row) is not ndarray or row.dtype is not dtype:
                    if not _is_plain(row):
                        self.put_back.append(row)
                        self._is_over = True
                        return
                    dtype = row.dtype
                yield row if row.base is None and references(row) == UNSHARED else row.copy()
        except GeneratorExit:
            raise
        except BaseException:
            self._has_source_failed = True
            raise

    def _failure(self, error: BaseException, position: int) -> Failed:
        cause, step = unwrap_step(error)
        return self._stage.failure(cause, position, None, step or self._step)


class _EitherRandom:
    """The draws of the generator while that is running, and otherwise of the map."""

    def __init__(self, arrays: Any, of_source: RowRandom, of_map: RowRandom) -> None:
        self._arrays, self._of_source, self._of_map = arrays, of_source, of_map

    def __getattr__(self, name: str) -> Any:
        return getattr(self._of_source if self._arrays.gi_running else self._of_map, name)


def _is_plain(row: Any) -> bool:
    return type(row) is np.ndarray and row.dtype.kind in NUMERIC_KINDS and row.flags.carray
