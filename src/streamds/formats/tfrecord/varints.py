"""Protobuf's variable-length integers: seven bits a byte, low bits first, top bit for "more"."""

import numpy as np

from streamds.core.cells import Array, DType
from streamds.core.errors import InputError
from streamds.formats.tfrecord.slices import Slices

_MAX_BYTES = 10
_WORD_BYTES = 4
_PIECE_BYTES = 128 * 1024  # Its temporary arrays are up to 24 times as large.


def decode_varints(lists: Slices) -> tuple[Slices, DType]:
    """The values of packed lists, as the memory of a type that casts as their int64 would."""
    # A zero byte ends the value before the first, and more let a word be read at any byte.
    data = np.frombuffer(b"".join((b"\0", lists.joined(), bytes(_WORD_BYTES))), np.uint8)
    if data.max() < 128:
        return lists, data.dtype
    ends = lists.sizes.cumsum()
    if data[ends].max() > 127:
        raise InputError("its last integer is cut off")
    step = max(len(lists) * _PIECE_BYTES // len(data), 1)
    bounds = np.concatenate([[0], ends])
    rows = range(0, len(lists), step)
    pieces = (_decode_piece(data, bounds[row : row + step + 1]) for row in rows)
    values, counts = zip(*pieces, strict=True)
    dtype = np.result_type(*{each.dtype for each in values})
    joined = b"".join(each.astype(dtype, copy=False).data for each in values)
    return Slices.end_to_end(joined, np.concatenate(counts) * dtype.itemsize), dtype


def _decode_piece(data: Array, bounds: Array) -> tuple[Array, Array]:
    """The values of the lists between these offsets, and how many each has."""
    start, end = bounds[0], bounds[-1]
    (firsts,) = (data[start:end] < 128).nonzero()
    words = np.ndarray(end - start, "<u4", data, start + 1, (1,)).copy()  # One from each byte on.
    places = firsts.searchsorted(bounds - start)
    return _values_at(words, firsts, _MAX_BYTES), places[1:] - places[:-1]


def _values_at(words: Array, firsts: Array, max_bytes: int) -> Array:
    """Four bytes of every value at a time: as uint32 if that is all they have, or else int64."""
    values: Array = words.take(firsts, mode="wrap")  # The quickest mode. None is out of range.
    stops = ~values
    stops &= 0x80808080 >> 8 * max(_WORD_BYTES - max_bytes, 0)  # A bit for each last byte.
    spare = stops - 1
    spare ^= stops  # All the bits up to the first stop.
    values &= spare
    # Close the gaps that the top bits leave: within each pair of bytes, and then between pairs.
    np.bitwise_and(values, 0x7F007F00, out=spare)
    values &= 0x007F007F
    spare >>= 1
    values |= spare
    np.right_shift(values, 16, out=spare)
    spare *= 2**16 - 2**14
    values -= spare
    if stops.min(initial=1):
        return values
    if max_bytes <= _WORD_BYTES:
        raise InputError(f"an integer is longer than {_MAX_BYTES} bytes")
    (longer,) = (stops == 0).nonzero()
    rest = _values_at(words, firsts[longer] + _WORD_BYTES, max_bytes - _WORD_BYTES)
    values = values.astype(np.int64)
    values[longer] |= rest.astype(np.int64, copy=False) << 7 * _WORD_BYTES
    return values
