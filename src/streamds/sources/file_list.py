"""From a ``dataset_files`` argument to a list of files."""

import glob
import os
from typing import Any

from streamds.core import checks


def find_files(name: str, given: Any) -> list[str]:
    """The absolute paths of one path or pattern, or a list of them, sorted."""
    listed = given if isinstance(given, list | tuple) else [given]
    if not listed:
        raise checks.wrong_value(name, "one or more paths or patterns", given)
    files: list[str] = []
    for pattern in (checks.path(name, each) for each in listed):
        # A real name wins, since it may hold a character that patterns use, such as "[".
        matches = [pattern] if os.path.isfile(pattern) else glob.glob(pattern, recursive=True)
        matches = [match for match in matches if os.path.isfile(match)]
        if not matches:
            hint = "; it is a folder, so add a pattern such as /*" if os.path.isdir(pattern) else ""
            raise ValueError(f"{name} must name existing files, and {pattern!r} matches none{hint}")
        files += map(os.path.abspath, matches)
    return sorted(files)
