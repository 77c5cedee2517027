"""Telling, from a few bytes of state, whether a source's files have changed and which one has.

Names are taken below the files' common folder, and dates are ignored, so that data may be moved.
"""

import hashlib
import itertools
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from streamds import storage
from streamds.checkpoint.state import Json

_MOST_NAMED = 32
_MOST_MEASURED = 4096
_MOST_OPENED = 256
_MOST_BYTES = 16 * 2**20
_PRIME = 2**61 - 1


def stamp_files(files: Sequence[str]) -> Json:
    """Every name counts. Sizes, and the bytes at each end, come from an even sample of files."""
    names = _names(files)
    measured = range(0, len(files), -(-len(files) // _MOST_MEASURED))
    opened = measured[:: -(-len(measured) // _MOST_OPENED)]
    edges = dict.fromkeys(opened, _MOST_BYTES // (2 * len(opened)))
    with ThreadPoolExecutor(16, "streamds-stamps") as pool:
        each = pool.map if storage.is_remote(files[0]) else map
        stamps = list(each(lambda index: _stamp(files[index], edges.get(index, 0)), measured))
    # If one file changes, the changes in these two sums divide to give its index.
    plain = sum(stamps)
    weighted = sum(index * stamp for index, stamp in zip(measured, stamps, strict=True))
    return {
        "count": len(files),
        "names": names if len(names) <= _MOST_NAMED else f"{_digest(*map(os.fsencode, names)):x}",
        "contents": [f"{total % _PRIME:x}" for total in (plain, weighted)],
    }


def file_difference(saved: Any, current: Json | None, files: Sequence[str]) -> str:
    if not isinstance(saved, Mapping) or current is None:
        return "the files have changed"
    if (then := saved.get("names")) != (now := current["names"]):
        words = f"the list of files has changed: there were {saved.get('count')}"
        words += f", and here there are {current['count']}"
        if isinstance(then, list) and isinstance(now, list):
            gone, new = [n for n in then if n not in now], [n for n in now if n not in then]
            words += (f"; {gone} missing" if gone else "") + (f"; {new} new" if new else "")
            words += ", in another order" if sorted(then) == sorted(now) else ""
        return words
    try:
        pairs = zip(current["contents"], saved["contents"], strict=True)
        plain, weighted = (int(after, 16) - int(before, 16) for after, before in pairs)
        return f"the file {str(files[weighted * pow(plain, -1, _PRIME) % _PRIME])!r} has changed"
    except (IndexError, KeyError, TypeError, ValueError):
        return "several of the files have changed"


def _names(files: Sequence[str]) -> list[str]:
    paths = [str(file).replace(os.sep, "/") for file in files]
    first, last = min(paths, default=""), max(paths, default="")
    shared = itertools.takewhile(lambda pair: pair[0] == pair[1], zip(first, last, strict=False))
    folder = first.rfind("/", 0, len(list(shared))) + 1
    return [path[folder:] for path in paths]


def _stamp(path: str, edge_bytes: int) -> int:
    try:
        size = storage.file_size(path)
        if not edge_bytes:
            return _digest(b"%d" % size)
        with storage.open_file(path) as file:
            head = file.read(edge_bytes)
            file.seek(max(size - edge_bytes, len(head)))
            return _digest(b"%d" % size, head, file.read(edge_bytes))
    except FileNotFoundError:
        return 0


def _digest(*parts: bytes) -> int:
    return int.from_bytes(hashlib.sha256(b"\0".join(parts)).digest()[:7], "big")
