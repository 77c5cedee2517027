"""The fields of a MindRecord row: scalars in a MessagePack map, and bytes and arrays in a blob."""

import math
import reprlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamds.core.cells import Array, DType
from streamds.core.errors import InputError
from streamds.core.locks import unlocked_cached_property

TYPES: dict[str, DType] = {
    "int32": np.dtype("<i4"),
    "int64": np.dtype("<i8"),
    "float32": np.dtype("<f4"),
    "float64": np.dtype("<f8"),
    "string": np.dtype(np.str_),
    "bytes": np.dtype(np.uint8),
}
NOT_IN_A_NAME = r"[^0-9a-zA-Z_]"
FIELD_LENGTH_BYTES = 8
COUNT_BYTES = 4

_SCALAR_TYPES = {"i": (int,), "f": (int, float), "U": (str,)}
_FLOAT32_MAX = 3.4028235e38
# For each byte of a packed array's table, the widths of the four integers that it describes.
_WIDTHS = 1 << (np.arange(256)[:, np.newaxis] >> np.array([6, 4, 2, 0]) & 3)


@dataclass(frozen=True)
class Field:
    """One column, as the schema gives it. One length in `shape` may be -1."""

    name: str
    type: str
    shape: tuple[int, ...] | None

    def __str__(self) -> str:
        return f"{self.name!r} ({self.type}{'' if self.shape is None else list(self.shape)})"

    @unlocked_cached_property
    def dtype(self) -> DType:
        return TYPES[self.type]

    @property
    def is_blob(self) -> bool:
        return self.type == "bytes" or self.shape is not None

    def from_scalar(self, value: Any) -> Any:
        """A NumPy scalar, which a row buffer takes faster than a 0-d array.

        Text that ends in NUL stays a str, since NumPy would drop that.
        """
        if type(value) in _SCALAR_TYPES[self.dtype.kind] and self._holds(value):
            return value if type(value) is str and value[-1:] == "\0" else self.dtype.type(value)
        raise InputError(f"the field {self} cannot be {reprlib.repr(value)}")

    def from_bytes(self, data: bytes | memoryview) -> Array:
        if self.type == "string" or len(data) % self.dtype.itemsize:
            raise InputError(f"the field {self} cannot be made of {len(data)} bytes")
        return self.shaped(np.frombuffer(data, self.dtype))

    def shaped(self, values: Array) -> Array:
        if self.type == "bytes":
            return values.reshape(-1)
        try:
            return values.reshape(self.shape or ())
        except ValueError:
            raise InputError(f"the field {self} cannot have {values.size} elements") from None

    def from_user(self, value: Any) -> Any:
        """A value as a user would give it to the writer, as it would then be read."""
        if isinstance(value, bytes | bytearray) and self.is_blob:
            return self.from_bytes(bytes(value))
        if type(value) is str and not self.is_blob:
            return self.from_scalar(value)
        given = np.asarray(value)
        if not self.is_blob:
            return self.from_scalar(given.item() if given.size == 1 else value)
        if given.dtype.kind in "biuf":
            with np.errstate(all="ignore"):
                cast = given.astype(self.dtype)
            if self.dtype.kind == "f" or np.array_equal(cast, given):
                return self.shaped(cast)
        raise InputError(f"the field {self} cannot be {reprlib.repr(value)}")

    def _holds(self, value: Any) -> bool:
        if self.dtype.kind == "i":
            limit = 1 << (8 * self.dtype.itemsize - 1)
            return -limit <= value < limit
        return self.type != "float32" or not _FLOAT32_MAX < abs(value) < math.inf


@dataclass(frozen=True)
class Fields:
    """A file's fields, sorted by name, and how its blobs are laid out."""

    by_name: Mapping[str, Field]
    blob_names: tuple[str, ...]
    packs_integers: bool

    @classmethod
    def of(cls, fields: Iterable[Field]) -> "Fields":
        """As the writer lays them out."""
        by_name = {field.name: field for field in sorted(fields, key=lambda field: field.name)}
        return cls(by_name, tuple(name for name in by_name if by_name[name].is_blob), True)

    def __str__(self) -> str:
        return ", ".join(map(str, self.by_name.values()))

    def schema(self) -> dict[str, dict[str, Any]]:
        return {
            name: ({} if field.shape is None else {"shape": [*field.shape]}) | {"type": field.type}
            for name, field in self.by_name.items()
        }

    def read_scalars(self, raw: memoryview, wanted: list[Field]) -> dict[str, Any]:
        import msgpack

        try:
            values = msgpack.unpackb(raw)
        except (ValueError, TypeError, msgpack.UnpackException) as error:
            raise InputError(f"the row is not valid MessagePack: {error!r}") from None
        if not isinstance(values, dict):
            raise InputError(f"the row is not a map of fields: {reprlib.repr(values)}")
        return {field.name: field.from_scalar(values.get(field.name)) for field in wanted}

    def read_blob(self, blob: memoryview, wanted: list[Field]) -> dict[str, Array]:
        parts = self._split(blob)
        return {field.name: self._array(field, parts[field.name]) for field in wanted}

    def _split(self, blob: memoryview) -> dict[str, memoryview]:
        if len(self.blob_names) == 1:
            return {self.blob_names[0]: blob}
        parts, end = {}, 0
        for name in self.blob_names:
            start = end + FIELD_LENGTH_BYTES
            end = start + int.from_bytes(blob[end:start], "big")
            parts[name] = blob[start:end]
        if end != len(blob):
            raise InputError(f"the lengths of the fields do not add up to the row's {len(blob)}")
        return parts

    def _array(self, field: Field, data: memoryview) -> Array:
        if field.dtype.kind == "i" and self.packs_integers:
            return field.shaped(_unpack_integers(field, data))
        return field.from_bytes(data)


def _unpack_integers(field: Field, data: memoryview) -> Array:
    """A count, a table of two bits per integer, then each integer in 1, 2, 4 or 8 bytes."""
    count = int.from_bytes(data[:COUNT_BYTES], "big")
    table_end = COUNT_BYTES + -(-count // 4)
    if table_end + count > len(data):
        raise InputError(f"the field {field} claims {count} integers in {len(data)} bytes")
    table = np.frombuffer(data[COUNT_BYTES:table_end], np.uint8)
    widths = _WIDTHS.take(table, 0).reshape(-1)[:count]
    ends = widths.cumsum()
    if table_end + (ends[-1] if count else 0) != len(data):
        raise InputError(f"the integers of the field {field} do not fill its {len(data)} bytes")
    # Load the 8 bytes that end with each integer. Shifting drops the others and extends the sign.
    padded = bytes(8) + data[table_end:]
    ending_at: Array = np.ndarray(len(padded) - 7, "<i8", padded, strides=(1,))
    return (ending_at[ends] >> (64 - 8 * widths)).astype(field.dtype, copy=False)
