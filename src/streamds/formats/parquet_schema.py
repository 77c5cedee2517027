"""The one schema with which all the Parquet files of a dataset are read."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import pyarrow as pa

from streamds.formats.arrow_cells import check_fills
from streamds.formats.arrow_types import type_name, unified
from streamds.formats.errors import FormatError
from streamds.formats.exact_cells import KEEP_AS_IS
from streamds.formats.nulls import LEAVE_OUT, Fills

Types: TypeAlias = dict[str, Any]  # Arrow's type for each column, or None if two have its name.


class Schema(NamedTuple):
    """What to read, and how.

    Attributes:
        partitions: The columns for which a file that lacks them has its value in its path.
        from_paths: Those of them that some file is known to lack.
        is_selection: Whether the user chose the columns, so that files may have others.
    """

    types: Types
    partitions: list[str]
    from_paths: list[str]
    is_selection: bool
    fills: Fills
    as_is: bool

    def for_file(self, stored: Types) -> Types:
        """The types to read one file with. They are wider only if it was not in the sample."""
        if not self.is_selection and (others := [n for n in stored if n not in self.types]):
            raise FormatError(
                f"column {others[0]!r} is in none of the files that the schema was taken from; "
                "pass columns_list, with or without it"
            )
        found = dict(self.types)
        for name in filter(stored.__contains__, self.types):
            _check(name, own := stored[name], self.as_is)
            if (kind := unified(self.types[name], own)) is None and not self.as_is:
                raise FormatError(
                    f"column {name!r} is {type_name(name, own)} here, but "
                    f"{type_name(name, self.types[name])} in other files, and no type holds both; "
                    f"{LEAVE_OUT}, or {KEEP_AS_IS}"
                )
            found[name] = own if kind is None else kind
        return found


def unified_schema(
    files: Sequence[Types],
    partitions: Mapping[str, list[str | None]],
    wanted: Sequence[str] | None,
    fills: Fills,
    as_is: bool,
) -> Schema:
    """From the types of some files, and the values that all paths have for each partition key.

    A type that does not go with those before it is passed over, and fails when its file is read.
    """
    types: Types = {}
    for stored in files:
        for name, own in stored.items():
            if types.get(name) is None:
                types[name] = own
            elif own is not None and (kind := unified(types[name], own)) is not None:
                types[name] = kind
    types |= {key: _partition_type(texts) for key, texts in partitions.items() if key not in types}
    if not types:
        raise FormatError("the file has no columns")
    for name in wanted or types:
        if name not in types:
            raise FormatError(f"there is no column {name!r}; the columns are {list(types)}")
        _check(name, types[name], as_is)
    types = {name: types[name] for name in wanted or types}
    if fills:
        check_fills(types, fills)
    from_paths = [key for key in partitions if any(each and key not in each for each in files)]
    return Schema(types, list(partitions), from_paths, wanted is not None, fills, as_is)


def _check(name: str, kind: Any, as_is: bool) -> None:
    if kind is None:
        raise FormatError(f"several columns are named {name!r}; {LEAVE_OUT}")
    if not as_is:
        type_name(name, kind)


def _partition_type(texts: list[str | None]) -> Any:
    """As pyarrow infers it."""
    if set(texts) == {None}:
        return pa.null()
    try:
        return pa.array(set(texts), pa.string()).cast(pa.int32()).type
    except pa.ArrowInvalid:
        return pa.string()
