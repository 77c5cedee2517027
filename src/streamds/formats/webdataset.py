"""Rows from a tar archive whose neighbouring files share a name, as in WebDataset."""

import posixpath
import re
import reprlib
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from streamds.core.columns import Column
from streamds.formats.blocks import ColumnBlocks, Columns, converted, grouped
from streamds.formats.errors import FormatError
from streamds.formats.image_folder import is_stray
from streamds.formats.tar import Member, read_members
from streamds.formats.unpacking import Unpacked

KEY = "__key__"
MAX_FILES_IN_A_ROW = 1024

_LABEL = re.compile(rb"\s*[-+]?\d{1,18}\s*")
_BOM = "\ufeff".encode()


class Sample(NamedTuple):
    key: str
    offset: int
    members: dict[str, Member]  # By extension.


def first_columns(file: Unpacked) -> tuple[str, ...] | None:
    """The columns of the first row, if there is one."""
    for sample in _samples(_members(file, (), allow_others=False), ()):
        return KEY, *sample.members
    return None


def count_samples(file: Unpacked, *, allow_others: bool) -> int:
    return sum(1 for _ in _samples(_members(file, (), allow_others), ()))


def sample_blocks(file: Unpacked, names: Sequence[str], *, allow_others: bool) -> ColumnBlocks:
    """The columns in `names`. Files with other extensions are an error unless they are allowed."""
    extensions = set(names) - {KEY}

    def convert(samples: list[Sample]) -> Columns:
        for sample in samples:
            _check_files(sample, extensions, allow_others)
        return {name: _column(name, samples) for name in names}

    samples = _samples(_members(file, extensions, allow_others), extensions)
    return converted(grouped(samples, _sample_bytes), convert)


def _split(name: str) -> tuple[str, str]:
    """A path's key and extension, which meet at the first dot of the file's own name."""
    stem, _, extension = posixpath.basename(name).partition(".")
    return posixpath.join(posixpath.dirname(name), stem), extension.lower()


def _is_data(name: str) -> bool:
    return not any(is_stray(part) for part in name.split("/") if part not in (".", ".."))


def _members(file: Unpacked, load: Collection[str], allow_others: bool) -> Iterator[Member]:
    for member in read_members(file, lambda name: _split(name)[1] in load and _is_data(name)):
        if not _is_data(member.name):
            continue
        if _split(member.name)[1]:
            yield member
        elif not allow_others:
            raise FormatError(
                f"{member.name!r} has no extension to name its column; "
                "pass columns_list to leave such files out",
                offset=member.offset,
            )


def _samples(members: Iterator[Member], needed: Collection[str]) -> Iterator[Sample]:
    """The runs of members with one key. One that a fault ends is given if it has all it needs."""
    sample = None
    try:
        for member in members:
            key, extension = _split(member.name)
            if sample is None or key != sample.key:
                if sample is not None:
                    yield sample
                sample = Sample(key, member.offset, {})
            if extension in sample.members or extension == KEY:
                sample = None  # Neither file can be trusted to be the right one.
                raise FormatError(f"{key!r} has {extension!r} twice", offset=member.offset)
            if len(sample.members) == MAX_FILES_IN_A_ROW:
                sample = None
                raise FormatError(
                    f"more than {MAX_FILES_IN_A_ROW} files have the key {key!r}, which is the "
                    "name up to its first dot",
                    offset=member.offset,
                )
            sample.members[extension] = member
    except FormatError:
        if sample is not None and needed and all(each in sample.members for each in needed):
            yield sample
        raise
    if sample is not None:
        yield sample


def _sample_bytes(sample: Sample) -> int:
    return sum(len(member.data or b"") for member in sample.members.values())


def _check_files(sample: Sample, extensions: set[str], allow_others: bool) -> None:
    found = set(sample.members)
    if not extensions <= found or (found != extensions and not allow_others):
        raise FormatError(
            f"{sample.key!r} has the files {sorted(found)}, but a row needs {sorted(extensions)}; "
            "a row's files must be next to each other, as `tar --sort=name` puts them, and "
            "columns_list can leave out those that not every row has",
            offset=sample.offset,
        )


def _column(name: str, samples: list[Sample]) -> Column:
    if name == KEY:
        return [np.array(sample.key) for sample in samples]
    members = [sample.members[name] for sample in samples]
    if name == "cls":
        return np.array(list(map(_label, members)), np.int64)
    if name == "txt":
        return [np.array(_text(member)) for member in members]
    return [np.frombuffer(_contents(member), np.uint8) for member in members]


def _contents(member: Member) -> bytearray:
    if member.data is None:
        raise FormatError(
            f"{member.name!r} is a link, or a sparse or special file; "
            "pack plain copies, as `tar --dereference --hard-dereference` does",
            offset=member.offset,
        )
    return member.data


def _label(member: Member) -> int:
    data = _contents(member).removeprefix(_BOM)
    if not _LABEL.fullmatch(data):
        raise FormatError(
            f"{member.name!r} must hold one integer of up to 18 digits, "
            f"but has {reprlib.repr(bytes(data[:100]))}",
            offset=member.offset,
        )
    return int(data)


def _text(member: Member) -> str:
    try:
        return _contents(member).decode("utf-8-sig")
    except UnicodeError:
        raise FormatError(f"{member.name!r} is not UTF-8 text", offset=member.offset) from None
