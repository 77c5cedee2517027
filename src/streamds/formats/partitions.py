"""Hive partitions: columns whose values are in the names of folders, as in ``t/label=0/a``."""

import os
from collections.abc import Mapping, Sequence
from urllib.parse import unquote

_NULL = "__HIVE_DEFAULT_PARTITION__"


def partitions_of(path: str) -> dict[str, str | None]:
    """The value of each key among the folders in a path. The deepest folder with a key wins."""
    folders = path.replace(os.sep, "/").split("/")[:-1]
    pairs = (map(unquote, each.split("=", 1)) for each in folders if "=" in each[1:])
    return {key: None if value == _NULL else value for key, value in pairs}


def keys_in(files: Sequence[str]) -> set[str]:
    return {key for file in files for key in partitions_of(file)}


def folder_keys(folders: Mapping[str, str]) -> list[str]:
    """The keys below the folder through which each file was found, and those that vary above."""
    below = (key for file, top in folders.items() for key in partitions_of(file[len(top) :]))
    return list(dict.fromkeys([*_varying_keys(list(set(folders.values())), "/"), *below]))


def likely_keys(files: Sequence[str]) -> list[str]:
    """Those that look like partitions. Any folder far above may have an "=" in its name."""
    parent = "/".join(files[0].replace(os.sep, "/").split("/")[-2:])
    return list(dict.fromkeys([*_varying_keys(files), *partitions_of(parent)]))


def _varying_keys(paths: Sequence[str], ending: str = "") -> list[str]:
    found = [partitions_of(path + ending) for path in sorted(paths)]
    keys = dict.fromkeys(key for each in found for key in each)
    return [key for key in keys if len({each.get(key) for each in found}) > 1]
