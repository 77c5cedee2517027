"""MnistDataset and FashionMnistDataset."""

import os

from streamds.core.cells import Array
from streamds.formats.errors import FormatError
from streamds.formats.fixed_records import RecordFile
from streamds.formats.mnist import IMAGE_SHAPE, find_pairs, open_idx
from streamds.sources.shared.file_stream import blaming
from streamds.sources.shared.labelled_records import LabelledRecords, LabelledRecordsDataset


class Mnist(LabelledRecords):
    name = "Mnist"
    label_names = ("label",)

    def open_files(self) -> tuple[list[RecordFile], list[RecordFile]]:
        images, labels = [], []
        for images_path, labels_path in find_pairs(self.dataset_dir, self.usage):
            with blaming(images_path):
                images.append(open_idx(images_path, IMAGE_SHAPE))
            with blaming(labels_path):
                labels.append(open_idx(labels_path, ()))
                if labels[-1].count != images[-1].count:
                    raise FormatError(
                        f"it has {labels[-1].count} labels for the {images[-1].count} images "
                        f"in {os.path.basename(images_path)}",
                        offset=4,
                    )
        return images, labels

    def images(self, records: Array) -> Array:
        return records.reshape(-1, *IMAGE_SHAPE, 1)


class FashionMnist(Mnist):
    name = "FashionMnist"


class MnistDataset(LabelledRecordsDataset):
    """Handwritten digits, as ``image`` (28, 28, 1) uint8 and ``label`` uint32.

    The files are ``train-images-idx3-ubyte``, ``train-labels-idx1-ubyte`` and the same with
    ``t10k``. A name may have ``.idx`` for ``-idx`` and may end in ``.gz``, ``.bz2``, ``.xz`` or
    ``.zst``; where a plain one is there too, that is read. Compression is told by content. Files of
    up to 1 GiB are read into memory on first use, and a larger one, which must be plain, is
    memory-mapped. A file that is cut off keeps its full size, and fails at the first lost row that
    is read. A local file that changes during an epoch is an error.

    Args:
        dataset_dir: The folder that holds the files.
        usage: "train", "test", or by default "all": every pair in name order, so test rows first.
        num_samples: At most this many rows, drawn without replacement.
        num_parallel_workers: Threads that copy rows out. One is the default, and is enough.
        shuffle: Whether each pass has a new random order. By default it does.
        sampler: Picks the rows, in place of the other arguments that do.
        num_shards, shard_id: Read one of several equally long shares.
        cache: A `DatasetCache` to keep the rows in.
        storage_options: For URLs: the arguments of their fsspec filesystem, such as credentials.

    Example:
        >>> header = np.array([2051, 1, 28, 28], ">u4").tobytes()
        >>> _ = Path("t10k-images-idx3-ubyte").write_bytes(header + bytes(28 * 28))
        >>> header = np.array([2049, 1], ">u4").tobytes()
        >>> _ = Path("t10k-labels-idx1-ubyte").write_bytes(header + bytes([7]))
        >>> [(image.shape, int(label)) for image, label in ds.MnistDataset(".", "test")]
        [((28, 28, 1), 7)]
    """

    _source_class = Mnist


class FashionMnistDataset(LabelledRecordsDataset):
    """Pictures of clothes, with the files, columns and arguments of `MnistDataset`.

    Example:
        >>> header = np.array([2051, 1, 28, 28], ">u4").tobytes()
        >>> _ = Path("train-images-idx3-ubyte").write_bytes(header + bytes(28 * 28))
        >>> header = np.array([2049, 1], ">u4").tobytes()
        >>> _ = Path("train-labels-idx1-ubyte").write_bytes(header + bytes([9]))
        >>> ds.FashionMnistDataset(".", "train").get_dataset_size()
        1
    """

    _source_class = FashionMnist
