"""A user's functions, pickled for another process."""

import functools
import hashlib
import io
import mmap
import os
import pickle
import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from streamds.core.cells import Array, DType
from streamds.core.errors import InputError, describe
from streamds.workers.remote.seeding import Seeder, global_generator, is_generator, module_sharing

# Each is seeded for every row. Code with more has one for each item, which needs none of that.
_MOST_GENERATORS = 64
_CACHED_FUNCTION = type(functools.cache(abs))


class CannotTravel(InputError):
    pass


@dataclass(frozen=True)
class WorkerPayload:
    """The `digest` lets a worker keep the copy that it has, with whatever that has opened."""

    digest: bytes
    payload: bytes


def pack(value: Any) -> WorkerPayload:
    file = io.BytesIO()
    try:
        pickler = _Pickler(file)
        pickler.dump(value)
        pickler.dump(pickler.generators[:_MOST_GENERATORS])  # As references into the first.
    except Exception as error:
        raise CannotTravel(
            f"its code cannot be sent to another process ({describe(error)}); open files, locks "
            "and connections on first use, inside the function"
        ) from error
    payload = file.getvalue()
    return WorkerPayload(hashlib.sha256(payload).digest(), payload)


def unpack(payload: bytes) -> tuple[Any, Seeder]:
    unpickler = pickle.Unpickler(io.BytesIO(payload))
    return unpickler.load(), Seeder(unpickler.load())


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.generators: list[Any] = []

    def reducer_override(self, value: Any) -> Any:
        if is_generator(value):
            if owner := module_sharing(value):  # As after `from random import choice`.
                return global_generator, (owner,)
            self.generators.append(value)
        if isinstance(value, io.TextIOWrapper) and value not in (sys.stdout, sys.stderr):
            # cloudpickle would send a copy of the contents in its place.
            raise TypeError(f"cannot pickle the open file {getattr(value, 'name', value)!r}")
        if type(value) in (np.ndarray, np.memmap) and (mapped := _mapped_file(value)) is not None:
            offset = mapped.offset + value.ctypes.data - mapped.ctypes.data
            place = mapped.filename, "r" if mapped.mode == "r" else "r+", offset
            return _map_again, (type(value), *place, value.shape, value.dtype, value.strides)
        if isinstance(value, CodeType):  # cloudpickle drops the file, which tracebacks need.
            return _code_in_file, (value.co_filename, *self.dispatch_table[CodeType](value))
        if isinstance(value, _CACHED_FUNCTION) and not _is_found_by_name(value):
            return _cached, (value.__wrapped__, value.cache_parameters())
        if type(value) is functools.cached_property:  # It holds a lock before Python 3.12.
            return type(value), (value.func,), {"attrname": value.attrname}
        if isinstance(value, FunctionType | type | ModuleType):
            name = value.__name__ if isinstance(value, ModuleType) else value.__module__
            if (module := sys.modules.get(name)) is not None and not _is_importable(module):
                cloudpickle.register_pickle_by_value(module)
        return super().reducer_override(value)


def _code_in_file(file: str, build: Callable[..., CodeType], arguments: Any) -> CodeType:
    return build(*arguments).replace(co_filename=file)


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _mapped_file(array: Array) -> "np.memmap[Any, Any] | None":
    """The memmap that an array is a view of, if another process can map the same bytes."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    if not isinstance(array, np.memmap) or not isinstance(array.base, mmap.mmap):
        return None
    is_shared = array.mode != "c" and array.filename and os.path.isfile(array.filename)
    return array if is_shared else None


def _map_again(
    kind: type[Array],
    path: str,
    mode: Any,
    offset: int,
    shape: tuple[int, ...],
    dtype: DType,
    strides: tuple[int, ...],
) -> Array:
    whole = np.memmap(path, np.uint8, mode)
    array = np.ndarray.__new__(kind, shape, dtype, whole, offset, strides)
    array.__array_finalize__(whole)  # A memmap learns its file.
    return array


def _is_found_by_name(function: Any) -> bool:
    """Whether another process would get this function by importing its module."""
    found = module = sys.modules.get(function.__module__)
    if module is None or module.__name__ == "__main__" or not _is_importable(module):
        return False
    for name in getattr(function, "__qualname__", "").split("."):
        found = getattr(found, name, None)
    return found is function


def _is_importable(module: ModuleType) -> bool:
    """False for one that was loaded from a path, as plugins and some test runners' modules are."""
    if not str(getattr(module, "__file__", "")).endswith(".py") or module.__name__ == "__main__":
        return True
    package = module.__name__.partition(".")[0]
    spec = next(filter(None, (each.find_spec(package, None) for each in sys.meta_path)), None)
    loaded = getattr(sys.modules.get(package), "__file__", None)
    if spec is None or spec.origin is None or not spec.has_location or loaded is None:
        return spec is not None
    return os.path.realpath(spec.origin) == os.path.realpath(loaded)  # Not another of its name.
