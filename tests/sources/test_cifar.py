import os
import pickle

import numpy as np
import pytest

import streamds as ds
from tests.labelled_files import write_cifar
from tests.support import rows, rows_then_error


def assert_rows(read, *parts):
    images, labels = (np.concatenate(each) for each in zip(*parts, strict=True))
    np.testing.assert_array_equal([row.pop("image") for row in read], images, strict=True)
    read_labels = [list(row.values()) for row in read]
    np.testing.assert_array_equal(read_labels, labels.astype(np.uint32), strict=True)


def test_cifar10_reads_its_batches_in_name_order(tmp_path):
    names = ["data_batch_1.bin", "data_batch_2.bin", "test_batch.bin"]
    parts = [write_cifar(tmp_path / name, 3 + n, seed=n) for n, name in enumerate(names)]
    for stray in ("batches.meta.txt", "._data_batch_1.bin", "other.bin"):
        (tmp_path / stray).write_text("stray")
    for usage, expected in {"train": parts[:2], "test": parts[2:], None: parts}.items():
        read = rows(ds.Cifar10Dataset(tmp_path, usage, shuffle=False))
        assert list(read[0]) == ["image", "label"]
        assert_rows(read, *expected)


def test_cifar100_has_two_labels(tmp_path):
    test, train = (write_cifar(tmp_path / f"{n}.bin", 4, 2, len(n)) for n in ("test", "train"))
    for usage, expected in {"train": [train], "test": [test], "all": [test, train]}.items():
        read = rows(ds.Cifar100Dataset(tmp_path, usage, shuffle=False))
        assert list(read[0]) == ["image", "coarse_label", "fine_label"]
        assert_rows(read, *expected)


def test_a_shuffle_keeps_images_with_labels(tmp_path):
    parts = [write_cifar(tmp_path / f"data_batch_{n}.bin", 30, seed=n) for n in (1, 2)]
    pairs = [(i.tobytes(), n[0]) for part in parts for i, n in zip(*part, strict=True)]
    read = [(row["image"].tobytes(), row["label"]) for row in rows(ds.Cifar10Dataset(tmp_path))]
    assert read != pairs
    assert sorted(read) == sorted(pairs)


@pytest.mark.parametrize(("given", "used"), [("label", "coarse_label"), ("fine_label",) * 2])
def test_pk_sampler_goes_by_either_label(tmp_path, given, used):
    write_cifar(tmp_path / "train.bin", 100, 2)
    read = rows(ds.Cifar100Dataset(tmp_path, sampler=ds.PKSampler(1, class_column=given)))
    assert [row[used] for row in read] == list(range(10))


def test_a_cut_off_file_gives_its_good_rows_then_an_error(tmp_path):
    path = tmp_path / "data_batch_1.bin"
    images, labels = write_cifar(path)
    os.truncate(path, 7 * 3073 + 100)
    data = ds.Cifar10Dataset(tmp_path, shuffle=False)
    delivered, error = rows_then_error(data)
    assert_rows(delivered, (images[:7], labels[:7]))
    assert (error.file, error.row, error.__cause__.offset) == (str(path), 7, 7 * 3073)
    assert len(data) == 10_000


def test_every_shard_meets_a_cut(tmp_path):
    write_cifar(tmp_path / "data_batch_1.bin")
    (tmp_path / "data_batch_2.bin").write_bytes(b"")
    for shard in range(3):
        data = ds.Cifar10Dataset(tmp_path, shuffle=False, num_shards=3, shard_id=shard)
        assert rows_then_error(data)[1].file.endswith("data_batch_2.bin")


def test_a_short_file_of_whole_records_is_reported(tmp_path, caplog):
    write_cifar(tmp_path / "test_batch.bin", 3)
    assert len(ds.Cifar10Dataset(tmp_path)) == 3
    assert "test_batch.bin has 3 records" in caplog.text


@pytest.mark.parametrize(
    ("kind", "name", "download"),
    [
        (ds.Cifar10Dataset, "data_batch_1", "cifar-10-binary.tar.gz"),
        (ds.Cifar10Dataset, "data_batch_1.bin", "cifar-10-binary.tar.gz"),
        (ds.Cifar100Dataset, "train", "cifar-100-binary.tar.gz"),
    ],
)
def test_the_python_version_is_refused(tmp_path, kind, name, download):
    (tmp_path / name).write_bytes(pickle.dumps({"labels": [1]}, 2))
    message = str(rows_then_error(kind(tmp_path))[1])
    assert "Python version" in message
    assert download in message


def test_a_wrong_folder_is_described(tmp_path):
    assert "it is empty" in str(rows_then_error(ds.Cifar10Dataset(tmp_path))[1])
    write_cifar(tmp_path / "test_batch.bin")
    assert "holds test_batch.bin" in str(rows_then_error(ds.Cifar100Dataset(tmp_path))[1])
    (tmp_path / "test_batch.bin").rename(tmp_path / "cifar-10-binary.tar.gz")
    assert "unpack the archive" in str(rows_then_error(ds.Cifar10Dataset(tmp_path))[1])
