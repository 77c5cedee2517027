"""Modules that have no file, and show other modules' names. Those are imported on first use."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from streamds.core.absent import absent_from, refuse


@dataclass(frozen=True)
class Alias:
    """What one such module shows.

    Attributes:
        homes: The modules whose ``__all__`` is searched for a name, in order.
        names: Those to show, between spaces. One that no home has is said to be absent.
        follows: Whether it also shows every other name that its homes have, or say is absent.
    """

    summary: str
    homes: tuple[str, ...] = ()
    names: str = ""
    follows: bool = False

    def getter(self, module_name: str) -> Callable[[str], Any]:
        """A module's ``__getattr__``."""

        def get(name: str) -> Any:
            is_listed = name in self.names.split()
            if not (is_listed or self.follows) or name.startswith("_"):
                refuse(module_name, name, is_absent=False)
            for home in map(import_module, self.homes):
                if name in home.__all__:
                    return getattr(home, name)
            is_absent = is_listed or any(name in absent_from(home) for home in self.homes)
            return refuse(module_name, name, is_absent=is_absent)

        return get

    def present(self) -> list[str]:
        found = {
            name
            for home in map(import_module, self.homes)
            for name in home.__all__
            if self.follows or name in self.names.split()
            if not isinstance(getattr(home, name), ModuleType)
        }
        return sorted(found)


def register(aliases: Mapping[str, Alias]) -> None:
    """Make each importable, as ``os.path`` is. A real package of that name gains the names."""
    for path, alias in aliases.items():
        if path not in sys.modules:
            sys.modules[path] = ModuleType(path, alias.summary)
            sys.modules[path].__spec__ = ModuleSpec(path, None)
        _show(sys.modules[path], alias)
        parent, _, name = path.rpartition(".")
        if parent in sys.modules:  # Any other finds it through `explain_absence`.
            setattr(sys.modules[parent], name, sys.modules[path])


def _show(module: ModuleType, alias: Alias) -> None:
    get = alias.getter(module.__name__)
    vars(module).update(
        __getattr__=lambda name: alias.present() if name == "__all__" else get(name),
        __dir__=lambda: sorted({*vars(module), *alias.present()}),
    )
