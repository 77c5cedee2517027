"""Telling someone who ports a script that a MindSpore name is missing here, not misspelled."""

import opcode
import sys
from collections.abc import Callable
from typing import Any, NoReturn

_absent: dict[str, frozenset[str]] = {}


def explain_absence(module_name: str, names: str) -> Callable[[str], Any]:
    """A module's ``__getattr__``. `names` lists, between spaces, what only MindSpore has."""
    absent = _absent[module_name] = frozenset(names.split())

    def __getattr__(name: str) -> Any:
        # An alias among its submodules was there before it, and so is no attribute.
        alias = sys.modules.get(f"{module_name}.{name}")
        return alias or refuse(module_name, name, is_absent=name in absent)

    return __getattr__


def absent_from(module_name: str) -> frozenset[str]:
    return _absent.get(module_name, frozenset())


def refuse(module_name: str, name: str, *, is_absent: bool) -> NoReturn:
    if not is_absent:
        raise AttributeError(f"module {module_name!r} has no attribute {name!r}")
    # `from ... import` would replace an AttributeError's message with its own.
    error = ImportError if _is_asked_by_import() else AttributeError
    raise error(absence_message(f"{module_name}.{name}"))


def absence_message(name: str) -> str:
    return (
        f"{name} is absent: MindSpore has it, but it is not supported in streamds. "
        "docs/migration.md lists what is supported"
    )


def _is_asked_by_import() -> bool:
    """Whether the nearest caller outside this package is at a ``from ... import``."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    return frame.f_code.co_code[frame.f_lasti] == opcode.opmap["IMPORT_FROM"]
