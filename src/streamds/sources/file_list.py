"""From a ``dataset_files`` argument to a list of files."""

from typing import Any

from streamds.core import checks
from streamds.formats import storage


def find_files(name: str, given: Any, options: storage.Options) -> list[str]:
    """The absolute paths or URLs of one path or pattern, or a list of them, sorted."""
    listed = given if isinstance(given, list | tuple) else [given]
    if not listed:
        raise checks.wrong_value(name, "one or more paths or patterns", given)
    patterns = [storage.locate(name, each, options) for each in listed]
    files: list[str] = []
    for pattern, matches in zip(patterns, storage.matching_files(patterns), strict=True):
        if not matches:
            hint = "; it is a folder, so add a pattern such as /*" if _is_folder(pattern) else ""
            raise ValueError(f"{name} must name existing files, and {pattern!r} matches none{hint}")
        files += matches
    return sorted(files)


def _is_folder(path: str) -> bool:
    try:
        return storage.is_folder(path)
    except OSError:  # A server may refuse to list, and this is only for a hint.
        return False
