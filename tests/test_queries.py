import copy

import numpy as np
import pytest

import streamds as ds
from tests.support import numbers, rows, stream, values


def test_shapes_types_and_names_describe_the_output(photos):
    data = ds.ImageFolderDataset(photos, decode=True).map(lambda n: (n, "a"), "label", ["n", "s"])
    data = data.batch(5).repeat(2)
    assert data.get_col_names() == ["n", "s", "image"]
    assert data.output_shapes() == [[5], [5], [5, 48, 64, 3]]
    assert data.output_shapes(estimate=True) == [[None], [None], [None, 48, 64, 3]]
    assert data.output_types() == [np.int32, ds.dtype.string, np.uint8]
    assert (data.get_batch_size(), data.get_repeat_count()) == (5, 2)
    assert (data.num_classes(), data.get_class_indexing()) == (2, {"cat": 0, "dog": 1})


def test_a_query_reads_one_row_and_uses_up_no_epoch():
    ds.config.set_seed(0)
    seen = []
    data = ds.NumpySlicesDataset(np.arange(50)).map(lambda x: seen.append(int(x)) or x)
    data.output_types()
    assert list(seen) == values(data)[:1]


def test_column_order_projects_after_a_map():
    data = numbers(1).map(lambda x: (x, x + 1), "x", ["a", "b"], column_order=["b", "a"])
    assert list(rows(data)[0].items()) == [("b", 1), ("a", 0)]


def test_a_schema_names_and_checks_a_generators_columns():
    schema = ds.Schema()
    schema.add_column("n", ds.dtype.int32, [1])
    assert rows(ds.GeneratorDataset([np.ones(1, np.int32)], schema=schema)) == [{"n": [1]}]
    with pytest.raises(ds.PipelineError, match="declared int32"):
        rows(ds.GeneratorDataset([1.5], schema=schema))


def test_save_writes_what_reads_back_whole(tmp_path):
    data = ds.NumpySlicesDataset({"b": np.eye(3), "a": ["x", "yy", ""]}, shuffle=False)
    data.save(tmp_path / "out", file_type="tfrecord")
    back = ds.TFRecordDataset(tmp_path / "out", tmp_path / "out.schema.json", shuffle=False)
    assert [[cell.tolist() for cell in row] for row in back] == [
        [c.tolist() for c in row] for row in data
    ]


@pytest.mark.parametrize(
    ("data", "options", "problem"),
    [
        (numbers(1), {"file_type": "csv"}, "mindrecord"),
        (numbers(1).repeat(), {}, "endless"),
        (numbers(9).map(lambda x: 1 // int(x - 5)), {}, "ZeroDivision"),
        (numbers(1).repeat(), {"file_type": "tfrecord"}, "endless"),
        (numbers(9).map(lambda x: 1 // int(x - 5)), {"file_type": "tfrecord"}, "ZeroDivision"),
    ],
)
def test_a_save_that_fails_leaves_nothing(tmp_path, data, options, problem):
    with pytest.raises((ValueError, ds.PipelineError), match=problem):
        data.save(tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("owner", "name"),
    [(ds, "CocoDataset"), (ds.text, "GloVe"), (ds.config, "load"), (numbers(1), "sync_wait")],
)
def test_an_absent_mindspore_name_says_so(owner, name):
    with pytest.raises(AttributeError, match=f"{name} is absent: MindSpore has it"):
        getattr(owner, name)
    with pytest.raises(AttributeError, match="has no attribute"):
        getattr(owner, name + "_misspelled")


def test_an_image_folder_concatenates_with_records(tmp_path, photos):
    images = ds.ImageFolderDataset(photos).project(["image"])
    images.take(3).save(tmp_path / "three", file_type="tfrecord")
    data = images + ds.TFRecordDataset([tmp_path / "three"], columns_list=["image"])
    assert sum(1 for _ in data) == data.get_dataset_size() == 15
    assert (data + (numbers(3) + numbers(7))).get_dataset_size() == 25


def test_real_photos_concatenate_with_real_records(real_data):
    records = ds.TFRecordDataset(real_data / "tfrecord/three_images/*.data", columns_list=["image"])
    data = ds.ImageFolderDataset(real_data / "photos").project(["image"]) + records
    assert sum(1 for _ in data.map(ds.vision.Decode())) == data.get_dataset_size() == 203


def test_a_dataset_can_be_deep_copied_after_use(photos):
    labels = ds.ImageFolderDataset(photos, shuffle=False).project("label").rename("label", "x")
    data = numbers(2) + stream(2) + labels.map(ds.transforms.TypeCast("int64")).take(1)
    assert values(data) == values(copy.deepcopy(data)) == [0, 1, 0, 1, 0]
