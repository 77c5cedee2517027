"""The ``tf.train.Example`` message: a map from names to features, each a list of one kind.

A ``SequenceExample`` also maps names to feature lists, which have a feature for each step.

Features are left encoded, so that protobuf makes no Python object for each number. Records that are
written in the usual way are taken apart by NumPy, a field of all of them at a time. Protobuf
parses any others, and so is the judge of what is valid.
"""

import functools
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import Enum
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from streamds.core.cells import Array
from streamds.core.errors import InputError
from streamds.core.locks import unlocked_cached_property
from streamds.formats.tfrecord.slices import Slices

_DEFINITIONS = """
name: "streamds_example.proto"  syntax: "proto3"
message_type {
  name: "Example"
  field { name: "features" number: 1 type_name: "Features" }
  field { name: "feature_lists" number: 2 type: TYPE_BYTES }  # Only in a SequenceExample.
}
message_type {
  name: "Features"
  field { name: "entries" number: 1 label: LABEL_REPEATED type_name: "Entry" }
  nested_type {
    name: "Entry"  # Not declared as a map, which would drop an entry that has an unknown field.
    field { name: "key" number: 1 type: TYPE_STRING }
    field { name: "value" number: 2 type: TYPE_BYTES }
  }
}
message_type {
  name: "FeatureList"  field { name: "steps" number: 1 label: LABEL_REPEATED type: TYPE_BYTES }
}
message_type {
  name: "Feature"  oneof_decl { name: "kind" }
  field { name: "bytes_list" number: 1 type_name: "BytesList" oneof_index: 0 }
  field { name: "float_list" number: 2 type_name: "FloatList" oneof_index: 0 }
  field { name: "int64_list" number: 3 type_name: "Int64List" oneof_index: 0 }
}
message_type {
  name: "BytesList"  field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_BYTES }
}
message_type {
  name: "FloatList"  field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_FLOAT }
}
message_type {
  name: "Int64List"  field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_INT64 }
}
"""


class Kind(Enum):
    BYTES = "bytes_list"
    FLOAT = "float_list"
    INT64 = "int64_list"


# The byte that starts a field which has a length, by the field's number above.
_FIRST, _SECOND, _THIRD = 0x0A, 0x12, 0x1A
_TAGS = {Kind.BYTES: _FIRST, Kind.FLOAT: _SECOND, Kind.INT64: _THIRD}
_FEW_RECORDS = 24  # For no more than these, NumPy's calls cost more than they save.
_EMPTY_BYTES = 4  # The most that a record with no features takes.


class Features(NamedTuple):
    """One feature of each of several records.

    Attributes:
        tags: The tag of its list, if it is one list of one field, as is usual. Otherwise 0.
        contents: What is in that field: packed numbers, or a lone string. Otherwise nothing.
    """

    encoded: Slices
    tags: Array
    contents: Slices


@dataclass
class Examples:
    """Several parsed records.

    Attributes:
        features: Those whose names all the records have.
        names: The names that any record has.
        maps: Each record's features, unless all have the same names.
        sequences: Each record's feature lists, still encoded. Empty if none has any.
    """

    count: int
    features: dict[str, Features]
    names: set[str]
    maps: list[dict[str, bytes]]
    sequences: list[bytes]

    def padded(self, name: str) -> Features:
        """A feature that some records lack, as an empty one there."""
        return features_of([each.get(name, b"") for each in self.maps] or [b""] * self.count)

    @unlocked_cached_property
    def lists(self) -> list[dict[str, bytes]]:
        """Each record's feature lists by name. Their map is encoded as that of features is."""
        maps = _parse("Features", self.sequences, "FeatureLists")
        return [{entry.key: entry.value for entry in each.entries} for each in maps]

    @unlocked_cached_property
    def list_names(self) -> set[str]:
        return set(chain.from_iterable(self.lists))

    def steps(self, name: str) -> list[list[bytes]]:
        """The encoded features in each record's feature list."""
        encoded = [each.get(name, b"") for each in self.lists] or [b""] * self.count
        return [each.steps[:] for each in _parse("FeatureList", encoded)]


def features_of(encoded: list[bytes]) -> Features:
    return _by_name([""], Slices.of(encoded))[""]


def parse_examples(payloads: Slices) -> Examples:
    together = _parse_together(payloads) if len(payloads) > _FEW_RECORDS else None
    return together or _parse_each(payloads.strings())


def _parse_each(payloads: list[bytes]) -> Examples:
    examples = _parse("Example", payloads)
    maps = [{entry.key: entry.value for entry in each.features.entries} for each in examples]
    uses = Counter(chain.from_iterable(maps))
    shared = [name for name in uses if uses[name] == len(maps)]
    encoded = Slices.of([each[name] for name in shared for each in maps])
    sequences = [example.feature_lists for example in examples]
    for payload, features, lists in zip(payloads, maps, sequences, strict=True):
        if not (features or lists) and len(payload) > _EMPTY_BYTES:  # All its fields are unknown.
            raise InputError("the data is not a valid tf.train.Example")
    sequences = sequences if any(sequences) else []
    return Examples(len(maps), _by_name(shared, encoded), set(uses), maps, sequences)


def _parse_together(payloads: Slices) -> Examples | None:
    """None unless all list the same features in the same order, with no unknown fields."""
    data, lists = payloads.data, []
    maps = _fields_at(data, payloads.starts, _FIRST)
    if _differ(maps.ends, payloads.ends):
        sequences = _fields_at(data, maps.ends, _SECOND)
        if _differ(sequences.ends, payloads.ends):
            return None
        lists = sequences.strings()
    if (entries := _entries_of(maps)) is None:
        return None
    keys = _fields_at(data, entries.starts, _FIRST)
    values = _fields_at(data, keys.ends, _SECOND)
    if _differ(values.ends, entries.ends):
        return None
    names = [_shared_name(each) for each in keys.split(len(keys) // len(payloads))]
    if not all(names):
        return None
    return Examples(len(payloads), _by_name(names, values), set(names), [], lists)


def _entries_of(maps: Slices) -> Slices | None:
    """Every map's first entry, then every second, and so on. None unless all have as many."""
    starts: list[Array] = []
    ends = [maps.starts]
    while not starts or _differ(ends[-1], maps.ends):
        entries = _fields_at(maps.data, ends[-1], _FIRST)
        if np.count_nonzero(entries.ends > maps.ends):
            return None
        starts.append(entries.starts)
        ends.append(entries.ends)
    return Slices(maps.data, np.concatenate(starts), np.concatenate(ends[1:]))


def _by_name(names: list[str], encoded: Slices) -> dict[str, Features]:
    """`encoded` has all the features of the first name, then those of the second, and so on."""
    if not names:
        return {}
    data = encoded.data or b"\0"  # NumPy takes nothing from an empty array.
    tags = np.frombuffer(data, np.uint8).take(encoded.starts, mode="clip")
    lists = _fields_at(data, encoded.starts, tags)
    fields = _fields_at(data, lists.starts, _FIRST)
    is_usual = (lists.ends == encoded.ends) & (fields.ends == encoded.ends)
    contents = Slices(data, np.where(is_usual, fields.starts, encoded.ends), encoded.ends)
    count = len(names)
    rows = encoded.split(count), (tags * is_usual).reshape(count, -1), contents.split(count)
    return dict(zip(names, map(Features, *rows), strict=True))


def _fields_at(data: bytes, at: Array, tag: int | Array) -> Slices:
    """The contents of the fields that start at these offsets.

    Where there is no field with this tag, the slice ends far past the data, so the caller must
    check where it ends before reading it.
    """
    octets = np.frombuffer(data, np.uint8)
    is_wrong, byte = octets.take(at, mode="clip") != tag, octets.take(at + 1, mode="clip")
    starts, sizes = at + 2, (byte & 127).astype(np.intp)
    for shift in (7, 14, 21, 28):
        if not np.count_nonzero(has_more := byte > 127):
            break
        byte = octets.take(starts, mode="clip") * has_more
        sizes |= (byte & 127).astype(np.intp) << shift
        starts += has_more
    else:
        is_wrong |= byte > 127
    sizes[is_wrong] = len(data) + 1
    return Slices(data, starts, starts + sizes)


def _differ(offsets: Array, others: Array) -> bool:
    return offsets.tobytes() != others.tobytes()


def _shared_name(keys: Slices) -> str:
    """Empty, unless all are the same valid text."""
    matrix, first = keys.matrix(), keys[0]
    try:
        return "" if matrix is None or matrix.tobytes() != first * len(keys) else first.decode()
    except UnicodeDecodeError:
        return ""


def encode_example(features: Mapping[str, bytes]) -> bytes:
    entries = [{"key": name, "value": feature} for name, feature in features.items()]
    return _message("Example")(features={"entries": entries}).SerializeToString()


def encode_feature(kind: Kind, values: list[Any]) -> bytes:
    return _message("Feature")(**{kind.value: {"value": values}}).SerializeToString()


def kind_of(feature: bytes) -> Kind | None:
    """None for a feature that holds no list at all, which counts as an empty one of any kind."""
    name = _parse("Feature", [feature])[0].WhichOneof("kind")
    return None if name is None else Kind(name)


def byte_strings(features: Features) -> list[list[bytes]]:
    """The strings of each bytes_list."""
    if (strings := lone_strings(features)) is not None:
        return [[each] for each in strings.strings()]
    parsed = _parse("Feature", features.encoded.strings())
    return [_list_in(feature, Kind.BYTES).value[:] for feature in parsed]


def lone_strings(features: Features) -> Slices | None:
    """The string of each bytes_list, if all have exactly one."""
    return None if np.count_nonzero(features.tags != _TAGS[Kind.BYTES]) else features.contents


def packed_numbers(features: Features, kind: Kind) -> Slices:
    """The numbers of each list, still encoded."""
    (unusual,) = (features.tags != _TAGS[kind]).nonzero()
    if not len(unusual):
        return features.contents
    lists = features.contents.strings()
    for row in unusual.tolist():
        lists[row] = _repacked(features.encoded[row], kind)
    return Slices.of(lists)


def _repacked(feature: bytes, kind: Kind) -> bytes:
    """Have protobuf rewrite a list that is unpacked, in pieces, or mixed with unknown fields."""
    numbers = _list_in(_parse("Feature", [feature])[0], kind)
    numbers.DiscardUnknownFields()
    encoded = numbers.SerializeToString()
    length_ends = (index + 1 for index in range(1, len(encoded)) if encoded[index] < 128)
    return encoded[next(length_ends, 0) :]


def _list_in(feature: Any, kind: Kind) -> Any:
    found = feature.WhichOneof("kind")
    if found not in (None, kind.value):
        raise InputError(f"it has the kind {found}, where {kind.value} is expected")
    return getattr(feature, kind.value)


def _parse(name: str, encoded: Iterable[bytes], known_as: str = "") -> list[Any]:
    from google.protobuf.message import DecodeError

    try:
        return list(map(_message(name).FromString, encoded))
    except (DecodeError, UnicodeDecodeError):
        raise InputError(f"the data is not a valid tf.train.{known_as or name}") from None


@functools.cache
def _message(name: str) -> Any:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

    pool = descriptor_pool.DescriptorPool()  # Our own, so that TensorFlow's names cannot clash.
    pool.Add(text_format.Parse(_DEFINITIONS, descriptor_pb2.FileDescriptorProto()))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))
