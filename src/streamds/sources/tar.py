"""TarDataset: rows of files in tar archives, as WebDataset stores them."""

from collections.abc import Sequence
from typing import Any

from streamds.core import checks
from streamds.dataset import Dataset
from streamds.formats.blocks import Columns, Groups, Place
from streamds.formats.unpacking import open_unpacked
from streamds.formats.webdataset import count_samples, first_columns, sample_groups, samples_at
from streamds.graph.node import Names
from streamds.samplers.shuffle_mode import Shuffle
from streamds.sources.shared.file_stream import blaming
from streamds.sources.shared.files import FileSelection, FileSource, Paths


class TarDataset(Dataset):
    """The files in tar archives, where neighbours with the same key form a row.

    A file's key is its path up to the first dot of its name, and the rest, in lower case, names
    its column: ``cat/1.seg.png`` has the key ``cat/1`` and the column ``seg.png``. The columns are
    ``__key__`` and those of the first row, and every row must have the same ones. ``cls`` is an
    int64, ``txt`` is UTF-8 text, and any other is the file's bytes as 1-d uint8.

    Archives may be compressed with gzip, bzip2 or xz, and nothing is extracted to disk. Hidden
    files and folders, such as macOS's ``._*``, are not data. Links, sparse files, a file of more
    than 1 GiB, a row of more than 1,024 files and an archive that is cut short are errors.

    Args:
        dataset_files: A file, folder, pattern or URL, or a list of them, read in sorted order.
        columns_list: Read only these columns, in this order, and ignore other files.
        num_samples: At most this many rows.
        num_parallel_workers: Has no effect: one thread reads.
        shuffle: True, False or a `Shuffle`.
        num_shards, shard_id: Read one of several shares, each made of whole files.
        shard_equal_rows: Make the shares equally long instead. This counts the rows first.
        storage_options: For URLs: the arguments of their fsspec filesystem, such as credentials.

    Example:
        >>> import shutil
        >>> Path("shard").mkdir()
        >>> _ = Path("shard/rex.jpg").write_bytes(jpeg_bytes), Path("shard/rex.cls").write_text("7")
        >>> data = ds.TarDataset(shutil.make_archive("pets", "gztar", "shard"), ["jpg", "cls"])
        >>> image, label = next(iter(data.map(vision.Decode(), "jpg")))
        >>> image.ndim, int(label)
        (3, 7)
    """

    def __init__(
        self,
        dataset_files: Paths,
        columns_list: Sequence[str] | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | Shuffle = Shuffle.GLOBAL,
        num_shards: int | None = None,
        shard_id: int | None = None,
        shard_equal_rows: bool = False,
        *,
        storage_options: dict[str, Any] | None = None,
    ) -> None:
        selection = FileSelection.checked(
            dataset_files,
            shuffle,
            num_samples,
            num_shards,
            shard_id,
            shard_equal_rows,
            storage_options,
            suffixes=["tar|tgz"],
        )
        super().__init__(Tar(selection, columns_list, num_parallel_workers))


class Tar(FileSource):
    name = "Tar"

    def __init__(
        self, selection: FileSelection, columns_list: Any, num_parallel_workers: Any
    ) -> None:
        super().__init__(selection, num_parallel_workers)
        self.columns_list = checks.optional_column_names("columns_list", columns_list)
        self.names = self.columns_list or ()
        self._names = self.columns_list
        self._allow_others = self.columns_list is not None

    def find_columns(self) -> Names:
        for path in self.selection.files:
            if self._names is not None:
                break
            with blaming(path), open_unpacked(path) as file:
                self._names = first_columns(file)
        if self._names is None:
            raise self.no_rows()
        return self._names

    def read_groups(self, path: str, place: Place = ()) -> Groups:
        with open_unpacked(path) as file:
            yield from sample_groups(
                file, place, self.find_columns(), allow_others=self._allow_others
            )

    def read_at(self, path: str, offsets: list[int]) -> Columns:
        with open_unpacked(path) as file:
            return samples_at(file, offsets, self.find_columns())

    def count_rows(self, path: str) -> int:
        with open_unpacked(path) as file:
            return count_samples(file, allow_others=self._allow_others)
