"""From JSON values to cells, with one type for each key however a line spells its numbers."""

import functools
import itertools
import operator
import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from streamds.core.cells import Array, AsIs, Boxed, Cell
from streamds.core.columns import Column, cells_of, stack_if_alike
from streamds.formats import nulls
from streamds.formats.exact_cells import nested, text_column, texts_cell
from streamds.formats.nulls import Fills

_NULL = type(None)
_WORDS = {bool: "booleans", int: "integers", float: "floats", str: "text", dict: "objects"}
_HELD_BY: dict[type, set[type]] = {bool: {bool}, int: {int, float}, float: {int, float, _NULL}}
_EXACT_IN_FLOAT64 = 2**53
_NONE = Boxed(None)


class JsonType:
    """What one key holds, directly or inside lists.

    A value's cell follows from the type and that value alone, never from the rows beside it.

    Attributes:
        name: The key, after those of the objects around it.
        kind: bool, int, float, str or dict, or None while no value has shown which.
        is_mixed: Whether the values seen fit no one type of array, so that all stay as they are.
        members: The types of an object's keys.
        rank: How deep its lists go.
        fill: What the user wants in place of a null, if anything.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.kind: type | None = None
        self.is_mixed = False
        self.members: dict[str, JsonType] = {}
        self.rank = 0
        self.fill: Any = None
        self._wide_integers: list[int] = []

    def learn(self, values: list[Any], *, is_late: bool = False) -> None:
        """Late values change the type only if it cannot hold them: 0.5 does, and 1.0 does not."""
        if is_late and self.kind is None:
            return
        depth = 0
        while values:
            kinds = set(map(type, values))
            for kind in sorted(kinds - {list, _NULL}, key=list(_WORDS).index):
                self._learn_kind(kind, _only(kind, values, kinds), is_late)
            lists = _only(list, values, kinds)
            values, depth = _flat(lists), depth + 1
            if lists and not is_late:
                self.rank = max(self.rank, depth)
            self.is_mixed |= any(map(_has_unlike_objects, lists))
        if self.kind is not None and self._wide_integers:
            self.is_mixed |= _numbers(self._wide_integers, {int}, self.kind) is None
        # Otherwise it would be a dict of arrays and lists.
        self.is_mixed |= self.rank > 0 and any(each.is_mixed for each in _with_members([self]))

    def _learn_kind(self, kind: type, values: list[Any], is_late: bool) -> None:
        if (self.kind, kind) == (int, float):
            if not is_late or _numbers(values, {float}, int) is None:
                self.kind = float
        elif (self.kind, kind) != (float, int):
            self.kind = self.kind or kind
            self.is_mixed |= self.kind is not kind
        if kind is int and max(max(values), -min(values)) > _EXACT_IN_FLOAT64:
            self._wide_integers += values
        for key, found in by_key(values).items() if kind is dict else ():
            if not is_late:
                self.members[key] = self._member(key)
            self._member(key).learn(found, is_late=is_late)

    def fill_with(self, fill: Any) -> None:
        """If the first records showed only nulls, the fill decides the type."""
        if self.kind is None and type(fill) is not bytes:
            self.learn([fill])
        if not (self.rank if fill == [] else self.kind and nulls.fits(fill, np.dtype(self.kind))):
            raise nulls.unfit(self.name, fill, _WORDS[self.kind] if self.kind else "JSON values")
        self.fill = fill

    def column(self, values: list[Any]) -> Column:
        if self.is_mixed:
            return list(map(AsIs, self._deeply_filled(values, 0) if self._has_fills() else values))
        if self.kind is None and not self.rank:
            return list(map(self._box, values))
        values = self._filled(values, 0)
        kinds = set(map(type, values))
        if _NULL in kinds and self.kind is not float:
            present = [value for value in values if value is not None]
            cells = iter(cells_of(self.column(present)) if present else ())
            return [_NONE if value is None else next(cells) for value in values]
        column = self._at_once(values, kinds)
        if column is None:
            return stack_if_alike([self._cell([value], ()) for value in values])
        return column

    def _at_once(self, values: list[Any], kinds: set[type]) -> Column | None:
        """What `_cell` gives for each value, but sooner. None unless all are of a usual form."""
        if self.is_mixed or (_NULL in kinds and self.fill is not None):
            return None
        if kinds == {list}:
            cells = self._vectors(values)
            return cells and stack_if_alike(cells)
        if self.kind is str and kinds == {str}:
            return text_column(values)
        if self.kind is dict and kinds == {dict} and self._are_like_members(values):
            found = ([value[key] for value in values] for key in self.members)
            pairs = zip(self.members.values(), found, strict=True)
            return self._dicts([kind._at_once(each, set(map(type, each))) for kind, each in pairs])
        return _numbers(values, kinds, self.kind)

    def _vectors(self, lists: list[list[Any]]) -> list[Cell] | None:
        """As `_at_once`, for lists."""
        items = _flat(lists)
        ends = list(itertools.pairwise(itertools.accumulate(map(len, lists), initial=0)))
        if self.kind is int:  # Such as tokens. This takes less than half the time of `_numbers`.
            import msgspec

            with suppress(msgspec.ValidationError, struct.error):
                packed = struct.Struct(f"{len(items)}q").pack(*msgspec.convert(items, list[int]))
                integers = np.frombuffer(packed, np.int64)
                return [integers[a:b].copy() for a, b in ends]
        if not (kinds := set(map(type, items))) <= {self.kind}:
            return None
        if self.kind is str:
            return [texts_cell(each, (len(each),)) for each in lists]
        if self.kind is dict and self._are_like_members(items):
            found = ([item[key] for item in items] for key in self.members)
            pairs = zip(self.members.values(), found, strict=True)
            return self._dicts(
                [kind._vectors([each[a:b] for a, b in ends]) for kind, each in pairs]
            )
        flat = _numbers(items, kinds, self.kind)
        return None if flat is None else [flat[a:b].copy() for a, b in ends]

    def _are_like_members(self, objects: list[dict[str, Any]]) -> bool:
        return bool(self.members) and set(map(tuple, objects)) == {tuple(self.members)}

    def _dicts(self, columns: list[Any]) -> list[Cell] | None:
        """From a column for each member, if each has one."""
        if any(column is None for column in columns):
            return None
        rows = zip(*map(cells_of, columns), strict=True)
        return list(map(dict, map(zip, itertools.repeat(self.members), rows)))

    def _has_fills(self) -> bool:
        return any(kind.fill is not None for kind in _with_members([self]))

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
        cell = None if self.is_mixed else self._regular(items, shape)
        return self._box(nested(self._deeply_filled(items, 0), shape)) if cell is None else cell

    def _box(self, value: Any) -> Boxed:
        """A plain box becomes an array if it can, where True among numbers would turn into 1."""
        kinds, level = {self.kind}, [value]
        while level:
            kinds |= (found := set(map(type, level)))
            level = _flat(_only(list, level, found))
        return AsIs(value) if self.is_mixed or bool in kinds else Boxed(value)

    def _deeply_filled(self, items: list[Any], depth: int) -> list[Any]:
        def filled(item: Any) -> Any:
            if type(item) is dict:
                return {k: self._member(k)._deeply_filled([v], 0)[0] for k, v in item.items()}
            return self._deeply_filled(item, depth + 1) if type(item) is list else item

        return list(map(filled, self._filled(items, depth)))

    def _regular(self, items: list[Any], shape: tuple[int, ...]) -> Cell | None:
        """Items that are lists add dimensions. None if they are ragged, or do not fit the type."""
        depth, items = 0, self._filled(items, 0)
        while list in (kinds := set(map(type, items))):
            if len(kinds) > 1 or len(set(map(len, items))) > 1:
                return None
            shape, depth = (*shape, len(items[0])), depth + 1
            items = self._filled(_flat(items), depth)
        kind = self.kind or self._kind_of(items)
        if kind is dict and kinds <= {dict}:
            return self._objects(items, shape)
        if kind is str and kinds <= {str}:
            return texts_cell(items, shape)
        array = _numbers(items, kinds, kind)
        return None if array is None else array.reshape(shape)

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


def by_key(objects: list[dict[str, Any]]) -> dict[str, list[Any]]:
    """The values under each key, in the order in which the keys first appear."""
    if len(layouts := set(map(tuple, objects))) == 1:
        return {key: [each[key] for each in objects] for key in layouts.pop()}
    found = defaultdict(list)
    for each in objects:
        for key, value in each.items():
            found[key].append(value)
    return found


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


def _numbers(items: list[Any], kinds: set[type], kind: type | None) -> Array | None:
    """An array of bool, int or float, if it holds the items exactly. `kinds` are their types."""
    if kind not in _HELD_BY or not kinds <= _HELD_BY[kind]:
        return None
    floats = _only(float, items, kinds) if kind is int else ()
    if not all(each.is_integer() and abs(each) < _EXACT_IN_FLOAT64 for each in floats):
        return None
    try:
        if kind is float and any(float(each) != each for each in _only(int, items, kinds)):
            return None
        return np.fromiter(items, np.int64 if kind is int else kind, len(items))
    except OverflowError:
        return None


def _has_unlike_objects(items: list[Any]) -> bool:
    if not items or type(items[0]) is not dict:
        return False
    keys = items[0].keys()
    return any(type(item) is dict and item.keys() != keys for item in items)


def _only(kind: type, items: list[Any], kinds: set[type]) -> list[Any]:
    if kind not in kinds:
        return []
    return items if len(kinds) == 1 else [item for item in items if type(item) is kind]


def _flat(lists: list[list[Any]]) -> list[Any]:
    return functools.reduce(operator.iadd, lists, [])
