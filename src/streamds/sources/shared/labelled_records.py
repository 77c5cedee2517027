"""What MNIST and CIFAR share: a folder of files with equally long records, read by the chunk."""

import functools
import os
from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from streamds import storage
from streamds.core import checks
from streamds.core.cells import Array
from streamds.core.chunk import Chunk, Origin
from streamds.core.errors import InputError
from streamds.core.failures import Fault
from streamds.core.locks import CopyableLock
from streamds.dataset import Dataset
from streamds.formats.fixed_records import RecordChain, RecordFile
from streamds.formats.stamps import CHANGED, has_changed
from streamds.graph.node import Chunks, Names
from streamds.runtime.passes import Pass
from streamds.samplers.arguments import Sampling
from streamds.sources.shared.indexed import IndexedSource, items_of
from streamds.sources.shared.locations import saved_location
from streamds.workers.on_threads import OrderedWork
from streamds.workers.row_buffer import Outputs, RowBuffer

if TYPE_CHECKING:
    from streamds.caching.dataset_cache import DatasetCache

USAGES = ("train", "test", "all")


class LabelledRecordsDataset(Dataset):
    """The arguments that these datasets all take."""

    _source_class: ClassVar[type["LabelledRecords"]]

    def __init__(
        self,
        dataset_dir: str | os.PathLike[str],
        usage: str | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | None = None,
        sampler: Any = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: "DatasetCache | None" = None,
        *,
        storage_options: dict[str, Any] | None = None,
    ) -> None:
        sampling = Sampling(shuffle, num_samples, num_shards, shard_id, sampler)
        folder = storage.checked_folder("dataset_dir", dataset_dir, storage_options)
        super().__init__(self._source_class(folder, usage, sampling, num_parallel_workers))
        self._use_cache(cache)


class LabelledRecords(IndexedSource):
    """An ``image`` column, then label columns of one byte each that start their records."""

    label_names: ClassVar[Names]

    def __init__(
        self, dataset_dir: str, usage: Any, sampling: Sampling, num_parallel_workers: Any
    ) -> None:
        super().__init__(("image", *self.label_names), sampling)
        self.dataset_dir = dataset_dir
        self.usage = _checked_usage(usage)
        self.num_parallel_workers = checks.workers(num_parallel_workers)
        self._chains: tuple[RecordChain, RecordChain] | None = None
        self._opening = CopyableLock()

    @abstractmethod
    def open_files(self) -> tuple[Sequence[RecordFile], Sequence[RecordFile]]:
        """The files with the images, and those with the labels, which may be the same."""

    @abstractmethod
    def images(self, records: Array) -> Array:
        """The pixels of some records."""

    def own_arguments(self) -> dict[str, Any]:
        return super().own_arguments() | saved_location("dataset_dir", self.dataset_dir)

    def count(self) -> int:
        return len(self._images_and_labels()[0])

    def files(self, items: Array) -> list[str]:
        images, _ = self._images_and_labels()
        if len(images.files) == 1:
            return [str(images.files[0].path)] * len(items)
        paths = np.array([str(file.path) for file in images.files], object)
        return paths[images.locate(items)[0]].tolist()

    def data_files(self) -> Sequence[str]:
        chains = self._images_and_labels()
        return list(dict.fromkeys(file.path for chain in chains for file in chain.files))

    def labels(self, column: str) -> Array | None:
        # As in MindSpore, "label" is the first of several.
        name = self.label_names[0] if column == "label" else column
        if name not in self.label_names:
            return None
        _, labels = self._images_and_labels()
        for file in labels.files:
            if file.present() < file.count:
                raise _cut_off(file, file.present())
        return self._labels(labels, np.arange(len(labels)))[self.label_names.index(name)]

    async def read(self, current: Pass, pieces: Chunks) -> Chunks:
        gather = functools.partial(self._gather, *await current.call(self._refreshed))
        async for chunk in OrderedWork(current, gather, Outputs(self.names)).over(pieces):
            yield chunk

    def _gather(
        self, images: RecordChain, labels: RecordChain, piece: Chunk, rows: RowBuffer
    ) -> None:
        items = items_of(piece)
        whole = images.are_present(items) & labels.are_present(items)
        good = items if whole.all() else items[: whole.argmin()]
        columns = [self.images(images.take(good)), *self._labels(labels, good)]
        if file := _first_changed(images, labels):
            raise _changed(file)
        rows.adopt(columns)
        if len(good) < len(items):
            lost = items[len(good)][np.newaxis]
            chain = labels if images.are_present(lost)[0] else images
            (number,), (record,) = chain.locate(lost)
            raise _cut_off(chain.files[number], int(record))

    def _labels(self, labels: RecordChain, items: Array) -> list[Array]:
        taken = labels.take(items, slice(len(self.label_names)))
        return [column.astype(np.uint32) for column in taken.T]

    def _images_and_labels(self) -> tuple[RecordChain, RecordChain]:
        with self._opening:
            if self._chains is None:
                images, labels = self.open_files()
                self._chains = RecordChain(images), RecordChain(labels)
            return self._chains

    def _refreshed(self) -> tuple[RecordChain, RecordChain]:
        """Files may change between epochs, as long as each keeps its number of rows."""
        chains = self._images_and_labels()
        if file := _first_changed(*chains):
            images, labels = self.open_files()
            if [each.count for each in images] != [each.count for each in chains[0].files]:
                raise _changed(file)
            self._chains = chains = RecordChain(images), RecordChain(labels)
        return chains


def _first_changed(*chains: RecordChain) -> RecordFile | None:
    files = {file.path: file for chain in chains for file in chain.files}
    return next((file for file in files.values() if has_changed(file.path, file.stamp)), None)


def _changed(file: RecordFile) -> Fault:
    return Fault(InputError(CHANGED), None, Origin(str(file.path)))


def _cut_off(file: RecordFile, record: int) -> Fault:
    return Fault(file.cut_off(record), record, Origin(str(file.path)))


def _checked_usage(usage: Any) -> str:
    allowed = '"train", "test", "all" or None'
    if usage is None:
        return "all"
    if not isinstance(usage, str):
        raise checks.wrong_type("usage", allowed, usage)
    if usage not in USAGES:
        raise checks.wrong_value("usage", allowed, usage)
    return usage
