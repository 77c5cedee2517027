import inspect
import os

import numpy as np
import pytest

from tests.labelled_files import write_cifar, write_mnist
from tests.oracle.compare import same, same_error

SOURCES = ["MnistDataset", "FashionMnistDataset", "Cifar10Dataset", "Cifar100Dataset"]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    mnist, cifar10, cifar100 = (tmp_path_factory.mktemp(name) for name in "abc")
    write_mnist(mnist, "train", 70)
    write_mnist(mnist, "t10k", 31, seed=1)
    write_cifar(cifar10 / "data_batch_1.bin", 10_000)
    write_cifar(cifar10 / "test_batch.bin", 10_000, seed=1)
    write_cifar(cifar100 / "test.bin", 10_000, 2)
    write_cifar(cifar100 / "train.bin", 5_000, 2, seed=1)
    os.truncate(cifar100 / "train.bin", 50_000 * 3074)
    return dict(zip(SOURCES, map(str, (mnist, mnist, cifar10, cifar100)), strict=True))


@pytest.mark.parametrize("name", SOURCES)
def test_signatures(name):
    def parameters(lib):
        found = inspect.signature(getattr(lib.ds, name).__init__).parameters.values()
        return [(each.name, each.default) for each in found if each.name != "storage_options"]

    same(parameters)


@pytest.mark.parametrize("name", SOURCES)
@pytest.mark.parametrize("usage", [None, "train", "test"])
def test_rows_and_queries(folders, name, usage):
    shards = {"num_shards": 997 if "Cifar" in name else 4, "shard_id": 3}
    same(lambda lib: getattr(lib.ds, name)(folders[name], usage, shuffle=False, **shards))
    same(lambda lib: getattr(lib.ds, name)(folders[name], usage).get_dataset_size())


@pytest.mark.parametrize("name", SOURCES)
def test_num_samples_and_num_classes(folders, name):
    same(lambda lib: getattr(lib.ds, name)(folders[name], "test", 5, shuffle=False))
    same(lambda lib: getattr(lib.ds, name)(folders[name]).num_classes())


@pytest.mark.parametrize("name", SOURCES)
def test_pk_sampler_goes_by_the_first_label(folders, name):
    def labels(lib):
        data = getattr(lib.ds, name)(folders[name], "test", sampler=lib.ds.PKSampler(2))
        return np.array([row[1] for row in data.create_tuple_iterator(output_numpy=True)])

    same(labels)


@pytest.mark.parametrize("name", SOURCES)
@pytest.mark.parametrize(
    "options",
    [
        {"usage": "valid"},
        {"usage": 1},
        {"dataset_dir": "no such folder"},
        {"num_samples": -1},
        {"num_shards": 2},
        {"num_shards": 2, "shard_id": 2},
        {"shuffle": 1},
        {"num_parallel_workers": 0},
        {},
    ],
)
def test_wrong_arguments_and_an_empty_folder(tmp_path, name, options):
    same_error(lambda lib: getattr(lib.ds, name)(**{"dataset_dir": str(tmp_path), **options}))


def test_cut_off_files(tmp_path):
    write_mnist(tmp_path)
    write_cifar(tmp_path / "test_batch.bin")
    for name in ("train-images-idx3-ubyte", "test_batch.bin"):
        os.truncate(tmp_path / name, 5000)
    same_error(lambda lib: lib.ds.MnistDataset(str(tmp_path)))
    same_error(lambda lib: lib.ds.Cifar10Dataset(str(tmp_path)))
