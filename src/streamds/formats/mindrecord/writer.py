"""A set of MindRecord files, drafted in a hidden folder and then moved into place."""

import json
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from streamds.core.errors import InputError
from streamds.formats.mindrecord.encoding import Record
from streamds.formats.mindrecord.fields import Fields
from streamds.formats.mindrecord.header import LENGTH_BYTES, read_header
from streamds.formats.mindrecord.index import INDEX_SUFFIX, write_index

VERSION = "3.0"
MAX_FILES = 1000
HEADER_BYTES = 2**24
PAGE_BYTES = 2**25


@dataclass(frozen=True)
class Layout:
    """What the files of a set have in common."""

    fields: Fields
    indexed: Sequence[str]
    description: str = ""
    header_size: int = HEADER_BYTES
    page_size: int = PAGE_BYTES

    def check_fits(self, record: Record) -> None:
        if (size := LENGTH_BYTES + max(map(len, record))) > self.page_size:
            raise InputError(
                f"it takes {size} bytes, and a page has {self.page_size}; "
                "FileWriter.set_page_size allows larger rows"
            )


def numbered_paths(path: str, count: int) -> list[str]:
    digits = len(str(count - 1))
    return [path] if count == 1 else [f"{path}{number:0{digits}}" for number in range(count)]


class DraftFile:
    """One file. A row group has a blob page to itself, and its scalars lie in one raw page."""

    def __init__(self, path: str, layout: Layout, set_names: list[str]) -> None:
        self.path = path
        self.rows = 0
        self._layout = layout
        self._set_names = set_names
        self._place = set_names.index(os.path.basename(path))
        self._pages: list[dict[str, Any]] = []
        self._blob_page: dict[str, Any] = {}
        self._raw_page: dict[str, Any] = {}
        with open(path, "xb"):
            pass

    def append(self, records: Iterable[Record]) -> None:
        # Opened for each call, since a set may have more files than a process may keep open.
        with open(self.path, "r+b") as file:
            for record in records:
                self._make_room(record)
                for page, part in ((self._blob_page, record.blob), (self._raw_page, record.raw)):
                    start = self._layout.header_size + page["page_id"] * self._layout.page_size
                    file.seek(start + page["page_size"])
                    page["page_size"] += file.write(_with_length(part))
                self.rows += 1
                self._blob_page["end_row_id"] = self.rows

    def finish(self) -> None:
        """Write the header and the index."""
        layout = self._layout
        header = _with_length(json.dumps(self._header(), separators=(",", ":")).encode())
        if len(header) > layout.header_size:
            raise InputError(
                f"the header takes {len(header)} bytes, and has {layout.header_size}; "
                "FileWriter.set_header_size allows more"
            )
        with open(self.path, "r+b") as file:
            file.write(header)
        write_index(read_header(self.path), layout.indexed, layout.header_size, layout.page_size)
        for path in (self.path, self.path + INDEX_SUFFIX):
            with open(path, "r+b") as file:
                os.fsync(file.fileno())

    def _make_room(self, record: Record) -> None:
        is_raw_full = not self._has_room(self._raw_page, record.raw)
        if is_raw_full or not self._has_room(self._blob_page, record.blob):
            self._blob_page = self._page_after(self._blob_page, "BLOB_DATA")
            self._blob_page.update(start_row_id=self.rows, row_group_ids=[{"id": 0, "offset": 0}])
            if is_raw_full:
                self._raw_page = self._page_after(self._raw_page, "RAW_DATA")
            group = {"id": self._blob_page["page_type_id"], "offset": self._raw_page["page_size"]}
            self._raw_page["row_group_ids"].append(group)

    def _has_room(self, page: dict[str, Any], part: bytes) -> bool:
        return bool(page) and page["page_size"] + LENGTH_BYTES + len(part) <= self._layout.page_size

    def _page_after(self, full: dict[str, Any], kind: str) -> dict[str, Any]:
        page = {
            "page_id": len(self._pages),
            "page_type": kind,
            "page_type_id": full.get("page_type_id", -1) + 1,
            "page_size": 0,
            "shard_id": self._place,
            "start_row_id": 0,
            "end_row_id": 0,
            "row_group_ids": [],
        }
        self._pages.append(page)
        return page

    def _header(self) -> dict[str, Any]:
        layout = self._layout
        schema = {"blob_fields": layout.fields.blob_names, "desc": layout.description}
        return {
            "version": VERSION,
            "header_size": layout.header_size,
            "page_size": layout.page_size,
            "schema": [schema | {"schema": layout.fields.schema()}],
            "index_fields": [{"index_field": n, "schema_id": 0} for n in layout.indexed] or None,
            "shard_addresses": self._set_names,
            "shard_id": self._place,
            "page": self._pages or None,
            "compression_size": 0,
            "statistics": None,
        }


class DraftSet:
    """Files of one folder, which appear at `commit`. Otherwise they go with this object.

    With `is_one_set` False, each file is a set by itself.
    """

    def __init__(
        self, paths: list[str], layout: Layout, *, overwrite: bool = False, is_one_set: bool = True
    ) -> None:
        self._paths = paths
        self._overwrite = overwrite
        self._check_targets()
        folder, names = os.path.dirname(paths[0]), list(map(os.path.basename, paths))
        drafts = tempfile.mkdtemp(".tmp", f".{names[0][:100]}.", folder)
        self.discard = weakref.finalize(self, _remove_folder, drafts, os.getpid())
        self.files = [
            DraftFile(os.path.join(drafts, name), layout, names if is_one_set else [name])
            for name in names
        ]

    def commit(self) -> None:
        try:
            for file in self.files:  # A full disk must show before the first rename.
                file.finish()
            self._check_targets()
            for file, path in zip(self.files, self._paths, strict=True):
                with suppress(FileNotFoundError):  # What was private stays so.
                    shutil.copymode(path, file.path)
                    shutil.copymode(path, file.path + INDEX_SUFFIX)
                with suppress(FileNotFoundError):  # MindSpore would trust it beside the new file.
                    os.unlink(path + INDEX_SUFFIX)
            for suffix in ("", INDEX_SUFFIX):
                for file, path in zip(self.files, self._paths, strict=True):
                    os.replace(file.path + suffix, path + suffix)
        finally:
            self.discard()

    def _check_targets(self) -> None:
        if not os.path.isdir(folder := os.path.dirname(self._paths[0])):
            raise InputError(f"the folder of file_name, {folder!r}, does not exist")
        for path in (each + suffix for each in self._paths for suffix in ("", INDEX_SUFFIX)):
            if os.path.isdir(path):
                raise InputError(f"file_name must name a file, and {path!r} is a folder")
            if os.path.lexists(path) and not self._overwrite:
                raise InputError(
                    f"{path!r} already exists; remove it, or use FileWriter with overwrite=True"
                )


def _with_length(data: bytes) -> bytes:
    return len(data).to_bytes(LENGTH_BYTES, "little") + data


def _remove_folder(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # A forked child that ends must leave its parent's drafts.
        shutil.rmtree(folder, ignore_errors=True)
