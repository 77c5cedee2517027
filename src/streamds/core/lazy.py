"""Libraries that are imported on first use, so that ``import streamds`` stays quick."""

import functools
import importlib
import importlib.util
import sys
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

__all__ = ["PIL", "cv2", "exports_on_use", "extra", "import_all", "loaded_class", "require_extra"]


def extra(module: str, name: str, purpose: str) -> Any:
    """A library that only the extra called `name` installs."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name != module.partition(".")[0]:
            raise
        raise _missing(module, name, purpose) from error


def require_extra(module: str, name: str, purpose: str) -> None:
    """Fail as `extra` would, but leave the slow import for later."""
    if importlib.util.find_spec(module) is None:
        raise _missing(module, name, purpose)


def _missing(module: str, name: str, purpose: str) -> ImportError:
    return ImportError(f"{purpose} needs {module}, from the extra streamds[{name}]")


def loaded_class(module: str, name: str) -> Any:
    """A class for ``isinstance``, with no import. Until its module is loaded, nothing matches."""
    return getattr(sys.modules.get(module), name, ())


@functools.cache
def import_all(package: str) -> None:
    """For whoever looks among a package's classes, most of which are imported only on use."""
    import pkgutil

    for module in pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}."):
        importlib.import_module(module.name)


def exports_on_use(
    package: str, homes: Mapping[str, str], otherwise: Callable[[str], Any]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A package's ``__getattr__`` and ``__dir__``. `homes` gives each name's submodule."""
    names = vars(sys.modules[package])

    def get(name: str) -> Any:
        if name not in homes:
            return otherwise(name)
        module = importlib.import_module(f"{package}.{homes[name]}")
        return names.setdefault(name, module if homes[name] == name else getattr(module, name))

    return get, lambda: sorted({*names, *homes})


class _LazyModule:
    def __init__(self, name: str, *, has_submodules: bool = False) -> None:
        self._name = name
        self._has_submodules = has_submodules

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_"):
            raise AttributeError(attribute)
        if self._has_submodules:
            value: Any = importlib.import_module(f"{self._name}.{attribute}")
        else:
            value = getattr(importlib.import_module(self._name), attribute)
        setattr(self, attribute, value)
        return value


if TYPE_CHECKING:
    import cv2
    import PIL.Image
    import PIL.ImageDraw
    import PIL.ImageOps
else:
    cv2 = _LazyModule("cv2")
    PIL = _LazyModule("PIL", has_submodules=True)
