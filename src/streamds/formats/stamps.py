"""Telling whether a local file has changed."""

import os
from contextlib import suppress
from typing import NamedTuple

from streamds import storage

CHANGED = "the file has changed since it was first read"


class Stamp(NamedTuple):
    size: int
    modified_ns: int


def stamp_of(path: str) -> Stamp | None:
    """None if the file is gone, or is remote: each request for one of those checks its version."""
    with suppress(OSError):
        if not storage.is_remote(path):
            facts = os.stat(path)
            return Stamp(facts.st_size, facts.st_mtime_ns)
    return None


def has_changed(path: str, stamp: Stamp | None) -> bool:
    return stamp_of(path) not in (stamp, None)
