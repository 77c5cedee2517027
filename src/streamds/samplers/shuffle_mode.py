"""How much of a file source to shuffle."""

from enum import Enum
from typing import Any

from streamds.core import checks


class Shuffle(str, Enum):  # noqa: UP042
    """How a source that reads files shuffles. ``True`` means GLOBAL, and ``False`` FALSE.

    FILES shuffles only the order of files, and INFILE only the rows within each. GLOBAL shuffles
    both; ADAPTIVE and PARTIAL are the same as GLOBAL.

    Example:
        >>> _ = Path("a.txt").write_text("one\\ntwo\\n")
        >>> [str(line) for (line,) in ds.TextFileDataset("a.txt", shuffle=ds.Shuffle.FILES)]
        ['one', 'two']
    """

    FALSE = "false"
    ADAPTIVE = "adaptive"
    GLOBAL = "global"
    PARTIAL = "partial"
    FILES = "files"
    INFILE = "infile"


def checked_shuffle_mode(value: Any) -> Shuffle:
    """One of FALSE, FILES, INFILE and GLOBAL."""
    if value is None or isinstance(value, bool):
        return Shuffle.FALSE if value is False else Shuffle.GLOBAL
    if not isinstance(value, Shuffle):
        raise checks.wrong_type("shuffle", "True, False or a Shuffle, such as Shuffle.FILES", value)
    return Shuffle.GLOBAL if value in (Shuffle.ADAPTIVE, Shuffle.PARTIAL) else value
