"""CSVDataset: one row for each record of delimited text."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from streamds.core import checks
from streamds.core.errors import InputError
from streamds.dataset import Dataset
from streamds.formats.blocks import Groups, Place, checked_place, starting_at
from streamds.formats.csv import Table
from streamds.formats.errors import FormatError
from streamds.formats.text import START, checked_encoding, open_lines
from streamds.graph.node import Names
from streamds.samplers.shuffle_mode import Shuffle
from streamds.sources.shared.file_stream import blaming
from streamds.sources.shared.files import FileSelection, FileSource, Paths

if TYPE_CHECKING:
    from streamds.caching.dataset_cache import DatasetCache


class CSVDataset(Dataset):
    """The records of CSV files, with one column for each field.

    A field in double quotes may hold delimiters, line breaks, and ``""`` for a quote. Blank lines
    are skipped, but a line of delimiters is a row of empty fields. Excel's first line ``sep=;``
    sets that file's delimiter. A record with too few or too many fields is an error, and so is a
    header that fits another common delimiter or looks like a title. A record may have up to 2**26
    characters. Line breaks, encodings and compression are as for `TextFileDataset`.

    Args:
        dataset_files: A file, folder, pattern or URL, or a list of them, read in sorted order.
        field_delim: The character between fields.
        column_defaults: One value for each of the first columns, which sets its type: an int
            gives int32, a float gives float32 and a str gives text. Other columns are text. The
            values fill nothing in: an empty field in a number column is an error.
        column_names: The names, for files with no header. By default each file starts with a
            header, and all must have the same one.
        num_samples: At most this many rows.
        num_parallel_workers: Has no effect: one thread reads.
        shuffle: True, False or a `Shuffle`.
        num_shards, shard_id: Read one of several equally long shares. This counts the rows first.
        cache: A `DatasetCache` to keep the rows in.
        encoding: The encoding of files that have no byte-order mark, such as ``"cp1252"``.
        storage_options: For URLs: the arguments of their fsspec filesystem, such as credentials.

    Example:
        >>> _ = Path("pets.csv").write_text('name,age\\n"Rex, Jr.",3\\n')
        >>> name, age = next(iter(ds.CSVDataset("pets.csv", column_defaults=["", 0])))
        >>> str(name), int(age)
        ('Rex, Jr.', 3)
    """

    def __init__(
        self,
        dataset_files: Paths,
        field_delim: str | None = ",",
        column_defaults: list[int | float | str] | None = None,
        column_names: Sequence[str] | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | Shuffle = Shuffle.GLOBAL,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: "DatasetCache | None" = None,
        *,
        encoding: str | None = None,
        storage_options: dict[str, Any] | None = None,
    ) -> None:
        selection = FileSelection.checked(
            dataset_files,
            shuffle,
            num_samples,
            num_shards,
            shard_id,
            storage_options=storage_options,
            shard_equal_rows=True,
            suffixes=["csv", "tsv|tab|psv"],
        )
        super().__init__(
            CSV(
                selection,
                field_delim,
                column_defaults,
                column_names,
                num_parallel_workers,
                encoding,
            )
        )
        self._use_cache(cache)


class CSV(FileSource):
    name = "CSV"
    always_shares_rows = True

    def __init__(
        self,
        selection: FileSelection,
        field_delim: Any,
        column_defaults: Any,
        column_names: Any,
        num_parallel_workers: Any,
        encoding: Any,
    ) -> None:
        super().__init__(selection, num_parallel_workers)
        self.field_delim = _checked_delimiter(field_delim)
        self.column_defaults = _checked_defaults(column_defaults)
        self.column_names = _checked_names(column_names)
        self.names = self.column_names or ()
        self.encoding = checked_encoding(encoding)
        self._types = list(map(_type_of, self.column_defaults))
        self._names = self.column_names
        if self._names and len(self._types) > len(self._names):
            raise InputError("column_defaults must not be longer than column_names")

    def find_columns(self) -> Names:
        if self._names is None:
            first = self.selection.files[0]
            with blaming(first), open_lines(first, self.encoding) as lines:
                self._names = Table(lines, self.field_delim, None).names
        return self._names

    def read_groups(self, path: str, place: Place = ()) -> Groups:
        offset, number, first = checked_place(place, START)
        with self._table(path) as table, ExitStack() as stack:
            if place:  # The table has taken its delimiter and header from the file's start.
                rest = open_lines(path, self.encoding, offset=offset, number=number)
                table.move_to(stack.enter_context(rest))
            yield from starting_at(place, first, table.groups(self._types, first))

    def count_rows(self, path: str) -> int:
        with self._table(path) as table:
            return sum(1 for _ in table.records())

    @contextmanager
    def _table(self, path: str) -> Iterator[Table]:
        names = self.find_columns()
        with open_lines(path, self.encoding) as lines:
            table = Table(lines, self.field_delim, self.column_names)
            if table.names != names:
                raise FormatError(
                    f"the header is {list(table.names)}, but the first file's is {list(names)}"
                )
            yield table


def _checked_delimiter(delimiter: Any) -> str:
    allowed = "one character that is not a quote or a line break"
    if delimiter is None:
        return ","
    if not isinstance(delimiter, str):
        raise checks.wrong_type("field_delim", allowed, delimiter)
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise checks.wrong_value("field_delim", allowed, delimiter)
    return delimiter


def _checked_defaults(defaults: Any) -> list[int | float | str]:
    if defaults is None:
        return []
    if not isinstance(defaults, list) or not all(
        isinstance(d, int | float | str) for d in defaults
    ):
        raise checks.wrong_type("column_defaults", "a list of ints, floats and strs", defaults)
    return list(defaults)


def _type_of(default: object) -> type:
    return next(kind for kind in (int, float, str) if isinstance(default, kind))


def _checked_names(names: Any) -> Names | None:
    if isinstance(names, str):  # "a,b" would silently be one name.
        raise checks.wrong_type("column_names", "a list of names", names)
    if names is None or (isinstance(names, list | tuple) and not names):
        return None
    try:
        return checks.column_names("column_names", names)
    except ValueError as error:
        raise InputError(str(error)) from None
