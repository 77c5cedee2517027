"""FileWriter: MindRecord files from a schema and rows."""

import itertools
import math
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self

from streamds.core import checks
from streamds.core.errors import InputError
from streamds.formats.mindrecord.encoding import Record, encode_row
from streamds.formats.mindrecord.fields import Fields
from streamds.formats.mindrecord.header import (
    MAX_HEADER_BYTES,
    MAX_PAGE_BYTES,
    Header,
    read_options,
)
from streamds.formats.mindrecord.index import MAX_INDEXED, can_index, default_indexed
from streamds.formats.mindrecord.writer import MAX_FILES, DraftSet, Layout, numbered_paths
from streamds.mindrecord.arguments import (
    checked_count,
    checked_list,
    checked_path,
    checked_schema,
    checked_size,
)
from streamds.mindrecord.errors import (
    MRMAddSchemaError,
    MRMDefineIndexError,
    MRMGetMetaError,
    ParamTypeError,
    ParamValueError,
)
from streamds.mindrecord.opening import check_unchanged, headers_of, rows_of

_MIN_HEADER_BYTES = 2**14
_MIN_PAGE_BYTES = 2**15


class FileWriter:
    """Writes MindRecord files, with the ``.db`` indexes that MindSpore needs to read them.

    No file appears or changes until `commit`.

    Args:
        file_name: The path of the file. Several files add their numbers to it, from 0.
        shard_num: The number of files, up to 1000.
        overwrite: Replace files of these names. Otherwise one that exists is a RuntimeError.

    Example:
        >>> writer = ds.mindrecord.FileWriter("set.mindrecord")
        >>> writer.add_schema({"label": {"type": "int32"}, "ids": {"type": "int64", "shape": [-1]}})
        >>> writer.write_raw_data([{"label": 1, "ids": np.array([5, 6, 7])}])
        >>> writer.commit()
        >>> [(ids.tolist(), int(label)) for ids, label in ds.MindDataset("set.mindrecord")]
        [([5, 6, 7], 1)]
    """

    def __init__(
        self, file_name: str | os.PathLike[str], shard_num: int = 1, overwrite: bool = False
    ) -> None:
        path = checked_path(file_name)
        self._paths = numbered_paths(path, checked_count("shard_num", shard_num, MAX_FILES))
        if not isinstance(overwrite, bool):
            raise ParamValueError(str(checks.wrong_type("overwrite", "True or False", overwrite)))
        self._overwrite = overwrite
        self._layout = Layout(Fields.of([]), indexed=[])
        self._earlier: list[Header] = []
        self._drafts: DraftSet | None = None
        self._is_parallel = False
        self._calls = 0
        self._is_closed = False

    @classmethod
    def open_for_append(cls, file_name: str | os.PathLike[str]) -> Self:
        """A writer that adds rows to the set of this file, and already has its schema.

        The set is copied, so that it stays as it was until `commit`. It keeps its index, less any
        fields of floats, which `add_index` can name again.
        """
        writer = cls(file_name, overwrite=True)
        writer._earlier = headers = headers_of(writer._paths[0])
        writer._paths = [header.path for header in headers]
        options = read_options(headers[0].path)
        writer._layout = Layout(
            checked_schema(headers[0].fields.schema()),
            [],
            options.description,
            max(options.header_size, _MIN_HEADER_BYTES),
            max(options.page_size, _MIN_PAGE_BYTES),
        )
        # MindSpore indexes floats unasked, which would keep NaN out of the new rows.
        usual = default_indexed(writer._layout.fields)
        if indexed := [name for name in options.indexed if name in usual]:
            writer.add_index(indexed)
        return writer

    def add_schema(self, content: dict[str, dict[str, Any]], desc: str | None = None) -> None:
        """Declare the fields, once.

        Args:
            content: For each name, a ``"type"``: int32, int64, float32, float64, string or bytes.
                An array of numbers also has a ``"shape"``, a list in which one length may be -1.
            desc: A description, which is kept in the files.
        """
        fields = checked_schema(content)
        if not isinstance(desc, str | None):
            raise checks.wrong_type("desc", "a str", desc)
        if self._layout.fields.by_name:
            raise MRMAddSchemaError(f"the writer already has the schema {self._layout.fields}")
        self._change(fields=fields, description=desc or "")

    def add_index(self, index_fields: list[str]) -> None:
        """Name the scalar fields that MindSpore can look rows up by, as its `PKSampler` does.

        The default is those of integers and of text. streamds itself uses no index.
        """
        if not checked_list("index_fields", index_fields, str):
            raise ParamTypeError("index_fields must be a list of one or more names, got []")
        fields, indexed = self._layout.fields.by_name, list(self._layout.indexed)
        if not fields:
            raise MRMGetMetaError("add_index needs a schema; call add_schema first")
        for name in index_fields:
            if name not in fields:
                raise InputError(f"index_fields has {name!r}, but the fields are {list(fields)}")
            if fields[name].is_blob:
                raise MRMDefineIndexError(f"only scalars can be indexed, and not {fields[name]}")
            if not can_index(name, indexed):
                raise InputError(
                    f"{name!r} cannot be indexed with {indexed}: an index has up to {MAX_INDEXED} "
                    "names, which differ in more than case and do not begin with a digit"
                )
            indexed.append(name)
        self._change(indexed=indexed)

    def set_header_size(self, header_size: int) -> None:
        """The bytes kept for each file's list of pages: 16 KiB to 128 MiB, by default 16 MiB."""
        size = checked_size("header_size", header_size, _MIN_HEADER_BYTES, MAX_HEADER_BYTES)
        self._change(header_size=size)

    def set_page_size(self, page_size: int) -> None:
        """The bytes in a page, which a row must fit in: 32 KiB to 256 MiB, by default 32 MiB."""
        self._change(
            page_size=checked_size("page_size", page_size, _MIN_PAGE_BYTES, MAX_PAGE_BYTES)
        )

    def write_raw_data(self, raw_data: list[dict[str, Any]], parallel_writer: bool = False) -> None:
        """Add rows. Each file gets a run of them, so that the files stay equally long.

        A row that lacks a field, or has a value that its field cannot hold, is left out with a
        warning. If no row is left, or one is larger than a page, that is a RuntimeError and none is
        added. Keys that are not fields are ignored.

        Args:
            parallel_writer: Give all these rows to the next file in turn, and make each file a set
                by itself. It must be the same in every call. No process is started.
        """
        is_parallel = checks.flag("parallel_writer", parallel_writer)
        if self._drafts is not None and is_parallel != self._is_parallel:
            raise InputError("parallel_writer must be the same in every call")
        rows = checked_list("raw_data", raw_data, dict)
        self._is_parallel = is_parallel
        files = self._started().files
        records = self._encoded(rows)
        if is_parallel:
            counts = [len(records) * (n == self._calls % len(files)) for n in range(len(files))]
        else:
            share, extra = divmod(len(records), len(files))
            shortest = set(sorted(files, key=lambda file: file.rows)[:extra])
            counts = [share + (file in shortest) for file in files]
        self._calls += 1
        left = iter(records)
        with self._closing_on_error():
            for file, count in zip(files, counts, strict=True):
                if count:
                    file.append(itertools.islice(left, count))

    def commit(self) -> None:
        """Finish the files and move them into place. Nothing can be written afterwards."""
        drafts = self._started()
        with self._closing_on_error():
            for header in self._earlier:  # Or the rows that another writer has added would be lost.
                check_unchanged(header)
        self._is_closed = True
        drafts.commit()

    def _change(self, **changes: Any) -> None:
        if self._drafts is not None:
            raise InputError("the schema, the index and the sizes must be set before any row")
        self._layout = replace(self._layout, **changes)

    def _started(self) -> DraftSet:
        if self._is_closed:
            raise InputError(
                "the writer has committed, or failed to write; open_for_append adds to files"
            )
        if not (fields := self._layout.fields).by_name:
            raise InputError("the writer has no schema; call add_schema first")
        if self._drafts is None:
            self._change(indexed=self._layout.indexed or default_indexed(fields))
            is_one_set = bool(self._earlier) or not self._is_parallel
            self._drafts = DraftSet(
                self._paths, self._layout, overwrite=self._overwrite, is_one_set=is_one_set
            )
            with self._closing_on_error():
                for header, file in zip(self._earlier, self._drafts.files, strict=False):
                    file.append(self._copied(header))
        return self._drafts

    def _copied(self, header: Header) -> Iterator[Record]:
        for number, row in enumerate(rows_of(header, list(header.fields.by_name))):
            record = encode_row(self._layout.fields, row)
            self._check_fits(record, f"row {number} of {header.path!r}")
            yield record

    def _encoded(self, rows: list[dict[str, Any]]) -> list[Record]:
        records, problems = [], []
        for number, row in enumerate(rows):
            try:
                record = encode_row(self._layout.fields, row)
                self._check_indexable(row)
            except InputError as error:
                problems.append(f"in row {number}, {error}")
                continue
            self._check_fits(record, f"row {number} of raw_data")
            records.append(record)
        if not records:
            raise InputError(": ".join(["raw_data has no row that can be written", *problems[:1]]))
        if problems:
            message = (
                f"call {self._calls + 1} of write_raw_data left out {len(problems)} of "
                f"{len(rows)} rows: {'; '.join(problems[:3])}"
            )
            warnings.warn(message, RuntimeWarning, stacklevel=3)
        return records

    def _check_indexable(self, row: dict[str, Any]) -> None:
        for field in map(self._layout.fields.by_name.__getitem__, self._layout.indexed):
            if field.dtype.kind == "f" and not math.isfinite(row[field.name]):
                raise InputError(f"the field {field} is indexed, so it must be finite")

    def _check_fits(self, record: Record, which: str) -> None:
        try:
            self._layout.check_fits(record)
        except InputError as error:
            raise InputError(f"{which} cannot be written: {error}") from None

    @contextmanager
    def _closing_on_error(self) -> Iterator[None]:
        """Some of the rows may have been written, so the files must never be committed."""
        try:
            yield
        except BaseException:
            self._is_closed = True
            if self._drafts is not None:
                self._drafts.discard()
            raise
