"""TFRecordDataset: ``tf.train.Example`` records, read without TensorFlow."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from streamds import storage
from streamds.core import checks
from streamds.core.errors import InputError
from streamds.core.locks import unlocked_cached_property
from streamds.dataset import Dataset
from streamds.formats.blocks import Groups, Place
from streamds.formats.row_index import FromSpans, RowIndex
from streamds.formats.schema import Field, Layout, Schema, layout_of
from streamds.formats.tfrecord.framing import count_records
from streamds.formats.tfrecord.reader import (
    FirstRecords,
    Wanted,
    record_groups,
    record_index,
    records_in,
)
from streamds.formats.tfrecord.writer import FOLDER_SCHEMA, SCHEMA_SUFFIX
from streamds.graph.node import Names, require_columns
from streamds.samplers.shuffle_mode import Shuffle
from streamds.sources.shared.file_stream import blaming
from streamds.sources.shared.files import FileSelection, FileSource, Paths
from streamds.sources.shared.random_access import with_access

if TYPE_CHECKING:
    from streamds.caching.dataset_cache import DatasetCache


class TFRecordDataset(Dataset):
    """The ``tf.train.Example`` records of TFRecord files, with a column for each feature.

    Without a schema, the columns are the first record's features, sorted by name and flat:
    int64, float32, or uint8 for bytes. Several byte strings are joined; as in MindSpore, they are
    first padded with spaces to the longest unless there is a schema or a `columns_list`. Features
    that only later records have are left out, with a warning.

    With a schema, numbers are cast as by ``astype``, so a type that is too narrow wraps round.
    Bytes can be read as ``uint8``, as UTF-8 ``string`` or as ``bytes``. A feature that does not fit
    its shape is an error. One that a record lacks, or that has no kind there, is empty, unless a
    schema fixes its length.

    A ``SequenceExample`` also has a column for each feature list, whose first axis is the steps,
    in a schema's shape too. If the steps differ in length, it is a list of them.

    Files may be compressed with gzip, zlib, bzip2, xz or zstd. Both checksums of every record are
    verified. A record whose data is damaged is a bad row. After other damage come the good rows and
    then an error, whose offset counts uncompressed bytes. An empty file has no rows. A record may
    have up to 1 GiB, and padding its strings with spaces may add up to 256 MiB.

    Args:
        dataset_files: A file, folder, pattern or URL, or a list of them, sorted by name. The
            ``.schema.json`` files that `Dataset.save` writes are not data.
        schema: A `Schema`, or the path or URL of a schema file. A folder that `Dataset.write`
            made has its own, which is the default.
        columns_list: The columns to read, in this order. By default, all.
        num_samples: At most this many rows from each shard. It overrides a schema's ``numRows``.
        num_parallel_workers: No effect: one thread reads. Unshuffled files come one after
            another, as from MindSpore with one worker.
        shuffle: True, False or a `Shuffle`.
        num_shards, shard_id: Read one of several shares, each made of whole files.
        shard_equal_rows: Share out rows instead, equally many to each shard. This counts the rows
            of every file first.
        cache: A `DatasetCache` to keep the rows in.
        compression_type: None, ``""``, ``"GZIP"`` or ``"ZLIB"``. It has no effect: each file's
            content tells whether and how it is compressed, also with zstd.
        random_access: Read rows in any order, through an index that is built once. All rows are
            then shuffled together, shards are equally long, and ``len`` works. Files must not
            be compressed.
        sampler: With `random_access`, picks the rows, in place of the other arguments that do.
        storage_options: For URLs: the arguments of their fsspec filesystem, such as credentials.

    Example:
        >>> eyes = ds.NumpySlicesDataset({"eye": [np.eye(2, dtype=np.int8)]})
        >>> eyes.save("eye.tfrecord", file_type="tfrecord")
        >>> [eye.tolist() for (eye,) in ds.TFRecordDataset("eye.tfrecord")]
        [[1, 0, 0, 1]]
        >>> schema = ds.Schema()
        >>> schema.add_column("eye", "int8", [2, 2])
        >>> [eye.tolist() for (eye,) in ds.TFRecordDataset("eye.tfrecord", schema)]
        [[[1, 0], [0, 1]]]
    """

    def __init__(
        self,
        dataset_files: Paths,
        schema: Schema | str | os.PathLike[str] | None = None,
        columns_list: Sequence[str] | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | Shuffle = Shuffle.GLOBAL,
        num_shards: int | None = None,
        shard_id: int | None = None,
        shard_equal_rows: bool = False,
        cache: "DatasetCache | None" = None,
        compression_type: str | None = None,
        *,
        random_access: bool = False,
        sampler: Any = None,
        storage_options: dict[str, Any] | None = None,
    ) -> None:
        files = FileSelection.all_of(dataset_files, storage_options, ["tfrecords?|tfrec|records?"])
        selection = files.sampled(shuffle, num_samples, num_shards, shard_id, shard_equal_rows)
        schema = _written_schema(selection) if schema is None else schema
        source = TFRecord(selection, schema, columns_list, num_parallel_workers, compression_type)
        super().__init__(with_access(source, random_access, sampler, shuffle))
        self._use_cache(cache)


class TFRecord(FileSource):
    name = "TFRecord"
    may_be_empty = True

    def __init__(
        self,
        selection: FileSelection,
        schema: Any,
        columns_list: Any,
        num_parallel_workers: Any,
        compression_type: Any,
    ) -> None:
        super().__init__(_without_schema_files(selection), num_parallel_workers)
        self.schema = None if schema is None else layout_of(schema, selection.options)
        self.columns_list = _checked_columns_list(columns_list)
        self.names = self.columns_list or ()
        self.compression_type = _checked_compression_type(compression_type)
        self._declared = _chosen_fields(self.schema, self.columns_list) if self.schema else ()

    def find_columns(self) -> Names:
        return tuple(field.name for field in self._wanted.fields)

    def read_groups(self, path: str, place: Place = ()) -> Groups:
        return record_groups(path, place, self._wanted, self._exists)

    def index_rows(self, path: str) -> RowIndex:
        return record_index(path)

    def span_converter(self, path: str, index: RowIndex) -> FromSpans:
        wanted = self._wanted
        return lambda spans: records_in(spans, path, wanted, self._exists)

    def count_rows(self, path: str) -> int:
        return count_records(path)

    def row_limit(self) -> int | None:
        return super().row_limit() or (self.schema.num_rows if self.schema else None)

    def _exists(self, name: str) -> bool:
        return name in self._first.kinds

    @unlocked_cached_property
    def _wanted(self) -> Wanted:
        if self._declared:
            return Wanted(self._declared, kinds={})
        first = self._first
        with blaming(self.selection.files[0]):
            if not first.found_records:
                raise InputError("every file is empty, so no record can give the columns")
            return first.wanted()

    @unlocked_cached_property
    def _first(self) -> FirstRecords:
        first = FirstRecords([field.name for field in self._declared] or self.columns_list)
        for path in self.selection.files:  # Not only this shard's, so that all ranks agree.
            with blaming(path):
                first.add(path)
            if first.is_done:
                break
        return first


def _written_schema(selection: FileSelection) -> str | None:
    """The schema file, if all the files were found by naming one folder from `Dataset.write`."""
    folder, *others = {selection.folders.get(path) for path in selection.files}
    if folder is None or others or not re.search(r"/part-[^/]+\.tfrecord$", selection.files[0]):
        return None
    path = storage.beside(selection.files[0], FOLDER_SCHEMA)
    return path if storage.is_file(path) else None


def _without_schema_files(selection: FileSelection) -> FileSelection:
    files = [path for path in selection.files if not path.endswith(SCHEMA_SUFFIX)]
    if not files:
        raise checks.wrong_value("dataset_files", "TFRecord files, not schemas", selection.files)
    return replace(selection, files=files)


def _checked_columns_list(names: Any) -> Names | None:
    if names is None or not checks.sequence("columns_list", names):
        return None
    checked = checks.column_names("columns_list", names, distinct=False)
    if len(set(checked)) < len(checked):
        raise InputError(f"columns_list must be distinct names, got {list(checked)}")
    return checked


def _checked_compression_type(value: Any) -> str | None:
    if not isinstance(value, str | None) or value not in (None, "", "GZIP", "ZLIB"):
        raise checks.wrong_value("compression_type", 'None, "", "GZIP" or "ZLIB"', value)
    return value


def _chosen_fields(layout: Layout, names: Names | None) -> tuple[Field, ...]:
    fields = {field.name: field for field in layout.fields}
    require_columns(names or (), tuple(fields))
    chosen = tuple(fields[name] for name in names or fields)
    for field in chosen:
        if field.shape and field.shape.count(-1) > 1:
            raise InputError(
                f"the schema gives column {field.name!r} the shape {list(field.shape)}, "
                "but a flat feature can tell the length of only one -1"
            )
    return chosen
