"""From a TFRecord file to blocks of rows."""

import functools
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace

import numpy as np

from streamds.core.columns import Column, cells_of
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
from streamds.formats.errors import FormatError
from streamds.formats.row_index import RowIndex, compressed
from streamds.formats.schema import Field
from streamds.formats.tfrecord.decoding import NATURAL_TYPES, decode_column, decode_steps
from streamds.formats.tfrecord.example import Examples, Kind, features_of, kind_of, parse_examples
from streamds.formats.tfrecord.framing import Records, is_compressed, read_records

# How far to look for a feature, or for its kind.
FIRST_RECORDS = 10_000
FIRST_BYTES = 64 * 2**20


@dataclass(frozen=True)
class Wanted:
    """Which features to read, and as what.

    Attributes:
        kinds: The kind that each must keep, where no schema says what to convert it to. None is
            for one that was empty as far as was looked, and may have any.
        everything: Whether the user named no columns, and so expects all there is.
        lists: Those that are known to be feature lists.
    """

    fields: tuple[Field, ...]
    kinds: Mapping[str, Kind | None]
    everything: bool = False
    lists: frozenset[str] = frozenset()


class FirstRecords:
    """Looks through records until it knows the kind of each feature that is asked for.

    Args:
        names: None asks for those of the first sound record that has any.

    Attributes:
        kinds: Those of the features that were found.
        is_done: Whether to add no more files.
    """

    def __init__(self, names: Sequence[str] | None) -> None:
        self.kinds: dict[str, Kind | None] = {}
        self.is_done = False
        self._names, self._everything = names or (), not names
        self._lists: set[str] = set()
        self._others: list[str] = []  # What a sound record has, for a message.
        self._fault: FormatError | None = None
        self._records = self._bytes = 0

    def add(self, path: str) -> None:
        try:
            with closing(read_records(path, 1, BLOCK_BYTES)) as runs:
                while not self.is_done and (record := next(runs, None)):
                    self._look_at(record)
        except (FormatError, OSError):
            if not self._names or len(self.kinds) < len(self._names):
                raise
            self.is_done = True  # The fault is raised in its turn, after the rows before it.

    @property
    def found_records(self) -> bool:
        return self._records > 0

    def wanted(self) -> Wanted:
        if not self._others:
            raise self._fault or InputError("the records have no features")
        if missing := [name for name in self._names if name not in self.kinds]:
            raise InputError(_no_feature(missing[0], self._others))
        kinds = {name: self.kinds[name] for name in self._names}
        fields = [Field(name, NATURAL_TYPES[kind or Kind.INT64]) for name, kind in kinds.items()]
        return Wanted(tuple(fields), kinds, self._everything, frozenset(self._lists))

    def _look_at(self, record: Records) -> None:
        self._records, self._bytes = self._records + 1, self._bytes + len(record.data)
        try:
            self._learn(parse_examples(record.checked([0])))
        except InputError as error:  # It is a bad row in its turn.
            self._fault = self._fault or record.fault(error)
        knows_all = bool(self._names) and all(map(self.kinds.get, self._names))
        self.is_done = knows_all or self._records >= FIRST_RECORDS or self._bytes >= FIRST_BYTES

    def _learn(self, example: Examples) -> None:
        names = self._names or sorted(example.names | example.list_names)
        kinds = {}
        for name in names:
            with _naming(name):
                if self.kinds.get(name):
                    continue
                if name in example.names:
                    kinds[name] = kind_of(example.features[name].encoded[0])
                elif name in example.list_names:
                    kinds[name] = next(filter(None, map(kind_of, example.steps(name)[0])), None)
        self._names, self.kinds = names, self.kinds | kinds
        self._lists |= kinds.keys() - example.names
        self._others = self._others or sorted(example.names | kinds.keys() or example.list_names)


def record_groups(
    path: str, place: Place, wanted: Wanted, exists: Callable[[str], bool] = lambda name: True
) -> Groups:
    """A file's records, then any `FormatError`.

    Args:
        exists: Whether a flat column that records lack is in others, and so is not misspelt.
    """
    # A place is a record's offset in the plain bytes, and its number.
    offset, first = checked_place(place, (0, 0))
    _keep_freed_memory()

    def group(records: Records) -> Group:
        def convert(rows: Sequence[int]) -> Columns:
            try:
                return _decode(parse_examples(records.checked(rows)), wanted, path, exists)
            except InputError as error:
                raise records.fault(error, rows[0]) from None

        return group_of((records.offset, records.number), records.number, len(records), convert)

    with closing(read_records(path, BLOCK_ROWS, BLOCK_BYTES, offset, first)) as runs:
        yield from starting_at(place, first, map(group, runs))


def record_index(path: str) -> RowIndex:
    if is_compressed(path):
        raise compressed()
    places, offsets = [], [np.zeros(1, np.int64)]
    for records in read_records(path, BLOCK_ROWS, BLOCK_BYTES):
        places.append((records.number, records.offset, records.number))
        offsets.append(records.offset + records.bounds[1:])
    return RowIndex.of(sum(map(len, offsets)) - 1, places, np.concatenate(offsets))


def records_in(
    spans: list[bytes], path: str, wanted: Wanted, exists: Callable[[str], bool]
) -> Columns:
    """The rows of whole records, as they are in the file."""
    records = Records(b"".join(spans), np.cumsum([0, *map(len, spans)]), 0, 0)
    return _decode(parse_examples(records.checked(range(len(spans)))), wanted, path, exists)


@functools.cache
def _keep_freed_memory() -> None:
    """Stop glibc from returning each group's temporary arrays, and faulting them in again.

    It keeps up to twice the largest block that was ever freed: see M_MMAP_THRESHOLD in mallopt(3).
    """
    bytes(8 * BLOCK_BYTES)


def _decode(
    examples: Examples, wanted: Wanted, path: str, exists: Callable[[str], bool]
) -> Columns:
    block = {}
    for field in wanted.fields:
        name = field.name
        if name not in examples.features and name not in wanted.kinds:
            _check_may_be_empty(examples, field, exists)
        with _naming(name):
            block[name] = _column(examples, field, wanted)
    if wanted.everything:
        unread = (examples.names | examples.list_names) - block.keys()
        if unread:
            warnings.warn(
                f"{path} has features that are not read, since the dataset's first record lacks "
                f"them: {sorted(unread)}; pass columns_list to say which to read",
                stacklevel=1,
            )
    return block


def _column(examples: Examples, field: Field, wanted: Wanted) -> Column:
    # MindSpore pads only when it is given neither a schema nor columns_list.
    name, kind, pad = field.name, wanted.kinds.get(field.name), wanted.everything
    is_open = kind is None and name in wanted.kinds
    features = examples.features.get(name)
    if name in wanted.lists or ((features is None or pad) and name in examples.list_names):
        if name in examples.names:
            raise InputError(
                "it is both a context feature and a feature list; "
                "name it in columns_list to read the context feature"
            )
        return [
            decode_steps(steps, *(_as_found(field, steps) if is_open else (field, kind)), pad)
            for steps in examples.steps(name)
        ]
    features = features or examples.padded(name)
    if not is_open:
        return decode_column(features, field, kind, pad)
    rows = ([each] for each in features.encoded.strings())
    columns = (decode_column(features_of(row), *_as_found(field, row), pad) for row in rows)
    return [cell for column in columns for cell in cells_of(column)]


def _as_found(field: Field, features: list[bytes]) -> tuple[Field, Kind]:
    kind = next(filter(None, map(kind_of, features)), Kind.INT64)
    return replace(field, dtype=NATURAL_TYPES[kind]), kind


def _check_may_be_empty(examples: Examples, field: Field, exists: Callable[[str], bool]) -> None:
    """A record may lack a column of a schema only if its length can vary."""
    name = field.name
    if examples.lists and all(name in each for each in examples.lists):
        return
    is_flat = field.shape is None and not field.lone_scalar
    if not (exists(name) if is_flat else -1 in (field.shape or ())):
        raise InputError(_no_feature(name, sorted(examples.names | examples.list_names)))


def _no_feature(name: str, others: list[str]) -> str:
    return (
        f"there is no feature {name!r}; the record has {others[:50]}. "
        "A schema with a -1 in its shape lets any record lack it"
    )


@contextmanager
def _naming(feature: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"feature {feature!r}: {error}") from None
