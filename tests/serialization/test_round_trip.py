import functools
import json
import os
import re
from pathlib import Path

import numpy as np
import pytest

import streamds as ds
from streamds import transforms, vision
from streamds.graph.node import MAX_DEPTH
from streamds.saved_pipelines import operator_classes
from streamds.transforms.base import Transform
from tests.serialization.pipelines import PIPELINES, SUPPLIED, mnist, numbers
from tests.support import rows, values

STORED = Path(__file__).parents[1] / "stored/pipelines_format_1.jsonl"


def two_epochs(data):
    ds.config.set_seed(7)
    epochs = [rows(data), rows(data)]
    assert epochs[0]
    return [[(k, v.dtype, v.tolist()) for row in rows for k, v in row.items()] for rows in epochs]


@functools.cache
def stored():
    return dict(map(json.loads, STORED.read_text().splitlines()))


@pytest.mark.parametrize("name", PIPELINES)
def test_a_loaded_pipeline_is_equal_and_gives_the_same_rows(name, tmp_path):
    data = PIPELINES[name]()
    saved = ds.serialize(data, tmp_path / "saved.json")
    assert json.loads((tmp_path / "saved.json").read_text()) == saved == data.to_json()
    loaded = ds.deserialize(json_filepath=tmp_path / "saved.json", functions=SUPPLIED)
    assert ds.compare(data, loaded)
    assert two_epochs(loaded) == two_epochs(data)


@pytest.mark.parametrize("name", PIPELINES)
def test_every_op_and_source_resumes(name):
    with iter(PIPELINES[name]()) as first, iter(PIPELINES[name]()) as second:
        next(first)
        second.load_state_dict(json.loads(json.dumps(first.state_dict())))
        rest = [[[cell.tolist() for cell in row] for row in each] for each in (first, second)]
    assert rest[0] == rest[1]


@pytest.mark.parametrize("name", stored())
def test_format_1_still_loads(name):
    loaded = ds.deserialize(stored()[name], functions=SUPPLIED)
    assert ds.compare(loaded, PIPELINES[name]())


def test_the_pipelines_cover_every_op_source_sampler_and_transform():
    graphs = [build() for build in PIPELINES.values()]
    nodes = {type(node) for data in graphs for node in data._node.walk()}
    assert nodes >= set(operator_classes())

    text = json.dumps(list(map(ds.serialize, graphs)))
    saved = set(re.findall(r'"(?:op_type|sampler_name|tensor_op_name)": "([^"]+)"', text))
    assert set(re.findall(r'"python_object": "([^"]+)"', text)) == set(SUPPLIED)
    wanted = {name for name in ds.__all__ if re.fullmatch(".+(Dataset|Sampler)", name)}
    for package in vision, transforms:
        for module in package, package.c_transforms, package.py_transforms:
            for name in module.__all__:
                kind = getattr(module, name)
                if isinstance(kind, type) and issubclass(kind, Transform):
                    current = getattr(package, name, None) is kind
                    wanted.add(name if current else f"{module.__name__.split('.')[-1]}.{name}")
    assert wanted - saved == {"HWC2CHW", "MindDataset"}
    assert {"HwcToChw", "MindDataDataset"} <= saved


def test_the_layout_is_that_of_mindspore():
    data = mnist(shuffle=False).map(transforms.OneHot(10), "label").batch(4, True)
    source = {
        "op_type": "MnistDataset",
        "dataset_dir": os.path.abspath("mnist"),
        "usage": "all",
        "num_parallel_workers": None,
        "sampler": {"sampler_name": "SequentialSampler", "start_index": 0, "num_samples": None},
        "children": [],
    }
    one_hot = {"num_classes": 10, "smoothing_rate": 0.0}
    mapped = {
        "op_type": "Map",
        "operations": [{"tensor_op_name": "OneHot", "tensor_op_params": one_hot}],
        "input_columns": ["label"],
        "output_columns": None,
        "num_parallel_workers": None,
        "callback": [],
        "children": [source],
    }
    batch = {"op_type": "Batch", "batch_size": 4, "drop_remainder": True, "children": [mapped]}
    assert ds.serialize(data) == {"streamds_format": 1, **batch}


def test_an_op_used_twice_differs_from_two_equal_ops():
    one = mnist()
    loaded = ds.deserialize(ds.serialize(one + one))
    assert loaded._node.inputs[0] is loaded._node.inputs[1]
    assert not ds.compare(loaded, mnist() + mnist())


def test_the_deepest_pipeline_loads(tmp_path):
    data = mnist().map(transforms.Compose([transforms.Compose([transforms.Fill(1)])]))
    for _ in range(MAX_DEPTH - 2):
        data = data.skip(0)
    data.to_json(tmp_path / "deep.json")
    assert ds.compare(data, ds.deserialize(json_filepath=tmp_path / "deep.json"))


@pytest.mark.parametrize(
    "step",
    [
        transforms.Fill(b"\xff\0"),
        transforms.Fill(float("nan")),
        transforms.Fill("LINEAR"),
        transforms.TypeCast("string"),
        transforms.TypeCast(">i4"),
        transforms.Slice(),
        transforms.Slice(None, 1),
        transforms.Concatenate(append=np.array([b"a", b"bc"]), prepend=np.array([], "S")),
        transforms.Concatenate(append=np.float32([0.1, np.inf])),
        vision.RandomErasing(value="random"),
    ],
    ids=repr,
)
def test_values_that_json_lacks_come_back(step):
    text = json.dumps(ds.serialize(mnist().map(step)), allow_nan=False)
    assert repr(ds.deserialize(json.loads(text))._node.operations) == repr([step])


def test_a_column_may_be_named_like_a_word_of_the_format():
    data = mnist().padded_batch(2, pad_info={"python_object": None, "streamds_type": ([1], 0)})
    assert ds.deserialize(ds.serialize(data))._node.pad_info == data._node.pad_info


def test_functions_with_one_name_are_numbered_in_the_order_that_rows_meet_them():
    add, scale = (lambda x: x + 1), (lambda x: x * 10)
    saved = ds.serialize(numbers(shuffle=False).take(2).map(add).map([scale, add]))
    supplied = {"source": [1, 2], "<lambda>": add}
    with pytest.raises(RuntimeError, match=r"Map: operations: '<lambda>#2' .* functions="):
        ds.deserialize(saved, functions=supplied)
    assert values(ds.deserialize(saved, functions={**supplied, "<lambda>#2": scale})) == [21, 31]


def test_a_subclass_of_a_transform_is_not_saved_as_its_base():
    class Fill(transforms.Fill):
        pass

    with pytest.raises(RuntimeError, match="'Fill' is a Python object"):
        ds.deserialize(ds.serialize(mnist().map(Fill(1))))


def test_a_list_supplied_for_a_generator_keeps_its_order():
    saved = ds.serialize(PIPELINES["generator"]())
    assert values(ds.deserialize(saved, functions={"ragged": range(99)})) == [0, 1, 2, 3, 4]


def test_a_list_of_indices_is_saved_as_a_subset_sampler():
    assert ds.compare(mnist(sampler=[2, 0]), mnist(sampler=ds.SubsetSampler([2, 0])))


def test_mindspore_s_sharded_concat_is_sharded_only_once():
    shard = {"sampler_name": "DistributedSampler", "num_shards": 2, "shard_id": 1}
    shard["shuffle_mode"] = 0
    source = {"op_type": "MnistDataset", "dataset_dir": "mnist", "sampler": {**shard, "offset": 0}}
    loaded = ds.deserialize({"op_type": "Concat", "sampler": shard, "children": [source] * 2})
    assert values(loaded) == (values(mnist(shuffle=False)) * 2)[1::2]


def test_compare_tells_every_pipeline_from_the_others():
    graphs = [build() for build in PIPELINES.values()]
    assert not any(map(ds.compare, graphs, graphs[1:]))


@pytest.mark.parametrize(
    ("build", "one", "other"),
    [
        (lambda f: mnist().map(f), lambda x: x, lambda x: -x),
        (lambda f: mnist().map(f), functools.partial(max, 1), functools.partial(max, 2)),
        (lambda f: mnist().map(f), {1: 2}.get, {1: 3}.get),
        (lambda value: mnist().map(transforms.Fill(value)), 1, True),
        (ds.NumpySlicesDataset, [1.0, np.nan], [2.0, np.nan]),
        (ds.NumpySlicesDataset, np.int8([1]), np.int16([1])),
        (ds.NumpySlicesDataset, ["a"], ["b"]),
        (ds.PaddedDataset, [{"x": np.array([1, 2])}], [{"x": np.array([1, 3])}]),
        (lambda source: ds.GeneratorDataset(source, "x"), [1, 2], [1, 2.0]),
        (lambda sampler: mnist(sampler=sampler), range(3), range(4)),
    ],
)
def test_compare_sees_what_the_json_only_names(build, one, other):
    assert ds.compare(build(one), build(one)) is True
    assert ds.compare(build(one), build(other)) is False


def test_compare_goes_by_the_data_that_was_taken_from_a_list():
    listed = [1, 2]
    before = ds.NumpySlicesDataset(listed)
    listed[0] = 5
    assert not ds.compare(before, ds.NumpySlicesDataset(listed))


def test_show_prints_the_json(capsys):
    assert ds.show(mnist(), 4) is None
    assert capsys.readouterr().out == json.dumps(ds.serialize(mnist()), indent=4) + "\n"


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError("the disk is full")

    (tmp_path / "a.json").write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="full"):
        ds.serialize(mnist(), tmp_path / "a.json")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
