"""Seeding, for each row, the generators that a worker process has to itself."""

import functools
import gc
import importlib.util
import os
import random
import sys
import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from streamds.core.lazy import loaded_class
from streamds.core.randomness import bits, row_in_hand

# A module, and the name of its global generator or of a method of that. Each has its own seed,
# since `random` and NumPy make the same stream from the same one.
_GLOBALS = {"random": "random", "numpy.random": "rand", "torch": "default_generator"}
_KINDS = (
    ("random", "Random"),
    ("numpy.random", "RandomState"),
    ("numpy.random", "Generator"),
    ("torch", "Generator"),
)
# Each is seeded for every row. Code with more has one for each item, which needs none of that.
MOST_GENERATORS = 64
_MOST_VISITED = 20_000
_MOST_PARTS = 1000
_ATOMS = frozenset({str, bytes, int, float, bool, type(None)})


def is_generator(value: Any) -> bool:
    # Naming np.random would import it, and every row would then pay for seeding it.
    kinds = tuple(loaded_class(module, name) for module, name in _KINDS)
    return issubclass(type(value), kinds)  # isinstance would wake a lazy proxy.


def global_generator(module: str) -> Any:
    found = getattr(importlib.import_module(module), _GLOBALS[module])
    return getattr(found, "__self__", found)


def module_sharing(generator: Any) -> str | None:
    """The module whose global generator this is."""
    loaded = (module for module in _GLOBALS if module in sys.modules)
    return next((module for module in loaded if global_generator(module) is generator), None)


def users_modules() -> list[str]:
    """Those that are neither Python's nor installed. Ask before forking, where it costs least."""
    return _users_modules(len(sys.modules))


@functools.lru_cache(maxsize=1)
def _users_modules(loaded: int) -> list[str]:
    def is_users(module: str, file: Any) -> bool:
        if not isinstance(file, str) or module.startswith(("streamds.", "__")):
            return False
        return not (file.startswith(os.path.dirname(os.__file__)) or f"-packages{os.sep}" in file)

    files = {
        name: getattr(each, "__dict__", {}).get("__file__")
        for name, each in sys.modules.copy().items()
    }
    return sorted(name for name, file in files.items() if is_users(name, file))


def _in_users_modules(with_main: bool) -> Iterator[tuple[int, Any]]:
    """Generators that every worker has made alike on import, each numbered after its name.

    A function of an importable module is pickled by name, so pickling never meets its globals.
    """
    for module in [*users_modules(), *["__main__"] * with_main]:
        for name, value in list(getattr(sys.modules.get(module), "__dict__", {}).items()):
            if is_generator(value) and not module_sharing(value):
                yield zlib.crc32(f"{module}.{name}".encode()), value


def generators_in(root: Any) -> list[Any]:
    """Those that an object holds, for one that was not pickled. The nearest come first."""
    found: list[Any] = []
    seen, waiting = {id(root)}, deque([root])
    while waiting and len(seen) < _MOST_VISITED and len(found) < MOST_GENERATORS:
        value = waiting.popleft()
        if is_generator(value):
            found += [] if module_sharing(value) else [value]
            continue
        for part in _parts_of(value):
            if id(part) not in seen and type(part) not in _ATOMS:
                seen.add(id(part))
                waiting.append(part)
    return found


def _parts_of(value: Any) -> Sequence[Any]:
    kind = type(value)
    if kind is FunctionType:
        return [value.__closure__, value.__defaults__]
    is_data = issubclass(kind, list | tuple | dict | set) and len(value) > _MOST_PARTS
    return [] if is_data or issubclass(kind, type | ModuleType) else gc.get_referents(value)


class Seeder:
    """`copies` are the generators that came with the user's code, alike in every worker.

    Args:
        is_fork: Whether the worker has the script's globals too.
    """

    def __init__(self, copies: Sequence[Any], *, is_fork: bool = False) -> None:
        self._unloaded = dict(zip(_GLOBALS, range(len(_GLOBALS)), strict=True))
        self._generators = [*enumerate(copies, len(_GLOBALS)), *_in_users_modules(is_fork)]

    def seed(self, row_key: int) -> None:
        if self._unloaded:
            self._follow_imports()
        for number, generator in self._generators:
            _seed(generator, row_key, number)

    def _follow_imports(self) -> None:
        # Seeding NumPy's costs more than many a row, so it is left alone until it is imported.
        for module in sys.modules.keys() & self._unloaded.keys():
            self._generators.append((self._unloaded.pop(module), global_generator(module)))
        if self._unloaded and _ON_IMPORT not in sys.meta_path:
            sys.meta_path.insert(0, _ON_IMPORT)
        elif not self._unloaded and _ON_IMPORT in sys.meta_path:
            sys.meta_path.remove(_ON_IMPORT)


def _seed(generator: Any, row_key: int, number: int) -> None:
    seed = bits(row_key, -2 - number)
    if isinstance(generator, random.Random):
        generator.seed(seed)
    elif hasattr(generator, "manual_seed"):
        generator.manual_seed(seed)
    elif hasattr(generator, "bit_generator"):
        generator.bit_generator.state = type(generator.bit_generator)(seed).state
    else:
        try:
            generator.seed(divmod(seed, 2**32))
        except TypeError:  # A RandomState that was built on another bit generator.
            _seed(np.random.Generator(generator._bit_generator), row_key, number)


class _SeedOnImport:
    """A finder for ``sys.meta_path``, since a row may import a module and then draw from it.

    It is installed only in a worker, until all of `_GLOBALS` are imported.
    """

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name not in _GLOBALS:
            return None
        sys.meta_path.remove(self)
        spec: Any = importlib.util.find_spec(name)
        sys.meta_path.insert(0, self)
        if spec is not None and spec.loader is not None:
            load = spec.loader.exec_module

            def load_and_seed(module: ModuleType) -> None:
                spec.loader.exec_module = load  # A loader may serve other modules too.
                load(module)
                if (row := row_in_hand.get()) is not None:
                    _seed(global_generator(name), row.row_key, list(_GLOBALS).index(name))

            spec.loader.exec_module = load_and_seed
        return spec


_ON_IMPORT = _SeedOnImport()
