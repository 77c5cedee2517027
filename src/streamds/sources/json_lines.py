"""JsonLinesDataset: one row for each line's JSON object."""

import json
import warnings
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from itertools import islice, repeat
from typing import Any

import numpy as np

from streamds import storage
from streamds.core import checks
from streamds.core.cells import AsIs
from streamds.core.chunk import Origin
from streamds.core.failures import Fault
from streamds.core.locks import unlocked_cached_property
from streamds.dataset import Dataset
from streamds.formats.blocks import Columns, Groups, Place
from streamds.formats.errors import FormatError
from streamds.formats.json_cells import JsonType, by_key, set_fills
from streamds.formats.json_lines import SAVE_AS_UTF8, json_groups, unparsed
from streamds.formats.json_objects import Parser, Record
from streamds.formats.line_groups import Convert
from streamds.formats.line_spans import first_lines, line_index
from streamds.formats.nulls import checked_fills
from streamds.formats.row_index import FromSpans, RowIndex
from streamds.formats.text import open_lines, text_of
from streamds.graph.node import Names
from streamds.samplers.shuffle_mode import Shuffle
from streamds.sources.shared.file_stream import blaming
from streamds.sources.shared.files import FileSelection, FileSource, Paths
from streamds.sources.shared.random_access import with_access

# How far to look for keys and types. Every rank looks at the same records, so that ranks agree.
SAMPLE_CHARACTERS = 2**22
SAMPLE_RECORDS = 10_000  # Later ones change a type only if it cannot hold them.
PEEKED_FILES = 64
PEEKED_LINES = 16
SEARCHED_CHARACTERS = 2**28
MAX_OPTIONAL_KEYS = 1024

_MOST_BAD_RECORDS = 1000
_MOST_KEYS_NAMED = 50


class JsonLinesDataset(Dataset):
    """The objects in JSON Lines files, with one column for each key.

    A file may also be one JSON array of objects, or hold pretty-printed objects one after another.

    Values become bool, int64, float64 or text, and lists become arrays. An object becomes a dict,
    and a list of objects becomes a dict of arrays. What no array holds exactly stays a Python
    object. A null, or a key that a record lacks, is NaN among floats and None elsewhere.

    The keys and their types come from the first 2**22 characters, and from the first lines of up to
    64 more local files. A key with mixed types there, integers beyond int64, or lists of objects
    with different keys is read as with ``as_is``. A key that first appears later is left out with
    a warning, unless ``columns_list`` names it.

    Nesting more than 32 deep and a line of more than 2**26 characters are errors. Without
    ``as_is``, so are a key given twice and a float beyond float64.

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
        as_is: Give each value as ``json.loads`` does, and None for a key that a record lacks.
            It cannot be combined with ``fill_nulls``.
        fill_nulls: What to read in place of a null or a lacking key, by column, as in
            ``{"title": ""}``, or by field, as in ``{"turns.text": ""}``. The value must suit the
            type, and also fills nulls inside lists. A null list becomes empty; ``[]`` asks for only
            that.
        random_access: Read rows in any order, through an index that is built once. All rows are
            then shuffled together, shards are equally long, and ``len`` works. Files must not
            be compressed.
        sampler: With `random_access`, picks the rows, in place of the other arguments that do.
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
        random_access: bool = False,
        sampler: Any = None,
        storage_options: dict[str, Any] | None = None,
    ) -> None:
        files = FileSelection.all_of(dataset_files, storage_options, ["jsonl|ndjson", "json"])
        selection = files.sampled(shuffle, num_samples, num_shards, shard_id, shard_equal_rows)
        source = JsonLines(
            selection, columns_list, num_parallel_workers, as_is=as_is, fill_nulls=fill_nulls
        )
        super().__init__(with_access(source, random_access, sampler, shuffle))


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
        self._left_out: set[str] = set()

    def find_columns(self) -> Names:
        return self.columns_list or tuple(self._types)

    def read_groups(self, path: str, place: Place = ()) -> Groups:
        yield from json_groups(path, place, self._converter(path))

    def index_rows(self, path: str) -> RowIndex:
        return line_index(path, None, partial(json_groups, path, ()))

    def span_converter(self, path: str, index: RowIndex) -> FromSpans:
        convert = self._converter(path)
        return lambda spans: convert([0] * len(spans), first_lines(spans, index.encoding))

    def _converter(self, path: str) -> Convert:
        types, parser = self._types, Parser(is_strict=not self.as_is)

        def convert(numbers: list[int], texts: list[Any]) -> Columns:
            records = parser.records(numbers, texts)
            if self.columns_list is None:
                self._warn_of_others(path, set().union(*records).difference(types))
            if self.as_is:
                return {name: list(map(AsIs, _under(name, records))) for name in types}
            return {name: kind.column(_under(name, records)) for name, kind in types.items()}

        return convert

    def count_rows(self, path: str) -> int:
        return sum(group.rows for group in json_groups(path, (), unparsed))

    def _warn_of_others(self, path: str, keys: set[str]) -> None:
        if (new := sorted(keys - self._left_out)) and len(self._left_out) < _MOST_KEYS_NAMED:
            self._left_out.update(new)
            warnings.warn(
                f"{str(path)!r} has the keys {new[:_MOST_KEYS_NAMED]}, which are left out because "
                "the first records, which name the columns, lack them; to read them or to end this "
                "warning, pass columns_list with all the keys that you want",
                stacklevel=1,
            )

    @unlocked_cached_property
    def _types(self) -> dict[str, JsonType]:
        """The columns. Under `as_is` their types are not learned."""
        records, is_all = self._sample()
        late_records = records[SAMPLE_RECORDS:]
        if not is_all:
            late_records += self._peeked()
            late_records += self._searched(set().union(*records, *late_records))
        early, late = by_key(records[:SAMPLE_RECORDS]), by_key(late_records)
        names = self._chosen([*early, *(key for key in late if key not in early)], records[0])
        types, fills = {name: JsonType(name) for name in names}, self.fill_nulls or {}
        for name, kind in () if self.as_is else types.items():
            kind.learn(early.get(name, []))
            is_known = kind.kind is not None or (name in fills and name in early)
            kind.learn(late.get(name, []), is_late=is_known)
        set_fills(types.values(), fills)
        return types

    def _chosen(self, keys: list[str], first: Record) -> Sequence[str]:
        if unseen := [name for name in self.columns_list or () if name not in keys]:
            warnings.warn(
                f"columns_list names {unseen}, which none of the first records has, so that will "
                f"be None there; they have the keys {keys[:_MOST_KEYS_NAMED]}",
                stacklevel=1,
            )
        if self.columns_list:
            return self.columns_list
        if not keys:
            raise FormatError("each of the first records is {}, which names no columns")
        if len(keys) > len(first) + MAX_OPTIONAL_KEYS:
            raise FormatError(
                f"the first records have more than {MAX_OPTIONAL_KEYS} keys that the very first "
                "lacks; pass columns_list to say which to read"
            )
        return keys

    def _sample(self) -> tuple[list[Record], bool]:
        """The first good records, and whether they are all that there are."""
        records: list[Record] = []
        faults: list[Fault] = []
        room = room_for_bad = SAMPLE_CHARACTERS
        with closing(self._parsed()) as parsed:
            try:
                for length, record in parsed:
                    if room <= 0:
                        return records, False
                    if isinstance(record, Fault):
                        faults.append(record)
                        if len(faults) > _MOST_BAD_RECORDS or room_for_bad <= 0:
                            break
                        room_for_bad -= length
                    else:
                        records.append(record)
                        room -= length
            except Fault as fault:  # Reading raises it again, after the rows before it.
                faults.append(fault)
        if not records:
            raise faults[0] if faults else self.no_rows()
        return records, True

    def _parsed(self) -> Generator[tuple[int, Record | Fault], None, None]:
        """Each record, or what is wrong with it, and its length."""
        parser, length = Parser(is_strict=not self.as_is), 0

        def convert(numbers: list[int], texts: list[Any]) -> Columns:
            nonlocal length
            lengths = [len(text_of(text)) for text in texts]
            length = lengths[0]
            return {"length": lengths, "record": parser.records(numbers, texts)}

        for path in self.selection.files:
            with blaming(path), closing(json_groups(path, (), convert)) as groups:
                for group in groups:
                    done = 0
                    while done < group.rows:
                        try:
                            for block in group.blocks(np.arange(done, group.rows)):
                                yield from zip(block["length"], block["record"], strict=True)
                                done += len(block["record"])
                        except FormatError as error:
                            yield length, Fault(error, error.record, Origin(str(path)))
                            done += 1

    def _peeked(self) -> list[Record]:
        """The first records of the other files, or of some that are spread evenly among them."""
        others = self.selection.files[:0:-1]
        paths = others[:: len(others) // (PEEKED_FILES + 1) + 1][::-1]
        return self._good(_local_lines(paths, PEEKED_LINES, 4 * SAMPLE_CHARACTERS))

    def _searched(self, seen: set[str]) -> list[Record]:
        """The first records with each key that `columns_list` names and that has not been seen."""
        found: list[Record] = []
        for name in self.columns_list or ():
            if name not in seen:
                escaped, plain = json.dumps(name), json.dumps(name, ensure_ascii=False)
                lines = _local_lines(self.selection.files, None, SEARCHED_CHARACTERS)
                with closing(lines):
                    likely = (line for line in lines if escaped in line or plain in line)
                    found += self._good(islice(likely, PEEKED_LINES))
                seen.update(*found)
        return found

    def _good(self, lines: Iterable[str]) -> list[Record]:
        parser, records = Parser(is_strict=not self.as_is), []
        for line in lines:
            with suppress(FormatError, UnicodeError):
                line.encode()  # Fails for one that was not text.
                records += parser.records([0], [line])
        return records


def _under(key: str, records: list[Record]) -> list[Any]:
    return list(map(dict.get, records, repeat(key)))


def _local_lines(paths: list[str], most: int | None, room: int) -> Generator[str, None, None]:
    """At most so many lines of each local file, until they fill `room` characters."""
    for path in paths:
        if room > 0 and not storage.is_remote(path):
            # Reading reports a file's fault when its turn comes.
            with suppress(FormatError, OSError), open_lines(path, None, SAVE_AS_UTF8) as lines:
                for _, _, line in islice(lines, most):
                    yield line
                    if (room := room - len(line)) <= 0:
                        return
