"""CSVDataset: one row for each record of delimited text."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from streamds.core import checks
from streamds.core.errors import InputError
from streamds.dataset import Dataset
from streamds.formats.blocks import Groups, Place, checked_place, starting_at
from streamds.formats.csv import Table
from streamds.formats.csv_records import Dialect
from streamds.formats.errors import FormatError
from streamds.formats.line_groups import Convert, record_groups
from streamds.formats.line_spans import line_index, lines_in
from streamds.formats.row_index import FromSpans, RowIndex
from streamds.formats.text import NAME_THE_ENCODING, START, Piece, checked_encoding, open_pieces
from streamds.graph.node import Names
from streamds.samplers.shuffle_mode import Shuffle
from streamds.sources.shared.file_stream import blaming
from streamds.sources.shared.files import FileSelection, FileSource, Paths
from streamds.sources.shared.random_access import with_access

if TYPE_CHECKING:
    from streamds.caching.dataset_cache import DatasetCache


class CSVDataset(Dataset):
    """The records of CSV files, with one column for each field.

    A field in double quotes may hold delimiters, line breaks, and ``""`` for a quote. Blank lines,
    rows of empty fields, and a title or comments above the header are skipped. Spaces around names
    are dropped, and so are those around values if a space follows every delimiter. A record with
    too few or too many fields is a bad row. A record may have up to 2**26 characters, 2**20 lines
    and 2**20 fields. Line breaks, encodings and compression are as for `TextFileDataset`.

    Args:
        dataset_files: A file, folder, pattern or URL, or a list of them, read in sorted order.
        field_delim: The character between fields. With the default, a file that is plainly
            separated by ``;``, tabs or ``|`` is read so. Excel's first line ``sep=;`` overrides it.
        column_defaults: Values that set the types of columns: a list for the first columns, or a
            dict by name. An int gives int32, a float gives float32 and a str gives text. Other
            columns are text. The values fill nothing in: an empty field, ``NA`` or the like is NaN
            in a float column, and an error in an int column.
        column_names: The names, for files with no header. By default each file has a header, and
            all must have the same names, in any order.
        num_samples: At most this many rows.
        num_parallel_workers: Has no effect: one thread reads.
        shuffle: True, False or a `Shuffle`.
        num_shards, shard_id: Read one of several equally long shares. This counts the rows first.
        cache: A `DatasetCache` to keep the rows in.
        encoding: The encoding of files that have no byte-order mark, such as ``"cp1252"``.
        skip_rows: How many lines at the start of each file to pass over, blank ones included. If
            it is given, even as 0, no title is looked for.
        quoting: False reads ``"`` as any other character, as many TSV files need.
        decimal: The decimal mark in number columns, ``"."`` or ``","``. The other may then group
            thousands. By default each file's first rows tell.
        random_access: Read rows in any order, through an index that is built once. All rows are
            then shuffled together, shards are equally long, and ``len`` works. Files must not
            be compressed.
        sampler: With `random_access`, picks the rows, in place of the other arguments that do.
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
        column_defaults: list[int | float | str] | Mapping[str, int | float | str] | None = None,
        column_names: Sequence[str] | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | Shuffle = Shuffle.GLOBAL,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: "DatasetCache | None" = None,
        *,
        encoding: str | None = None,
        skip_rows: int | None = None,
        quoting: bool = True,
        decimal: str | None = None,
        random_access: bool = False,
        sampler: Any = None,
        storage_options: dict[str, Any] | None = None,
    ) -> None:
        files = FileSelection.all_of(dataset_files, storage_options, ["csv", "tsv|tab|psv"])
        selection = files.sampled(shuffle, num_samples, num_shards, shard_id, shard_equal_rows=True)
        source = CSV(
            selection,
            field_delim,
            column_defaults,
            column_names,
            num_parallel_workers,
            encoding,
            skip_rows=skip_rows,
            quoting=quoting,
            decimal=decimal,
        )
        super().__init__(with_access(source, random_access, sampler, shuffle))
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
        *,
        skip_rows: Any = None,
        quoting: Any = True,
        decimal: Any = None,
    ) -> None:
        super().__init__(selection, num_parallel_workers)
        self.field_delim = _checked_delimiter(field_delim)
        self.column_defaults = _checked_defaults(column_defaults)
        self.column_names = _checked_names(column_names)
        self.names = self.column_names or ()
        self.encoding = checked_encoding(encoding)
        self.skip_rows = checks.optional_integer("skip_rows", skip_rows, 0)
        self.quoting = checks.flag("quoting", quoting)
        if decimal not in (None, ".", ","):
            raise checks.wrong_value("decimal", "None, '.' or ','", decimal)
        self.decimal = decimal
        self._names = self.column_names
        if self._names:
            self._types(self._names)

    def find_columns(self) -> Names:
        if self._names is None:
            first = self.selection.files[0]
            with blaming(first), self._open_table(first) as table:
                self._names = table.names
        return self._names

    def read_groups(self, path: str, place: Place = ()) -> Groups:
        offset, number, first = checked_place(place, START)
        with self._table(path) as table, ExitStack() as stack:
            if place:  # The table has taken its delimiter and header from the file's start.
                table.move_to(stack.enter_context(self._open_pieces(path, offset, number)))
            groups = table.groups(self._types(self.find_columns()), self.decimal, first)
            yield from starting_at(place, first, groups)

    def index_rows(self, path: str) -> RowIndex:
        def groups(convert: Convert) -> Groups:
            with self._table(path) as table:
                yield from starting_at((), 0, record_groups(table.records(), 0, convert))

        return line_index(path, self.encoding, groups)

    def index_arguments(self) -> object:
        return [self.field_delim, self.column_names, self.encoding, self.skip_rows, self.quoting]

    def span_converter(self, path: str, index: RowIndex) -> FromSpans:
        with self._table(path) as table:
            convert = table.span_converter(self._types(self.find_columns()), self.decimal)
        return lambda spans: convert([lines_in(span, index.encoding) for span in spans])

    def count_rows(self, path: str) -> int:
        with self._table(path) as table:
            return sum(len(run.items) for run in table.records())

    def _types(self, names: Names) -> dict[str, type]:
        defaults = self.column_defaults
        if isinstance(defaults, list):
            if len(defaults) > len(names):
                raise InputError(
                    f"column_defaults has {len(defaults)} entries, "
                    f"but the columns are {list(names)}"
                )
            defaults = dict(zip(names, defaults, strict=False))
        if unknown := defaults.keys() - names:
            raise InputError(
                f"column_defaults names {min(unknown)!r}, but the columns are {list(names)}"
            )
        return {name: _type_of(defaults.get(name, "")) for name in names}

    @contextmanager
    def _table(self, path: str) -> Iterator[Table]:
        names = self.find_columns()
        with self._open_table(path) as table:
            if set(table.names) != set(names):
                raise FormatError(
                    f"the header is {list(table.names)}, but the first file's is {list(names)}"
                )
            yield table

    @contextmanager
    def _open_table(self, path: str) -> Iterator[Table]:
        dialect = Dialect(self.field_delim, self.quoting)
        with self._open_pieces(path, 0, 1 + (self.skip_rows or 0)) as pieces:
            yield Table(path, pieces, dialect, self.column_names, self.skip_rows is None)

    def _open_pieces(
        self, path: str, offset: int, number: int
    ) -> AbstractContextManager[Iterator[Piece]]:
        return open_pieces(path, self.encoding, NAME_THE_ENCODING, offset, number)


def _checked_delimiter(delimiter: Any) -> str:
    allowed = "one character that is not a quote or a line break"
    if delimiter is None:
        return ","
    if not isinstance(delimiter, str):
        raise checks.wrong_type("field_delim", allowed, delimiter)
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise checks.wrong_value("field_delim", allowed, delimiter)
    return delimiter


def _checked_defaults(defaults: Any) -> list[Any] | dict[str, Any]:
    if defaults is None:
        return []
    is_by_name = isinstance(defaults, Mapping) and all(isinstance(name, str) for name in defaults)
    if not (is_by_name or isinstance(defaults, list)) or not all(
        isinstance(d, int | float | str) for d in (defaults.values() if is_by_name else defaults)
    ):
        allowed = "a list of ints, floats and strs, or a dict of them by name"
        raise checks.wrong_type("column_defaults", allowed, defaults)
    return dict(defaults) if is_by_name else list(defaults)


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
