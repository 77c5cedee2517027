"""From rows to TFRecord files, and the schema that restores their types and shapes."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np

from streamds.core import checks
from streamds.core.cells import Array, dtype_name
from streamds.core.conversion import type_name
from streamds.core.errors import InputError
from streamds.core.files import write_atomically
from streamds.formats.saved_rows import as_arrays, is_untyped, row_failure, saved_array
from streamds.formats.schema import MAX_RANK, TYPES, Field, Layout
from streamds.formats.tfrecord.example import Kind, encode_example, encode_feature
from streamds.formats.tfrecord.framing import frame

SCHEMA_SUFFIX = ".schema.json"
FOLDER_SCHEMA = "_schema.json"
"""The schema of the shards that `Dataset.write` puts in a folder."""
MAX_FILES = 1000


def write_tfrecords(
    file_name: str | os.PathLike[str], rows: Iterable[Mapping[str, Any]], num_files: int = 1
) -> list[str]:
    """Save each row as a ``tf.train.Example``, with nothing lost, and return the files' paths.

    One file is `file_name` itself. Several are ``<file_name>-00000-of-00003`` and so on, and take
    rows in turn. ``<file_name>.schema.json`` is written too: given that as its schema,
    `TFRecordDataset` restores the columns' order, types and shapes. No file appears or is replaced
    until every row has been written. Then the files of an earlier save with another `num_files`
    are removed. Nothing is compressed.

    Each column is one flat feature, in C order:

    ======================  ==================================================================
    bool and integers       int64_list. A uint64 from 2**63 up is stored as the negative int64
                            with the same bits.
    uint8, unless a scalar  bytes_list of one string, as TensorFlow expects an image's bytes.
    float16, float32        float_list.
    float64                 bytes_list of one string of little-endian values, since float_list
                            would round them. Use ``tf.io.decode_raw``, or cast before saving.
    text, bytes             bytes_list of one string for each element. Text is UTF-8.
    ======================  ==================================================================

    A value that is no array is saved as the array that holds it exactly. An empty list takes the
    type of the other rows.

    Raises:
        InputError: There are no rows, or the files could not hold them: no array holds a value, a
            column's type or rank changes, more than one of its axes varies, or a row is over 1 GiB.
    """
    path = os.path.abspath(checks.path("file_name", file_name))
    count = checks.integer("num_files", num_files, 1, MAX_FILES)
    paths = [path] if count == 1 else [f"{path}-{n:05}-of-{count:05}" for n in range(count)]
    _check_targets(os.fspath(file_name), [path + SCHEMA_SUFFIX, *paths])
    earlier = _saved_before(path)
    with ExitStack() as stack:
        schema_file = stack.enter_context(write_atomically(path + SCHEMA_SUFFIX))
        files = [stack.enter_context(write_atomically(each)) for each in paths]
        layout = Layout(_write_rows(rows, files), versioned=True)
        schema_file.write(layout.to_json().encode() + b"\n")
        for file in (schema_file, *files):  # A full disk must show before the first rename.
            file.flush()
            os.fsync(file.fileno())
    for stale in earlier.difference(paths):
        with suppress(FileNotFoundError):
            os.unlink(stale)
    return paths


def to_record(row: Mapping[str, Any], earlier: Sequence[Field]) -> tuple[bytes, tuple[Field, ...]]:
    """One row's record, and the fields that describe it and the `earlier` rows.

    It needs no later row: an empty list is a feature of no kind, which is read as any type.
    """
    cells = {name: saved_array(name, value) for name, value in row.items()}
    own = [_field_for(name, cell, None) for name, cell in cells.items()]
    fields = merged_fields(earlier, own)
    features = {f.name: b"" if is_untyped(f) else _feature(f, cells[f.name]) for f in own}
    return frame(encode_example(features)), fields


def merged_fields(earlier: Sequence[Field], later: Sequence[Field]) -> tuple[Field, ...]:
    """The fields that describe the rows of both."""
    if not earlier:
        return tuple(later)
    by_name, names = {field.name: field for field in later}, [field.name for field in earlier]
    if by_name.keys() != set(names):
        raise InputError(f"its columns are {list(by_name)}, after rows with {names}")
    pairs = ((field, by_name[field.name]) for field in earlier)
    return tuple(a if a == b else _merged(_typed(a, like=b), _typed(b, like=a)) for a, b in pairs)


def _typed(field: Field, like: Field) -> Field:
    """That of empty lists takes the other's type and later axes."""
    return replace(like, shape=(0, *like.shape[1:])) if is_untyped(field) and like.shape else field


def _saved_before(path: str) -> set[str]:
    """The shards of this name, or else the one file that its schema shows to be from a save."""
    folder, name = os.path.split(path)
    shard = re.compile(re.escape(name) + r"-[0-9]{5}-of-[0-9]{5}")
    found = []
    with suppress(PermissionError):  # One may be allowed to write, and not to list.
        found = [os.path.join(folder, each) for each in os.listdir(folder) if shard.fullmatch(each)]
    if not found and os.path.isfile(path + SCHEMA_SUFFIX):
        found = [path]
    return set(filter(os.path.isfile, found))


def _check_targets(file_name: str, paths: list[str]) -> None:
    if not os.path.basename(file_name) or any(map(os.path.isdir, paths)):
        raise ValueError(f"file_name must name a file, and {file_name!r} leads to a folder")
    if file_name.endswith(SCHEMA_SUFFIX):
        raise ValueError(f"file_name must not end in {SCHEMA_SUFFIX}, which marks a schema")
    checks.folder("the folder of file_name", os.path.dirname(paths[0]))


def _write_rows(rows: Iterable[Mapping[str, Any]], files: Sequence[BinaryIO]) -> tuple[Field, ...]:
    fields: dict[str, Field] = {}
    for number, row in enumerate(as_arrays(rows)):
        try:
            if number and row.keys() != fields.keys():
                raise InputError(f"its columns are {list(row)}, after rows with {list(fields)}")
            fields = {name: _field_for(name, cell, fields.get(name)) for name, cell in row.items()}
            features = {name: _feature(fields[name], cell) for name, cell in row.items()}
            record = frame(encode_example(features))
        except InputError as error:
            raise row_failure(number, error) from None
        files[number % len(files)].write(record)
    if not fields:
        raise InputError("there are no rows to save")
    return tuple(fields.values())


def _field_for(name: str, cell: Array, earlier: Field | None) -> Field:
    """The field that describes this cell and all the earlier ones of its column."""
    if earlier and (earlier.dtype, earlier.shape) == (cell.dtype, cell.shape):
        return earlier
    kind = type_name(cell)
    if kind not in TYPES or cell.ndim > MAX_RANK:
        raise InputError(f"column {name!r} is {kind} of rank {cell.ndim}, which no schema has")
    own = Field(name, TYPES[kind], cell.shape, raw=kind == "float64")
    return own if earlier is None else _merged(earlier, own)


def _merged(earlier: Field, later: Field) -> Field:
    name, before, after = later.name, earlier.shape or (), later.shape or ()
    if (earlier.dtype, len(before)) != (later.dtype, len(after)):
        raise InputError(
            f"column {name!r} is {dtype_name(later.dtype)} of rank {len(after)}, after rows of "
            f"{dtype_name(earlier.dtype)} of rank {len(before)}"
        )
    shape = tuple(a if a == b else -1 for a, b in zip(before, after, strict=True))
    if shape.count(-1) > 1 or (-1 in shape and 0 in shape):
        raise InputError(
            f"column {name!r} has the shape {list(after)}, after rows of "
            f"{list(before)}, so a flat feature would lose it; "
            "resize or pad the column, or save it flat with its shape in another column"
        )
    return replace(earlier, shape=shape)


def _feature(field: Field, cell: Array) -> bytes:
    name, values = field.name, cell.ravel()
    if field.dtype.kind == "U":
        try:
            return encode_feature(Kind.BYTES, [text.encode() for text in values.tolist()])
        except UnicodeEncodeError as error:
            raise InputError(f"column {name!r} has text with no UTF-8 form: {error}") from None
    if field.dtype.kind == "S":
        return encode_feature(Kind.BYTES, values.tolist())
    if field.raw:
        return encode_feature(Kind.BYTES, [values.astype("<f8").tobytes()])
    if field.dtype == np.uint8 and cell.ndim:
        return encode_feature(Kind.BYTES, [values.tobytes()])
    if cell.dtype.kind == "f":
        return encode_feature(Kind.FLOAT, values.tolist())
    return encode_feature(Kind.INT64, values.astype(np.int64).tolist())
