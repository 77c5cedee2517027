"""Files that are read by index may change between epochs, and not during one."""

import os

import pytest

import streamds as ds
from tests.labelled_files import write_mindrecord, write_mnist
from tests.support import rows

COUNT = 50


def mnist(folder, label):
    if not any(folder.iterdir()):
        write_mnist(folder, count=COUNT)
    path = folder / "train-labels-idx1-ubyte"
    path.write_bytes(path.read_bytes()[:8] + bytes([label]) * COUNT)
    return path, lambda **options: ds.MnistDataset(folder, **options)


def cifar(folder, label):
    (path := folder / "test_batch.bin").write_bytes(bytes([label]) * 3073 * COUNT)
    return path, lambda **options: ds.Cifar10Dataset(folder, **options)


def mindrecord(folder, label):
    path = write_mindrecord(folder / "a", {"label": {"type": "int32"}}, [{"label": label}] * COUNT)
    return path, lambda **options: ds.MindDataset(path, **options)


def rewrite(write, path):
    modified = path.stat().st_mtime_ns
    write(path.parent, 2)
    os.utime(path, ns=(modified, modified + 1))  # The clock may be coarse.


@pytest.mark.parametrize("change", [rewrite, lambda _, path: os.truncate(path, 0)])
@pytest.mark.parametrize("write", [mnist, cifar, mindrecord])
def test_a_change_during_an_epoch_is_an_error(tmp_path, write, change):
    path, dataset = write(tmp_path, 1)
    ds.config.set_error_samples_mode(ds.ErrorSamplesMode.SKIP)
    ds.config.set_prefetch_size(1)
    ds.config.set_memory_budget(2**20)
    data = dataset(sampler=ds.RandomSampler(replacement=True, num_samples=2_000_000))
    next(iterator := iter(data))
    change(write, path)
    with pytest.raises(ds.PipelineError, match="has changed") as caught:
        for *_, label in iterator:
            assert label == 1
    assert caught.value.file == str(path)


@pytest.mark.parametrize("write", [mnist, cifar, mindrecord])
def test_a_file_that_is_rewritten_between_epochs_is_read_anew(tmp_path, write):
    path, dataset = write(tmp_path, 1)
    rows(data := dataset())
    rewrite(write, path)
    assert [row["label"] for row in rows(data)] == [2] * COUNT
