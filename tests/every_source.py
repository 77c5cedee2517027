"""Small files for every file source, and how to read them from any root."""

import gzip
import io
import json
import tarfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import streamds as ds
from tests import tfrecords
from tests.labelled_files import write_cifar, write_mindrecord_set, write_mnist
from tests.support import rows, write_image_folder

SOURCES = {
    "ImageFolder": lambda root, **more: ds.ImageFolderDataset(f"{root}/photos", **more),
    "decoded": lambda root, **more: ds.ImageFolderDataset(f"{root}/photos/", decode=True, **more),
    "File": lambda root, **more: ds.FileDataset(f"{root}/photos", **more).project("data"),
    "Mnist": lambda root, **more: ds.MnistDataset(f"{root}/mnist", **more),
    "FashionMnist": lambda root, **more: ds.FashionMnistDataset(f"{root}/mnist", "test", **more),
    "Cifar10": lambda root, **more: ds.Cifar10Dataset(f"{root}/cifar10", **more),
    "Cifar100": lambda root, **more: ds.Cifar100Dataset(f"{root}/cifar100", **more),
    "MindRecord": lambda root, **more: ds.MindDataset(f"{root}/set.mindrecord1", **more),
    "TFRecord": lambda root, **more: ds.TFRecordDataset(
        f"{root}/*.tfrecord", f"{root}/schema.json", **more
    ),
    "CSV": lambda root, **more: ds.CSVDataset(f"{root}/[0-9].csv", **more),
    "Text": lambda root, **more: ds.TextFileDataset(f"{root}/**/*.txt", **more),
    "JsonLines": lambda root, **more: ds.JsonLinesDataset(
        [f"{root}/1.jsonl", f"{root}/0.jsonl"], **more
    ),
    "Parquet": lambda root, **more: ds.ParquetDataset(f"{root}/*.parquet", **more),
    "Tar": lambda root, **more: ds.TarDataset(f"{root}/*.tar", **more),
}


def write_every_source(root):
    # As %-escapes, these names would sort in another order.
    write_image_folder(root / "photos", {"sea lion": 3, "sea#otter": 2, "élan 100%+": 2})
    (root / "photos/sea lion/.DS_Store").write_text("stray")
    (root / "photos/sea lion/Thumbs.db").write_text("stray")
    (root / "photos/README").write_text("stray")
    write_mnist(root / "mnist", "train", 100)
    write_mnist(root / "mnist", "t10k", 7, ending=".gz", zipped=True)
    for name, label_count in ("cifar10/data_batch_1.bin", 1), ("cifar100/train.bin", 2):
        (root / name).parent.mkdir()
        write_cifar(root / name, 30, label_count)
    schema = {"n": {"type": "int64"}, "data": {"type": "bytes"}}
    files = [[{"n": n, "data": bytes([n]) * 20} for n in range(s, s + 6)] for s in (0, 6)]
    write_mindrecord_set(root / "set.mindrecord", schema, files)
    (root / "schema.json").write_text('{"columns": {"x": {"type": "int32", "rank": 0}}}')
    (root / "deep/er").mkdir(parents=True)
    (root / "empty.txt").write_text("")
    (root / "deep/.hidden.txt").write_text("not data")
    for part, pack in enumerate([bytes, gzip.compress]):
        numbers = range(20 * part, 20 * part + 20)
        (root / f"{part}.tfrecord").write_bytes(pack(tfrecords.numbered(20, numbers.start)))
        (root / f"{part}.csv").write_text("a,b\n" + "".join(f"{n},x\n" for n in numbers))
        text = "".join(f"{n:5000}\n" for n in numbers).encode()
        (root / ("deep/er" if part else "") / "lines.txt").write_bytes(pack(text))
        (root / f"{part}.jsonl").write_text("\n".join(json.dumps({"n": n}) for n in numbers))
        table = pa.table(
            {"n": numbers, "blob": [np.random.default_rng(n).bytes(9000) for n in numbers]}
        )
        pq.write_table(table, root / f"{part}.parquet", row_group_size=8)
        with tarfile.open(root / f"{part}.tar", "w:gz" if part else "w") as archive:
            for n in numbers:
                member = tarfile.TarInfo(f"{n}.bin")
                member.size = 5000
                archive.addfile(member, io.BytesIO(bytes([n]) * 5000))
    return root


def files_under(root):
    """Each file's bytes by its relative path."""
    return {p.relative_to(root).as_posix(): p.read_bytes() for p in root.rglob("*") if p.is_file()}


def assert_same_as_local(name, local, url, **remote_only):
    for arguments in {"shuffle": False, "num_shards": 2, "shard_id": 1}, {"shuffle": True}:
        ds.config.set_seed(7)
        expected = SOURCES[name](local, **arguments)
        found = SOURCES[name](url, **arguments, **remote_only)
        assert found.get_col_names() == expected.get_col_names()
        assert found.get_dataset_size() == expected.get_dataset_size() > 0
        np.testing.assert_equal(rows(found), rows(expected))
