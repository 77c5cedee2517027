"""Keeping what a streamed source reads, a group of records at a time.

The source then shuffles and shards as ever, but opens no file.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from streamds.caching.keys import key_of
from streamds.caching.stores import Store, owned
from streamds.core.cells import Array
from streamds.core.errors import InputError
from streamds.formats.blocks import ColumnBlocks, Columns, Group, Groups, Place

_END = "end"


class _FileAgain:
    """Later and later groups of a file. It stays open, since a compressed one cannot seek."""

    def __init__(self, read_groups: Callable[[str, Place], Groups], path: str) -> None:
        self._read_groups, self._path = read_groups, path
        self._groups: Groups | None = None

    def group(self, place: Place, first: int) -> Group:
        self._groups = self._groups or self._read_groups(self._path, place)
        for group in self._groups:
            if group.first == first:
                return group
        raise InputError("the file has changed since it was cached")

    def close(self) -> None:
        if self._groups is not None:
            self._groups.close()


class CachedGroups:
    """Stands in for a source's `read_groups` and `opened_ahead`.

    Args:
        prefix: Tells this source's values from others in the store.
        count: Is told of rows, and whether they came from the store.
    """

    def __init__(
        self,
        store: Store,
        prefix: int,
        read_groups: Callable[[str, Place], Groups],
        opened_ahead: Callable[[list[str]], Iterator[str]],
        count: Callable[[int, bool], None],
    ) -> None:
        self._store, self._prefix, self._count = store, prefix, count
        self._read_groups, self._opened_ahead = read_groups, opened_ahead

    def opened_ahead(self, paths: list[str]) -> Iterator[str]:
        is_kept = list(map(self._has_start_of, paths))
        others = self._opened_ahead([p for p, kept in zip(paths, is_kept, strict=True) if not kept])
        return (path if kept else next(others) for path, kept in zip(paths, is_kept, strict=True))

    def read_groups(self, path: str, place: Place) -> Groups:
        if self._key("empty", path, ()) in self._store:
            return
        done = 0  # The rows up to which groups have been given.
        with contextlib.closing(_FileAgain(self._read_groups, path)) as file:
            while (kept := self._store.value(self._key("group", path, place))) is not None:
                yield self._kept_group(kept, file)
                done = kept["first"] + kept["rows"]
                if (following := self._store.value(self._key("next", path, place))) == _END:
                    return
                if following is None:
                    break
                place = following
        before = None
        with contextlib.closing(self._read_groups(path, place)) as groups:
            for group in groups:
                if before is not None:
                    self._store.put([(self._key("next", path, before), place := group.place)])
                before = place
                if group.first >= done:
                    yield self._keeping(group, self._key("group", path, place))
        if before is not None:
            self._store.put([(self._key("next", path, before), _END)])
        elif not place:
            self._store.put([(self._key("empty", path, ()), True)])

    def _has_start_of(self, path: str) -> bool:
        return any(self._key(what, path, ()) in self._store for what in ("group", "empty"))

    def _kept_group(self, kept: dict[str, Any], file: _FileAgain) -> Group:
        def blocks(rows: Array | None) -> ColumnBlocks:
            if rows is None:
                self._count(kept["rows"], True)
                yield from map(owned, kept["blocks"])
                return
            # Only resuming asks for single rows, and they must have the form that the file gives.
            yield from file.group(kept["place"], kept["first"]).blocks(rows)

        return Group(kept["place"], kept["first"], kept["rows"], blocks, kept["offsets"])

    def _keeping(self, group: Group, key: int) -> Group:
        def blocks(rows: Array | None) -> ColumnBlocks:
            if rows is not None:
                yield from group.blocks(rows)
                return
            made: list[Columns] = []
            try:
                made.extend(group.blocks(None))
            except Exception:
                yield from made
                raise
            fields = {**group._asdict(), "blocks": made, "offsets": list(group.offsets)}
            with contextlib.suppress(InputError):  # The file can be read again instead.
                self._store.put([(key, fields)])
            self._count(group.rows, False)
            yield from made

        return group._replace(blocks=blocks)

    def _key(self, what: str, path: str, place: Place) -> int:
        return key_of(self._prefix, what, str(path), place)
