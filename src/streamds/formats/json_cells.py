"""From JSON values to cells, with one type for each key however a line spells its numbers."""

import itertools
import reprlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from streamds.core.cells import Array, Boxed, Cell
from streamds.core.columns import Column, cells_of, stack_if_alike
from streamds.formats import nulls
from streamds.formats.errors import FormatError
from streamds.formats.exact_cells import KEEP_AS_IS, nested, text_column, texts_cell
from streamds.formats.nulls import Fills

_NULL = type(None)
_WORDS = {bool: "booleans", int: "integers", float: "floats", str: "text", dict: "objects"}
_EXACT_IN_FLOAT64 = 2**53


class JsonType:
    """What one key holds, directly or inside lists.

    Attributes:
        name: The key, after those of the objects around it.
        kind: bool, int, float, str or dict, or None while no value has shown which.
        members: The types of an object's keys.
        rank: How deep its lists go.
        fill: What the user wants in place of a null, if anything.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.kind: type | None = None
        self.members: dict[str, JsonType] = {}
        self.rank = 0
        self.fill: Any = None

    def learn(self, values: list[Any], depth: int = 0) -> None:
        """Take the kind of the first value, except that a float turns integers into floats."""
        for value in values:
            kind = type(value)
            if kind is list:
                self.rank = max(self.rank, depth + 1)
                self.learn(value, depth + 1)
            elif kind is not _NULL and (self.kind is None or (self.kind, kind) == (int, float)):
                self.kind = kind
            if kind is dict:
                for key, member in value.items():
                    self.members.setdefault(key, self._member(key)).learn([member])

    def fill_with(self, fill: Any) -> None:
        """If the first records showed only nulls, the fill decides the type."""
        if self.kind is None and type(fill) is not bytes:
            self.learn([fill])
        if not (self.rank if fill == [] else self.kind and nulls.fits(fill, np.dtype(self.kind))):
            raise nulls.unfit(self.name, fill, _WORDS[self.kind] if self.kind else "JSON values")
        self.fill = fill

    def column(self, values: list[Any]) -> Column:
        values = self._filled(values, 0)
        kinds = set(map(type, values))
        if _NULL in kinds and self.kind is not float:
            present = [value for value in values if value is not None]
            cells = iter(cells_of(self.column(present)) if present else ())
            return [Boxed(None) if value is None else next(cells) for value in values]
        if self.kind in (bool, int, float) and list not in kinds:
            return self._cell(values, (len(values),))
        if self.kind is str and kinds == {str}:
            return text_column(values)
        return stack_if_alike([self._cell([value], ()) for value in values])

    def _member(self, key: str) -> "JsonType":
        return self.members.get(key) or JsonType(f"{self.name}.{key}")

    def _filled(self, items: list[Any], depth: int) -> list[Any]:
        """`depth` says how many lists are around the items."""
        if self.fill is None or (self.fill == [] and depth >= self.rank):
            return items
        stand_in = [] if depth < self.rank else self.fill
        return [stand_in if item is None else item for item in items]

    def _cell(self, items: list[Any], shape: tuple[int, ...]) -> Cell:
        """One cell from its items in row-major order. What no array can hold is an object."""
        cell = self._regular(items, shape)
        return Boxed(nested(self._deeply_filled(items, 0), shape)) if cell is None else cell

    def _deeply_filled(self, items: list[Any], depth: int) -> list[Any]:
        def filled(item: Any) -> Any:
            if type(item) is dict:
                return {k: self._member(k)._deeply_filled([v], 0)[0] for k, v in item.items()}
            return self._deeply_filled(item, depth + 1) if type(item) is list else item

        return list(map(filled, self._filled(items, depth)))

    def _regular(self, items: list[Any], shape: tuple[int, ...]) -> Cell | None:
        """Items that are lists add dimensions. None if they are ragged, or a null is left."""
        depth, items = 0, self._filled(items, 0)
        while list in (kinds := set(map(type, items))):
            if len(kinds) > 1 or len(set(map(len, items))) > 1:
                return None
            shape, depth = (*shape, len(items[0])), depth + 1
            items = self._filled(list(itertools.chain.from_iterable(items)), depth)
        kind = self.kind or self._kind_of(items)
        allowed = {int: {int, float}, float: {int, float, _NULL}}.get(kind, {kind})
        if _NULL in kinds - allowed:
            return None
        if not kinds <= allowed:
            misfit = next(item for item in items if type(item) not in allowed)
            raise self._fault(
                f"holds {_WORDS[kind]}, but has {reprlib.repr(misfit)} here; "
                f"a key's values must all be of the same kind as its first, or {KEEP_AS_IS}"
            )
        if kind is dict:
            return self._objects(items, shape)
        if kind is int:
            return self._integers(items, kinds).reshape(shape)
        if kind is float:
            return self._floats(items, kinds).reshape(shape)
        return texts_cell(items, shape) if kind is str else np.array(items, kind).reshape(shape)

    def _kind_of(self, items: list[Any]) -> type:
        """For a key that the first records did not show, or showed only as null or []."""
        own = JsonType(self.name)
        own.learn(items)
        return own.kind or (str if items else float)

    def _objects(self, items: list[dict[str, Any]], shape: tuple[int, ...]) -> Cell | None:
        """A list of objects becomes one dict of arrays, or None if their keys differ."""
        keys = items[0].keys() if items else self.members.keys()
        if any(item.keys() != keys for item in items):
            return None
        return {key: self._member(key)._entry([item[key] for item in items], shape) for key in keys}

    def _entry(self, items: list[Any], shape: tuple[int, ...]) -> Cell:
        """A value of a dict cell, which unlike a whole cell may be None."""
        if not shape and items[0] is None and self.kind is not float and self.fill is None:
            return None
        return self._cell(items, shape)

    def _integers(self, items: list[Any], kinds: set[type]) -> Array:
        for item in items if float in kinds else ():
            if type(item) is float and not (item.is_integer() and abs(item) < _EXACT_IN_FLOAT64):
                raise self._fault(
                    f"has only integers in the first records, but {item} here; "
                    "to make it a float column, write its first value with a point, as in 1.0, "
                    f"or {KEEP_AS_IS}"
                )
        try:
            return np.array(items, np.int64)
        except OverflowError:
            raise self._too_large(max(items, key=abs), "int64") from None

    def _floats(self, items: list[Any], kinds: set[type]) -> Array:
        for item in items if int in kinds else ():
            if type(item) is int and (item.bit_length() > 1023 or float(item) != item):
                raise self._too_large(item, "float64")
        return np.array(items, np.float64)

    def _too_large(self, number: int, dtype: str) -> FormatError:
        return self._fault(
            f"has {reprlib.repr(number)}, which {dtype} cannot hold exactly; "
            f"write it as a string, or {KEEP_AS_IS}"
        )

    def _fault(self, problem: str) -> FormatError:
        return FormatError(f"{self.name!r} {problem}")


def set_fills(columns: Iterable[JsonType], fills: Fills) -> None:
    """Call it once the types have been learned."""
    found = list(_with_members(columns))
    nulls.check_names(fills, [kind.name for kind in found])
    for kind in found:
        if kind.name in fills:
            kind.fill_with(fills[kind.name])


def _with_members(kinds: Iterable[JsonType]) -> Iterator[JsonType]:
    for kind in kinds:
        yield kind
        yield from _with_members(kind.members.values())
