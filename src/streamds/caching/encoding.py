"""Values as bytes for a cache on disk. Nothing is pickled, and reading runs no code of the file's.

A value is a length, a MessagePack description, and then the bytes of its arrays. In the
description, each list starts with a tag that says what it stands for.
"""

import datetime
import decimal
import importlib
import pathlib
import sys
import uuid
from collections.abc import Callable
from typing import Any

import msgpack
import numpy as np

from streamds.core.cells import Array, AsIs, Boxed
from streamds.core.errors import InputError
from streamds.core.lazy import loaded_class
from streamds.core.ragged import Ragged

_ALIGNMENT = 16
_LENGTH_BYTES = 8
_PLAIN = (type(None), bool, float, str, bytes)
_COLLECTIONS: dict[str, Any] = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
_BOXES: dict[str, Any] = {"boxed": Boxed, "as is": AsIs}
_FROM_TEXT: dict[str, Callable[[str], Any]] = {
    "complex": complex,
    "Decimal": decimal.Decimal,
    "PosixPath": pathlib.Path,
    "UUID": uuid.UUID,
    "date": datetime.date.fromisoformat,
    "datetime": datetime.datetime.fromisoformat,
    "time": datetime.time.fromisoformat,
}
_TAGS: dict[type, str] = {
    **{kind: tag for tag, kind in (_COLLECTIONS | _BOXES).items()},
    **{kind: kind.__name__ for kind in (complex, decimal.Decimal, pathlib.PosixPath, uuid.UUID)},
    **{kind: kind.__name__ for kind in (datetime.date, datetime.datetime, datetime.time)},
}


def encode(value: Any) -> list[Any]:
    """The parts of its bytes. An InputError if it would not come back as it is."""
    writer = _Writer()
    try:
        description = msgpack.packb(writer.describe(value), unicode_errors="surrogatepass")
    except InputError:
        raise
    except (RecursionError, ValueError):
        raise InputError("a cache on disk cannot keep a value that is nested so deeply") from None
    head = len(description).to_bytes(_LENGTH_BYTES, "little") + description
    return [head + _padding(len(head)), *writer.parts]


def decode(data: Array) -> Any:
    """The value, whose arrays are views of `data`."""
    end = _LENGTH_BYTES + int.from_bytes(data[:_LENGTH_BYTES].tobytes(), "little")
    description = msgpack.unpackb(data[_LENGTH_BYTES:end].data, unicode_errors="surrogatepass")
    return _built(description, data[end + len(_padding(end)) :])


class _Writer:
    def __init__(self) -> None:
        self.parts: list[Any] = []
        self._size = 0

    def describe(self, value: Any) -> Any:
        kind = type(value)
        if kind is np.ndarray:
            return self._array(value)
        if kind in _PLAIN or (kind is int and -(2**63) <= value < 2**64):
            return value
        if kind is dict:
            return ["dict", *(self.describe(part) for item in value.items() for part in item)]
        if (tag := _TAGS.get(kind)) in _COLLECTIONS:
            return [tag, *map(self.describe, value)]
        if tag in _BOXES:
            return [tag, self.describe(value.value)]
        if tag in _FROM_TEXT and _is_told_by_text(value):
            return [tag, str(value)]
        return self._rarer(value)

    def _rarer(self, value: Any) -> list[Any]:
        kind = type(value)
        if kind is Ragged:
            return ["ragged", self._array(value.flat), self._array(value.offsets)]
        if isinstance(value, np.generic):
            return ["scalar", self._array(np.asarray(value))]
        if kind is int:
            return ["int", hex(value)]
        if kind is bytearray:
            return ["bytearray", bytes(value)]
        if kind is datetime.timedelta:
            return ["timedelta", value.days, value.seconds, value.microseconds]
        if issubclass(kind, loaded_class("PIL.Image", "Image")):
            palette = value.palette and [value.palette.mode, value.palette.tobytes()]
            transparency = self.describe(value.info.get("transparency"))
            return ["image", value.mode, value.size, value.tobytes(), palette, transparency]
        torch = sys.modules.get("torch")
        if torch and kind is torch.Tensor and value.is_cpu and not value.requires_grad:
            data = value.contiguous().reshape(-1).view(torch.uint8).numpy()
            name = str(value.dtype).removeprefix("torch.")
            return ["tensor", name, [*value.shape], self._array(data)]
        raise _refusal(f"a {kind.__name__}")

    def _array(self, array: Array) -> list[Any]:
        if array.dtype == object:
            return ["objects", array.shape, *map(self.describe, array.flat)]
        if array.dtype.type.__module__ == "ml_dtypes":  # Such as bfloat16.
            return ["ml_dtypes", array.dtype.name, self._array(array.view(f"V{array.itemsize}"))]
        if np.dtype(array.dtype.str) != array.dtype:
            raise _refusal(f"an array of {array.dtype}")
        offset, padding = self._size, _padding(array.nbytes)
        if array.nbytes:
            self.parts += [np.ascontiguousarray(array).reshape(-1).view(np.uint8), padding]
        self._size += array.nbytes + len(padding)
        return ["array", array.dtype.str, array.shape, offset]


def _built(description: Any, data: Array) -> Any:
    if type(description) is not list:
        return description
    match description:
        case ["array", str(dtype), shape, offset] if not np.dtype(dtype).hasobject:
            return np.ndarray(shape, dtype, data.data, offset)
        case ["dict", *parts]:
            built = (_built(part, data) for part in parts)
            return dict(zip(built, built, strict=True))
        case [tag, *items] if tag in _COLLECTIONS:
            return _COLLECTIONS[tag](_built(item, data) for item in items)
        case [tag, value] if tag in _BOXES:
            return _BOXES[tag](_built(value, data))
        case [tag, text] if tag in _FROM_TEXT:
            return _FROM_TEXT[tag](text)
        case ["ml_dtypes", name, array]:
            return _built(array, data).view(getattr(importlib.import_module("ml_dtypes"), name))
        case ["ragged", flat, offsets]:
            return Ragged(_built(flat, data), _built(offsets, data))
        case ["scalar", array]:
            return _built(array, data)[()]
        case ["objects", shape, *items]:
            return np.fromiter((_built(item, data) for item in items), object).reshape(shape)
        case ["int", digits]:
            return int(digits, 16)
        case ["bytearray", content]:
            return bytearray(content)
        case ["timedelta", *parts]:
            return datetime.timedelta(*parts)
        case ["image", mode, size, pixels, palette, transparency]:
            return _image(mode, size, pixels, palette, _built(transparency, data))
        case ["tensor", dtype, shape, array]:
            import torch

            flat = torch.tensor(_built(array, data), dtype=torch.uint8)
            kind = getattr(torch, dtype)
            return flat.view(kind).reshape(shape) if len(flat) else torch.empty(shape, dtype=kind)
    raise ValueError("unknown tag")


def _is_told_by_text(value: Any) -> bool:
    """A time's text leaves out the name of its zone, and which of two such hours it is."""
    return getattr(value, "tzinfo", None) in (None, datetime.UTC) and not getattr(value, "fold", 0)


def _image(mode: str, size: list[int], pixels: bytes, palette: Any, transparency: Any) -> Any:
    from PIL import Image

    image = Image.frombytes(mode, (size[0], size[1]), pixels)
    if palette:
        image.putpalette(palette[1], palette[0])
    if transparency is not None:
        image.info["transparency"] = transparency
    return image


def _padding(size: int) -> bytes:
    return bytes(-size % _ALIGNMENT)


def _refusal(what: str) -> InputError:
    return InputError(
        f"a cache on disk cannot keep {what}; turn it into arrays, text, numbers, lists or dicts "
        "first, or cache in memory"
    )
