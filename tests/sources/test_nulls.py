"""``fill_nulls``, which Parquet and JSON Lines take alike."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamds as ds
from streamds.core.cells import map_arrays
from streamds.formats.arrow_cells import to_column
from streamds.formats.json_cells import JsonType, set_fills
from streamds.sources import json_lines
from tests.support import rows, rows_then_error, values


@pytest.fixture
def parquet(tmp_path):
    def write(*columns, **options):
        for number, column in enumerate(columns):
            pq.write_table(pa.table({"x": column}), tmp_path / f"{number}.parquet")
        return ds.ParquetDataset(tmp_path / "*.parquet", shuffle=False, **options)

    return write


@pytest.fixture
def jsonl(tmp_path):
    def write(*columns, **options):
        for number, column in enumerate(columns):
            lines = (json.dumps({"x": value}) for value in column)
            (tmp_path / f"{number}.jsonl").write_text("\n".join(lines))
        return ds.JsonLinesDataset(tmp_path / "*.jsonl", shuffle=False, **options)

    return write


@pytest.fixture(params=["parquet", "jsonl"])
def dataset(request):
    return request.getfixturevalue(request.param)


def read(data):
    return [map_arrays(np.ndarray.tolist, row["x"]) for row in rows(data)]


@pytest.mark.parametrize(
    ("stored", "fills", "expected"),
    [
        ([None, "a", ""], {"x": "none"}, ["none", "a", ""]),
        ([2**60 + 1, None], {"x": np.int8(-1)}, [2**60 + 1, -1]),
        ([True, None], {"x": False}, [True, False]),
        ([0.5, None], {"x": 0}, [0.5, 0.0]),
        ([None, None], {"x": "?"}, ["?", "?"]),
        ([["a", None], None], {"x": "?"}, [["a", "?"], []]),
        ([[1], None], {"x": []}, [[1], []]),
        ([{"s": None, "t": None}], {"x.s": "?"}, [{"s": "?", "t": None}]),
        ([[{"s": "a"}, {"s": None}], None], {"x": [], "x.s": ""}, [{"s": ["a", ""]}, {"s": []}]),
    ],
)
def test_a_null_becomes_its_fill(dataset, stored, fills, expected):
    assert repr(read(dataset(stored, fill_nulls=fills))) == repr(expected)


@pytest.mark.parametrize(
    "stored",
    [
        ["a", None],
        [1, None],
        [True, None],
        [None],
        [["a"], None],
        [["a", None]],
        [[[], None]],
        [{"s": "a"}, None],
    ],
    ids=str,
)
def test_a_null_that_is_not_filled_is_none(dataset, stored):
    assert read(dataset(stored)) == stored


@pytest.mark.parametrize(
    ("stored", "fills", "expected"),
    [
        ([["a"], None, [None]], {"x": []}, [["a"], [], [None]]),
        ([{"s": None}, {"s": "a"}, None], {"x.s": ""}, [{"s": ""}, {"s": "a"}, None]),
        ([[[1, None], [2], None]], {"x": -1}, [[[1, -1], [2], []]]),
        ([[{"s": "a"}, {"s": None}, None]], {"x.s": ""}, [[{"s": "a"}, {"s": ""}, None]]),
        ([[{"s": "a"}, {"s": None}]], {"x": []}, [{"s": ["a", None]}]),
    ],
)
def test_fills_apply_to_what_stays_an_object(dataset, stored, fills, expected):
    assert read(dataset(stored, fill_nulls=fills)) == expected


@pytest.mark.parametrize(
    ("value", "fill"),
    [
        ("a", 0),
        ("a", b""),
        ("a", []),
        (1, ""),
        (1, 0.5),
        (1, True),
        (1, 2**63),
        (True, 0),
        (0.5, 2**53 + 1),
        ([1], ""),
        ({"s": "a"}, ""),
    ],
)
def test_a_fill_of_the_wrong_type_is_refused_before_any_null(dataset, value, fill):
    delivered, error = rows_then_error(dataset([value], fill_nulls={"x": fill}))
    assert not delivered and f"fill_nulls has {fill!r} for 'x', which holds" in str(error)


def test_a_fill_for_no_column_is_refused(dataset):
    _, error = rows_then_error(dataset([{"s": "a"}], fill_nulls={"s": ""}))
    assert "fill_nulls names 's'" in str(error) and "['x', 'x.s']" in str(error)


@pytest.mark.parametrize("fills", ["", {0: ""}, {"x": None}, {"x": [1]}, {"x": 2**64}])
def test_wrong_fills_fail_at_construction(dataset, fills):
    with pytest.raises((TypeError, ValueError), match=r"fill_nulls.* must be"):
        dataset(["a"], fill_nulls=fills)


@pytest.mark.parametrize("files", [([None], ["a"]), (["a"], [None])])
def test_a_file_may_hold_only_nulls(dataset, files, monkeypatch):
    monkeypatch.setattr(json_lines, "SAMPLE_RECORDS", 1)
    assert read(dataset(*files, as_is=True)) == [value for (value,) in files]
    assert values(dataset(*files, fill_nulls={"x": ""})) == [value or "" for (value,) in files]


def test_fills_are_saved_and_a_state_knows_them(dataset):
    data = dataset(["a", None], fill_nulls={"x": "?"})
    assert values(ds.deserialize(json.loads(json.dumps(ds.serialize(data))))) == ["a", "?"]
    with iter(data) as iterator:
        state = iterator.state_dict()
    other = ds.deserialize(ds.serialize(data) | {"fill_nulls": {"x": ""}})
    with iter(other) as iterator, pytest.raises(ValueError, match="fill_nulls"):
        iterator.load_state_dict(state)
    assert "fill_nulls" not in ds.serialize(dataset(["a"], fill_nulls={}))


@pytest.mark.parametrize(
    ("column", "fill", "dtype", "expected"),
    [
        (pa.array(["a", None]).dictionary_encode(), "bc", "U2", "bc"),
        (pa.array([b"a", None], pa.binary(1)), b"", np.uint8, []),
        (pa.array([1, None], pa.uint8()), 255, np.uint8, 255),
        (pa.array(np.ones(2, "f2"), mask=np.array([False, True])), 0.5, np.float16, 0.5),
        (pa.array([1, None], pa.date32()), -1, np.int64, -1),
        (pa.array([1, None], pa.decimal128(5, 2)), "", "U1", ""),
        (pa.array([[1], None], pa.large_list(pa.int8())), [], np.int8, []),
    ],
)
def test_a_parquet_column_keeps_its_type(parquet, column, fill, dtype, expected):
    cell = rows(parquet(column, fill_nulls={"x": fill}))[1]["x"]
    assert (cell.dtype, cell.tolist()) == (dtype, expected)


@pytest.mark.parametrize(("kind", "fill"), [(pa.uint8(), -1), (pa.float32(), 1e300)])
def test_a_fill_must_be_in_a_parquet_columns_range(parquet, kind, fill):
    _, error = rows_then_error(parquet(pa.array([1], kind), fill_nulls={"x": fill}))
    assert f"which holds {kind}" in str(error)


@settings(max_examples=40)
@given(st.lists(st.none() | st.lists(st.none() | st.text("ab"), max_size=3), min_size=1))
def test_only_nulls_change(column):
    expected = [["?" if item is None else item for item in row or []] for row in column]
    array, kind = pa.array([["a"], *column], pa.list_(pa.string()))[1:], JsonType("x")
    kind.learn([["a"]])
    set_fills([kind], {"x": "?"})
    for cells in to_column("x", array, {"x": "?"}), kind.column(column):
        assert [cell.tolist() for cell in cells] == expected


def test_a_fill_leaves_other_parquet_columns_alone(tmp_path):
    table = {
        "text": pa.array([None], pa.string()),
        "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((1, 2, 2))),
        "map": pa.array([[("k", None)]], pa.map_(pa.string(), pa.string())),
        "coded": pa.array(["a"]).dictionary_encode(),
        "time": pa.array([1], pa.timestamp("us")),
    }
    pq.write_table(pa.table(table), tmp_path / "a")
    (row,) = rows(ds.ParquetDataset(tmp_path / "a", fill_nulls={"text": "?", "map.value": "!"}))
    assert map_arrays(np.ndarray.tolist, row) == {
        "text": "?",
        "tensor": [[1, 1], [1, 1]],
        "map": {"key": ["k"], "value": ["!"]},
        "coded": "a",
        "time": 1,
    }
