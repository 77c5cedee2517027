"""From the text of CSV fields to cells."""

import reprlib
from collections.abc import Sequence

import numpy as np

from streamds.core.cells import Array
from streamds.core.columns import Column
from streamds.formats.errors import FormatError
from streamds.formats.exact_cells import text_column


def to_column(name: str, kind: type, texts: Sequence[str], line: int) -> Column:
    """An error blames the first text, which is on `line`. See `blocks.converted`."""
    if kind is str:
        return text_column(texts)
    try:
        return _numbers(texts, kind)
    except ValueError as error:
        problem = f"has {reprlib.repr(texts[0])}, which {error}"
        if not texts[0].strip():
            problem = "is empty, and column_defaults sets types but fills nothing in"
        raise FormatError(
            f"line {line}: the {kind.__name__} column {name!r} {problem}; "
            "to read it as text, give it '' in column_defaults"
        ) from None


def _numbers(texts: Sequence[str], kind: type) -> Array:
    """Both kinds are read as float64, which holds every int32."""
    not_a_number = ValueError("is not a plain number, such as 1234 or -0.5")
    if "_" in "".join(texts):  # Python allows 1_000.
        raise not_a_number
    try:
        values = np.fromiter(map(float, texts), np.float64, len(texts))
    except ValueError:
        raise not_a_number from None
    with np.errstate(all="ignore"):
        numbers = values.astype(np.int32 if kind is int else np.float32)
    if kind is int and (numbers != values).any():
        raise ValueError("is not a whole number in the range of int32")
    infinite = np.flatnonzero(np.isinf(numbers)).tolist()
    if any("inf" not in texts[row].lower() for row in infinite):
        raise ValueError("is out of the range of float32")
    return numbers
