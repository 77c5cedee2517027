"""``fill_nulls``: what the user wants in place of a null."""

import math
import reprlib
from collections.abc import Collection, Mapping
from typing import Any, TypeAlias

import numpy as np

from streamds.core import checks
from streamds.core.cells import DType
from streamds.formats.errors import FormatError

Fills: TypeAlias = Mapping[str, Any]

LEAVE_OUT = "pass columns_list to leave the column out"


def checked_fills(given: Any, as_is: bool) -> dict[str, Any] | None:
    if given is None:
        return None
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        allowed = "a dict from column names to values, such as {'text': ''}"
        raise checks.wrong_type("fill_nulls", allowed, given)
    fills = {name: _checked_fill(f"fill_nulls[{name!r}]", fill) for name, fill in given.items()}
    if fills and as_is:
        raise ValueError(
            "fill_nulls cannot be combined with as_is=True, which reads a null as None; "
            "replace those with map_rows"
        )
    return fills or None


def check_names(fills: Fills, names: Collection[str]) -> None:
    if unknown := fills.keys() - names:
        raise FormatError(
            f"fill_nulls names {min(unknown)!r}, which is not among the columns and fields that "
            f"are read: {list(names)[:50]}"
        )


def fits(fill: Any, dtype: DType) -> bool:
    """Whether an array of this type holds the fill as it is, but for the rounding of a float."""
    if dtype.kind in "iu":
        return type(fill) is int and np.iinfo(dtype).min <= fill <= np.iinfo(dtype).max
    if dtype.kind == "f" and type(fill) in (int, float):
        with np.errstate(over="ignore"):
            held = float(dtype.type(fill))
        return bool(held == fill or (type(fill) is float and not math.isinf(held)))
    return type(fill) is {"b": bool, "U": str}.get(dtype.kind)


def unfit(name: str, fill: Any, holds: object) -> FormatError:
    return FormatError(f"fill_nulls has {reprlib.repr(fill)} for {name!r}, which holds {holds}")


def _checked_fill(name: str, fill: Any) -> Any:
    fill = fill.item() if isinstance(fill, np.number | np.bool_ | np.character) else fill
    if isinstance(fill, list) and not fill:
        return []
    if type(fill) not in (str, bytes, bool, int, float):
        raise checks.wrong_type(name, "a str, bytes, a bool, a number or []", fill)
    return checks.integer(name, fill, -(2**63), 2**64 - 1) if type(fill) is int else fill
