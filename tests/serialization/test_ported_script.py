"""Pipelines as a MindSpore script builds, saves and loads them."""

import json

import numpy as np
import pytest

import streamds as ds
from tests.labelled_files import write_mnist
from tests.support import rows, values


def one_hot_batches(folder, **sampling):
    data = ds.MnistDataset(folder, **sampling)
    data = data.map(operations=ds.transforms.OneHot(10), input_columns="label")
    return data.batch(batch_size=10, drop_remainder=True)


def assert_ten_one_hot_batches(data):
    batches = rows(data)
    assert [batch["image"].shape for batch in batches] == [(10, 28, 28, 1)] * 10
    labels = np.concatenate([batch["label"] for batch in batches])
    assert labels.shape == (100, 10)
    assert (labels.sum(1) == 1).all()


def test_batches_grow_with_the_epoch():
    def by_epoch(info):
        return info.get_epoch_num() + 1

    numbers = list(range(10))
    saved = ds.serialize(ds.GeneratorDataset(numbers, "column1").batch(batch_size=by_epoch))
    data = ds.deserialize(saved, functions={"source": numbers, "by_epoch": by_epoch})
    with data.create_tuple_iterator(num_epochs=3) as iterator:
        sizes = [list(map(len, values(iterator))) for _ in range(3)]
    assert sizes == [[1] * 10, [2] * 5, [3, 3, 3, 1]]


def test_a_callback_may_have_static_hooks():
    heard = []

    class Notes(ds.DSCallback):
        @staticmethod
        def ds_begin(context):
            heard.append("begin")

        @staticmethod
        def ds_step_end(context):
            heard.append(context.cur_step_num)

        @staticmethod
        def ds_epoch_end(context):
            heard.append(f"epoch {context.cur_epoch_num}")

    data = ds.GeneratorDataset([1, 2], "col1", shuffle=False, num_parallel_workers=1)
    saved = ds.serialize(data.map(operations=lambda x: x, callbacks=Notes()))
    supplied = {"source": [1, 2], "<lambda>": lambda x: x, "Notes": Notes()}
    assert values(ds.deserialize(saved, functions=supplied)) == [1, 2]
    assert heard == ["begin", 1, 2, "epoch 1"]


def test_parsed_columns_replace_added_ones_in_a_saved_schema():
    schema = ds.Schema()
    schema.add_column(name="col1", de_type=ds.dtype.int64, shape=[2])
    schema.parse_columns([{"name": "x", "type": "int8", "shape": [1, 1]}])
    data = ds.deserialize(ds.serialize(ds.TFRecordDataset("0.tfrecord", schema)))
    assert (data.get_col_names(), data.output_shapes()) == (["x"], [[1, 1]])
    assert data.output_types() == [np.int8]


def test_mnist_is_not_cifar():
    mnist = ds.MnistDataset(".", num_samples=100)
    assert ds.compare(mnist, ds.Cifar10Dataset(".", num_samples=100)) is False
    assert ds.compare(mnist, ds.MnistDataset(".", num_samples=100)) is True


@pytest.mark.parametrize("real", [False, True])
def test_mnist_is_saved_shown_and_loaded(real, request, tmp_path, capsys):
    write_mnist(tmp_path, count=120)
    folder = request.getfixturevalue("real_data") / "mnist" if real else tmp_path
    data = one_hot_batches(folder, num_samples=100)
    ds.serialize(data, json_filepath=str(tmp_path / "pipeline.json"))
    ds.show(data)
    assert json.loads(capsys.readouterr().out) == json.loads(
        (tmp_path / "pipeline.json").read_text()
    )
    loaded = ds.deserialize(input_dict=ds.serialize(data))
    assert ds.compare(loaded, data)
    assert_ten_one_hot_batches(loaded)


def test_a_file_that_mindspore_wrote_loads(real_data, monkeypatch):
    monkeypatch.chdir(real_data)
    loaded = ds.deserialize(json_filepath="mnist_dataset_pipeline.json")
    source = ds.MnistDataset("mnist", None, None, 2, sampler=ds.RandomSampler(True, 100))
    mapped = source.map(ds.transforms.OneHot(10), "label", "label", 2)
    assert ds.compare(loaded, mapped.batch(10, True))
    assert_ten_one_hot_batches(loaded)
