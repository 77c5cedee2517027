"""MNIST's folders, and its IDX files: a big-endian header, then one byte per pixel or label."""

import io
import math
import mmap
import re
import struct

from streamds import storage
from streamds.core.errors import InputError
from streamds.formats.compression import CutOff, Damaged, compression_of, decompressed
from streamds.formats.downloads import describe_folder, visible_files
from streamds.formats.errors import FormatError
from streamds.formats.fixed_records import MAX_BYTES_IN_MEMORY, Content, RecordFile, load

IMAGE_SHAPE = (28, 28)

_NAME = re.compile(r"(?P<part>.+)-(?P<kind>images|labels)[-.]idx[13]-ubyte(\.(gz|bz2|xz|zst))?")
_PART_ENDINGS = {"train": "train", "test": "t10k", "all": ""}
_BYTES_MAGIC = b"\0\0\x08"  # The next byte is the rank.
_READ_SIZE = 2**20


def find_pairs(folder: str, usage: str) -> list[tuple[str, str]]:
    """The paths of the images and the labels of each part, such as "train", in name order."""
    parts: dict[str, dict[str, str]] = {}
    # Plain files come first, and so win over their compressed twins, of which gzip is next.
    for name in sorted(visible_files(folder), key=_twin_rank):
        match = _NAME.fullmatch(name)
        if match and match["part"].endswith(_PART_ENDINGS[usage]):
            paths = parts.setdefault(match["part"], {})
            paths.setdefault(match["kind"], storage.join(folder, name))
    if not parts:
        example = f"{_PART_ENDINGS[usage] or 'train'}-images-idx3-ubyte"
        raise InputError(f"{folder!r} has no file such as {example}: {describe_folder(folder)}")
    for part, paths in parts.items():
        for kind, rank in (("images", 3), ("labels", 1)):
            if kind not in paths:
                raise InputError(f"{folder!r} lacks {part}-{kind}-idx{rank}-ubyte")
    return [(paths["images"], paths["labels"]) for _, paths in sorted(parts.items())]


def _twin_rank(name: str) -> tuple[bool, bool]:
    return not name.endswith("ubyte"), not name.endswith(".gz")


def open_idx(path: str, shape: tuple[int, ...]) -> RecordFile:
    """A plain or compressed IDX file of records that have this shape."""
    start, size = 8 + 4 * len(shape), math.prod(shape)
    content, stamp = load(path)
    if compression := compression_of(bytes(content[:16])):
        content = _unpack(content, compression, shape, start, size)
    count = _count(bytes(content[:start]), shape)
    if len(content) > start + count * size:
        problem = f"the file goes on after the {count} records that its header gives"
        raise FormatError(problem, offset=start + count * size)
    return RecordFile(path, content, start, size, count, stamp)


def _count(header: bytes, shape: tuple[int, ...]) -> int:
    layout = struct.Struct(f">4s{1 + len(shape)}I")
    if len(header) < layout.size:
        raise FormatError("the file is cut off in its header", offset=len(header))
    magic, count, *lengths = layout.unpack(header)
    if magic != _BYTES_MAGIC + bytes([1 + len(shape)]):
        kind = "images" if shape else "labels"
        raise FormatError(f"not an IDX file of {kind}: it begins with {header!r}", offset=0)
    if tuple(lengths) != shape:
        raise FormatError(f"the images must be {shape} pixels, got {tuple(lengths)}", offset=8)
    return count


def _unpack(
    packed: Content, compression: str, shape: tuple[int, ...], start: int, size: int
) -> Content:
    source = packed if isinstance(packed, mmap.mmap) else io.BytesIO(packed)
    try:
        with decompressed(source, compression) as file:
            header = file.read(start)
            length = start + _count(header, shape) * size
            if length > MAX_BYTES_IN_MEMORY:
                raise FormatError(
                    f"the header gives {length} bytes, and at most {MAX_BYTES_IN_MEMORY} are "
                    "unpacked in memory; gunzip the file first, or the like",
                    offset=4,
                )
            return _read_on(file, bytearray(header), length)
    except (CutOff, Damaged) as error:
        # Damage shows only some way after it begins, so none of the records can be trusted.
        raise FormatError(f"the compressed stream is cut off or damaged: {error}") from None


def _read_on(file: io.BufferedIOBase, content: bytearray, length: int) -> bytearray:
    """Read to the stream's end, which checks its CRC, or until it has gone past `length`."""
    try:
        while len(content) <= length and (more := file.read1(_READ_SIZE)):
            content += more
    except CutOff:
        if len(content) >= length:  # No missing record would report the cut later.
            raise
    return content
