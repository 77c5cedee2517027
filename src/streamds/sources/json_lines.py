"""JsonLinesDataset: one row for each line's JSON object."""

import warnings
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing, suppress
from typing import Any

from streamds.core import checks
from streamds.core.failures import Fault
from streamds.core.locks import unlocked_cached_property
from streamds.dataset import Dataset
from streamds.formats.blocks import Groups, Place
from streamds.formats.errors import FormatError
from streamds.formats.json_cells import JsonType, set_fills
from streamds.formats.json_lines import (
    SAVE_AS_UTF8,
    Record,
    as_is_groups,
    json_groups,
    parse_records,
)
from streamds.formats.nulls import checked_fills
from streamds.formats.text import open_lines
from streamds.graph.node import Names
from streamds.samplers.shuffle_mode import Shuffle
from streamds.sources.shared.file_stream import blaming
from streamds.sources.shared.files import FileSelection, FileSource, Paths

# How far to look for types. It starts at the first file on every rank, so that ranks agree.
SAMPLE_RECORDS = 10_000
SAMPLE_CHARACTERS = 2**22


class JsonLinesDataset(Dataset):
    """The objects in JSON Lines files, with one column for each key of the first object.

    Values become bool, int64, float64 or text, and lists become arrays. An object becomes a dict,
    and a list of objects becomes a dict of arrays. A ragged list, a list of objects with different
    keys, and a list with a null that is not among floats stay Python lists.

    A key's type comes from the first 10,000 records or 2**22 characters: it is float64 if any
    number there has a point or an exponent. A null that ``fill_nulls`` does not replace is NaN
    in an array of floats, and None elsewhere. Without ``as_is``, a missing key and a value that its
    key's type cannot hold exactly are errors. These always are: an extra key, a key given twice, a
    float beyond float64, nesting more than 32 deep, and a line of more than 2**26 characters.

    Files are UTF-8, UTF-16 or UTF-32. Line breaks and compression are as for `TextFileDataset`,
    and blank lines are skipped.

    Args:
        dataset_files: A file, folder, pattern or URL, or a list of them, read in sorted order.
        columns_list: Read only these keys, in this order, and ignore any others.
        num_samples: At most this many rows.
        num_parallel_workers: Has no effect: one thread reads.
        shuffle: True, False or a `Shuffle`.
        num_shards, shard_id: Read one of several shares, each made of whole files.
        shard_equal_rows: Make the shares equally long instead. This counts the rows first.
        as_is: Give each value as ``json.loads`` does, with no types. The columns are all the keys
            of the first 10,000 records or 2**22 characters, and a key that a line lacks is None.
            It cannot be combined with ``fill_nulls``.
        fill_nulls: What to read in place of a null, by column, as in ``{"title": ""}``, or by
            field, as in ``{"turns.text": ""}``. The value must suit the type, and also fills nulls
            inside lists. A null list becomes empty; ``[]`` asks for only that.
        storage_options: For URLs: the arguments of their fsspec filesystem, such as credentials.

    Example:
        >>> _ = Path("a.jsonl").write_text('{"ids": [1, 2], "y": 1}\\n{"ids": [3], "y": 0.5}\\n')
        >>> [(ids.tolist(), y.item()) for ids, y in ds.JsonLinesDataset("a.jsonl", shuffle=False)]
        [([1, 2], 1.0), ([3], 0.5)]
    """

    def __init__(
        self,
        dataset_files: Paths,
        columns_list: Sequence[str] | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | Shuffle = Shuffle.GLOBAL,
        num_shards: int | None = None,
        shard_id: int | None = None,
        shard_equal_rows: bool = False,
        *,
        as_is: bool = False,
        fill_nulls: Mapping[str, Any] | None = None,
        storage_options: dict[str, Any] | None = None,
    ) -> None:
        selection = FileSelection.checked(
            dataset_files,
            shuffle,
            num_samples,
            num_shards,
            shard_id,
            shard_equal_rows,
            storage_options,
            suffixes=["jsonl|ndjson", "json"],
        )
        super().__init__(
            JsonLines(
                selection, columns_list, num_parallel_workers, as_is=as_is, fill_nulls=fill_nulls
            )
        )


class JsonLines(FileSource):
    name = "JsonLines"

    def __init__(
        self,
        selection: FileSelection,
        columns_list: Any,
        num_parallel_workers: Any,
        *,
        as_is: Any = False,
        fill_nulls: Any = None,
    ) -> None:
        super().__init__(selection, num_parallel_workers)
        self.columns_list = checks.optional_column_names("columns_list", columns_list)
        self.names = self.columns_list or ()
        self.as_is = checks.flag("as_is", as_is)
        self.fill_nulls = checked_fills(fill_nulls, self.as_is)
        self._types: dict[str, JsonType] | None = None

    def find_columns(self) -> Names:
        return self.columns_list or (self._keys if self.as_is else tuple(self._column_types()))

    def read_groups(self, path: str, place: Place = ()) -> Groups:
        allow_others = self.columns_list is not None
        if self.as_is:
            yield from as_is_groups(path, place, self._keys, allow_others=allow_others)
        else:
            yield from json_groups(path, place, self._column_types(), allow_others=allow_others)

    def count_rows(self, path: str) -> int:
        with open_lines(path, None, SAVE_AS_UTF8) as lines:
            return sum(not line.isspace() for _, _, line in lines)

    @unlocked_cached_property
    def _keys(self) -> Names:
        """The columns under `as_is`."""
        found = tuple(dict.fromkeys(key for row in self._sample() for key in row))
        if unseen := [name for name in self.columns_list or () if name not in found]:
            warnings.warn(
                f"columns_list names {unseen}, which none of the first records has, so that will "
                f"be None there; they have the keys {list(found[:50])}",
                stacklevel=1,
            )
        if not (self.columns_list or found):
            raise FormatError("the first records are all {}, so they name no columns")
        return self.columns_list or found

    def _column_types(self) -> dict[str, JsonType]:
        if self._types is None:
            rows = self._sample()
            types = {name: JsonType(name) for name in self.columns_list or rows[0]}
            for name, kind in types.items():
                kind.learn([row.get(name) for row in rows])
            if not types:
                raise FormatError("the first record is {}, so it names no columns")
            set_fills(types.values(), self.fill_nulls or {})
            self._types = types
        return self._types

    def _sample(self) -> list[dict[str, Any]]:
        with closing(self._records()) as records:
            if (first := next(records, None)) is None:
                raise self.no_rows()
            rows, length = [first.values], first.length
            with suppress(Fault):  # Reading raises it again, after the rows before it.
                for record in records:
                    if len(rows) == SAMPLE_RECORDS or length >= SAMPLE_CHARACTERS:
                        break
                    rows.append(record.values)
                    length += record.length
        return rows

    def _records(self) -> Generator[Record, None, None]:
        for path in self.selection.files:
            with blaming(path), open_lines(path, None, SAVE_AS_UTF8) as lines:
                yield from parse_records(lines)
