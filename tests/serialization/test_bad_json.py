import copy
import json
import random

import pytest

import streamds as ds
from streamds.core.errors import InputError
from streamds.serialization import documents
from tests.serialization.pipelines import PIPELINES, SUPPLIED, mnist

SOURCE = {"op_type": "MnistDataset", "dataset_dir": "mnist"}


def op(name, **keys):
    return {"streamds_format": 1, "op_type": name, "children": [SOURCE], **keys}


def source(**keys):
    return {"streamds_format": 1, **SOURCE, **keys}


def step(name, **parameters):
    return op("Map", operations=[{"tensor_op_name": name, "tensor_op_params": parameters}])


def theirs(described):
    return {key: value for key, value in described.items() if key != "streamds_format"}


@pytest.mark.parametrize(
    ("described", "message"),
    [
        ({}, 'a pipeline must be an object with a string "op_type"'),
        (source(streamds_format=2), "streamds_format 2.* upgrade streamds"),
        (source(streamds_format=True), "streamds_format must be an int"),
        (op("CocoDataset"), "no op 'CocoDataset'"),
        (op("Batch"), "Batch: the key 'batch_size' is missing"),
        (op("Batch", batch_size="2"), "Batch: batch_size must be an int"),
        (op("Batch", batch_size=2, drop=True), "Batch: the key 'drop' is unknown"),
        (op("Take", count=1, source=1), "Take: the key 'source' is unknown"),
        (op("Take", count=1, children=[]), "Take: children cannot have 0 ops"),
        (op("Take", count=1, children=SOURCE), "Take: children must be a list"),
        (op("Take", count=1, children=[3]), "Take: each of children must be an object"),
        (op("Zip", children=[{"op_type": "Take", "same_as": 1}]), "same_as must be the id of"),
        (op("Zip", children=[{**SOURCE, "id": 1}] * 2), "another op has the id 1"),
        (op("Split", positions=[0.5], seed=0), "Split: positions: indices must be ints"),
        (op("Map", operations=["os.system"]), "Map: operations must be callables"),
        (step("os.system"), "Map: operations: streamds has no transform 'os.system'"),
        (step("Resize", size=2, interpolation="BEST"), "Resize: interpolation: .*NEAREST"),
        (source(children=[SOURCE]), "MnistDataset: children must be empty"),
        (source(dataset_dir="gone"), "MnistDataset: dataset_dir must be a readable folder"),
        (source(sampler={"sampler_name": "Best"}), "sampler: streamds has no sampler 'Best'"),
        (source(sampler={"sampler_name": "RandomSampler"}, shuffle=False), "key 'shuffle'"),
        (theirs(op("MindDataDataset", children=[])), "MindSpore's JSON leaves out dataset_files"),
        (theirs(op("BucketBatchByLength")), "leaves out .*bucket_batch_sizes, pad_info"),
        (theirs(op("CSVDataset", children=[])), "leaves out column_defaults"),
        (theirs(op("Shuffle", buffer_size=2, reset_each_epoch=False)), "split it again"),
        (theirs(op("Skip", count=1, other=2)), "Skip: the key 'other' is unknown"),
        (theirs(step("Invert", device_target="Ascend")), "Invert: device_target must be 'CPU'"),
        (theirs(step("Resize", size=[2], interpolation=9)), "Resize: interpolation must be"),
    ],
)
def test_a_fault_is_named_with_its_op_and_key(described, message):
    with pytest.raises(RuntimeError, match=message):
        ds.deserialize(described)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_any_unicode_encoding_is_read(tmp_path, encoding):
    data = mnist().rename("label", "étiquette")
    text = json.dumps(ds.serialize(data), ensure_ascii=False, indent=1, sort_keys=True)
    (tmp_path / "a").write_text(text, encoding, newline="\r\n")
    assert ds.compare(ds.deserialize(json_filepath=tmp_path / "a"), data)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not valid JSON"),
        (b'{"op_type": "Ta', "not valid JSON: .* line 1"),
        (b'{"op_type": "\xe9"}', "not UTF-8"),
        (b"[]", "a pipeline must be an object"),
        (b'{"count": 1, "count": 2}', "'count' 2 times"),
        (b"[" * 10**5, "nested more than 320"),
        (b'{"a":' * 330 + b"1" + b"}" * 330, "nested more than 320"),
        (b" " * (2**20 + 1), "larger than the limit"),
    ],
    ids=range(8),
)
def test_a_bad_file_is_named(tmp_path, monkeypatch, content, message):
    monkeypatch.setattr(documents, "MAX_FILE_BYTES", 2**20)
    (tmp_path / "a.json").write_bytes(content)
    with pytest.raises(InputError, match=f"a.json.*{message}"):
        ds.deserialize(json_filepath=tmp_path / "a.json")


@pytest.mark.parametrize("wrap", [lambda x: [x], lambda x: {"a": x}])
def test_nesting_just_within_the_limit_is_a_clean_error(wrap):
    value = None
    for _ in range(documents.MAX_NESTING - 1):
        value = wrap(value)
    with pytest.raises(InputError, match="Take: count"):
        ds.deserialize(op("Take", count=value))


def test_a_dict_that_holds_itself_is_refused():
    described = op("Zip")
    described["children"] = [described, described]
    with pytest.raises(InputError, match="nested more than"):
        ds.deserialize(described)


def test_a_small_file_cannot_stand_for_a_huge_pipeline():
    described = SOURCE
    for number in range(1, 60):
        again = {"op_type": described["op_type"], "same_as": number}
        described = {"op_type": "Concat", "children": [{**described, "id": number}, again]}
    with pytest.raises(InputError, match="more than 100000 ops"):
        ds.deserialize({"streamds_format": 1, **described})


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ds.deserialize(), ValueError, "either input_dict or json_filepath"),
        (lambda: ds.deserialize({}, "a.json"), ValueError, "either input_dict or json_filepath"),
        (lambda: ds.deserialize("a.json"), TypeError, "use json_filepath"),
        (lambda: ds.deserialize(json_filepath="gone"), RuntimeError, "'gone'.* cannot be read"),
        (lambda: ds.deserialize({}, functions=[len]), TypeError, "functions"),
        (lambda: ds.serialize({}), TypeError, "dataset must be a Dataset"),
        (lambda: ds.serialize(mnist(), 3), TypeError, "json_filepath"),
        (lambda: ds.compare(mnist(), None), TypeError, "pipeline2"),
        (lambda: ds.show(mnist(), "2"), TypeError, "indentation"),
    ],
)
def test_a_bad_argument_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def test_any_mutation_loads_or_is_refused_cleanly_and_the_input_is_left_alone():
    choose, refused = random.Random(0).choice, 0
    odd = [None, True, -1, 10**400, 0.5, "", "x", [], [[]], [None], {}, {"a": 1}, SOURCE]
    for build in PIPELINES.values():
        saved = ds.serialize(build())
        for _ in range(25):
            described = copy.deepcopy(choose([saved, saved, theirs(saved)]))
            holder, key = choose(list(places(described)))
            holder[key] = choose(odd)
            if choose(range(5)) == 0:
                del holder[key]
            before = copy.deepcopy(described)
            try:
                ds.deserialize(described, functions=SUPPLIED)
            except InputError:
                refused += 1
            assert described == before
    assert refused > 1000
