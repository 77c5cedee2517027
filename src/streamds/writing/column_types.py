"""A Parquet column's type, which widens as rows come, and only so far as no value changes."""

import datetime
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from streamds.formats.schema import TYPES
from streamds.writing.encoder import Unfit
from streamds.writing.values import utf8

ITEM = "item"

_BITS_IN_FLOAT64 = 53
_DTYPES = {name: dtype for name, dtype in TYPES.items() if dtype.kind in "biuf"}
_NAMES = {
    bool: "bool",
    float: "float64",
    str: "string",
    bytes: "binary",
    datetime.datetime: "timestamp",
    datetime.date: "date",
    datetime.timedelta: "duration",
}
_LEAVES = {name: pa.from_numpy_dtype(dtype) for name, dtype in _DTYPES.items()} | {
    "null": pa.null(),
    "string": pa.large_string(),
    "binary": pa.large_binary(),
    "timestamp": pa.timestamp("us"),
    "timestamp in UTC": pa.timestamp("us", "UTC"),
    "date": pa.date32(),
    "duration": pa.duration("us"),
}
_DTYPE_NAMES = {dtype: name for name, dtype in _DTYPES.items()}  # `dtype.name` is slow.
_INTEGERS = {name for name, dtype in _DTYPES.items() if dtype.kind in "iu"}
_NUMBERS = _DTYPES.keys() - {"bool"}


@dataclass
class ColumnType:
    """The type of a column, or of a part of one. It is JSON data, for manifests.

    Attributes:
        name: A NumPy type's, "list", "dict", or another of `_LEAVES`.
        members: The types of a dict's values, or of a list's `ITEM`.
        bits: How many the widest integer so far takes, without its sign.
        is_signed: Whether it must stay signed: an integer was negative, or a finished shard has
            a signed type, which readers would then choose for all.
    """

    name: str = "null"
    members: dict[str, "ColumnType"] = field(default_factory=dict)
    bits: int = 0
    is_signed: bool = False

    def learn(self, value: Any) -> None:
        """Widen to hold a simplified value too."""
        if value is None:
            return
        if type(value) is np.ndarray:
            self._learn_array(value)
        elif type(value) is list:
            item = self._as_list()
            for each in value:
                item.learn(each)
        elif type(value) is dict:
            self._widen("dict")
            for key, each in value.items():
                self.member(key).learn(each)
        elif type(value) is int:
            self._learn_integers("int64" if value < 2**63 else "uint64", value, value)
        elif type(value) is datetime.datetime and value.utcoffset() is not None:
            self._widen("timestamp in UTC")
        else:
            if type(value) is str and not value.isascii():
                utf8(value)
            self._widen(_NAMES[type(value)])

    def merge(self, other: "ColumnType") -> None:
        """Widen to hold what another type holds."""
        self.bits, self.is_signed = max(self.bits, other.bits), self.is_signed or other.is_signed
        self._widen(other.name)
        for key, member in other.members.items():
            self.member(key).merge(member)

    def member(self, key: str) -> "ColumnType":
        if key not in self.members:
            utf8(key)
            self.members[key] = ColumnType()
        return self.members[key]

    def note_stored(self) -> None:
        """A shard has been written with this type."""
        self.is_signed |= self.name.startswith("int")
        for member in self.members.values():
            member.note_stored()

    def lacks_keys(self) -> bool:
        """Whether it has a dict that has only ever been empty."""
        members = self.members.values()
        return any(map(ColumnType.lacks_keys, members)) if members else self.name == "dict"

    def to_arrow(self) -> Any:
        if self.name == "list":
            return pa.large_list(self.member(ITEM).to_arrow())
        if self.name == "dict":
            return pa.struct([(key, member.to_arrow()) for key, member in self.members.items()])
        if self.name not in _LEAVES:
            raise ValueError(f"there is no type {self.name!r}")
        return _LEAVES[self.name]

    @property
    def dtype(self) -> Any:
        """None unless it is a number or a bool."""
        return _DTYPES.get(self.name)

    def _as_list(self) -> "ColumnType":
        self._widen("list")
        return self.member(ITEM)

    def _learn_array(self, array: Any) -> None:
        leaf = self
        for _ in range(array.ndim):
            leaf = leaf._as_list()
        name = _DTYPE_NAMES.get(array.dtype) or array.dtype.name
        if not array.size:
            # NumPy makes float64 of [], so that says nothing, and no empty array needs widening.
            if name != "float64" and leaf.name == "null":
                leaf._widen(name)
        elif name not in _INTEGERS:
            leaf._widen(name)
        elif array.ndim:
            leaf._learn_integers(name, int(array.min()), int(array.max()))
        else:
            leaf._learn_integers(name, number := array.item(), number)

    def _learn_integers(self, name: str, low: int, high: int) -> None:
        self.bits = max(self.bits, max(~low, high).bit_length())
        self.is_signed |= low < 0
        self._widen(name)

    def _widen(self, name: str) -> None:
        if self.name == "null":
            self.name = name
        elif name not in (self.name, "null"):
            self.name = self._common(name)
        if self.bits > 64 - self.is_signed:
            raise Unfit(
                "has integers that do not all fit in int64, nor in uint64 beside the signed ones "
                "so far; give them all as np.uint64, or as text"
            )
        if self.bits > _BITS_IN_FLOAT64 and self.name not in _INTEGERS:
            raise Unfit("has both floats and integers from 2**53 up, which a float would round")

    def _common(self, name: str) -> str:
        names = {self.name, name}
        if not names <= _NUMBERS:
            raise Unfit(
                f"has a value of type {name}, after values of type {self.name}, and a Parquet "
                "column has one type; map them to one, as json.dumps does, or write JSON Lines"
            )
        if not names <= _INTEGERS:
            return "float64" if names & _INTEGERS else np.result_type(*names).name
        if (common := np.result_type(*names).name) in _INTEGERS:
            return common
        return "uint64" if self.bits == 64 else "int64"
