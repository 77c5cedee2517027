"""Rows from a tar archive whose neighbouring files share a name, as in WebDataset."""

import functools
import posixpath
import re
import reprlib
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from streamds.core.columns import Column
from streamds.formats.blocks import Columns, Groups, Place, checked_place, grouped, starting_at
from streamds.formats.errors import FormatError
from streamds.formats.exact_cells import text_column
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


def sample_groups(
    file: Unpacked, place: Place, names: Sequence[str], *, allow_others: bool
) -> Groups:
    """The columns in `names`. Files with other extensions are an error unless they are allowed."""
    # A place is the offset, in the plain bytes, of a row's first header, and the row's number.
    offset, first = checked_place(place, (0, 0))
    file.skip(offset)
    extensions = set(names) - {KEY}

    def convert(samples: list[Sample]) -> Columns:
        for sample in samples:
            _check_files(sample, extensions, allow_others)
        return {name: _column(name, samples) for name in names}

    samples = _samples(_members(file, extensions, allow_others), extensions)
    groups = grouped(samples, first, _sample_bytes, _start, convert, with_offsets=True)
    return starting_at(place, first, groups)


def samples_at(file: Unpacked, offsets: list[int], names: Sequence[str]) -> Columns:
    """The rows that start at these ascending offsets, which `sample_groups` has given before."""
    extensions, samples = set(names) - {KEY}, []
    for offset in offsets:
        file.skip(offset - file.offset)
        members = {}
        for key, extension, member in _members(file, extensions, allow_others=True):
            members[extension] = member
            if extensions <= members.keys():
                samples.append(Sample(key, offset, members))
                break
    return {name: _column(name, samples) for name in names}


@functools.lru_cache(maxsize=64)  # Each name is asked about several times in a row.
def _split(name: str) -> tuple[str, str] | None:
    """A path's key and extension, which meet at the first dot of its name. None if not data."""
    parts = name.split("/")
    for part in parts:
        if is_stray(part) and part not in (".", ".."):
            return None
    stem, _, extension = parts[-1].partition(".")
    if "//" in name:
        return posixpath.join(posixpath.dirname(name), stem), extension.lower()
    return name.removesuffix(parts[-1]) + stem, extension.lower()


def _members(
    file: Unpacked, load: Collection[str], allow_others: bool
) -> Iterator[tuple[str, str, Member]]:
    """The members that are data, each after its key and extension."""

    def wants_data(name: str) -> bool:
        return (split := _split(name)) is not None and split[1] in load

    for member in read_members(file, wants_data):
        if (split := _split(member.name)) is None:
            continue
        if split[1]:
            yield *split, member
        elif not allow_others:
            raise FormatError(
                f"{member.name!r} has no extension to name its column; "
                "pass columns_list to leave such files out",
                offset=member.offset,
            )


def _samples(
    members: Iterator[tuple[str, str, Member]], needed: Collection[str]
) -> Iterator[Sample]:
    """The runs of members with one key. One that a fault ends is given if it has all it needs."""
    sample = None
    try:
        for key, extension, member in members:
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
    return sum([member.size for member in sample.members.values()])


def _start(sample: Sample) -> Place:
    return (next(iter(sample.members.values())).start,)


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
        return text_column([sample.key for sample in samples])
    members = [sample.members[name] for sample in samples]
    if name == "cls":
        return np.array(list(map(_label, members)), np.int64)
    if name == "txt":
        return text_column(list(map(_text, members)))
    return [np.frombuffer(_contents(member), np.uint8) for member in members]


def _contents(member: Member) -> bytearray:
    if member.load is None:
        raise FormatError(
            f"{member.name!r} is a link, or a sparse or special file; "
            "pack plain copies, as `tar --dereference --hard-dereference` does",
            offset=member.offset,
        )
    return member.load()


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
