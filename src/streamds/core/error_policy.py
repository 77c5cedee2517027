"""What to do about a row that fails."""

from enum import IntEnum
from typing import NamedTuple


class ErrorSamplesMode(IntEnum):
    """RETURN raises, SKIP leaves the row out, and REPLACE gives the good row before it again.

    Example:
        >>> data = ds.NumpySlicesDataset([1, 0, 2], shuffle=False)
        >>> data = data.map(lambda x: 4 // int(x), error_samples_mode=ds.ErrorSamplesMode.REPLACE)
        >>> import warnings
        >>> with warnings.catch_warnings(action="ignore"):
        ...     [int(x) for (x,) in data]
        [4, 4, 2]
    """

    RETURN = 0
    REPLACE = 1
    SKIP = 2


class ErrorPolicy(NamedTuple):
    """A mode other than RETURN, and the most bad rows that one pass may have.

    Attributes:
        resumes_afresh: Whether a state leaves out what became of rows that were only prefetched.
            A flaky call may go otherwise the next time.
    """

    mode: ErrorSamplesMode
    budget: int | None
    warns: bool = True
    resumes_afresh: bool = False


class BadRow(NamedTuple):
    """A row that failed and was skipped or replaced.

    Attributes:
        op: The op that it failed in, as in ``"Map(id=1)"``.
        row: Its position in that op's input.
        file, item: Its file and its index in its source, where those are known.
    """

    epoch: int
    op: str
    row: int
    file: str | None
    item: int | None
    reason: str
    replaced: bool
