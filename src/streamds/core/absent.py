"""Telling someone who ports a script that a MindSpore name is missing here, not misspelled."""

from collections.abc import Callable
from typing import NoReturn


def explain_absence(module_name: str, names: str) -> Callable[[str], NoReturn]:
    """A module's ``__getattr__``. `names` lists, between spaces, what only MindSpore has."""
    absent = frozenset(names.split())

    def __getattr__(name: str) -> NoReturn:
        if name in absent:
            raise AttributeError(absence_message(f"{module_name}.{name}"))
        raise AttributeError(f"module {module_name!r} has no attribute {name!r}")

    return __getattr__


def absence_message(name: str) -> str:
    return (
        f"{name} is absent: MindSpore has it, but it is not supported in streamds. "
        "docs/migration.md lists what to use instead"
    )
