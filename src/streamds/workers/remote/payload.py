"""A user's functions, pickled for another process."""

import functools
import hashlib
import io
import mmap
import os
import pickle
import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from streamds.core.cells import Array, DType
from streamds.core.errors import InputError, describe
from streamds.workers.remote.link import nameless_file
from streamds.workers.remote.pickling import Pickler, is_plain_tensor
from streamds.workers.remote.seeding import (
    MOST_GENERATORS,
    Seeder,
    global_generator,
    is_generator,
    module_sharing,
)

_SHARE_FROM_BYTES = 2**20
_HEAD_BYTES = 64  # Which also keeps each array aligned.
_CACHED_FUNCTION = type(functools.cache(abs))


class CannotTravel(InputError):
    pass


@dataclass(frozen=True)
class WorkerPayload:
    """The `digest` lets a worker keep the copy that it has, with whatever that has opened.

    Attributes:
        arrays: The bytes of large arrays that `payload` leaves out, for `SharedFile`.
    """

    digest: bytes
    payload: bytes
    arrays: Sequence[Array] = ()


def pack(value: Any, *, shares_arrays: bool = False) -> WorkerPayload:
    file, arrays = io.BytesIO(), []

    def stays_inside(buffer: pickle.PickleBuffer) -> bool:
        if is_shared := shares_arrays and buffer.raw().nbytes >= _SHARE_FROM_BYTES:
            arrays.append(np.frombuffer(buffer.raw(), np.uint8))
        return not is_shared

    try:
        pickler = _Pickler(file, stays_inside)
        pickler.dump(value)
        pickler.dump(pickler.generators[:MOST_GENERATORS])  # As references into the first.
    except Exception as error:
        raise CannotTravel(
            f"its code cannot be sent to another process ({describe(error)}); open files, locks "
            "and connections on first use, inside the function"
        ) from error
    payload = file.getvalue()
    digest = hashlib.sha256(payload)
    if arrays:
        import google_crc32c

        # This is done for each epoch, and a checksum is many times quicker than the hash.
        digest.update(repr([(len(each), google_crc32c.value(each)) for each in arrays]).encode())
    return WorkerPayload(digest.digest(), payload, arrays)


class SharedFile:
    """One copy of some arrays for all workers, each after its length. It is its descriptor."""

    def __init__(self, arrays: Sequence[Array]) -> None:
        self._descriptor = nameless_file()
        weakref.finalize(self, os.close, self._descriptor)
        with open(self._descriptor, "wb", closefd=False) as file:
            for array in arrays:
                file.write(len(array).to_bytes(_HEAD_BYTES, "little"))
                file.write(array.data)
                file.write(bytes(-len(array) % _HEAD_BYTES))

    def __index__(self) -> int:
        return self._descriptor


def _mapped_arrays(descriptor: int) -> Iterator[memoryview]:
    """A worker that writes into one gets its own copy of that page."""
    with open(descriptor, "rb") as file:
        rest = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    while rest:
        end = _HEAD_BYTES + int.from_bytes(rest[:_HEAD_BYTES], "little")
        yield rest[_HEAD_BYTES:end]
        rest = rest[end + -end % _HEAD_BYTES :]


def unpack(payload: bytes, shared: int | None = None) -> tuple[Any, Seeder]:
    """`shared` is a descriptor of the `SharedFile`, which it closes."""
    arrays = [] if shared is None else list(_mapped_arrays(shared))
    unpickler = pickle.Unpickler(io.BytesIO(payload), buffers=arrays)
    return unpickler.load(), Seeder(unpickler.load())


class _Pickler(Pickler):
    def __init__(self, file: io.BytesIO, stays_inside: Callable[[Any], bool]) -> None:
        super().__init__(file, protocol=5, buffer_callback=stays_inside)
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
        if is_plain_tensor(value) and value.nbytes < _SHARE_FROM_BYTES:
            return NotImplemented  # torch's own way keeps views of one storage together.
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
