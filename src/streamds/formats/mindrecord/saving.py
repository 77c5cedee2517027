"""`save` as MindRecord: the first row gives the schema."""

import os
import re
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from streamds.core import checks
from streamds.core.cells import Array
from streamds.core.conversion import type_name
from streamds.core.errors import InputError
from streamds.formats.mindrecord.encoding import encode_row
from streamds.formats.mindrecord.fields import NOT_IN_A_NAME, Field, Fields
from streamds.formats.mindrecord.index import default_indexed
from streamds.formats.mindrecord.writer import MAX_FILES, DraftSet, Layout, numbered_paths
from streamds.formats.saved_rows import as_arrays, row_failure
from streamds.formats.schema import MAX_RANK

_NUMBER_TYPES = {
    **dict.fromkeys(["bool", "int8", "uint8", "int16", "uint16", "int32"], "int32"),
    **dict.fromkeys(["uint32", "int64", "uint64"], "int64"),
    **dict.fromkeys(["float16", "float32"], "float32"),
    "float64": "float64",
}


def write_mindrecords(
    file_name: str | os.PathLike[str], rows: Iterable[Mapping[str, Any]], num_files: int = 1
) -> None:
    """The files take rows in turn, and appear once every row has been written."""
    if not os.path.basename(path := checks.path("file_name", file_name)):
        raise checks.wrong_value("file_name", "the name of a file", path)
    count = checks.integer("num_files", num_files, 1, MAX_FILES)
    drafts = None
    try:
        for number, row in enumerate(as_arrays(rows)):
            try:
                if not number:
                    columns = {n: _field(new, row[n]) for n, new in _field_names(row).items()}
                    fields = Fields.of(columns.values())
                    layout = Layout(fields, default_indexed(fields))
                record = encode_row(fields, _values(columns, row))
                layout.check_fits(record)
            except InputError as error:
                raise row_failure(number, error) from None
            drafts = drafts or DraftSet(numbered_paths(os.path.abspath(path), count), layout)
            drafts.files[number % count].append([record])
        if drafts is None:
            raise InputError("there are no rows to save")
        drafts.commit()
    finally:
        if drafts:
            drafts.discard()


def _field_names(columns: Iterable[str]) -> dict[str, str]:
    names = {column: re.sub(NOT_IN_A_NAME, "_", column) for column in columns}
    if renamed := {column: name for column, name in names.items() if column != name}:
        problem = "a field's name has only ASCII letters, digits and underscores"
        if len(set(names.values())) < len(names):
            raise InputError(f"{problem}; rename the columns {list(renamed)}")
        warnings.warn(f"save renames {renamed}, since {problem}", RuntimeWarning, stacklevel=4)
    return names


def _field(name: str, cell: Array) -> Field:
    kind = type_name(cell)
    if kind in ("string", "bytes") and not cell.ndim:
        return Field(name, kind, None)
    # The first is how sources give a file's bytes, and the second how MindSpore's MindDataset does.
    if (kind, cell.ndim) == ("uint8", 1) or (kind, cell.shape) == ("bytes", (1,)):
        return Field(name, "bytes", None)
    if kind not in _NUMBER_TYPES or cell.ndim > MAX_RANK or 0 in cell.shape[1:]:
        raise InputError(
            f"column {name!r} is {kind} of shape {list(cell.shape)}, which MindRecord cannot hold"
        )
    return Field(name, _NUMBER_TYPES[kind], (-1, *cell.shape[1:]) if cell.ndim else None)


def _values(columns: dict[str, Field], row: dict[str, Array]) -> dict[str, Any]:
    if row.keys() != columns.keys():
        raise InputError(f"its columns are {list(row)}, after rows with {list(columns)}")
    values = {}
    for column, field in columns.items():
        cell = row[column]
        if (found := _field(field.name, cell)) != field:
            raise InputError(
                f"it needs the field {found}, after rows of {field}; "
                "a column keeps its type, and only its first axis may vary"
            )
        if field.type == "bytes" and cell.dtype != np.uint8:
            values[field.name] = cell.item()
        else:
            values[field.name] = cell.astype(np.int32) if cell.dtype == bool else cell
    return values
