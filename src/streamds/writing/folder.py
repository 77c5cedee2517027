"""One rank's files in the output folder, and the order of steps that makes a kill harmless.

Every file is first a hidden *draft*. A shard is finished in three steps: its draft is synced, a
manifest that lists it replaces the old one, and the draft is renamed. The second step decides.
After a kill, a draft that the manifest lists is renamed, and any other is removed.
"""

import fcntl
import os
import re
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from io import FileIO
from pathlib import Path
from typing import Any
from weakref import WeakSet

import aiofiles
from aiofiles.threadpool.binary import AsyncBufferedIOBase

from streamds.core.errors import InputError
from streamds.writing.manifest import Arguments, Manifest, Shard
from streamds.writing.threads import DiskThread

_MANIFEST = re.compile(r"_manifest(-rank\d+)?\.json")
_SHARD = re.compile(r"part(-rank\d+)?-\d+\..+")

_lock_files: WeakSet[FileIO] = WeakSet()


class Folder:
    """Its plain methods may block. Its coroutines must not be cancelled half-way.

    Attributes:
        tag: What sets this rank's names apart from other ranks'.
    """

    def __init__(self, path: str, arguments: Arguments, rank: int | None, disk: DiskThread) -> None:
        self.path = Path(path)
        self.arguments = arguments
        self.tag = "" if rank is None else f"-rank{rank:05}"
        self.manifest: Manifest
        self._manifest_name = f"_manifest{self.tag}.json"
        self._disk = disk
        self._draft: AsyncBufferedIOBase | None = None
        self._held = ExitStack()

    @property
    def files(self) -> list[str]:
        return [str(self.path / shard.name) for shard in self.manifest.files]

    @property
    def draft_path(self) -> Path:
        """That of the shard which is being written."""
        return self._draft_of(self._shard_name(len(self.manifest.files)))

    def refusal(self, problem: str) -> InputError:
        return InputError(
            f"cannot write to {str(self.path)!r}: {problem}. "
            "To start afresh, remove the folder or choose another"
        )

    def claim(self) -> Manifest | None:
        """Take this rank's lock, mend what a kill left, and give the manifest if there is one."""
        self.path.mkdir(parents=True, exist_ok=True)
        self._check_neighbours()
        try:
            self._held.enter_context(self._lock(f".lock{self.tag}", fcntl.LOCK_NB))
        except BlockingIOError:
            raise RuntimeError(
                f"another write to {str(self.path)!r} is running; wait for it, or, if they are "
                "meant to share the rows, give each its own shard_id"
            ) from None
        if (manifest := Manifest.read(str(self.path / self._manifest_name))) is not None:
            self._check_arguments(manifest)
            self._check_shards(manifest)
        self._tidy()
        self._held.callback(self._tidy_if_possible)
        return manifest

    async def save(self, manifest: Manifest) -> None:
        await self._replace(self._manifest_name, await self._disk.call(manifest.to_bytes))
        self.manifest = manifest

    async def append(self, data: bytes) -> None:
        """Add to the draft of the next shard."""
        self._draft = self._draft or await self._create(self.draft_path)
        await self._draft.write(data)
        await self._draft.flush()

    async def start_over(self) -> None:
        """Drop the draft. Whoever has it open can still read it."""
        await self._close_draft()
        await self._disk.call(os.unlink, self.draft_path)

    async def finish_shard(self, rows: int, **changes: Any) -> None:
        """Make the draft visible, with these `changes` to the manifest."""
        assert self._draft is not None
        draft, name = self.draft_path, self._shard_name(len(self.manifest.files))
        await self._disk.call(os.fsync, self._draft.fileno())
        shard = Shard(name, rows, await self._draft.tell())
        await self._close_draft()
        await self.save(replace(self.manifest, files=[*self.manifest.files, shard], **changes))
        await self._disk.call(os.replace, draft, self.path / name)

    async def update_shared(self, name: str, update: Callable[[bytes | None], bytes]) -> None:
        """Change a file that all ranks add to, one at a time."""
        lock = await self._disk.call(self._lock, ".lock-shared")
        try:
            old = await self._disk.call(_contents, self.path / name)
            if (new := await self._disk.call(update, old)) != old:
                await self._replace(name, new)
        finally:
            await self._disk.call(lock.close)

    async def close(self) -> None:
        try:
            with suppress(OSError):  # The draft is dropped, and its error has been raised before.
                await self._close_draft()
        finally:
            await self._disk.call(self._held.close)

    def _shard_name(self, number: int) -> str:
        return f"part{self.tag}-{number:05}.{self.arguments.format}"

    def _draft_of(self, name: str) -> Path:
        return self.path / f".{name}.streamds-draft{self.tag}"

    def _check_neighbours(self) -> None:
        """Before anything is created, so that someone else's folder is left as it was."""
        names = sorted(os.listdir(self.path))
        # Each rank has agreed with one before it, so one stands for all.
        first = next(filter(_MANIFEST.fullmatch, names), None)
        if first and (manifest := Manifest.read(str(self.path / first))):
            self._check_arguments(manifest)
        for name in (each for each in names if each.startswith("part-")):
            match = _SHARD.fullmatch(name)
            is_ours = match and (self.path / f"_manifest{match[1] or ''}.json").exists()
            if not (is_ours and name.endswith(self.arguments.format)):
                raise self.refusal(f"it has the file {name!r}, which no manifest lists")

    def _check_arguments(self, manifest: Manifest) -> None:
        if found := manifest.arguments.differences(self.arguments):
            raise self.refusal(f"it was begun with other arguments: {'; '.join(found)}")

    def _check_shards(self, manifest: Manifest) -> None:
        for number, shard in enumerate(manifest.files):
            if shard.name != self._shard_name(number):
                raise self.refusal(f"{self._manifest_name} is damaged: it lists {shard.name!r}")
            places = self.path / shard.name, self._draft_of(shard.name)
            if (path := next(filter(Path.exists, places), None)) is None:
                raise self.refusal(f"the finished shard {shard.name!r} is missing")
            if (size := path.stat().st_size) != shard.bytes:
                raise self.refusal(
                    f"the finished shard {shard.name!r} had {shard.bytes} bytes, and now has {size}"
                )
        own = {path.name for path in self.path.glob(f"part{self.tag}-*")}
        if unlisted := own.difference(shard.name for shard in manifest.files):
            raise self.refusal(f"it has the file {min(unlisted)!r}, which no manifest lists")

    def _tidy(self) -> None:
        """It goes by the manifest on disk, since a step that failed may yet have taken effect."""
        manifest = Manifest.read(str(self.path / self._manifest_name))
        shards = manifest.files if manifest else []
        listed = {self._draft_of(shard.name): shard.name for shard in shards}
        for draft in list(self.path.glob(self._draft_of("*").name)):
            if draft in listed:
                self._sync_names()
                os.replace(draft, self.path / listed[draft])
            else:
                os.unlink(draft)

    def _tidy_if_possible(self) -> None:
        with suppress(OSError, InputError):  # A rerun will, and an error here would hide the first.
            self._tidy()

    def _lock(self, name: str, flags: int = 0) -> ExitStack:
        with ExitStack() as held:
            file = held.enter_context(FileIO(self.path / name, "a"))
            _lock_files.add(file)
            fcntl.flock(file, fcntl.LOCK_EX | flags)
            held.callback(fcntl.flock, file, fcntl.LOCK_UN)
            return held.pop_all()

    async def _create(self, path: Path) -> AsyncBufferedIOBase:
        return await aiofiles.open(path, "wb", executor=self._disk.executor)

    async def _close_draft(self) -> None:
        draft, self._draft = self._draft, None
        if draft is not None:
            await draft.close()

    async def _replace(self, name: str, data: bytes) -> None:
        file = await self._create(draft := self._draft_of(name))
        try:
            await file.write(data)
            await file.flush()
            await self._disk.call(os.fsync, file.fileno())
        finally:
            await file.close()
        # After a power cut too, what a manifest lists must exist, and what is visible be listed.
        await self._disk.call(self._sync_names)
        await self._disk.call(os.replace, draft, self.path / name)
        await self._disk.call(self._sync_names)

    def _sync_names(self) -> None:
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _contents(path: Path) -> bytes | None:
    return path.read_bytes() if path.exists() else None


def _close_lock_files() -> None:
    """A forked worker that outlived a killed writer would otherwise keep its lock."""
    for file in _lock_files:
        file.close()


os.register_at_fork(after_in_child=_close_lock_files)
