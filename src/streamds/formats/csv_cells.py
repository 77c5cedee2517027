"""From the text of CSV fields to cells."""

import re
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

import numpy as np

from streamds.core.cells import Array
from streamds.core.columns import Column
from streamds.formats.blocks import Columns
from streamds.formats.errors import FormatError
from streamds.formats.exact_cells import text_column

# How spreadsheets, R, pandas and databases write that there is no value.
MISSING = frozenset(["", "na", "n/a", "#n/a", "#na", "<na>", "null", "none", "\\n"])

_TYPOGRAPHIC = str.maketrans("\N{MINUS SIGN}\uff0d\uff0e", "--.")  # And full-width signs.
_DTYPES: dict[type, type] = {int: np.int32, float: np.float32}
# Whole numbers in thousands, by the decimal mark. Spaces and apostrophes group under either.
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{other}\s'\u2019])\d{{3}}(\1\d{{3}})*")
    for mark, other in [(".", ","), (",", "."), (None, "")]
}
_MINUS_ZERO = re.compile(r"-0(?![.\d])")  # In JSON it is an integer, which loses the sign.
_DECIMAL = re.compile(r"(?:\d[.,\s]\d{3}|(?<![\d.,])0|\d{4})([.,])\d+$|\d([.,])(?:\d\d?|\d{4,})$")


def decimal_mark(texts: Iterable[str]) -> str | None:
    """The decimal mark of some numbers, if they show it and agree. One such as 1,234 does not."""
    marks = set()
    for text in texts:
        if (found := _DECIMAL.search(text.strip())) and text.count(found[1] or found[2]) == 1:
            marks.add(found[1] or found[2])
    return marks.pop() if len(marks) == 1 else None


def number_columns(
    lines: list[str], delimiter: str, names: Sequence[str], types: Mapping[str, type]
) -> Columns | None:
    """Lines of plain finite numbers in one call, or None to leave them to `to_column`."""
    try:
        table = np.loadtxt(lines, delimiter=delimiter, comments=None, ndmin=2)
    except ValueError:
        return None
    values = dict(zip(names, table.T, strict=True))
    with np.errstate(all="ignore"):
        columns = {name: values[name].astype(_DTYPES[kind]) for name, kind in types.items()}
    for name, column in columns.items():
        if (column != values[name] if types[name] is int else np.isinf(column)).any():
            return None
    return dict(columns)


def to_column(
    name: str, kind: type, texts: Sequence[str], line: int, decimal: str | None
) -> Column:
    """An error blames the first text, which is on `line`. See `blocks.group_of`."""
    if kind is str:
        return text_column(texts)
    try:
        return _numbers(texts, kind, decimal)
    except ValueError as error:
        problem = f"has {reprlib.repr(texts[0])}, which {error}"
        advice = "to read it as text, give it '' in column_defaults"
        if texts[0].strip().lower() in MISSING:
            problem = f"has {texts[0]!r}" if texts[0].strip() else "is empty"
            advice = "to read missing values as NaN, give it 0.0 in column_defaults"
        elif "," in f"{texts[0]}{decimal}" and re.fullmatch(r"[-+\d\s.,]+", texts[0]):
            advice = f"name the decimal mark with decimal=',' or decimal='.', or {advice}"
        raise FormatError(
            f"line {line}: the {kind.__name__} column {name!r} {problem}; {advice}"
        ) from None


def _numbers(texts: Sequence[str], kind: type, decimal: str | None) -> Array:
    """Both kinds are read as float64, which holds every int32."""
    not_a_number = ValueError("is not a plain number, such as 1234 or -0.5")
    joined = ",".join(texts)
    if "_" in joined:  # Python allows 1_000.
        raise not_a_number
    values = None
    if decimal != "," or "." not in joined:
        with suppress(ValueError):
            values = _floats(texts, joined)
    if values is None:
        try:
            values = np.array([_number(text, decimal) for text in texts])
        except ValueError:
            raise not_a_number from None
    with np.errstate(all="ignore"):
        numbers: Array = values.astype(_DTYPES[kind])
    if kind is int and (numbers != values).any():
        raise ValueError("is not a whole number in the range of int32")
    infinite = np.flatnonzero(np.isinf(numbers)).tolist()
    if any("inf" not in texts[row].lower() for row in infinite):
        raise ValueError("is out of the range of float32")
    return numbers


def _floats(texts: Sequence[str], joined: str) -> Array:
    """What `float` gives. Most numbers are also JSON, which msgspec reads several times as fast."""
    import msgspec

    with suppress(msgspec.DecodeError, UnicodeError):
        found = msgspec.json.decode(f"[{joined}]", type=list[float])
        if len(found) == len(texts) and not _MINUS_ZERO.search(joined):
            return np.fromiter(found, np.float64, len(texts))
    return np.fromiter(map(float, texts), np.float64, len(texts))


def _number(text: str, decimal: str | None) -> float:
    if decimal != ",":
        try:
            return float(text)
        except ValueError:
            pass
    text = text.strip().translate(_TYPOGRAPHIC)
    if text.lower() in MISSING:
        return np.nan
    whole, mark, fraction = text.partition(decimal or ".")
    if grouped := _GROUPED[decimal].fullmatch(whole):
        whole = whole.replace(grouped[1], "")
    if "." in whole:
        raise ValueError
    return float(f"{whole}.{fraction}" if mark else whole)
