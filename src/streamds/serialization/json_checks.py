"""Checking the shape of loaded JSON, and saying where a fault is."""

import reprlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from streamds.core.errors import InputError
from streamds.serialization.vocabulary import Json

# What constructors raise for bad arguments.
_REFUSALS = (TypeError, ValueError, OverflowError, NotImplementedError, AttributeError)


@contextmanager
def within(place: str) -> Iterator[None]:
    """Make any refusal in the block an InputError that starts with `place`."""
    try:
        yield
    except _REFUSALS as error:
        raise InputError(f"{place}: {error}") from None


def wrong(name: str, allowed: str, value: object) -> InputError:
    return InputError(f"{name} must be {allowed}, got {reprlib.repr(value)}")


def unknown(what: str, name: str) -> InputError:
    return InputError(f"streamds has no {what} {name!r}")


def named_by(key: str, described: Any, what: str) -> tuple[str, Json]:
    """The string under `key`, and a copy of the object without it."""
    if not isinstance(described, dict) or not isinstance(described.get(key), str):
        raise wrong(what, f'an object with a string "{key}"', described)
    rest = dict(described)
    return rest.pop(key), rest


def as_list(key: str, value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise wrong(key, "a list", value)
    return value


def as_object(key: str, value: Any) -> Json:
    if not isinstance(value, dict):
        raise wrong(key, "an object", value)
    return value


def require_known(described: Json, keys: Collection[str]) -> None:
    for key in described:
        if key not in keys:
            raise InputError(f"the key {key!r} is unknown; the keys are {sorted(keys)}")
