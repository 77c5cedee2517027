import bz2
import gzip
import lzma
import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamds as ds
from streamds import transforms, vision
from tests.labelled_files import idx_bytes, write_mnist
from tests.sources.test_zstd import zstd
from tests.support import rows, rows_then_error

IMAGES, LABELS = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"


def in_order(folder, usage=None, **options):
    return ds.MnistDataset(folder, usage, shuffle=False, **options)


def assert_rows(read, images, labels):
    assert list(read[0]) == ["image", "label"]
    np.testing.assert_array_equal([row["image"] for row in read], images, strict=True)
    np.testing.assert_array_equal([row["label"] for row in read], labels, strict=True)


@pytest.mark.parametrize("kind", [ds.MnistDataset, ds.FashionMnistDataset])
def test_usage_picks_the_files(tmp_path, kind):
    train, test = write_mnist(tmp_path, "train", 5), write_mnist(tmp_path, "t10k", 3, seed=1)
    both = [np.concatenate(pair) for pair in zip(test, train, strict=True)]
    for usage, expected in {"train": train, "test": test, "all": both, None: both}.items():
        assert_rows(rows(kind(tmp_path, usage, shuffle=False)), *expected)


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("spelling", [{}, {"ending": ".gz"}, {"separator": "."}])
def test_gzip_is_told_by_content_under_any_spelling(tmp_path, zipped, spelling):
    expected = write_mnist(tmp_path, zipped=zipped, **spelling)
    assert_rows(rows(in_order(tmp_path)), *expected)


@pytest.mark.parametrize(("ending", "module"), [("bz2", bz2), ("xz", lzma), ("zst", zstd)])
def test_other_compressions_are_read(tmp_path, ending, module):
    expected = write_mnist(tmp_path)
    for name in (IMAGES, LABELS):
        (tmp_path / f"{name}.{ending}").write_bytes(module.compress((tmp_path / name).read_bytes()))
        (tmp_path / name).unlink()
    assert_rows(rows(in_order(tmp_path)), *expected)


def test_copies_and_strays_do_not_count(tmp_path):
    expected = write_mnist(tmp_path)
    write_mnist(tmp_path, ending=".gz", zipped=True, seed=1)
    write_mnist(tmp_path, separator=".")
    (tmp_path / f"._{IMAGES}").write_bytes(b"\0\5\x16\7")
    (tmp_path / "t10k-images-idx3-ubyte").mkdir()
    assert_rows(rows(in_order(tmp_path)), *expected)


@settings(max_examples=15)
@given(st.integers(0, 40), st.integers(1, 40), st.integers(1, 4), st.integers(1, 3))
def test_shuffled_shards_keep_images_with_labels(tmp_path_factory, train, test, shards, workers):
    folder = tmp_path_factory.mktemp("mnist")
    parts = write_mnist(folder, "train", train), write_mnist(folder, "t10k", test, seed=1)
    expected = {(i.tobytes(), int(n)) for part in parts for i, n in zip(*part, strict=True)}
    options = {"num_shards": shards, "num_parallel_workers": workers}
    read = [r for n in range(shards) for r in rows(ds.MnistDataset(folder, shard_id=n, **options))]
    assert {(row["image"].tobytes(), int(row["label"])) for row in read} == expected


def test_rows_may_be_changed_in_place(tmp_path):
    expected, data = write_mnist(tmp_path, zipped=True), in_order(tmp_path)
    for row in rows(data):
        row["image"][...] = 0
    assert_rows(rows(data), *expected)


def test_pk_sampler_goes_by_label(tmp_path):
    write_mnist(tmp_path, count=200)
    read = rows(ds.MnistDataset(tmp_path, sampler=ds.PKSampler(2)))
    assert [row["label"] for row in read] == sorted([*range(10)] * 2)


@pytest.mark.parametrize(("name", "offset"), [(IMAGES, 16 + 7 * 784), (LABELS, 8 + 7)])
def test_a_cut_off_file_gives_its_good_rows_then_an_error(tmp_path, name, offset):
    images, labels = write_mnist(tmp_path)
    os.truncate(tmp_path / name, offset + (100 if name == IMAGES else 0))
    delivered, error = rows_then_error(in_order(tmp_path))
    assert_rows(delivered, images[:7], labels[:7])
    assert (error.file, error.row, error.__cause__.offset) == (str(tmp_path / name), 7, offset)
    assert len(in_order(tmp_path)) == 10


def test_a_cut_off_gzip_gives_its_good_rows_then_an_error(tmp_path):
    images, labels = write_mnist(tmp_path, zipped=True)
    os.truncate(tmp_path / IMAGES, int(7.5 * 784))
    delivered, error = rows_then_error(in_order(tmp_path))
    assert_rows(delivered, images[:7], labels[:7])
    assert "cut off after 7 of its 10" in str(error)


def test_a_file_that_shrinks_after_use_is_an_error(tmp_path):
    write_mnist(tmp_path, count=40)
    data = in_order(tmp_path)
    rows(data)
    os.truncate(tmp_path / IMAGES, 16 + 784)
    delivered, error = rows_then_error(data)
    assert (len(delivered), error.row) == (1, 1)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "cut off in its header"),
        (lambda data: b"<html>404 Not Found</html>", "not an IDX file of images"),
        (lambda data: data + b"\0", "goes on after the 10 records"),
        (lambda data: idx_bytes(np.zeros((9, 28, 28))), "10 labels for the 9 images"),
        (lambda data: idx_bytes(np.zeros((10, 32, 32))), "must be (28, 28)"),
        (lambda data: gzip.compress(data)[:-4], "cut off or damaged"),
        (lambda data: gzip.compress(data, 0).replace(data[99:109], bytes(10)), "CRC"),
        (lambda data: gzip.compress(data + bytes(10**7), 1), "goes on after"),
        (lambda data: gzip.compress(data[:4] + b"\xff" * 4 + data[8:]), "gunzip the file"),
    ],
)
def test_a_file_that_cannot_be_trusted_gives_no_rows(tmp_path, damage, message):
    write_mnist(tmp_path)
    (tmp_path / IMAGES).write_bytes(damage((tmp_path / IMAGES).read_bytes()))
    delivered, error = rows_then_error(in_order(tmp_path))
    assert not delivered
    assert message in str(error)
    assert IMAGES in str(error)


def test_missing_files_are_named(tmp_path):
    write_mnist(tmp_path / "raw")
    assert "holds raw; subfolders" in str(rows_then_error(in_order(tmp_path))[1])
    assert "t10k-images" in str(rows_then_error(in_order(tmp_path / "raw", "test"))[1])
    (tmp_path / "raw" / LABELS).unlink()
    assert f"lacks {LABELS}" in str(rows_then_error(in_order(tmp_path / "raw"))[1])


@pytest.mark.parametrize(
    ("name", "value", "kind"),
    [
        ("usage", "valid", ValueError),
        ("usage", 1, TypeError),
        ("dataset_dir", "no such folder", ValueError),
        ("num_parallel_workers", 0, ValueError),
        ("cache", 1, ValueError),
    ],
)
def test_wrong_arguments_fail_at_once(tmp_path, name, value, kind):
    with pytest.raises(kind, match=name):
        ds.MnistDataset(**{"dataset_dir": tmp_path, name: value})


def test_the_real_test_set(real_data):
    (batch,) = rows(in_order(real_data / "mnist", "test").batch(10_000))
    assert batch["label"][:5].tolist() == [7, 2, 1, 0, 4]
    pixels = gzip.decompress((real_data / "mnist" / "t10k-images-idx3-ubyte.gz").read_bytes())
    assert batch["image"].tobytes() == pixels[16:]


def test_a_training_pipeline_on_the_real_test_set(real_data):
    data = ds.MnistDataset(real_data / "mnist", num_samples=100)
    data = data.map([vision.Resize(32), vision.Rescale(1 / 255, 0), vision.HWC2CHW()], "image")
    batches = rows(data.map(transforms.OneHot(10), "label").batch(10, drop_remainder=True))
    assert len(batches) == 10
    for batch in batches:
        assert (batch["image"].shape, batch["image"].dtype) == ((10, 1, 32, 32), np.float32)
        assert 0.9 < batch["image"].max() < 1.001
        assert batch["label"].sum(axis=1).tolist() == [1] * 10
