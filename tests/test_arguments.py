"""Wrong arguments fail at construction, naming the parameter."""

import functools
import itertools

import pytest

import streamds as ds
from streamds import transforms, vision
from tests.support import numbers

data = numbers(3)
generator = functools.partial(ds.GeneratorDataset, [1], "x")
folder = functools.partial(ds.ImageFolderDataset, ".")

WRONG_VALUES = [
    ("batch_size", lambda: data.batch(0)),
    ("buffer_size", lambda: data.shuffle(1)),
    ("count", lambda: data.take(0)),
    ("count", lambda: data.skip(-1)),
    ("count", lambda: data.repeat(-2)),
    ("columns", lambda: data.project([])),
    ("columns", lambda: data.project(["a", "a"])),
    ("operations", lambda: data.map(5)),
    ("operations", lambda: data.map(vision.Decode)),
    ("num_parallel_workers", lambda: data.map(abs, num_parallel_workers=0)),
    ("num_epochs", lambda: data.create_dict_iterator(0)),
    ("num_epochs", lambda: data.create_tuple_iterator(num_epochs=-2)),
    ("epoch", lambda: data.set_epoch(-1)),
    ("deep", lambda: functools.reduce(lambda each, _: each.skip(0), range(1000), data)),
    ("column_names", lambda: ds.GeneratorDataset([1], column_types=[int])),
    ("column_types", lambda: generator(["int64", "int64"])),
    ("num_samples", lambda: generator(num_samples=-1)),
    ("shard_id", lambda: generator(num_shards=2)),
    ("shard_id", lambda: generator(num_shards=2, shard_id=2)),
    ("num_shards", lambda: ds.GeneratorDataset(itertools.count, "x", num_shards=2, shard_id=0)),
    ("data", lambda: ds.NumpySlicesDataset([])),
    ("equally long", lambda: ds.NumpySlicesDataset(([1], [1, 2]))),
    ("column_names", lambda: ds.NumpySlicesDataset([1], ["a", "b"])),
    ("dataset_dir", lambda: ds.ImageFolderDataset("no such folder")),
    ("cache", lambda: folder(cache=1)),
    ("seed", lambda: ds.config.set_seed(2**32)),
    ("size", lambda: ds.config.set_prefetch_size(0)),
    ("num_bytes", lambda: ds.config.set_memory_budget(0)),
    ("size", lambda: vision.Resize(0)),
    ("scale", lambda: vision.RandomResizedCrop(4, scale=(1, 0.5))),
    ("padding", lambda: vision.RandomCrop(4, (1, 2, 3))),
    ("prob", lambda: vision.RandomHorizontalFlip(float("nan"))),
    ("std", lambda: vision.Normalize([1], [0])),
    ("transforms", lambda: transforms.Compose([])),
]
WRONG_TYPES = [
    ("batch_size", lambda: data.batch(2.0)),
    ("drop_remainder", lambda: data.batch(2, 1)),
    ("count", lambda: data.take(True)),
    ("input_columns", lambda: data.map(abs, 0)),
    ("datasets", lambda: data + 5),
    ("output_numpy", lambda: data.create_dict_iterator(output_numpy="yes")),
    ("source", lambda: ds.GeneratorDataset(5, "x")),
    ("source", lambda: ds.GeneratorDataset("data.txt", "x")),
    ("shuffle", lambda: generator(shuffle="no")),
    ("data", lambda: ds.NumpySlicesDataset(5)),
    ("extensions", lambda: folder(extensions=".jpg")),
    ("class_indexing", lambda: folder(class_indexing={"a": "b"})),
    ("interpolation", lambda: vision.Resize(4, 2)),
    ("data_type", lambda: transforms.TypeCast("no such type")),
]


@pytest.mark.parametrize(("parameter", "call"), WRONG_VALUES)
def test_a_wrong_value_is_refused(parameter, call):
    with pytest.raises(ValueError, match=parameter):
        call()


@pytest.mark.parametrize(("parameter", "call"), WRONG_TYPES)
def test_a_wrong_type_is_refused(parameter, call):
    with pytest.raises(TypeError, match=parameter):
        call()
