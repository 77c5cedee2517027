"""ImageFolderDataset: images in one subfolder per class."""

import errno
import functools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from streamds import storage
from streamds.core import checks
from streamds.core.cells import Array, Unread
from streamds.core.chunk import Chunk, Origin
from streamds.core.error_policy import ErrorPolicy
from streamds.core.locks import CopyableLock
from streamds.core.settings import Settings
from streamds.dataset import Dataset
from streamds.formats.image_folder import ImageIndex, list_images
from streamds.formats.images import EncodedImage, file_bytes
from streamds.graph.node import Chunks
from streamds.graph.parts import WorkerSpec
from streamds.runtime.counters import Cost
from streamds.runtime.passes import Pass
from streamds.runtime.stage import Stage
from streamds.runtime.workers import charge_other_op
from streamds.samplers.arguments import Sampling
from streamds.sources.shared.indexed import IndexedSource, items_of
from streamds.sources.shared.locations import saved_location
from streamds.workers.on_tasks import AwaitedWork
from streamds.workers.on_threads import OrderedWork, call_per_row
from streamds.workers.row_buffer import Outputs, RowBuffer

if TYPE_CHECKING:
    from streamds.caching.dataset_cache import DatasetCache

# Enough for 2,000 files a second at 30 ms each. The tuner adds more where that helps.
REQUESTS_IN_FLIGHT = 64
_FAULTS_OF_ONE_FILE = (errno.ENOENT, errno.EISDIR, errno.ESTALE)
_BESIDE_LABEL = Outputs(("image",), kept=("label",))


class ImageFolderDataset(Dataset):
    """The files in a folder's subfolders, as ``image`` (uint8) and ``label`` (int32).

    Labels follow the subfolders' names in byte order. A file at any depth in a subfolder is of
    its class, and a local folder that links lead to again is read once. Hidden files and folders,
    and what systems leave behind (``Thumbs.db``, ``desktop.ini``, ``__MACOSX``), are not data. The
    folder is listed once, on first use. For torch's ``cross_entropy``, which needs int64, use
    ``label.long()``.

    Args:
        dataset_dir: The path or URL of the folder that holds the class folders.
        num_samples: At most this many rows, drawn without replacement.
        num_parallel_workers: Threads that read files. By default the next map's threads do.
            For a URL it is the requests in flight, by default 64 or more.
        shuffle: Whether each pass has a new random order. By default it does.
        sampler: Picks the rows, in place of shuffle, num_samples and the shard.
        extensions: Keep only names with these endings, such as ``[".jpg"]``. Case matters.
        class_indexing: Keep only these subfolders, with these labels.
        decode: Give (H, W, 3) RGB pixels, as `vision.Decode` would, and not the file's bytes.
        num_shards, shard_id: Read one of several equally long shares.
        cache: A `DatasetCache` to keep the rows in.
        decrypt: A function from a file's path to its plain bytes, used in place of reading it.
        storage_options: For URLs: the arguments of their fsspec filesystem, such as credentials.

    Example:
        >>> data = ds.ImageFolderDataset(photos, shuffle=False, decode=True)
        >>> image, label = next(iter(data))
        >>> image.ndim, int(label)
        (3, 0)
    """

    def __init__(
        self,
        dataset_dir: str | os.PathLike[str],
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | None = None,
        sampler: Any = None,
        extensions: Sequence[str] | None = None,
        class_indexing: Mapping[str, int] | None = None,
        decode: bool = False,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: "DatasetCache | None" = None,
        decrypt: Callable[[str], Any] | None = None,
        *,
        storage_options: dict[str, Any] | None = None,
    ) -> None:
        sampling = Sampling(shuffle, num_samples, num_shards, shard_id, sampler)
        super().__init__(
            ImageFolder(
                storage.checked_folder("dataset_dir", dataset_dir, storage_options),
                sampling,
                num_parallel_workers,
                extensions,
                class_indexing,
                decode,
                decrypt,
            )
        )
        self._use_cache(cache)


class ImageFolder(IndexedSource):
    name = "ImageFolder"
    piece_rows = 256  # Unread cells are made on the loop, which must not be held for long.

    def __init__(
        self,
        dataset_dir: str,
        sampling: Sampling,
        num_parallel_workers: Any,
        extensions: Any,
        class_indexing: Any,
        decode: Any,
        decrypt: Any,
    ) -> None:
        super().__init__(("image", "label"), sampling)
        self.dataset_dir = dataset_dir
        self.num_parallel_workers = checks.workers(num_parallel_workers)
        self.extensions = _checked_extensions(extensions)
        self.class_indexing = _checked_class_indexing(class_indexing)
        self.decode = checks.optional_flag("decode", decode)
        self.decrypt = None if decrypt is None else checks.function("decrypt", decrypt)
        self._index: ImageIndex | None = None
        self._listing = CopyableLock()

    def own_arguments(self) -> dict[str, Any]:
        return super().own_arguments() | saved_location("dataset_dir", self.dataset_dir)

    def index(self) -> ImageIndex:
        with self._listing:
            if self._index is None:
                self._index = list_images(self.dataset_dir, self.extensions, self.class_indexing)
            return self._index

    def count(self) -> int:
        return len(self.index().labels)

    def labels(self, column: str) -> Array | None:
        return self.index().labels if column == "label" else None

    def classes(self) -> dict[str, int]:
        return self.class_indexing.copy() or self.index().classes.copy()

    def num_classes(self) -> int:
        return len(self.classes())

    def files(self, items: Array) -> list[str]:
        return self.index().paths(items)

    def data_files(self) -> Sequence[str]:
        return self.index().locations(np.arange(self.count()))

    def workers(self, settings: Settings) -> WorkerSpec:
        asked = self.num_parallel_workers
        spec = WorkerSpec(is_parallel=True, is_tunable=asked is None and self.decrypt is None)
        if not self._is_fetched:
            return spec._replace(threads=asked or settings.threads)
        calls = asked or max(REQUESTS_IN_FLIGHT, settings.async_calls)
        return spec._replace(threads=settings.threads, calls=calls)

    def error_policy(self, settings: Settings) -> ErrorPolicy | None:
        return settings.error_policy()

    @property
    def _is_fetched(self) -> bool:
        return storage.is_remote(self.dataset_dir) and self.decrypt is None

    def read(self, current: Pass, pieces: Chunks) -> Chunks:
        stage = current.stage
        pieces, key = current.closing(self._labelled(pieces)), current.row_key
        if self._is_fetched:
            return self._fetch(current, pieces)
        reads_itself = (
            self.num_parallel_workers or self.decode or self.decrypt or stage.error_policy
        )
        if "image" in current.request.hints.unread and not reads_itself:
            return self._leave_unread(stage, pieces)

        def work(piece: Chunk, rows: RowBuffer) -> None:
            call_per_row(self._load, [piece.origins["file"]], piece.positions, key, rows)

        return OrderedWork(current, work, _BESIDE_LABEL).over(pieces)

    async def _labelled(self, pieces: Chunks) -> Chunks:
        async for piece in pieces:
            yield piece.with_columns({"label": self.index().labels[items_of(piece)]})

    async def _fetch(self, current: Pass, pieces: Chunks) -> Chunks:
        async def load(position: int, url: storage.Url) -> Array:
            try:
                data = await storage.fetch_file(session, url)
            except OSError as error:
                if error.errno in _FAULTS_OF_ONE_FILE:
                    raise
                # As a bad row, an outage or an expired token would use up the rest of the epoch.
                raise current.stage.failure(error, position, Origin(str(url))) from None
            return await current.call(_decoded, data) if self.decode else data

        def urls(piece: Chunk) -> list[list[Any]]:
            return [piece.positions.tolist(), self.index().locations(items_of(piece))]

        async with storage.Session() as session:
            work = AwaitedWork(current, load, _BESIDE_LABEL)
            async for chunk in work.over(pieces, urls):
                yield chunk

    async def _leave_unread(self, stage: Stage, pieces: Chunks) -> Chunks:
        async for piece in pieces:
            rows = zip(piece.positions.tolist(), piece.origins["file"], strict=True)
            images = [Unread(functools.partial(_read_for, stage, *row)) for row in rows]
            yield piece.with_columns({**piece.columns, "image": images})

    def _load(self, path: str) -> Array:
        data = storage.read_file(path) if self.decrypt is None else file_bytes(self.decrypt(path))
        return _decoded(data) if self.decode else data


def _decoded(data: Array) -> Array:
    return EncodedImage(data).pixels()


def _read_for(stage: Stage, position: int, path: str) -> Array:
    """Read a file on another op's thread, with the time and any error going to the source."""
    # Asking for CPU time invites the kernel to switch threads, with the GIL held.
    now = Cost.now if stage.counters.watchers else Cost.clock_only
    began = now()
    try:
        return storage.read_file(path)
    except Exception as error:
        raise stage.failure(error, position, Origin(path)) from None
    finally:
        charge_other_op(stage.counters, now().since(began))


def _checked_extensions(extensions: Any) -> tuple[str, ...]:
    if extensions is None:
        return ()
    if not isinstance(extensions, list | tuple) or not all(isinstance(e, str) for e in extensions):
        raise checks.wrong_type("extensions", 'a list of endings, such as [".jpg"]', extensions)
    return tuple(extensions)


def _checked_class_indexing(classes: Any) -> dict[str, int]:
    if classes is None:
        return {}
    if not isinstance(classes, Mapping) or not all(isinstance(name, str) for name in classes):
        raise checks.wrong_type("class_indexing", "a dict from folder names to labels", classes)
    low = -checks.INT32_MAX - 1
    return {n: checks.integer(f"class_indexing[{n!r}]", label, low) for n, label in classes.items()}
