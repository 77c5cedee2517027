"""FileReader: the rows of MindRecord files, as they were given to the writer."""

import os
from collections.abc import Generator, Iterator
from typing import Any

from streamds.core.errors import InputError
from streamds.formats.mindrecord.header import Header
from streamds.mindrecord.arguments import checked_count, checked_list, checked_path
from streamds.mindrecord.errors import ParamValueError
from streamds.mindrecord.opening import headers_of, rows_of


class FileReader:
    """Reads local MindRecord files once, in order. The ``.db`` files are not needed.

    Args:
        file_name: One file, for the whole set that it belongs to, or a list of just those to read.
        num_consumer: Has no effect: the caller's thread reads.
        columns: Read only these fields.
        operator: Has no effect.

    Example:
        >>> ds.NumpySlicesDataset({"label": [3, 5]}, shuffle=False).save("set.mindrecord")
        >>> reader = ds.mindrecord.FileReader("set.mindrecord")
        >>> reader.schema(), list(reader.get_next())
        ({'label': {'type': 'int64'}}, [{'label': 3}, {'label': 5}])
        >>> reader.close()
    """

    def __init__(
        self,
        file_name: str | os.PathLike[str] | list[str] | list[os.PathLike[str]],
        num_consumer: int = 4,
        columns: list[str] | None = None,
        operator: Any = None,
    ) -> None:
        if file_name == []:
            raise ParamValueError("file_name must be a path or a list of one or more, got []")
        files = (
            [*map(checked_path, file_name)]
            if isinstance(file_name, list)
            else checked_path(file_name)
        )
        checked_count("num_consumer", num_consumer)
        checked_list("columns", columns or [], str)
        self._headers = headers_of(files)
        fields = self._headers[0].fields.by_name
        names = columns or list(fields)
        if unknown := [name for name in names if name not in fields]:
            raise InputError(f"columns has {unknown}, but the fields are {list(fields)}")
        scalars = sorted(name for name in names if not fields[name].is_blob)
        self._rows = _rows(self._headers, scalars + [n for n in names if fields[n].is_blob])

    def get_next(self) -> Iterator[dict[str, Any]]:
        """The rows that are left. Scalars and bytes are Python's, and arrays may be read-only."""
        # Not `yield from`, which would close the rows along with a loop that stops early.
        return (row for row in self._rows)

    def schema(self) -> dict[str, dict[str, Any]]:
        """The fields, sorted by name, in the form that `FileWriter.add_schema` takes."""
        return self._headers[0].fields.schema()

    def len(self) -> int:
        """The number of rows in the files."""
        return sum(header.rows for header in self._headers)

    def close(self) -> None:
        """Close the file that is being read. No rows follow."""
        self._rows.close()


def _rows(headers: list[Header], names: list[str]) -> Generator[dict[str, Any], None, None]:
    for header in headers:
        yield from rows_of(header, names)
