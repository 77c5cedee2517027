"""Cifar10Dataset and Cifar100Dataset."""

from typing import ClassVar

from streamds.core.cells import Array
from streamds.formats.cifar import CIFAR_10, CIFAR_100, Cifar, interleave
from streamds.formats.fixed_records import RecordFile
from streamds.sources.shared.file_stream import blaming
from streamds.sources.shared.labelled_records import LabelledRecords, LabelledRecordsDataset


class _CifarSource(LabelledRecords):
    layout: ClassVar[Cifar]

    def open_files(self) -> tuple[list[RecordFile], list[RecordFile]]:
        files = []
        for path in self.layout.find_files(self.dataset_dir, self.usage):
            with blaming(path):
                files.append(self.layout.open(path))
        return files, files

    def images(self, records: Array) -> Array:
        return interleave(records[:, len(self.label_names) :])


class Cifar10(_CifarSource):
    name = "Cifar10"
    layout = CIFAR_10
    label_names = layout.labels


class Cifar100(_CifarSource):
    name = "Cifar100"
    layout = CIFAR_100
    label_names = layout.labels


class Cifar10Dataset(LabelledRecordsDataset):
    """CIFAR-10's binary version, as ``image`` (32, 32, 3) uint8 and ``label`` uint32.

    The files are ``data_batch_*.bin`` and ``test_batch.bin``, read in name order and held in
    memory. The pickled Python version is refused. A file that is empty or ends inside a record
    counts as its full size, and fails at the first lost row that is read. One with fewer whole
    records than the download's is read as it is, and a warning is logged. A local file that changes
    during an epoch is an error.

    Args:
        dataset_dir: The folder that holds the files, such as ``cifar-10-batches-bin``.
        usage: "train", "test", or by default "all".
        num_samples: At most this many rows, drawn without replacement.
        num_parallel_workers: Threads that copy rows out. One is the default, and is enough.
        shuffle: Whether each pass has a new random order. By default it does.
        sampler: Picks the rows, in place of the other arguments that do.
        num_shards, shard_id: Read one of several equally long shares.
        cache: A `DatasetCache` to keep the rows in.
        storage_options: For URLs: the arguments of their fsspec filesystem, such as credentials.

    Example:
        >>> _ = Path("test_batch.bin").write_bytes(bytes([3]).ljust(3073 * 10_000, b"\\0"))
        >>> image, label = next(iter(ds.Cifar10Dataset(".", "test", shuffle=False)))
        >>> image.shape, int(label)
        ((32, 32, 3), 3)
    """

    _source_class = Cifar10


class Cifar100Dataset(LabelledRecordsDataset):
    """CIFAR-100's binary version, as ``image``, ``coarse_label`` and ``fine_label``.

    The files are ``test.bin`` and ``train.bin``, in that order. All else is as for
    `Cifar10Dataset`. A `PKSampler` goes by ``coarse_label`` unless told otherwise.

    Example:
        >>> _ = Path("test.bin").write_bytes(bytes([10, 49]).ljust(3074 * 10_000, b"\\0"))
        >>> image, coarse, fine = next(iter(ds.Cifar100Dataset(".", "test", shuffle=False)))
        >>> int(coarse), int(fine)
        (10, 49)
    """

    _source_class = Cifar100
