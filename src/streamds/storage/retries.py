"""Trying a request again, for as long as that is worth it."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

from streamds.storage.problems import Problem

_Result = TypeVar("_Result")

TRIES = 8
FIRST_PAUSE_SECONDS = 0.1
LONGEST_PAUSE_SECONDS = 5.0
LONGEST_ASKED_PAUSE_SECONDS = 300.0

_jitter = random.Random()  # The global generator is the user's.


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
        asked = min(max(problem.asked_pause, 0), LONGEST_ASKED_PAUSE_SECONDS)
        await asyncio.sleep(asked + pause * _jitter.uniform(0.5, 1))
