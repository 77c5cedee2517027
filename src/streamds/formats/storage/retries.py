"""Which failures are worth another try, and how they are told without credentials.

A client library's message may quote the URL, the headers or the options. So its exceptions are
neither quoted nor chained: only their types and codes are passed on.
"""

import asyncio
import errno
import os
import random
import re
from collections.abc import Awaitable, Callable
from typing import TypeVar

_Result = TypeVar("_Result")

TRIES = 8
FIRST_PAUSE_SECONDS = 0.1
LONGEST_PAUSE_SECONDS = 5.0

_TRANSIENT_STATUSES = frozenset({408, 429, *range(500, 600)}) - {501, 505}
_ERRNOS = {401: errno.EACCES, 403: errno.EACCES, 404: errno.ENOENT, 410: errno.ENOENT}
# By name, since the libraries are optional. These are aiohttp's, botocore's and Python's own.
_TRANSIENT_TYPES = frozenset(
    {
        "ClientConnectionError",
        "ClientPayloadError",
        "ConnectionError",
        "HTTPClientError",
        "IncompleteReadError",
        "TimeoutError",
    }
)
_LASTING_TYPES = frozenset({"ClientSSLError", "SSLError"})
_UNKNOWN_OPTION = re.compile(r"unexpected keyword argument '\w+'")

_jitter = random.Random()  # The global generator is the user's.


class Problem(Exception):
    """A failed request, in words that are safe to show."""

    def __init__(self, words: str, code: int = errno.EIO, *, transient: bool = False) -> None:
        super().__init__(words)
        self.code = code
        self.transient = transient

    @classmethod
    def of_status(cls, status: int, reason: str = "") -> "Problem":
        words = f"the server answered {status} {reason}".rstrip()
        return cls(words, _ERRNOS.get(status, errno.EIO), transient=status in _TRANSIENT_STATUSES)

    @classmethod
    def of(cls, error: Exception) -> "Problem":
        if isinstance(error, Problem):
            return error
        if isinstance(error, FileNotFoundError):
            return cls("it was not found", errno.ENOENT)
        if isinstance(error, PermissionError):
            return cls("access was denied", errno.EACCES)
        words = type(error).__name__
        if option := _UNKNOWN_OPTION.search(str(error)):
            words = f"storage_options has an {option[0]}"
        elif isinstance(error, OSError) and error.errno and error.errno in errno.errorcode:
            words += f" ({os.strerror(error.errno)})"
        kinds = {kind.__name__ for kind in type(error).__mro__}
        return cls(words, transient=bool(kinds & _TRANSIENT_TYPES and not kinds & _LASTING_TYPES))


async def retrying(
    url: str, attempt: Callable[[], Awaitable[_Result]], progress: Callable[[], int] = lambda: 0
) -> _Result:
    """Try until it works, or raise an OSError. A try that makes `progress` renews the count."""
    tries, reached = 0, progress()
    while True:
        try:
            return await attempt()
        except Exception as error:
            problem = Problem.of(error)
        tries, reached = (1 if progress() > reached else tries + 1), progress()
        if not problem.transient or tries == TRIES:
            after = f", at the last of {TRIES} tries" if problem.transient else ""
            # The errno tells parsers that it is not the content that is at fault.
            raise OSError(problem.code, f"cannot read {url!r}: {problem}{after}")
        pause = min(FIRST_PAUSE_SECONDS * 2 ** (tries - 1), LONGEST_PAUSE_SECONDS)
        await asyncio.sleep(pause * _jitter.uniform(0.5, 1))
