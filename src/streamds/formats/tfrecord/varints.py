"""Protobuf's variable-length integers: seven bits a byte, low bits first, top bit for "more"."""

from itertools import accumulate

import numpy as np

from streamds.core.cells import Array
from streamds.core.errors import InputError

_MAX_BYTES = 10
# Larger temporary arrays come fresh from the system, and their page faults triple the time.
_PIECE_BYTES = 64 * 1024


def encode_varint(number: int) -> bytes:
    """One number, from 0 up."""
    if number < 128:
        return bytes([number])
    return bytes([number & 127 | 128]) + encode_varint(number >> 7)


def decode_varints(lists: list[bytes]) -> tuple[Array, Array]:
    """All the int64 values of several packed lists, and how many each list has."""
    step = max(len(lists) * _PIECE_BYTES // max(sum(map(len, lists)), 1), 1)
    pieces = (_decode_piece(lists[start : start + step]) for start in range(0, len(lists), step))
    values, counts = zip(*pieces, strict=True)
    return np.concatenate(values, dtype=np.int64, casting="unsafe"), np.concatenate(counts)


def _decode_piece(lists: list[bytes]) -> tuple[Array, Array]:
    data = np.frombuffer(b"".join(lists), np.uint8)
    list_ends = np.fromiter(accumulate(map(len, lists), initial=0), np.intp)
    is_boundary = np.ones(len(data) + 1, bool)
    np.less(data, 128, out=is_boundary[1:])
    if not is_boundary[list_ends].all():
        raise InputError("its last integer is cut off")
    boundaries = np.flatnonzero(is_boundary)
    counts = np.diff(boundaries.searchsorted(list_ends))
    return _values_at(data, boundaries[:-1]), counts


def _values_at(data: Array, starts: Array) -> Array:
    """One pass for each byte of the longest value, in the narrowest type that will do."""
    byte = data.take(starts)
    values: Array = (byte & 127).astype(np.uint32)
    for place in range(1, _MAX_BYTES + 1):
        has_more = byte > 127
        if not has_more.any():
            return values
        if place == _MAX_BYTES:
            break
        if place == 4:  # The fifth byte would overflow 32 bits.
            values = values.astype(np.uint64)
        byte = data[place:].take(starts, mode="clip") * has_more
        values |= (byte & 127).astype(values.dtype) << values.dtype.type(7 * place)
    raise InputError(f"an integer is longer than {_MAX_BYTES} bytes")
