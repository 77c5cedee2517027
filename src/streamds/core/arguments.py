"""What an op, sampler or transform was built with, read from its signature."""

import inspect
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable


@dataclass(frozen=True)
class Supplied:
    """An argument to save by name only, even if JSON could hold it."""

    value: Any


@runtime_checkable
class SavedSampling(Protocol):
    """A source whose samplers are saved apart from the arguments of its public class."""

    @property
    def replaced_by_sampler(self) -> tuple[str, ...]: ...

    def restore_sampling(self, samplers: Any, subset: Any) -> None: ...


def arguments_of(built: object, but: Collection[str] = ()) -> dict[str, Any]:
    """Each of the constructor's parameters, from the attribute of the same name.

    A class whose attribute needs another name maps the two in its ``argument_attributes``.
    """
    renamed = getattr(type(built), "argument_attributes", {})
    return {
        name: getattr(built, renamed.get(name, name))
        for name in inspect.signature(type(built)).parameters
        if name not in but
    }


def without_default_keywords(kind: type, arguments: dict[str, Any]) -> dict[str, Any]:
    """So that an op's JSON does not change when it gains an option."""
    parameters = inspect.signature(kind).parameters.values()
    unset = {
        p.name
        for p in parameters
        if p.kind is p.KEYWORD_ONLY and _is_same(arguments[p.name], p.default)
    }
    return {name: value for name, value in arguments.items() if name not in unset}


def _is_same(value: Any, default: Any) -> bool:
    return value is default or (isinstance(value, str) and value == default)
