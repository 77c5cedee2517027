"""Checks for the arguments that image transforms share."""

from typing import Any, NamedTuple

from streamds.core import checks

MAX_SIDE = 2**24


class Padding(NamedTuple):
    left: int = 0
    top: int = 0
    right: int = 0
    bottom: int = 0


def size(value: Any, name: str = "size") -> int | tuple[int, int]:
    if checks.is_integer(value):
        return checks.integer(name, value, 1, MAX_SIDE)
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise checks.wrong_type(name, "an int or (height, width)", value)
    return checks.integer(name, value[0], 1, MAX_SIDE), checks.integer(name, value[1], 1, MAX_SIDE)


def height_and_width(value: Any, name: str = "size") -> tuple[int, int]:
    """As `size`, where one int means a square."""
    checked = size(value, name)
    return (checked, checked) if isinstance(checked, int) else checked


def interval(name: str, value: Any, *, may_start_at_zero: bool) -> tuple[float, float]:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise checks.wrong_type(name, "(min, max)", value)
    low = checks.number(name, value[0], 0) if may_start_at_zero else checks.positive(name, value[0])
    high = checks.positive(name, value[1], MAX_SIDE)
    if low > high:
        raise checks.wrong_value(name, "(min, max), in that order", value)
    return low, high


def padding(value: Any) -> Padding:
    """One int for all sides, (left and right, top and bottom), or (left, top, right, bottom)."""
    sides = [value] if checks.is_integer(value) else value
    allowed = "an int, or 2 or 4 of them"
    if not isinstance(sides, list | tuple):
        raise checks.wrong_type("padding", allowed, value)
    if len(sides) not in (2, 4) and sides is value:
        raise checks.wrong_value("padding", allowed, value)
    return Padding(*[checks.integer("padding", side, 0) for side in sides] * (4 // len(sides)))


def fill_value(value: Any, name: str = "fill_value") -> tuple[int, int, int]:
    """A grey level or (red, green, blue)."""
    levels = (value,) * 3 if checks.is_integer(value) else value
    if not isinstance(levels, list | tuple) or len(levels) != 3:
        raise checks.wrong_type(name, "an int or (red, green, blue)", value)
    red, green, blue = (checks.integer(name, level, 0, 255) for level in levels)
    return red, green, blue
