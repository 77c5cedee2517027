"""Walking through the files in a tar archive.

`tarfile` only parses unusual headers here. Its own walk takes a cut or a damaged header for the end
of the archive, trusts the size of an extended header, and keeps every header in memory.
"""

import functools
import re
import tarfile
from collections.abc import Callable, Iterator
from typing import NamedTuple

from streamds.formats.errors import FormatError
from streamds.formats.unpacking import Unpacked

MAX_MEMBER_BYTES = 2**30
MAX_EXTENDED_HEADER_BYTES = 2**20

_BLOCK = tarfile.BLOCKSIZE
_FILE_TYPES = (tarfile.REGTYPE, tarfile.AREGTYPE, tarfile.CONTTYPE)
_PAX_TYPES = (tarfile.XHDTYPE, tarfile.SOLARIS_XHDTYPE)
_IGNORED_TYPES = (tarfile.XGLTYPE, tarfile.GNUTYPE_LONGLINK, b"V")  # V is GNU's volume label.

# A header that `tarfile` would read in the obvious way: octal numbers, and no prefix to the name.
_USUAL_HEADER = re.compile(
    rb".{100} (?:[0-7]{6}[0-7 ][\0 ]){3}"  # Name; mode, user and group.
    rb" (?P<size>[0-7]{11})[\0 ] [0-7]{11}[\0 ] (?P<checksum>[0-7]{6})\0[ ] (?P<type>[0xL])"
    rb" .{172} (?:[0-7]{6}[0-7 ][\0 ]|\0{8}){2} \0",  # Other names; device; prefix.
    re.DOTALL | re.VERBOSE,
)


class Member(NamedTuple):
    """A file in an archive.

    Attributes:
        start: Where its headers start, including extended ones.
        offset: Where its own header is.
        size: How many bytes `load` gives.
        load: Gives its data while the archive is open. None unless it is a plain file that was
            asked for.
    """

    name: str
    start: int
    offset: int
    size: int = 0
    load: Callable[[], bytearray] | None = None


def read_members(
    file: Unpacked, wants_data: Callable[[str], bool], *, loads: bool = True
) -> Iterator[Member]:
    """Everything but folders, in the archive's order.

    Args:
        loads: Whether to give the data that is wanted, or only to check its size.
    """
    extended: dict[str, str] = {}
    start = file.offset
    while (header := _read_header(file)) is not None:
        name, size, kind = header
        offset = file.offset - _BLOCK
        if kind in _PAX_TYPES:
            data = _read_body(file, "an extended header", size, MAX_EXTENDED_HEADER_BYTES)
            extended |= _pax_fields(bytes(data), offset)
        elif kind == tarfile.GNUTYPE_LONGNAME:
            data = _read_body(file, "a long name", size, MAX_EXTENDED_HEADER_BYTES)
            extended["path"] = _text(bytes(data).partition(b"\0")[0])
        elif kind in _IGNORED_TYPES:
            _skip_body(file, "a header", size)
        elif kind == tarfile.DIRTYPE:
            extended, start = {}, file.offset
        else:
            is_plain = kind in _FILE_TYPES
            if extended:
                name = extended.get("GNU.sparse.name") or extended.get("path", name)
                size = int(extended.get("size", size))
                is_plain &= not any(key.startswith("GNU.sparse.") for key in extended)
            if is_plain and wants_data(name) and (loads or size > MAX_MEMBER_BYTES):
                yield Member(name, start, offset, size, _loader(file, repr(name), size))
            else:
                _skip_body(file, repr(name), size)
                yield Member(name, start, offset)
            extended, start = {}, file.offset


def _read_header(file: Unpacked) -> tuple[str, int, bytes] | None:
    """The next header's name, size and type, or None at the end marker."""
    offset, block = file.offset, bytes(file.read(_BLOCK))
    if len(block) < _BLOCK:
        what = "it has no end marker" if offset else "it may be no tar archive at all"
        raise _cut_short(file, what, offset)
    if usual := _USUAL_HEADER.match(block):
        # The checksum counts its own field as 8 spaces, and the field has one.
        checksum = sum(block.translate(None, b"\0")) - sum(usual["checksum"]) + 7 * ord(" ")
        if checksum == int(usual["checksum"], 8):
            return _text(block[:100].partition(b"\0")[0]), int(usual["size"], 8), usual["type"]
    if not any(block):
        _check_end(file, offset)
        return None
    try:
        header = tarfile.TarInfo.frombuf(block, "utf-8", "surrogateescape")
    except tarfile.HeaderError as error:
        problem = "a header is damaged" if offset else "the file is not a tar archive"
        raise FormatError(f"{problem}: {error}", offset=offset) from None
    if header.size < 0:
        raise FormatError("a header is damaged: its size is negative", offset=offset)
    return header.name, header.size, header.type


def _check_end(file: Unpacked, offset: int) -> None:
    """Reading to the very end also checks a compressed file's checksum."""
    while data := file.read():
        if data.count(0) < len(data):
            raise FormatError(
                "data follows the end marker, so the archive is damaged or is several joined "
                "together; pass each as a file of its own",
                offset=offset,
            )
    if file.offset < offset + 2 * _BLOCK:
        raise _cut_short(file, "half of its end marker is missing", offset)


def _loader(file: Unpacked, what: str, size: int) -> Callable[[], bytearray]:
    """Move past a member's data, and read it now only if it cannot be read later."""
    if not file.can_look_back or size > MAX_MEMBER_BYTES:
        data = _read_body(file, what, size, MAX_MEMBER_BYTES)
        return lambda: data
    load = functools.partial(_read_skipped, file, what, file.offset, size)
    _skip_body(file, what, size)
    return load


def _read_skipped(file: Unpacked, what: str, offset: int, size: int) -> bytearray:
    if len(data := file.read_at(offset, size)) < size:
        raise _cut_short(file, f"it ends inside {what}", offset)
    return data


def _read_body(file: Unpacked, what: str, size: int, limit: int) -> bytearray:
    offset = file.offset
    if size > limit:
        raise FormatError(f"{what} claims {size} bytes, and the limit is {limit}", offset=offset)
    if not file.may_hold(size) or len(data := file.read(size)) < size:
        raise _cut_short(file, f"it ends inside {what}", offset)
    file.skip(-size % _BLOCK)
    return data


def _skip_body(file: Unpacked, what: str, size: int) -> None:
    offset = file.offset
    if file.skip(size + -size % _BLOCK) < size:
        raise _cut_short(file, f"it ends inside {what}", offset)


def _cut_short(file: Unpacked, detail: str, offset: int) -> FormatError:
    file.raise_damage()
    return FormatError(f"the archive is cut short: {detail}", offset=offset)


def _pax_fields(data: bytes, offset: int) -> dict[str, str]:
    """The fields that matter here, from records of the form ``LENGTH KEY=VALUE\\n``."""
    damaged = FormatError("an extended header is damaged", offset=offset)
    fields, at = {}, 0
    while at < len(data) and data[at]:
        digits = data[at : at + 10].partition(b" ")[0]
        length = int(digits) if digits.isdigit() else 0
        record, at = data[at + len(digits) + 1 : at + length], at + length
        key, equals, value = record.partition(b"=")
        if at > len(data) or not equals or not value.endswith(b"\n"):
            raise damaged
        if key == b"size" and not (value[:-1].isdigit() and len(value) < 22):
            raise damaged
        if key in (b"path", b"size", b"GNU.sparse.name", b"GNU.sparse.size", b"GNU.sparse.major"):
            fields[_text(key)] = _text(value[:-1])
    return fields


def _text(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")
