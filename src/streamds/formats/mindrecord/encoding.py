"""From a row's values to the two byte strings that a MindRecord file holds for it."""

import reprlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgpack
import numpy as np

from streamds.core.cells import Array
from streamds.core.conversion import as_array
from streamds.core.errors import InputError
from streamds.formats.mindrecord.fields import COUNT_BYTES, FIELD_LENGTH_BYTES, Field, Fields

# Every row has both parts, so these stand in where the schema has no field for one.
_NO_SCALARS = {"id": 0}
_NO_BLOB = bytes(4)
_WIDTH_LIMITS = np.array([2**7, 2**15, 2**31])


class Record(NamedTuple):
    raw: bytes
    blob: bytes


def encode_row(fields: Fields, row: Mapping[str, Any]) -> Record:
    """Keys that are not fields are left out. A value that its field cannot hold is an error."""
    scalars, blobs = {}, []
    for name, field in fields.by_name.items():
        if name not in row:
            raise InputError(f"the field {field} is missing")
        if field.is_blob:
            blobs.append(_blob(field, row[name]))
        else:
            scalars[name] = _scalar(field, row[name])
    if len(blobs) > 1:
        blobs = [part for b in blobs for part in (len(b).to_bytes(FIELD_LENGTH_BYTES, "big"), b)]
    try:
        return Record(msgpack.packb(scalars or _NO_SCALARS), b"".join(blobs or [_NO_BLOB]))
    except UnicodeEncodeError as error:
        raise InputError(f"the text {reprlib.repr(error.object)} has no UTF-8 form") from None


def _scalar(field: Field, value: Any) -> int | float | str:
    if isinstance(value, np.generic | np.ndarray) and not value.ndim:
        value = value.item()
    if field.dtype.kind == "f" and type(value) is int:
        if abs(value) > 2**53:
            raise _unfit(field, value)
        value = float(value)
    field.from_scalar(value)  # What could not be read back is refused.
    return value


def _blob(field: Field, value: Any) -> bytes:
    if field.type == "bytes":
        if isinstance(value, bytes | bytearray | memoryview):
            return bytes(value)
        if isinstance(value, np.ndarray) and (value.dtype, value.ndim) == (np.uint8, 1):
            return value.tobytes()
        raise _unfit(field, value)
    given = as_array(value, only_plain=not hasattr(value, "__array__"))
    if given is None or given.dtype.kind not in "biuf":
        raise _unfit(field, value)
    values = field.shaped(_exactly(field, given)).reshape(-1)
    return _pack_integers(values) if field.dtype.kind == "i" else values.tobytes()


def _exactly(field: Field, given: Array) -> Array:
    if given.dtype == field.dtype:
        return given
    with np.errstate(all="ignore"):
        cast = given.astype(field.dtype)
        # One comparison misses a wrapped sign, and the other a large integer that was rounded.
        if all(np.array_equal(a, given, equal_nan=True) for a in (cast, cast.astype(given.dtype))):
            return cast
    raise InputError(f"the field {field} cannot hold these {given.dtype} values exactly")


def _pack_integers(values: Array) -> bytes:
    """A count, a table of two bits per integer, then each integer in 1, 2, 4 or 8 bytes."""
    wide = values.astype("<i8")
    codes = np.searchsorted(_WIDTH_LIMITS, np.maximum(wide, ~wide), "right").astype(np.uint8)
    table = np.packbits(np.stack([codes >> 1, codes & 1], axis=1))
    kept = wide.view(np.uint8).reshape(-1, 8)[np.arange(8) < (1 << codes)[:, np.newaxis]]
    return len(values).to_bytes(COUNT_BYTES, "big") + table.tobytes() + kept.tobytes()


def _unfit(field: Field, value: Any) -> InputError:
    return InputError(f"the field {field} cannot be {reprlib.repr(value)}")
