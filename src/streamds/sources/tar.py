"""TarDataset: rows of files in tar archives, as WebDataset stores them."""

from collections.abc import Sequence
from typing import Any

from streamds import storage
from streamds.core import checks
from streamds.core.locks import unlocked_cached_property
from streamds.dataset import Dataset
from streamds.formats.blocks import Columns, Groups, Place
from streamds.formats.row_index import FromSpans, RowIndex, compressed, index_of_groups
from streamds.formats.unpacking import open_unpacked
from streamds.formats.webdataset import Wanted, read_samples, sample_groups, samples_at, samples_in
from streamds.formats.webdataset_columns import FirstRows
from streamds.graph.node import Names
from streamds.samplers.shuffle_mode import Shuffle
from streamds.sources.shared.file_stream import blaming
from streamds.sources.shared.files import FileSelection, FileSource, Paths
from streamds.sources.shared.random_access import with_access


class TarDataset(Dataset):
    """The files in tar archives, where neighbours with the same key form a row.

    A file's key is its path up to the first dot of its name, and the rest, in lower case, names
    its column: ``cat/1.seg.png`` has the key ``cat/1`` and the column ``seg.png``. The columns are
    ``__key__`` and those that the first 16 MiB have. ``cls`` is an int64, ``txt`` is UTF-8 text,
    and any other is the file's bytes as 1-d uint8. A file that a row lacks is None. One whose
    column first appears later is an error, unless `columns_list` says which to read.

    Archives may be compressed with gzip, bzip2, xz or zstd, and nothing is extracted to disk.
    Hidden files and folders, such as macOS's ``._*``, are not data, nor is WebDataset's metadata,
    such as ``__meta__``. A row that has a link, a sparse file or one file twice is a bad row. A
    file of more than 1 GiB, a row of more than 1,024 files, a row whose files lie apart and an
    archive that is cut short are errors.

    Args:
        dataset_files: A file, folder, pattern or URL, or a list of them, read in sorted order.
        columns_list: Read only these columns, in this order, and ignore other files. A name such
            as ``"jpg;png"`` is one column, with the first of those files that a row has.
        num_samples: At most this many rows.
        num_parallel_workers: Has no effect: one thread reads.
        shuffle: True, False or a `Shuffle`.
        num_shards, shard_id: Read one of several shares, each made of whole files.
        shard_equal_rows: Make the shares equally long instead. This counts the rows first.
        random_access: Read rows in any order, through an index that is built once. All rows are
            then shuffled together, shards are equally long, and ``len`` works. Files must not
            be compressed.
        sampler: With `random_access`, picks the rows, in place of the other arguments that do.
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
        random_access: bool = False,
        sampler: Any = None,
        storage_options: dict[str, Any] | None = None,
    ) -> None:
        files = FileSelection.all_of(dataset_files, storage_options, ["tar|tgz"])
        selection = files.sampled(shuffle, num_samples, num_shards, shard_id, shard_equal_rows)
        source = Tar(selection, columns_list, num_parallel_workers)
        super().__init__(with_access(source, random_access, sampler, shuffle))


class Tar(FileSource):
    name = "Tar"

    def __init__(
        self, selection: FileSelection, columns_list: Any, num_parallel_workers: Any
    ) -> None:
        super().__init__(selection, num_parallel_workers)
        self.columns_list = checks.optional_column_names("columns_list", columns_list)
        self.names = self.columns_list or ()

    def find_columns(self) -> Names:
        return tuple(self._wanted.names)

    def read_groups(self, path: str, place: Place = ()) -> Groups:
        wanted = self._wanted
        with open_unpacked(path) as file:
            yield from sample_groups(file, place, wanted, lambda: self._chosen_are_checked)

    def read_at(self, path: str, offsets: list[int]) -> Columns:
        with open_unpacked(path) as file:
            return samples_at(file, offsets, self._wanted)

    def index_rows(self, path: str) -> RowIndex:
        with open_unpacked(path) as file:
            if file.is_compressed:
                raise compressed()
        return index_of_groups(self.read_groups(path), storage.file_size(path))

    def index_arguments(self) -> object:
        return self.columns_list

    def span_converter(self, path: str, index: RowIndex) -> FromSpans:
        return lambda spans: samples_in(spans, self._wanted)

    def count_rows(self, path: str) -> int:
        with open_unpacked(path) as file:
            return sum(1 for _ in read_samples(file, self._asked_for, loads=False))

    @property
    def _asked_for(self) -> Wanted:
        return Wanted(self.columns_list, are_chosen=self.columns_list is not None)

    @unlocked_cached_property
    def _wanted(self) -> Wanted:
        if self.columns_list is not None:
            return self._asked_for
        if not (first := self._first_rows()).samples:
            raise self.no_rows()
        with blaming(self.selection.files[0]):
            return Wanted(first.columns())

    @unlocked_cached_property
    def _chosen_are_checked(self) -> bool:
        """Only once a row lacks a column, so that most datasets never look ahead."""
        if self.columns_list is not None:
            self._first_rows().check_chosen()
        return True

    def _first_rows(self) -> FirstRows:
        first = FirstRows(self._asked_for)
        for path in self.selection.files:  # Not only this shard's, so that all ranks agree.
            with blaming(path):
                first.add(path)
            if not first.are_all:
                break
        return first
