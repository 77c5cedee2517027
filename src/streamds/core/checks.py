"""Argument checks. Each returns the clean value, or names the parameter and what it allows."""

import math
import numbers
import os
import re
import reprlib
from collections.abc import Sequence
from enum import Enum
from typing import Any, TypeVar

import numpy as np

from streamds.core.errors import InputError

INT32_MAX = 2**31 - 1
INT64_MAX = 2**63 - 1

_URL = re.compile(r"://|^[A-Za-z][\w+.-]+:/")  # A Path has made one slash of the two.

_Member = TypeVar("_Member", bound=Enum)


def wrong_type(name: str, allowed: str, value: object) -> TypeError:
    return TypeError(f"{name} must be {allowed}, got {type(value).__name__} {reprlib.repr(value)}")


def wrong_value(name: str, allowed: str, value: object) -> ValueError:
    return ValueError(f"{name} must be {allowed}, got {reprlib.repr(value)}")


def is_integer(value: object) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def integer(name: str, value: Any, low: int, high: int = INT32_MAX) -> int:
    allowed = f"an int from {low} to {high}"
    if not is_integer(value):
        raise wrong_type(name, allowed, value)
    if not low <= value <= high:
        raise wrong_value(name, allowed, value)
    return int(value)


def optional_integer(name: str, value: Any, low: int, high: int = INT32_MAX) -> int | None:
    return None if value is None else integer(name, value, low, high)


def sampling_integer(name: str, value: Any, low: int, high: int = INT32_MAX) -> int:
    """As `integer`, for the arguments whose range MindSpore checks with a RuntimeError."""
    try:
        return integer(name, value, low, high)
    except ValueError as error:
        raise InputError(str(error)) from None


def count_or_all(name: str, value: Any) -> int | None:
    """A positive count, or None for the -1 that means "no limit"."""
    allowed = f"-1 (no limit) or an int from 1 to {INT32_MAX}"
    if not is_integer(value):
        raise wrong_type(name, allowed, value)
    if value != -1 and not 1 <= value <= INT32_MAX:
        raise wrong_value(name, allowed, value)
    return None if value == -1 else int(value)


def workers(value: Any) -> int | None:
    return optional_integer("num_parallel_workers", value, 1)


def max_rowsize(value: Any) -> None:
    """It has no effect: shared memory grows to fit the rows."""
    if value is not None:
        for size in value if isinstance(value, list | tuple) else [value]:
            integer("max_rowsize", size, -1)


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    allowed = "a finite number"
    if math.isfinite(low):
        allowed = f"a number from {low} " + (f"to {high}" if math.isfinite(high) else "up")
    if not isinstance(value, numbers.Real) or isinstance(value, bool):
        raise wrong_type(name, allowed, value)
    if not (math.isfinite(value) and low <= float(value) <= high):
        raise wrong_value(name, allowed, value)
    return float(value)


def positive(name: str, value: Any, high: float = math.inf) -> float:
    if number(name, value, 0, high) == 0:
        raise wrong_value(name, "greater than 0", value)
    return float(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise wrong_type(name, "True or False", value)
    return bool(value)


def optional_flag(name: str, value: Any) -> bool:
    return value is not None and flag(name, value)


def member(name: str, value: Any, kind: type[_Member]) -> _Member:
    if not isinstance(value, kind):
        raise wrong_type(
            name, "one of " + ", ".join(f"{kind.__name__}.{m.name}" for m in kind), value
        )
    return value


def choice(name: str, value: Any, choices: Sequence[str]) -> Any:
    """One of two or more strings."""
    if not isinstance(value, str) or value not in choices:
        *others, last = (f'"{each}"' for each in choices)
        raise wrong_value(name, f"{', '.join(others)} or {last}", value)
    return value


def function(name: str, value: Any) -> Any:
    if not callable(value):
        raise wrong_type(name, "callable", value)
    return value


def sequence(name: str, value: Any) -> list[Any]:
    if isinstance(value, np.ndarray) and value.ndim:
        return value.tolist()
    if not isinstance(value, list | tuple):
        raise wrong_type(name, "a list or tuple", value)
    return list(value)


def column_names(name: str, value: Any, *, distinct: bool = True) -> tuple[str, ...]:
    """One name or a list of them, as a tuple."""
    names = (value,) if isinstance(value, str) else value
    if not isinstance(names, list | tuple) or not all(isinstance(each, str) for each in names):
        raise wrong_type(name, "a column name or a list of them", value)
    if not names or not all(names):
        raise wrong_value(name, "one or more non-empty names", value)
    if distinct and len(set(names)) < len(names):
        raise wrong_value(name, "distinct names", value)
    return tuple(names)


def optional_column_names(
    name: str, value: Any, *, distinct: bool = True
) -> tuple[str, ...] | None:
    return None if value is None else column_names(name, value, distinct=distinct)


def path(name: str, value: Any) -> str:
    if not isinstance(value, str | os.PathLike):
        raise wrong_type(name, "a str or a Path", value)
    return os.fsdecode(value)


def folder(name: str, value: Any) -> str:
    """An absolute path, so that a later ``chdir`` changes nothing."""
    given = path(name, value)
    if not os.path.isdir(given) or not os.access(given, os.R_OK | os.X_OK):
        raise ValueError(f"{name} must be a readable folder, and {given!r} is not one")
    return os.path.abspath(given)


def output_folder(name: str, value: Any) -> str:
    """The absolute path of a local folder, which need not exist yet."""
    if _URL.search(given := path(name, value)):
        raise ValueError(f"{name} must be on a local disk, and this is a URL")
    if not given or (os.path.exists(given) and not os.path.isdir(given)):
        raise wrong_value(name, "the path of a folder", value)
    return os.path.abspath(given)


def unsupported(name: str, value: object, instead: str) -> None:
    """Refuse an argument that exists only so that positional calls line up."""
    if value is not None:
        raise ValueError(f"{name} is not supported and must be None: {instead}")
