"""The files that `dataset_files` names: paths, patterns, braces and folders."""

import contextlib
import re
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from streamds import storage
from streamds.core import checks
from streamds.formats.image_folder import is_stray

MOST_NAMES_IN_BRACES = 100_000

# What tools and people leave beside their data.
_SIDE_FILE = re.compile(
    r"(readme|licen[cs]e|notice)(\.\w+)?|(dataset_infos?|dataset_dict|features|state)\.json"
    r"|.*(\.md|\.crc|\.idx|\.index|\.schema\.json|_stats\.json)|thumbs\.db|desktop\.ini",
    re.IGNORECASE,
)
# Where each file is a row, "notice.wav" and "_DSC0001.jpg" are data.
_BESIDE_ROWS = re.compile(r"(readme|licen[cs]e)(\.(md|txt))?|_success", re.IGNORECASE)
_SHARD_AND_COMPRESSION = r"[-_.]?(\d+(-of-\d+)?)?(\.(gz|gzip|bz2|xz|zst|zstd|zlib))?"


class Found(NamedTuple):
    """Absolute paths or URLs.

    Attributes:
        files: Sorted.
        folders: For each file that was found by naming a folder above it, that folder.
    """

    files: list[str]
    folders: dict[str, str]


def find_files(
    name: str, given: Any, options: storage.Options, suffixes: Sequence[str] | None
) -> Found:
    """Each path, pattern or folder, and each name in its braces, must give a file.

    Args:
        suffixes: Those of the files to take from a folder, as regular expressions. The first that
            any file there has is used. If none has any, all files are. None is for files that are a
            row each, and so may have any name.
    """
    listed = given if isinstance(given, list | tuple) else [given]
    if not listed:
        raise checks.wrong_value(name, "one or more paths or patterns", given)
    patterns = [each for path in listed for each in without_braces(name, path, options)]
    files: list[str] = []
    folders: dict[str, str] = {}
    for pattern, matches in zip(patterns, storage.matching_files(patterns), strict=True):
        if pattern and not matches:  # An unset variable must not mean the current folder.
            below = _files_below(pattern)
            matches = (
                _rows_among(below) if suffixes is None else _data_among(below, suffixes, pattern)
            )
            folders |= {file: below[file] for file in matches}
        if not matches:
            raise ValueError(f"{name} must name existing files, and {pattern!r} matches none")
        files += matches
    return Found(sorted(files), folders)


def without_braces(name: str, given: Any, options: storage.Options) -> list[str]:
    """The paths that ``a-{00..12}`` or ``{a,b}`` stands for. A real name with braces wins."""
    path = storage.locate(name, given, options)
    if "{" not in path:
        return [path]
    with contextlib.suppress(OSError):  # A server may refuse a name that it does not have.
        if next(storage.matching_files([path])) or _files_below(path):
            return [path]
    import bracex

    text = path.address if storage.is_remote(path) else path
    if storage.is_remote(path) and path.is_web:
        text = re.sub("%7B", "{", re.sub("%7D", "}", path.base)) + path.query
    try:
        names = bracex.expand(text, keep_escapes=True, limit=MOST_NAMES_IN_BRACES)
    except (bracex.ExpansionLimitException, RecursionError):
        raise ValueError(
            f"{name} may have braces for {MOST_NAMES_IN_BRACES} names, and {path!r} has more"
        ) from None
    return [storage.locate(name, each, options) for each in names] or [path]


def _files_below(pattern: str) -> dict[str, str]:
    """Each file below the folders that match, with its folder."""
    folder = storage.absolute(pattern)
    depth = folder.rstrip("/").count("/") + 1
    try:
        files = storage.files_below(folder)
    except PermissionError:  # One may be allowed to read, and not to list.
        return {}
    return {file: "/".join(file.split("/")[:depth]) for file in files}


def _names_within(below: dict[str, str]) -> Iterator[tuple[str, list[str]]]:
    """Each file, with the parts of its path within its folder."""
    return ((file, file[len(folder) + 1 :].split("/")) for file, folder in below.items())


def _rows_among(below: dict[str, str]) -> list[str]:
    return [
        file
        for file, names in _names_within(below)
        if not (any(map(is_stray, names)) or _BESIDE_ROWS.fullmatch(names[-1]))
    ]


def _data_among(below: dict[str, str], suffixes: Sequence[str], folder: str) -> list[str]:
    files = [
        file
        for file, names in _names_within(below)
        if not any(each.startswith("_") and "=" not in each for each in names)  # As in _SUCCESS.
        and not _SIDE_FILE.fullmatch(names[-1])
    ]
    for suffix in suffixes:
        ending = re.compile(rf"\.({suffix}){_SHARD_AND_COMPRESSION}$", re.IGNORECASE)
        if data := list(filter(ending.search, files)):
            if others := sorted(set(files).difference(data)):
                warnings.warn(
                    f"{len(others)} file(s) in {folder!r} are not read, such as {others[0]!r}, "
                    f"since their names do not end as that of {data[0]!r} does; a pattern says "
                    "exactly which to read",
                    stacklevel=5,
                )
            return data
    return files
