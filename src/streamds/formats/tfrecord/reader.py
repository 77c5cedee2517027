"""From a TFRecord file to blocks of rows."""

import functools
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass

from streamds.core.errors import InputError
from streamds.formats.blocks import (
    BLOCK_BYTES,
    BLOCK_ROWS,
    Columns,
    Group,
    Groups,
    Place,
    checked_place,
    group_of,
    starting_at,
)
from streamds.formats.schema import Field
from streamds.formats.tfrecord.decoding import NATURAL_TYPES, decode_column
from streamds.formats.tfrecord.example import Examples, Features, Kind, kind_of, parse_examples
from streamds.formats.tfrecord.framing import Records, read_records

_SEQUENCES = (
    "the record is a tf.train.SequenceExample, whose feature lists cannot be read; "
    "to read its context features alone, name them in columns_list"
)


@dataclass(frozen=True)
class Wanted:
    """Which features to read, and as what.

    Attributes:
        kinds: The kind that each must keep, where no schema says what to convert it to.
        everything: Whether the user named no columns, and so expects all there is.
    """

    fields: tuple[Field, ...]
    kinds: Mapping[str, Kind]
    everything: bool = False


def wanted_by_first_record(path: str, names: Sequence[str] | None) -> Wanted | None:
    """These features, or else all, as the first record has them. None if there is no record."""
    with closing(read_records(path, 1, BLOCK_BYTES)) as groups:
        first = next(groups, None)
    if first is None:
        return None
    try:
        examples = parse_examples(first.checked([0]))
        kinds = {name: _first_kind(examples, name) for name in names or sorted(examples.names)}
    except InputError as error:
        raise first.fault(error) from None
    if not kinds:
        raise first.fault(_SEQUENCES if examples.have_sequences else "the record has no features")
    fields = tuple(Field(name, NATURAL_TYPES[kind]) for name, kind in kinds.items())
    return Wanted(fields, kinds, everything=not names)


def record_groups(path: str, place: Place, wanted: Wanted) -> Groups:
    """A file's records, then any `FormatError`."""
    # A place is a record's offset in the plain bytes, and its number.
    offset, first = checked_place(place, (0, 0))
    _keep_freed_memory()

    def group(records: Records) -> Group:
        def convert(rows: Sequence[int]) -> Columns:
            try:
                return _decode(parse_examples(records.checked(rows)), wanted, path)
            except InputError as error:
                raise records.fault(error, rows[0]) from None

        return group_of((records.offset, records.number), records.number, len(records), convert)

    with closing(read_records(path, BLOCK_ROWS, BLOCK_BYTES, offset, first)) as runs:
        yield from starting_at(place, first, map(group, runs))


@functools.cache
def _keep_freed_memory() -> None:
    """Stop glibc from returning each group's temporary arrays, and faulting them in again.

    It keeps up to twice the largest block that was ever freed: see M_MMAP_THRESHOLD in mallopt(3).
    """
    bytes(8 * BLOCK_BYTES)


def _decode(examples: Examples, wanted: Wanted, path: str) -> Columns:
    if wanted.everything and examples.have_sequences:
        raise InputError(_SEQUENCES)
    block = {}
    for field in wanted.fields:
        features, kind = _features_named(examples, field.name), wanted.kinds.get(field.name)
        with _naming(field.name):
            # MindSpore pads only when it is given neither a schema nor columns_list.
            block[field.name] = decode_column(features, field, kind, pad=wanted.everything)
    if wanted.everything and (unread := sorted(examples.names - block.keys())):
        warnings.warn(
            f"{path} has features that are not read, since the dataset's first record lacks "
            f"them: {unread}; pass columns_list to say which to read",
            stacklevel=1,
        )
    return block


def _features_named(examples: Examples, name: str) -> Features:
    if (features := examples.features.get(name)) is None:
        problem = f"there is no feature {name!r}; the record has {sorted(examples.names)[:50]}"
        raise InputError(f"{problem}; {_SEQUENCES}" if examples.have_sequences else problem)
    return features


def _first_kind(examples: Examples, name: str) -> Kind:
    feature = _features_named(examples, name).encoded[0]
    with _naming(name):
        if (kind := kind_of(feature)) is None:
            raise InputError("it holds no list, so its type is unknown; pass a schema")
    return kind


@contextmanager
def _naming(feature: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"feature {feature!r}: {error}") from None
