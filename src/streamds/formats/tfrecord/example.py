"""The ``tf.train.Example`` message: a map from names to features, each a list of one kind.

Features are left encoded, so that protobuf makes no Python object for each number.
"""

import functools
import operator
from collections import Counter
from collections.abc import Iterable, Mapping
from enum import Enum
from itertools import chain, compress, count
from typing import Any, NamedTuple

from streamds.core.errors import InputError
from streamds.formats.tfrecord.varints import encode_varint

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
  name: "Merged"
  field { name: "features" number: 1 type_name: "Features" }
  field { name: "feature_lists" number: 2 label: LABEL_REPEATED type: TYPE_BYTES }
  nested_type { name: "Features"  field { name: "entries" number: 1 type_name: "Entries" } }
  nested_type {
    name: "Entries"
    field { name: "keys" number: 1 label: LABEL_REPEATED type: TYPE_BYTES }
    field { name: "values" number: 2 label: LABEL_REPEATED type: TYPE_BYTES }
  }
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


_TAGS = {Kind.FLOAT: b"\x12", Kind.INT64: b"\x1a"}
_VALUES_TAG = b"\x0a"

# An Example whose one key and value are the mark, which is neither a valid name nor a feature.
_MARK = b"\xff"
_END_OF_RECORD = b"\x0a\x08\x0a\x06" + b"\x0a\x01" + _MARK + b"\x12\x01" + _MARK


class Examples(NamedTuple):
    """Several parsed records.

    Attributes:
        features: For each name that all the records have, its encoded feature in each.
        names: The names that any record has.
    """

    features: dict[str, list[bytes]]
    names: set[str]
    have_sequences: bool


def parse_examples(payloads: list[bytes]) -> Examples:
    together = _parse_together(payloads) if len(payloads) > 1 else None
    return together or _parse_each(payloads)


def _parse_each(payloads: list[bytes]) -> Examples:
    examples = _parse("Example", payloads)
    maps = [{entry.key: entry.value for entry in each.features.entries} for each in examples]
    uses = Counter(chain.from_iterable(maps))
    return Examples(
        {name: [each[name] for each in maps] for name in uses if uses[name] == len(maps)},
        set(uses),
        any(example.feature_lists for example in examples),
    )


def _parse_together(payloads: list[bytes]) -> Examples | None:
    """One call for all, if they are valid and list the same features in the same order.

    Messages that are joined parse as one. `Merged` has a single entry, with repeated fields,
    so every key lands in one list and every value in another.
    """
    try:
        (merged,) = _parse("Merged", [_END_OF_RECORD.join([*payloads, b""])])
        keys, values = merged.features.entries.keys[:], merged.features.entries.values[:]
        step = keys.index(_MARK) + 1
        names = [key.decode() for key in keys[: step - 1]]
    except ValueError:
        return None
    if not (
        len(keys) == len(values) == step * len(payloads)
        and keys == keys[:step] * len(payloads)
        and values[step - 1 :: step] == [_MARK] * len(payloads)
    ):
        return None
    features = {name: values[index::step] for index, name in enumerate(names)}
    return Examples(features, set(names), any(merged.feature_lists))


def encode_example(features: Mapping[str, bytes]) -> bytes:
    entries = [{"key": name, "value": feature} for name, feature in features.items()]
    return _message("Example")(features={"entries": entries}).SerializeToString()


def encode_feature(kind: Kind, values: list[Any]) -> bytes:
    return _message("Feature")(**{kind.value: {"value": values}}).SerializeToString()


def kind_of(feature: bytes) -> Kind | None:
    """None for a feature that holds no list at all, which counts as an empty one of any kind."""
    name = _parse("Feature", [feature])[0].WhichOneof("kind")
    return None if name is None else Kind(name)


def byte_strings(features: list[bytes]) -> list[list[bytes]]:
    """The strings of each bytes_list."""
    return [_list_in(feature, Kind.BYTES).value[:] for feature in _parse("Feature", features)]


def packed_numbers(features: list[bytes], kind: Kind) -> list[bytes]:
    """The numbers of each list, still encoded, end to end."""
    sizes = list(map(len, features))
    prefixes = {size: _usual_prefix(kind, size) for size in set(sizes)}
    lists = list(map(bytes.removeprefix, features, map(prefixes.__getitem__, sizes)))
    for index in compress(count(), map(operator.eq, lists, features)):  # Those with no such prefix.
        lists[index] = _repacked(features[index], kind)
    return lists


@functools.lru_cache(maxsize=4096)
def _usual_prefix(kind: Kind, size: int) -> bytes:
    """What comes before the numbers in a feature of this size that is one packed list."""
    prefix = b""
    for tag in (_TAGS[kind], _VALUES_TAG):
        rest = size - len(prefix) - len(tag)
        lengths = (n for n in range(max(rest - 5, 0), rest) if n + len(encode_varint(n)) == rest)
        if (length := next(lengths, None)) is None:
            return b""  # No such feature has this size.
        prefix += tag + encode_varint(length)
    return prefix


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


def _parse(name: str, encoded: Iterable[bytes]) -> list[Any]:
    from google.protobuf.message import DecodeError

    try:
        return list(map(_message(name).FromString, encoded))
    except (DecodeError, UnicodeDecodeError):
        raise InputError(f"the data is not a valid tf.train.{name}") from None


@functools.cache
def _message(name: str) -> Any:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

    pool = descriptor_pool.DescriptorPool()  # Our own, so that TensorFlow's names cannot clash.
    pool.Add(text_format.Parse(_DEFINITIONS, descriptor_pb2.FileDescriptorProto()))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))
