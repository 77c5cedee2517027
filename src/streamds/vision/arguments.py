"""Checks for the arguments that image transforms share."""

import math
from collections.abc import Collection
from typing import Any, NamedTuple, TypeAlias

from streamds.core import checks
from streamds.core.errors import InputError
from streamds.vision.enums import Inter

MAX_SIDE = 2**24

Interval: TypeAlias = tuple[float, float]
Color: TypeAlias = tuple[int, int, int]


class Padding(NamedTuple):
    left: int = 0
    top: int = 0
    right: int = 0
    bottom: int = 0


class WrongLength(TypeError, ValueError):
    """Both, because ported code catches one or the other, depending on the transform."""


class UnfitInterpolation(TypeError, InputError):
    """Ported code catches one or another, depending on the kind of image."""


def items(name: str, value: Any, allowed: str, *lengths: int) -> list[Any]:
    """A list or tuple of one of these lengths."""
    if not isinstance(value, list | tuple) or len(value) not in lengths:
        raise WrongLength(str(checks.wrong_type(name, allowed, value)))
    return list(value)


def size(value: Any, name: str = "size") -> int | tuple[int, int]:
    if checks.is_integer(value):
        return checks.integer(name, value, 1, MAX_SIDE)
    height, width = items(name, value, "an int or (height, width)", 2)
    return checks.integer(name, height, 1, MAX_SIDE), checks.integer(name, width, 1, MAX_SIDE)


def height_and_width(value: Any, name: str = "size") -> tuple[int, int]:
    """As `size`, where one int means a square."""
    checked = size(value, name)
    return (checked, checked) if isinstance(checked, int) else checked


def interval(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> Interval:
    """(min, max), both from `low` to `high`."""
    start, end = (checks.number(name, v, low, high) for v in items(name, value, "(min, max)", 2))
    if start > end:
        raise checks.wrong_value(name, "(min, max), in that order", value)
    return start, end


def positive_interval(name: str, value: Any, *, may_start_at_zero: bool) -> Interval:
    start, end = interval(name, value, 0, MAX_SIDE)
    checks.positive(name, end if may_start_at_zero else start)
    return start, end


def integer_interval(name: str, value: Any, low: int, high: int) -> tuple[int, int]:
    start, end = (checks.integer(name, v, low, high) for v in items(name, value, "(min, max)", 2))
    interval(name, value)  # For their order.
    return start, end


def spread(
    name: str, value: Any, middle: float = 0, low: float = -math.inf, high: float = math.inf
) -> Interval:
    """(min, max), or one number for how far to reach on either side of `middle`."""
    if isinstance(value, list | tuple):
        return interval(name, value, low, high)
    reach = checks.number(name, value, 0, high - middle)
    return max(middle - reach, float(low)), middle + reach


def interpolation(name: str, value: Any, *, but_not: Collection[Inter]) -> Inter:
    if checks.member(name, value, Inter) in but_not:
        allowed = ", ".join(f"Inter.{each.name}" for each in Inter if each not in but_not)
        raise UnfitInterpolation(f"{name} must be one of {allowed}, got Inter.{value.name}")
    return value


def padding(value: Any) -> Padding:
    """One int for all sides, (left and right, top and bottom), or (left, top, right, bottom)."""
    sides = [value] * 4 if checks.is_integer(value) else value
    allowed = "an int, or 2 or 4 of them"
    if not isinstance(sides, list | tuple):
        raise checks.wrong_type("padding", allowed, value)
    if len(sides) not in (2, 4):
        raise checks.wrong_value("padding", allowed, value)
    widths = [checks.integer("padding", side, 0) for side in sides]
    return Padding(*widths) if len(widths) == 4 else Padding(*widths, *widths)


def fill_value(value: Any, name: str = "fill_value") -> Color:
    """A grey level or (red, green, blue)."""
    levels = (value,) * 3 if checks.is_integer(value) else value
    levels = items(name, levels, "an int or (red, green, blue)", 3)
    red, green, blue = (checks.integer(name, level, 0, 255) for level in levels)
    return red, green, blue
