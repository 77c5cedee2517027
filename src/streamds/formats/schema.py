"""Schemas: the names, types and shapes of a dataset's columns, and their JSON form."""

import json
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from streamds import storage
from streamds.core import checks
from streamds.core.cells import DType, dtype_name, to_dtype
from streamds.core.errors import InputError
from streamds.formats.json_objects import strict_object

Shape: TypeAlias = tuple[int, ...]

FORMAT_VERSION = 1
MAX_FILE_BYTES = 16 * 2**20
MAX_RANK = 31  # NumPy 1 allows 32 axes, and stacking rows takes one.

_NUMBERS = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64"
TYPES: dict[str, DType] = {
    dtype_name(dtype): dtype for dtype in map(np.dtype, [*_NUMBERS.split(), "str", "bytes"])
}

_SCHEMA_KEYS = ("columns", "numRows", "datasetType", "streamds_format")
_COLUMN_KEYS = ("name", "type", "rank", "shape", "t_impl", "encoding")


@dataclass(frozen=True)
class Field:
    """One column.

    Attributes:
        shape: Its axes, with -1 for one of any length. None means flat.
        lone_scalar: Whether a flat cell with just one value is a scalar.
        raw: Whether numbers are stored as their little-endian bytes.
    """

    name: str
    dtype: DType
    shape: Shape | None = None
    lone_scalar: bool = False
    raw: bool = False

    def as_json(self) -> dict[str, Any]:
        described: dict[str, Any] = {"name": self.name, "type": dtype_name(self.dtype)}
        if self.shape is None:
            described["rank"] = 0 if self.lone_scalar else 1
        else:
            described.update(rank=len(self.shape), shape=list(self.shape))
        return {**described, "encoding": "raw"} if self.raw else described


@dataclass(frozen=True)
class Layout:
    """What a schema says, checked and frozen. Sources get theirs from `layout_of`."""

    fields: tuple[Field, ...] = ()
    num_rows: int | None = None
    dataset_type: str | None = None
    versioned: bool = False

    def __post_init__(self) -> None:
        for name, count in Counter(field.name for field in self.fields).items():
            if count > 1:
                raise InputError(f"the schema names {name!r} more than once")

    @property
    def types(self) -> dict[str, DType]:
        """Each column's type by its name, in column order."""
        return {field.name: field.dtype for field in self.fields}

    def to_json(self) -> str:
        described = {
            "columns": [field.as_json() for field in self.fields],
            "datasetType": self.dataset_type,
            "numRows": self.num_rows,
            "streamds_format": FORMAT_VERSION if self.versioned else None,
        }
        given = {key: value for key, value in described.items() if value is not None}
        return json.dumps(given, indent=2, sort_keys=True)


class Schema:
    """The names, types and shapes of a dataset's columns.

    A schema file is JSON in UTF-8, UTF-16 or UTF-32, of at most 16 MiB::

        {"numRows": 100, "columns": {"box": {"type": "float32", "rank": 2, "shape": [-1, 4]}}}

    Columns given as an object are sorted by name; as a list of objects with a ``name``, they keep
    their order. A -1 is an axis of any length. A positive ``numRows`` caps the rows that are read.

    As in MindSpore, a column that has no ``shape`` depends on how its JSON arrives. Through this
    class it is a scalar. In a file whose *path* is given to a dataset, it needs a ``rank`` and is
    flat, except that with rank 0 a single number or string is a scalar.

    Args:
        schema_file: The path or URL of a schema file to start from.

    Example:
        >>> schema = ds.Schema()
        >>> schema.add_column("box", ds.dtype.float32, [-1, 4])
        >>> import json
        >>> json.loads(schema.to_json())
        {'columns': [{'name': 'box', 'rank': 2, 'shape': [-1, 4], 'type': 'float32'}]}
    """

    def __init__(self, schema_file: str | os.PathLike[str] | None = None) -> None:
        self._layout = Layout()
        if schema_file is not None:
            path = storage.locate("schema_file", schema_file, storage.Options())
            self._layout = _load(path, by_rank=False)

    def add_column(self, name: str, de_type: Any, shape: Sequence[int] | None = None) -> None:
        """Add a column after the others.

        Args:
            name: Its name.
            de_type: A type from `streamds.dtype`, or its name, such as ``"int32"`` or ``"string"``.
            shape: Its axes, with -1 for one of any length. ``[]`` is a scalar; the default is flat.
        """
        if not isinstance(name, str) or not name:
            raise checks.wrong_type("name", "a non-empty str", name)
        dtype = TYPES.get(dtype_name(to_dtype("de_type", de_type)))
        if dtype is None:
            raise checks.wrong_type("de_type", "one of " + ", ".join(TYPES), de_type)
        field = Field(name, dtype, None if shape is None else _checked_shape(shape))
        self._layout = replace(self._layout, fields=(*self._layout.fields, field))

    def parse_columns(self, columns: Mapping[str, Any] | Sequence[Mapping[str, Any]]) -> None:
        """Replace the columns with these, given as the ``columns`` of a schema file."""
        self._layout = replace(self._layout, fields=_parse_columns(columns, by_rank=False))

    def from_json(self, json_obj: Mapping[str, Any]) -> None:
        """Replace the schema with this one, given as the parsed JSON of a schema file."""
        self._layout = parse_layout(json_obj, by_rank=False)

    def to_json(self) -> str:
        """The text of a schema file."""
        return self._layout.to_json()


def layout_of(schema: Any, options: storage.Options | None = None) -> Layout:
    """What a source's ``schema`` argument says now: a `Schema`, a file's path, or a `Layout`.

    ``layout_of(schema).types`` has the ordered names and types.
    """
    if isinstance(schema, str | os.PathLike):
        return _load(storage.locate("schema", schema, options or storage.Options()), by_rank=True)
    layout = schema._layout if isinstance(schema, Schema) else schema
    if not isinstance(layout, Layout):
        raise checks.wrong_type("schema", "a Schema or the path of a schema file", schema)
    if not layout.fields:
        raise InputError("the schema has no columns; add some with add_column")
    return layout


def parse_layout(described: Any, *, by_rank: bool = True) -> Layout:
    """The inverse of `Layout.to_json`, from parsed JSON.

    Args:
        by_rank: Whether a column without a shape goes by its rank, rather than being a scalar.
    """
    if not isinstance(described, Mapping):
        raise _wrong("a schema", 'an object with "columns"', described)
    version: Any = described.get("streamds_format")
    if _is_count(version) and version > FORMAT_VERSION:
        raise InputError(f"the schema has the newer streamds_format {version}; upgrade streamds")
    if version not in (None, FORMAT_VERSION):
        raise _wrong("streamds_format", str(FORMAT_VERSION), version)
    _require_known(described, _SCHEMA_KEYS, "the schema")
    if not described.get("columns"):
        raise InputError('the schema has no "columns"')
    num_rows, dataset_type = described.get("numRows", 0), described.get("datasetType")
    if not _is_count(num_rows):
        raise _wrong("numRows", "an int from 0 up", num_rows)
    if not isinstance(dataset_type, str | None):
        raise _wrong("datasetType", "a string", dataset_type)
    fields = _parse_columns(described["columns"], by_rank)
    return Layout(fields, int(num_rows) or None, dataset_type, version is not None)


def _load(path: str, by_rank: bool) -> Layout:
    if not storage.is_file(path):
        raise ValueError(f"a schema must be a readable file, and {path!r} is not one")
    with storage.open_file(path) as file:
        content = file.read(MAX_FILE_BYTES + 1)
    try:
        if len(content) > MAX_FILE_BYTES:
            raise InputError(f"it is larger than the limit of {MAX_FILE_BYTES} bytes")
        return parse_layout(json.loads(content, object_pairs_hook=strict_object), by_rank=by_rank)
    except InputError as error:
        raise InputError(f"schema file {path!r}: {error}") from None
    except UnicodeDecodeError as error:
        raise InputError(f"schema file {path!r} is not Unicode text: {error}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"schema file {path!r} is not valid JSON: {error}") from None


def _parse_columns(columns: Any, by_rank: bool) -> tuple[Field, ...]:
    if isinstance(columns, Mapping):
        return tuple(_parse_field(columns[key], by_rank, key) for key in sorted(columns, key=str))
    if isinstance(columns, list | tuple):
        return tuple(_parse_field(column, by_rank) for column in columns)
    raise _wrong("columns", "an object of columns by name, or a list of columns", columns)


def _parse_field(column: Any, by_rank: bool, name: Any = None) -> Field:
    if not isinstance(column, Mapping):
        raise _wrong("a column", 'an object with a "type"', column)
    name = column.get("name") if name is None else name
    if not isinstance(name, str) or not name:
        raise _wrong("a column's name", "a non-empty string", name)
    owner, type_name, rank = f"column {name!r}", column.get("type"), column.get("rank")
    _require_known(column, _COLUMN_KEYS, owner)
    if not isinstance(type_name, str) or type_name not in TYPES:
        raise _wrong(f"the type of {owner}", "one of " + ", ".join(TYPES), type_name)
    raw = "encoding" in column
    if raw and (column["encoding"], type_name) != ("raw", "float64"):
        raise _wrong(f"the encoding of {owner}", 'absent, or "raw" for float64', column["encoding"])
    if by_rank and "shape" not in column:
        if not _is_count(rank):
            raise _wrong(f"the rank of {owner}, which has no shape,", "an int from 0 up", rank)
        return Field(name, TYPES[type_name], lone_scalar=rank == 0, raw=raw)
    try:
        return Field(name, TYPES[type_name], _checked_shape(column.get("shape", [])), raw=raw)
    except (TypeError, ValueError) as error:
        raise InputError(f"{owner}: {error}") from None


def _checked_shape(shape: Any) -> Shape:
    axes = checks.sequence("shape", shape)
    if len(axes) > MAX_RANK:
        raise _wrong("shape", f"at most {MAX_RANK} axes", shape)
    for axis in axes:
        if not checks.is_integer(axis):
            raise checks.wrong_type("shape", "a list of ints", shape)
        if not -1 <= axis <= checks.INT32_MAX:
            raise _wrong("shape", f"a list of ints from -1 to {checks.INT32_MAX}", shape)
    return tuple(map(int, axes))


def _is_count(value: Any) -> bool:
    return checks.is_integer(value) and value >= 0


def _require_known(described: Mapping[Any, Any], keys: tuple[str, ...], owner: str) -> None:
    for key in described:
        if key not in keys:
            raise InputError(f"{owner} has the unknown key {key!r}; the keys are {list(keys)}")


def _wrong(name: str, allowed: str, value: object) -> InputError:
    return InputError(*checks.wrong_value(name, allowed, value).args)
