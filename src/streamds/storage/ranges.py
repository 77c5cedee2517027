"""Reading many scattered parts of files."""

from collections.abc import Generator, Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias

from streamds.storage import sessions
from streamds.storage.files import open_file, read_at
from streamds.storage.metadata import for_each
from streamds.storage.objects import RemoteObject
from streamds.storage.remote_file import LARGEST_RANGE, SMALLEST_RANGE
from streamds.storage.urls import is_remote

Ranges: TypeAlias = list[tuple[int, int]]  # Where each starts and stops, in ascending order.


def read_ranges(files: Sequence[tuple[str, Ranges]]) -> Generator[list[bytes], None, None]:
    """The ranges of each file in turn. Remote ones are fetched many at once."""
    fetched: dict[tuple[str, int, int], bytes] = {}
    failures: dict[str, Exception] = {}

    async def fetch(session: sessions.Session, request: tuple[Any, Ranges]) -> None:
        url, ranges = request
        remote, first = url.remote or RemoteObject(url), ranges[0][0]
        if remote.takes_ranges and not failures:  # More requests would only put off the error.
            try:
                data = memoryview(await remote.read(session, first, ranges[-1][1]))
            except Exception as error:
                failures[url] = error
            else:
                fetched.update({(url, a, b): bytes(data[a - first : b - first]) for a, b in ranges})

    requests = [(path, run) for path, ranges in files if is_remote(path) for run in _near(ranges)]
    if requests:
        job = sessions.current().submit(lambda session: for_each(partial(fetch, session), requests))
        sessions.result_of(job)
    for path, ranges in files:
        if path in failures:
            raise failures[path]
        with open_file(path) as file:
            yield [fetched.get((path, a, b)) or read_at(file, a, b - a) for a, b in ranges]


def _near(ranges: Ranges) -> Iterator[Ranges]:
    """Runs that are best fetched by one request, without the empty ranges."""
    run: Ranges = []
    for start, stop in ranges:
        if run and (start - run[-1][1] > SMALLEST_RANGE or stop - run[0][0] > LARGEST_RANGE):
            yield run
            run = []
        if start < stop:
            run.append((start, stop))
    if run:
        yield run
