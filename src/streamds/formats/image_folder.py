"""Listing a folder that has one subfolder of images per class."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from streamds import storage
from streamds.core.cells import Array
from streamds.core.errors import InputError

# What Windows, macOS, zip tools and NAS boxes leave behind, beside names that start with a dot.
_STRAYS = frozenset({"thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "@eadir", "icon\r"})
_SPLITS = frozenset({"train", "training", "test", "testing", "val", "valid", "validation", "dev"})
_FOLDERS_AT_ONCE = 32
MAX_REMOTE_DEPTH = 32  # A server that follows a loop of links shows folders without end.


@dataclass(frozen=True)
class ImageIndex:
    """Every file and its label. Names share one bytes object, at a fraction of a list's memory."""

    root: str
    classes: dict[str, int]
    labels: Array
    _names: bytes
    _ends: Array

    def paths(self, items: Array) -> list[str]:
        """As plain text: to show, or to open if they are local."""
        prefix = str(storage.join(self.root, ""))
        return [prefix + name for name in self._relative(items)]

    def locations(self, items: Array) -> list[str]:
        """As `storage` can open them, wherever they are."""
        return [storage.join(self.root, name) for name in self._relative(items)]

    def _relative(self, items: Array) -> list[str]:
        spans = zip(self._ends[items].tolist(), self._ends[items + 1].tolist(), strict=True)
        return [os.fsdecode(self._names[start:end]) for start, end in spans]


def is_stray(name: str) -> bool:
    return name.startswith(".") or name.lower() in _STRAYS


def list_images(
    root: str, extensions: Sequence[str], class_indexing: Mapping[str, int]
) -> ImageIndex:
    """Classes and files in byte order. Empty `extensions` or `class_indexing` select all."""
    classes = _classes(root, class_indexing)
    endings = tuple(extensions)
    packed: dict[str, tuple[bytes, Array]] = {}
    nested: dict[str, list[str]] = {}  # The files of the classes that have subfolders.
    waiting: list[tuple[str, str]] = []
    listings = storage.scan_each([storage.join(root, folder) for folder in classes])
    for folder, entries in zip(classes, listings, strict=True):
        files, subfolders = _files_and_folders(entries, endings)
        if subfolders:
            nested[folder] = files
            waiting += [(folder, name) for name in subfolders]
        else:
            packed[folder] = _packed(folder, files)
    if nested and not any(nested.values()) and all(name.lower() in _SPLITS for name in classes):
        message = (
            f"the classes of {root!r} are {list(classes)}, which look like splits; to have the "
            "folders in one of them as the classes, pass that one"
        )
        warnings.warn(message, RuntimeWarning, stacklevel=1)
    for folder, files in _files_below(root, waiting, endings):
        nested[folder] += files
    packed |= {folder: _packed(folder, files) for folder, files in nested.items()}
    names, lengths = [packed[each][0] for each in classes], [packed[each][1] for each in classes]
    if not any(names):
        wanted = f" ending in {list(extensions)}" if extensions else ""
        raise InputError(
            f"found no files{wanted} in the subfolders of {root!r}; "
            "images must lie in one subfolder per class, as in cat/1.jpg"
        )
    labels = np.repeat(np.array(list(classes.values()), np.int32), list(map(len, lengths)))
    return ImageIndex(
        root, classes, labels, b"".join(names), np.concatenate([[0], *lengths]).cumsum()
    )


def _packed(folder: str, names: list[str]) -> tuple[bytes, Array]:
    """The paths of a class's files, joined in byte order, and their lengths."""
    # One call to encode them all is several times as quick as one for each.
    files = sorted(os.fsencode("\0".join(names)).split(b"\0")) if names else []
    prefix = os.fsencode(folder + "/")
    lengths = np.fromiter(map(len, files), np.int64, len(files)) + len(prefix)
    return prefix.join([b"", *files]), lengths


def _files_below(
    root: str, waiting: list[tuple[str, str]], extensions: tuple[str, ...]
) -> Iterator[tuple[str, list[str]]]:
    """The files at any depth in these subfolders of classes, as paths within their class."""
    seen: set[tuple[str, str]] = set()

    def is_new(folder: str, below: str) -> bool:
        """Links may lead back up, or to one folder twice."""
        path = storage.join(root, f"{folder}/{below}")
        if storage.is_remote(path):
            if below.count("/") >= MAX_REMOTE_DEPTH:
                raise InputError(f"{path!r} is over {MAX_REMOTE_DEPTH} folders deep in its class")
            return True
        real = os.path.join(os.path.realpath(path), "")
        tops = (os.path.join(os.path.realpath(top), "") for top in (root, f"{root}/{folder}"))
        if (folder, real) in seen or any(top.startswith(real) for top in tops):
            return False
        seen.add((folder, real))
        return True

    while waiting:  # The deepest first, so that a loop on a server soon meets the limit.
        taken = [each for each in waiting[-_FOLDERS_AT_ONCE:] if is_new(*each)]
        del waiting[-_FOLDERS_AT_ONCE:]
        listings = storage.scan_each([storage.join(root, "/".join(each)) for each in taken])
        for (folder, below), entries in zip(taken, listings, strict=True):
            files, subfolders = _files_and_folders(entries, extensions)
            waiting += [(folder, f"{below}/{name}") for name in subfolders]
            yield folder, [f"{below}/{name}" for name in files]


def _classes(root: str, class_indexing: Mapping[str, int]) -> dict[str, int]:
    folders = [e.name for e in storage.scan(root) if e.is_dir() and not is_stray(e.name)]
    folders.sort(key=os.fsencode)
    if not class_indexing:
        return {folder: label for label, folder in enumerate(folders)}
    if missing := sorted(set(class_indexing).difference(folders)):
        raise InputError(f"class_indexing names {missing}, but {root!r} has no such subfolder")
    return {folder: class_indexing[folder] for folder in folders if folder in class_indexing}


def _files_and_folders(
    entries: Iterable[storage.Entry], extensions: tuple[str, ...]
) -> tuple[list[str], list[str]]:
    files, folders = [], []
    in_any_case = tuple(extension.lower() for extension in extensions)
    for entry in entries:
        if is_stray(name := entry.name):
            continue
        is_wanted = not extensions or name.endswith(extensions)
        if is_wanted and entry.is_file():
            files.append(name)
        elif _is_folder(entry):
            folders.append(name)
        elif is_wanted:
            raise InputError(f"{entry.path!r} is a broken link, or not a regular file")
        elif name.lower().endswith(in_any_case):
            message = (
                f"extensions={list(extensions)} is case-sensitive, and leaves out files "
                f"ending in {os.path.splitext(name)[1]}"
            )
            warnings.warn(message, RuntimeWarning, stacklevel=1)
    return files, sorted(folders)


def _is_folder(entry: storage.Entry) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # Such as a link to itself.
        return False
