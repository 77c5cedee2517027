"""Walking through the files in a tar archive.

`tarfile` only parses the headers here. Its own walk takes a cut or a damaged header for the end of
the archive, trusts the size of an extended header, and keeps every header in memory.
"""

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


class Member(NamedTuple):
    name: str
    offset: int
    data: bytearray | None  # None unless it is a plain file that was asked for.


def read_members(file: Unpacked, wants_data: Callable[[str], bool]) -> Iterator[Member]:
    """Everything but folders, in the archive's order."""
    extended: dict[str, str] = {}
    while (header := _read_header(file)) is not None:
        offset = file.offset - _BLOCK
        if header.type in _PAX_TYPES:
            data = _read_body(file, "an extended header", header.size, MAX_EXTENDED_HEADER_BYTES)
            extended |= _pax_fields(bytes(data), offset)
        elif header.type == tarfile.GNUTYPE_LONGNAME:
            data = _read_body(file, "a long name", header.size, MAX_EXTENDED_HEADER_BYTES)
            extended["path"] = _text(bytes(data).partition(b"\0")[0])
        elif header.type in _IGNORED_TYPES:
            _skip_body(file, "a header", header.size)
        elif header.isdir():
            extended = {}
        else:
            name = extended.get("GNU.sparse.name") or extended.get("path", header.name)
            size = int(extended.get("size", header.size))
            is_sparse = any(key.startswith("GNU.sparse.") for key in extended)
            extended = {}
            if header.type in _FILE_TYPES and not is_sparse and wants_data(name):
                data = _read_body(file, repr(name), size, MAX_MEMBER_BYTES)
                yield Member(name, offset, data)
            else:
                _skip_body(file, repr(name), size)
                yield Member(name, offset, None)


def _read_header(file: Unpacked) -> tarfile.TarInfo | None:
    """The next header, or None at the end marker."""
    offset, block = file.offset, bytes(file.read(_BLOCK))
    if len(block) < _BLOCK:
        what = "it has no end marker" if offset else "it may be no tar archive at all"
        raise _cut_short(file, what, offset)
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
    return header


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
    if file.skip(size) < size:
        raise _cut_short(file, f"it ends inside {what}", offset)
    file.skip(-size % _BLOCK)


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
