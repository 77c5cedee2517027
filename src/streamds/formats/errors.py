"""The error that every file reader raises for bad content."""

from streamds.core.errors import InputError


class FormatError(InputError):
    """A fault in a file. The source that was reading it adds the path.

    Attributes:
        record: The index, from 0, of the record at fault, if there is one.
    """

    def __init__(self, problem: str, *, record: int | None = None, offset: int | None = None):
        super().__init__(problem if offset is None else f"{problem} (at byte offset {offset})")
        self.record = record
        self.offset = offset
