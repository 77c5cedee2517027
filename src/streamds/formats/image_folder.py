"""Listing a folder that has one subfolder of images per class."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from streamds import storage
from streamds.core.cells import Array
from streamds.core.errors import InputError

# What Windows, macOS, zip tools and NAS boxes leave behind, beside names that start with a dot.
_STRAYS = frozenset({"thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "@eadir", "icon\r"})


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
    names: list[bytes] = []  # Those of each folder, joined.
    lengths = []
    listings = storage.scan_each([storage.join(root, folder) for folder in classes])
    for folder, entries in zip(classes, listings, strict=True):
        files, prefix = (
            _in_byte_order(_files(entries, tuple(extensions))),
            os.fsencode(folder + "/"),
        )
        names.append(prefix.join([b"", *files]))
        lengths.append(np.fromiter(map(len, files), np.int64, len(files)) + len(prefix))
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


def _in_byte_order(names: list[str]) -> list[bytes]:
    # One call to encode them all is several times as quick as one for each.
    return sorted(os.fsencode("/".join(names)).split(b"/")) if names else []


def _classes(root: str, class_indexing: Mapping[str, int]) -> dict[str, int]:
    folders = [e.name for e in storage.scan(root) if e.is_dir() and not is_stray(e.name)]
    folders.sort(key=os.fsencode)
    if not class_indexing:
        return {folder: label for label, folder in enumerate(folders)}
    if missing := sorted(set(class_indexing).difference(folders)):
        raise InputError(f"class_indexing names {missing}, but {root!r} has no such subfolder")
    return {folder: class_indexing[folder] for folder in folders if folder in class_indexing}


def _files(entries: Iterable[storage.Entry], extensions: tuple[str, ...]) -> list[str]:
    names = []
    in_any_case = tuple(extension.lower() for extension in extensions)
    for entry in entries:
        if is_stray(entry.name):
            continue
        if extensions and not entry.name.endswith(extensions):
            if entry.name.lower().endswith(in_any_case):
                message = (
                    f"extensions={list(extensions)} is case-sensitive, and leaves out files "
                    f"ending in {os.path.splitext(entry.name)[1]}"
                )
                warnings.warn(message, RuntimeWarning, stacklevel=1)
            continue
        if entry.is_file():
            names.append(entry.name)
        elif entry.is_dir():
            raise InputError(
                f"{entry.path!r} is a folder inside a class folder; pass the folder that holds "
                "the class folders directly, or pass extensions to leave it out"
            )
        else:
            raise InputError(f"{entry.path!r} is a broken link, or not a regular file")
    return names
