"""ImageFolderDataset: images in one subfolder per class."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from streamds import storage
from streamds.core import checks
from streamds.core.cells import Array
from streamds.core.chunk import Chunk
from streamds.core.columns import Column
from streamds.core.locks import CopyableLock
from streamds.dataset import Dataset
from streamds.formats.file_bytes import file_bytes
from streamds.formats.image_folder import ImageIndex, list_images
from streamds.formats.images import EncodedImage
from streamds.samplers.arguments import Sampling
from streamds.sources.shared.indexed import items_of
from streamds.sources.shared.locations import saved_location
from streamds.sources.shared.whole_files import WholeFiles

if TYPE_CHECKING:
    from streamds.caching.dataset_cache import DatasetCache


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


class ImageFolder(WholeFiles):
    name = "ImageFolder"
    names = ("image", "label")
    content_column = "image"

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
        super().__init__(sampling, num_parallel_workers)
        self.dataset_dir = dataset_dir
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

    def locations(self, items: Array) -> list[str]:
        return self.index().locations(items)

    def known_columns(self, piece: Chunk) -> dict[str, Column]:
        return {"label": self.index().labels[items_of(piece)]}

    @property
    def is_remote(self) -> bool:
        return storage.is_remote(self.dataset_dir)

    @property
    def reader(self) -> Callable[[str], Array] | None:
        decrypt = self.decrypt
        return None if decrypt is None else lambda path: file_bytes(decrypt(path), "image")

    @property
    def decoder(self) -> Callable[[Array], Array] | None:
        return _decoded if self.decode else None


def _decoded(data: Array) -> Array:
    return EncodedImage(data).pixels()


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
