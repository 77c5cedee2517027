"""How what a user's function or source gives is taken apart into one value for each column."""

import sys
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from streamds.core.cells import AsIs, Boxed, Cell
from streamds.core.errors import InputError
from streamds.core.lazy import loaded_class
from streamds.transforms.base import as_arguments

_TV_TENSORS = "torchvision.tv_tensors"
_NO_RESULT = "a column's value is None; is a return statement missing?"


class RowRule:
    """For a function's result: a tuple is several columns, and anything else is one."""

    splits: tuple[type, ...] = (tuple,)
    takes_arrays = True
    """Whether an array may go straight into a column, with no call of `values`."""

    def values(self, row: Any, names: Sequence[str]) -> Sequence[Any]:
        values = self._split(row, names)
        if len(values) == 1 and values[0] is None:
            raise InputError(_NO_RESULT)
        return values

    def inspect(self, row: Any) -> None:
        """Look at the first row of a chunk."""
        if _TV_TENSORS in sys.modules and (kind := _loses_meaning(row, images=False)):
            warnings.warn(
                f"map turns a {kind} into a plain array, which later transforms of torchvision's "
                "would misread; pass as_is=True to the source, or apply them all in this map",
                RuntimeWarning,
                stacklevel=1,
            )

    def _split(self, row: Any, names: Sequence[str]) -> Sequence[Any]:
        values: Sequence[Any] = row if isinstance(row, self.splits) else (row,)  # type: ignore[assignment]
        if len(values) != len(names):
            raise InputError(
                f"expected {len(names)} value(s) for the column(s) {list(names)}, got {len(values)}"
                f" from a {type(row).__name__}; return a tuple with one value per column"
            )
        return values


RESULTS = RowRule()


@dataclass
class SourceRule(RowRule):
    """For a source's row, which may also be a list, or a mapping that has the columns' names."""

    as_is: bool = False
    by_keys: bool = False  # Whether the rows' keys name the columns.
    has_warned: bool = False

    splits = (tuple, list)

    def __post_init__(self) -> None:
        self.takes_arrays = not (self.as_is or self.by_keys)

    def values(self, row: Any, names: Sequence[str]) -> Sequence[Any]:
        if self.by_keys:
            return [self._whole(row)]
        if len(names) > 1 and isinstance(row, Mapping):
            if missing := [name for name in names if name not in row]:
                raise InputError(f"this row has no {missing[0]!r}; its keys are {list(row)}")
            row = [row[name] for name in names]
        elif self.as_is and len(names) == 1 and not (type(row) is tuple and len(row) == 1):
            row = (row,)
        elif row is None:
            raise InputError(_NO_RESULT)
        values = self._split(row, names)
        return list(map(AsIs, values)) if self.as_is else values

    def inspect(self, row: Any) -> None:
        if not (self.as_is or self.has_warned) and (kind := _loses_meaning(row, images=True)):
            self.has_warned = True
            warnings.warn(
                f"GeneratorDataset turns a {kind} into a plain array, which torchvision's "
                "transforms would misread; pass as_is=True to keep it, or np.asarray it yourself",
                RuntimeWarning,
                stacklevel=1,
            )

    def _whole(self, row: Any) -> Mapping[Any, Any]:
        if not isinstance(row, Mapping):
            raise InputError(
                f"a row is a {type(row).__name__}, not a dict, so column_names must be given"
            )
        return {key: AsIs(value) for key, value in row.items()} if self.as_is else row


def _loses_meaning(value: Any, depth: int = 0, *, images: bool) -> str | None:
    """The name of a type in a row that says more than its array does."""
    if isinstance(value, tuple | list | dict):
        parts = list(value.values() if isinstance(value, dict) else value[:16]) if depth < 2 else []
        found = (_loses_meaning(part, depth + 1, images=images) for part in parts)
        return next(filter(None, found), None)
    has_v2 = "torchvision.transforms.v2" in sys.modules
    if (images or has_v2) and isinstance(value, loaded_class("PIL.Image", "Image")):
        return "PIL image"
    name = type(value).__name__
    is_tv_tensor = isinstance(value, loaded_class(_TV_TENSORS, "TVTensor"))
    return f"tv_tensors.{name}" if is_tv_tensor and (images or name != "Image") else None


def boxed_like(cells: Sequence[Cell], result: Any) -> Any:
    """What is made from a value that is kept as it is, is kept too. None may be made from None."""
    values = as_arguments(result)
    is_bare_none = len(values) == 1 and values[0] is None
    if is_bare_none and not any(isinstance(c, Boxed) and c.value is None for c in cells):
        return result
    if AsIs in map(type, cells):
        return tuple(map(AsIs, values))
    return Boxed(None) if is_bare_none else result
