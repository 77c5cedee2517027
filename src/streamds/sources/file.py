"""FileDataset: a row for each file."""

from typing import Any

from streamds import storage
from streamds.core.cells import Array
from streamds.core.chunk import Chunk
from streamds.core.columns import Column
from streamds.core.conversion import text_cell
from streamds.dataset import Dataset
from streamds.samplers.arguments import Sampling
from streamds.sources.shared.files import Paths
from streamds.sources.shared.finding import find_files
from streamds.sources.shared.locations import saved_location
from streamds.sources.shared.whole_files import WholeFiles


class FileDataset(Dataset):
    """Files of any kind, as ``path`` (text) and ``data`` (the file's bytes, as 1-d uint8).

    A path is absolute, and a URL is given without its credentials or query. A folder gives the
    files at any depth in it, except hidden ones, what systems leave behind (``Thumbs.db``,
    ``__MACOSX``, ``_SUCCESS``), and a ``README`` or ``LICENSE``. The files are listed once, when
    the dataset is made. An error in a later op names the row's file.

    Args:
        dataset_files: A file, folder, pattern or URL, or a list of them. A sampler's indices count
            the files in sorted order.
        num_samples: At most this many rows, drawn without replacement.
        num_parallel_workers: Threads that read files. By default the next map's threads do.
            For URLs it is the requests in flight, by default 64 or more.
        shuffle: Whether each pass has a new random order. By default it does.
        sampler: Picks the rows, in place of shuffle, num_samples and the shard.
        num_shards, shard_id: Read one of several equally long shares.
        storage_options: For URLs: the arguments of their fsspec filesystem, such as credentials.

    Example:
        >>> _ = Path("a.txt").write_text("one"), Path("b.txt").write_text("two")
        >>> data = ds.FileDataset("*.txt", shuffle=False)
        >>> [(Path(path.item()).name, content.asnumpy().tobytes()) for path, content in data]
        [('a.txt', b'one'), ('b.txt', b'two')]
    """

    def __init__(
        self,
        dataset_files: Paths,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | None = None,
        sampler: Any = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        *,
        storage_options: dict[str, Any] | None = None,
    ) -> None:
        sampling = Sampling(shuffle, num_samples, num_shards, shard_id, sampler)
        found = find_files("dataset_files", dataset_files, storage.Options(storage_options), None)
        super().__init__(File(found.files, sampling, num_parallel_workers))


class File(WholeFiles):
    name = "File"
    names = ("path", "data")
    content_column = "data"

    def __init__(
        self, dataset_files: list[str], sampling: Sampling, num_parallel_workers: Any
    ) -> None:
        super().__init__(sampling, num_parallel_workers)
        self.dataset_files = dataset_files
        self._is_remote = any(map(storage.is_remote, dataset_files))

    def own_arguments(self) -> dict[str, Any]:
        return super().own_arguments() | saved_location("dataset_files", self.dataset_files)

    def count(self) -> int:
        return len(self.dataset_files)

    def files(self, items: Array) -> list[str]:
        return list(map(str, self.locations(items)))

    def locations(self, items: Array) -> list[str]:
        return [self.dataset_files[item] for item in items.tolist()]

    def known_columns(self, piece: Chunk) -> dict[str, Column]:
        return {"path": list(map(text_cell, piece.origins["file"]))}

    @property
    def is_remote(self) -> bool:
        return self._is_remote
