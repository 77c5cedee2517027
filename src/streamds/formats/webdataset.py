"""Rows from a tar archive whose neighbouring files share a name, as in WebDataset."""

import functools
import io
import posixpath
import re
import reprlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from streamds.core.cells import Boxed
from streamds.core.columns import Column, cells_of
from streamds.formats.blocks import Columns, Groups, Place, checked_place, grouped, starting_at
from streamds.formats.errors import FormatError
from streamds.formats.exact_cells import text_column
from streamds.formats.image_folder import is_stray
from streamds.formats.tar import Member, read_members
from streamds.formats.unpacking import Unpacked

KEY = "__key__"
MAX_FILES_IN_A_ROW = 1024

_END_MARKER = bytes(1024)
_KEYS_REMEMBERED = 2**16
_LABEL = re.compile(rb"\s*[-+]?\d{1,18}\s*")
_BOM = "\ufeff".encode()
_ABOUT_THE_ARCHIVE = re.compile(
    r"(\./)?__[^/]*__/.*|(.*/)?(__[^/.]*__|__meta__\.[^/]*|README|LICEN[CS]E)"
)


class Sample(NamedTuple):
    key: str
    offset: int
    members: dict[str, Member]  # By extension.
    repeated: list[str]  # The extensions that it has more than one file of.


class Wanted:
    """The columns to read. One named ``jpg;png`` takes the first of those that a row has.

    Args:
        names: None stands for whatever there is.
        are_chosen: Whether the user named them, so that other files may be left out.
    """

    def __init__(self, names: Sequence[str] | None = None, *, are_chosen: bool = False) -> None:
        self.names, self.are_chosen = names or (), are_chosen
        self.choices = {
            name: name.split(";") if are_chosen else [name] for name in self.names if name != KEY
        }
        self.extensions = {each for choices in self.choices.values() for each in choices}

    def lacking(self, sample: Sample) -> list[str]:
        """The columns that it has no file for."""
        found = sample.members.keys()
        if found >= self.extensions:
            return []
        return [name for name, choices in self.choices.items() if found.isdisjoint(choices)]


def read_samples(file: Unpacked, wanted: Wanted, *, loads: bool = True) -> Iterator[Sample]:
    """The runs of members with one key. One that a fault ends is given if it lacks no column."""
    sample = None
    try:
        for key, extension, member in _members(file, wanted, loads):
            if sample is None or key != sample.key:
                if sample is not None:
                    yield sample
                sample = Sample(key, member.offset, {}, [])
            if len(sample.members) + len(sample.repeated) == MAX_FILES_IN_A_ROW:
                sample = None
                raise FormatError(
                    f"more than {MAX_FILES_IN_A_ROW} files have the key {key!r}, which is the "
                    "name up to its first dot",
                    offset=member.offset,
                )
            if sample.members.setdefault(extension, member) is not member or extension == KEY:
                sample.repeated.append(extension)
    except FormatError:
        if sample is not None and wanted.choices and not wanted.lacking(sample):
            yield sample
        raise
    if sample is not None:
        yield sample


def sample_groups(
    file: Unpacked, place: Place, wanted: Wanted, on_lack: Callable[[], object] = lambda: None
) -> Groups:
    """An archive's rows. `on_lack` is called before any that lacks a column."""
    # A place is the offset, in the plain bytes, of a row's first header, and the row's number.
    offset, first = checked_place(place, (0, 0))
    file.skip(offset)

    def is_partial(sample: Sample) -> bool:
        if lacking := wanted.lacking(sample):
            on_lack()
        return bool(lacking)

    samples = unscattered(read_samples(file, wanted), is_partial)
    convert = functools.partial(_columns, wanted)
    groups = grouped(samples, first, _sample_bytes, _start, convert, with_offsets=True)
    return starting_at(place, first, groups)


def samples_at(file: Unpacked, offsets: list[int], wanted: Wanted) -> Columns:
    """The rows that start at these ascending offsets, which `sample_groups` has given before."""
    found, samples = [], read_samples(file, wanted)
    for offset in offsets:
        if offset >= file.offset:  # Otherwise it has been begun, to find the end of the one before.
            file.skip(offset - file.offset)
            samples = read_samples(file, wanted)
        if (sample := next(samples, None)) is None or _start(sample) != (offset,):
            raise FormatError("no row starts where one did", offset=offset)
        found.append(sample)
    return _columns(wanted, found)


def samples_in(spans: list[bytes], wanted: Wanted) -> Columns:
    """The row with which each of these parts of an archive starts."""
    found = []
    for span in spans:
        data = span + _END_MARKER
        file = Unpacked(io.BufferedReader(io.BytesIO(data)), len(data))
        if (sample := next(read_samples(file, wanted), None)) is None:
            raise FormatError("no row starts where one did")
        found.append(sample)
    return _columns(wanted, found)


def unscattered(
    samples: Iterable[Sample], is_partial: Callable[[Sample], bool]
) -> Iterator[Sample]:
    """The same samples, until one turns out to be another part of an earlier one."""
    parts: dict[str, tuple[str, ...]] = {}
    for sample in samples:
        if is_partial(sample):
            if (earlier := parts.get(sample.key)) and sample.members.keys().isdisjoint(earlier):
                raise FormatError(
                    f"{sample.key!r} has {list(sample.members)} here and {list(earlier)} further "
                    "up; a row's files must be next to each other, as `tar --sort=name` puts them",
                    offset=sample.offset,
                )
            if len(parts) < _KEYS_REMEMBERED:
                parts[sample.key] = tuple(sample.members)
        yield sample


def has_only_dotted_names(sample: Sample) -> bool:
    return all("." in extension for extension in sample.members)


def about_dots(sample: Sample) -> str:
    names = [member.name for member in sample.members.values()]
    return (
        f"the files {reprlib.repr(names)} form one row with the key {sample.key!r} and the columns "
        f"{reprlib.repr(list(sample.members))}, since a key ends at the first dot of a name; "
        "replace the dots within keys, or name these columns in columns_list if they are meant"
    )


@functools.lru_cache(maxsize=64)  # Each name is asked about several times in a row.
def split_name(name: str) -> tuple[str, str] | None:
    """A path's key and extension, which meet at the first dot of its name. None if not data."""
    if _ABOUT_THE_ARCHIVE.fullmatch(name):
        return None
    parts = name.split("/")
    for part in parts:
        if is_stray(part) and part not in (".", ".."):
            return None
    stem, _, extension = parts[-1].partition(".")
    if "//" in name:
        return posixpath.join(posixpath.dirname(name), stem), extension.lower()
    return name.removesuffix(parts[-1]) + stem, extension.lower()


def _members(file: Unpacked, wanted: Wanted, loads: bool) -> Iterator[tuple[str, str, Member]]:
    """The members that are data, each after its key and extension."""

    def wants_data(name: str) -> bool:
        split = split_name(name)
        return split is not None and (split[1] in wanted.extensions or not wanted.names)

    for member in read_members(file, wants_data, loads=loads):
        if (split := split_name(member.name)) is not None and (split[1] or not wanted.are_chosen):
            yield *split, member


def _sample_bytes(sample: Sample) -> int:
    return sum([member.size for member in sample.members.values()])


def _start(sample: Sample) -> Place:
    return (next(iter(sample.members.values())).start,)


def _columns(wanted: Wanted, samples: list[Sample]) -> Columns:
    for sample in samples:
        if sample.repeated or sample.members.keys() != wanted.extensions:
            _check_files(sample, wanted)
    return {name: _column(wanted.choices.get(name), samples) for name in wanted.names}


def _check_files(sample: Sample, wanted: Wanted) -> None:
    others = [each for each in sample.members if each not in wanted.extensions]
    endings = {each.rpartition(".")[2] for each in others}
    is_misnamed = any(endings.intersection(wanted.choices[n]) for n in wanted.lacking(sample))
    if sample.repeated:
        problem = f"{sample.key!r} has {sample.repeated[0]!r} twice"
    elif is_misnamed and has_only_dotted_names(sample):
        problem = about_dots(sample)
    elif wanted.are_chosen or not others:
        return
    elif "" in others:
        problem = (
            f"{sample.key!r} has no extension to name its column; "
            "pass columns_list to leave such files out"
        )
    else:
        problem = (
            f"{sample.key!r} has {others} after the first dot of its name, and the first rows gave "
            f"only the columns {list(wanted.names)}; pass columns_list to say which to read, in "
            'which a name such as "jpg;png" takes whichever a row has'
        )
    raise FormatError(problem, offset=sample.offset)


def _column(choices: list[str] | None, samples: list[Sample]) -> Column:
    if choices is None:
        return text_column([sample.key for sample in samples])
    for extension in choices:
        members = [sample.members[extension] for sample in samples if extension in sample.members]
        if len(members) == len(samples):
            return _values(extension, members)
        if members:
            return [cell for sample in samples for cell in cells_of(_column(choices, [sample]))]
    return [Boxed(None) for _ in samples]


def _values(extension: str, members: list[Member]) -> Column:
    if extension == "cls":
        return np.array(list(map(_label, members)), np.int64)
    if extension == "txt":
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
