import json

import numpy as np
import pytest

import streamds as ds
from streamds.core.errors import InputError
from streamds.formats import schema as schema_module
from streamds.formats.schema import layout_of, parse_layout

DESCRIBED = {
    "datasetType": "TF",
    "numRows": 3,
    "columns": {
        "größe": {"type": "int8", "rank": 1, "t_impl": "flex"},
        "box": {"type": "float32", "rank": 2, "shape": [-1, 4]},
        "id": {"type": "string", "rank": 0},
    },
}


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "schema.json"
    path.write_text(json.dumps(DESCRIBED))
    return path


def columns(schema):
    return json.loads(schema.to_json())["columns"]


def test_added_columns_keep_their_order():
    schema = ds.Schema()
    schema.add_column("b", "string")
    schema.add_column("a", ds.dtype.uint16, [2, -1])
    schema.add_column(name="c", de_type=np.bool_, shape=[])
    assert columns(schema) == [
        {"name": "b", "type": "string", "rank": 1},
        {"name": "a", "type": "uint16", "rank": 2, "shape": [2, -1]},
        {"name": "c", "type": "bool", "rank": 0, "shape": []},
    ]
    assert list(layout_of(schema).types.items()) == [("b", str), ("a", np.uint16), ("c", bool)]


def test_columns_by_name_are_sorted_and_a_list_is_not():
    schema = ds.Schema()
    schema.parse_columns({"b": {"type": "int8"}, "a": {"type": "int8"}})
    assert list(layout_of(schema).types) == ["a", "b"]
    schema.parse_columns([{"name": "d", "type": "int8"}, {"name": "c", "type": "int8"}])
    assert list(layout_of(schema).types) == ["d", "c"]


def test_a_file_and_its_parsed_json_give_the_same_schema(path):
    schema = ds.Schema()
    schema.add_column("earlier", "int8")
    schema.from_json(DESCRIBED)
    assert schema.to_json() == ds.Schema(path).to_json()
    assert json.loads(schema.to_json()) | {"columns": None} == DESCRIBED | {"columns": None}


def test_a_column_without_a_shape_goes_by_its_rank_only_in_a_path(path):
    shapes = [(field.shape, field.lone_scalar) for field in layout_of(path).fields]
    assert shapes == [((-1, 4), False), (None, False), (None, True)]
    assert [field.shape for field in layout_of(ds.Schema(path)).fields] == [(-1, 4), (), ()]


def test_a_layout_survives_json(path):
    layout = layout_of(path)
    assert layout_of(parse_layout(json.loads(layout.to_json()))) == layout


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_any_unicode_encoding_reads_the_same(path, encoding):
    expected = layout_of(path)
    text = json.dumps(DESCRIBED, ensure_ascii=False, indent=2).replace("\n", "\r\n")
    path.write_bytes(text.encode(encoding))
    assert layout_of(path) == expected


def one_column(**column):
    return json.dumps({"columns": {"x": {"type": "int8", "rank": 1} | column}})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "not valid JSON"),
        ('{"columns": {},}', "not valid JSON.*line 1"),
        pytest.param("[" * 100_000, "not valid JSON", id="deep"),
        ('{"é": 1}', "not Unicode text"),
        ("[]", "must be an object"),
        ('{"numRows": 1}', 'no "columns"'),
        ('{"columns": 3}', "columns must be"),
        ('{"columns": [3]}', "a column must be"),
        ('{"columns": [{"type": "int8"}]}', "name must be"),
        ('{"columns": [3], "numrows": 1}', "unknown key 'numrows'"),
        ('{"columns": [3], "numRows": -1}', "numRows must be"),
        ('{"columns": [3], "numRows": "1"}', "numRows must be"),
        ('{"columns": [3], "datasetType": 1}', "datasetType must be"),
        ('{"columns": {"x": 1, "x": 2}}', "'x' 2 times"),
        ('{"streamds_format": 2, "novelty": 1}', "upgrade streamds"),
        ('{"streamds_format": "1"}', "streamds_format must be 1"),
        (one_column(type="float"), "type of column 'x' must be one of .*float32"),
        (one_column(type=[]), "type of column 'x'"),
        (one_column(rank=None), "rank of column 'x'"),
        (one_column(shpae=[1]), "unknown key 'shpae'"),
        (one_column(shape=2), "column 'x': shape must be"),
        (one_column(shape=[-2]), "column 'x': shape must be"),
        (one_column(shape=[1] * 32), "at most 31 axes"),
        (one_column(encoding="raw"), "encoding of column 'x'"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(path, content, message):
    path.write_bytes(content.encode("latin-1"))
    with pytest.raises(InputError, match=rf"schema\.json.*{message}"):
        layout_of(path)


def test_a_file_over_the_limit_is_refused(path, monkeypatch):
    monkeypatch.setattr(schema_module, "MAX_FILE_BYTES", 10)
    with pytest.raises(InputError, match="limit of 10 bytes"):
        ds.Schema(path)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (("", "int8"), TypeError, "name"),
        (("x", "int7"), TypeError, "de_type"),
        (("x", np.complex64), TypeError, "de_type"),
        (("x", "int8", 3), TypeError, "shape"),
        (("x", "int8", [1.0]), TypeError, "shape"),
        (("x", "int8", [-2]), ValueError, "shape"),
        (("taken", "int8"), ValueError, "more than once"),
    ],
)
def test_a_bad_column_is_refused_and_changes_nothing(arguments, error, message):
    schema = ds.Schema()
    schema.add_column("taken", "int8")
    with pytest.raises(error, match=message):
        schema.add_column(*arguments)
    assert len(columns(schema)) == 1


def test_what_is_not_a_schema_is_refused(tmp_path):
    with pytest.raises(ValueError, match="readable file"):
        ds.Schema(tmp_path)
    with pytest.raises(TypeError, match="schema must be a Schema or the path"):
        layout_of(DESCRIBED)
    with pytest.raises(InputError, match="no columns"):
        layout_of(ds.Schema())
