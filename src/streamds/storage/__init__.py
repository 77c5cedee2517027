"""Files wherever they are. This is the only place that tells local paths from URLs.

A path is a `str`. A remote one is a `Url`, whose text is safe to show and which carries what it
takes to reach it, so parsers pass paths on without knowing which they hold.
"""

from streamds.storage.files import (
    file_size,
    map_file,
    open_file,
    opened_ahead,
    pinned,
    read_at,
    read_file,
    size_of,
)
from streamds.storage.folders import (
    Entry,
    beside,
    checked_folder,
    files_below,
    is_file,
    is_folder,
    join,
    matching_files,
    scan,
    scan_each,
)
from streamds.storage.metadata import versions
from streamds.storage.objects import fetch_file
from streamds.storage.ranges import read_ranges
from streamds.storage.sessions import Session
from streamds.storage.urls import Options, Url, absolute, is_remote, locate

__all__ = [
    "Entry",
    "Options",
    "Session",
    "Url",
    "absolute",
    "beside",
    "checked_folder",
    "fetch_file",
    "file_size",
    "files_below",
    "is_file",
    "is_folder",
    "is_remote",
    "join",
    "locate",
    "map_file",
    "matching_files",
    "open_file",
    "opened_ahead",
    "pinned",
    "read_at",
    "read_file",
    "read_ranges",
    "scan",
    "scan_each",
    "size_of",
    "versions",
]
