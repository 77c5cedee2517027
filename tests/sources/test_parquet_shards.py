"""Several Parquet files as one table: partitions in their paths, and schemas that differ."""

import json
import shutil
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamds as ds
from streamds.core.cells import map_arrays
from streamds.sources import parquet
from tests.support import rows, rows_then_error


@pytest.fixture
def write(tmp_path):
    def write(files):
        for name, table in files.items():
            (tmp_path / "t" / name).mkdir(parents=True)
            pq.write_table(pa.table(table), tmp_path / "t" / name / "a.parquet")
        return tmp_path / "t"

    return write


@pytest.fixture
def shards(write):
    def shards(*tables, **options):
        folder = write({f"{number:03}": table for number, table in enumerate(tables)})
        return ds.ParquetDataset(folder, **{"shuffle": False, **options})

    return shards


def read(files, **options):
    return plain(ds.ParquetDataset(files, shuffle=False, **options))


def plain(data):
    return [map_arrays(np.ndarray.tolist, row) for row in rows(data)]


X = {"x": [1]}


@pytest.mark.parametrize("as_is", [False, True])
@pytest.mark.parametrize(
    "folders",
    [
        ["k=-1", "k=007", "k=__HIVE_DEFAULT_PARTITION__"],
        ["k=1", "k=3000000000"],
        ["k=", "k=0.5", "k=a%2Fb%20%C3%A9+", "k=a=b"],
        ["a%20b=1/c=x", "a%20b=2/other/c=y", "a%20b=3"],
    ],
)
def test_a_folder_gives_the_partitions_that_pyarrow_does(write, folders, as_is):
    folder = write(dict.fromkeys(folders, X))
    (folder / "_SUCCESS").touch()
    assert repr(read(folder, as_is=as_is)) == repr(pq.read_table(folder).to_pylist())


def test_a_partition_is_int32_and_can_be_filled(write):
    folder = write({"k=1": X, "k=__HIVE_DEFAULT_PARTITION__": X})
    found = rows(ds.ParquetDataset(folder, ["k"], shuffle=False, fill_nulls={"k": -1}).batch(2))
    assert (found[0]["k"].dtype, found[0]["k"].tolist()) == (np.int32, [1, -1])


def test_a_pattern_gives_partitions_only_if_they_are_named(write):
    pattern = write({"k=0": X, "k=1": X}) / "*" / "*.parquet"
    with pytest.warns(UserWarning, match=r"partition_columns=\['k'\]"):
        assert read(pattern) == [{"x": 1}] * 2
    assert read(pattern, partition_columns=[]) == read(pattern, columns_list=["x"])
    both = [{"x": 1, "k": 0}, {"x": 1, "k": 1}]
    assert read(pattern, partition_columns=["k"]) == read(pattern, columns_list=["k", "x"]) == both
    with pytest.raises(ValueError, match=r"partition_columns must be among.*\['k'\]"):
        read(pattern, partition_columns=["j"])


def test_folders_above_those_named_count_only_if_they_differ(write):
    folder = write({"run=1/k=0/more": X, "run=1/k=1/more": X})
    assert read(folder / "run=1/k=0") == [{"x": 1}]
    assert read(folder / "run=1/k=*") == [{"x": 1, "k": 0}, {"x": 1, "k": 1}]


def test_a_file_keeps_its_own_values_for_a_partition(write):
    folder = write({"k=1": {"k": [1.5], **X}, "k=2": X, "k=z": X})
    delivered, error = rows_then_error(ds.ParquetDataset(folder, shuffle=False))
    assert [(row["k"].dtype, row["k"]) for row in delivered] == [("f8", 1.5), ("f8", 2)]
    assert "folder says 'z'" in str(error)
    assert read(folder / "k=1" / "a.parquet") == [{"k": 1.5, "x": 1}]


def test_a_saved_pipeline_has_the_same_partitions(write):
    data = ds.ParquetDataset(write({"k=0": X, "k=1": X}), shuffle=False)
    again = ds.deserialize(json.loads(json.dumps(ds.serialize(data))))
    with iter(data) as iterator, iter(again) as other:
        other.load_state_dict(iterator.state_dict())
    assert plain(again) == plain(data) == [{"x": 1, "k": 0}, {"x": 1, "k": 1}]


def test_a_state_and_a_cache_tell_partitions_apart(write, tmp_path):
    folder = write({"k=0": X})
    shutil.copytree(folder / "k=0", folder / "k=1")
    one, other = (ds.ParquetDataset(folder / f"k={k}", ["x", "k"]) for k in (0, 1))
    with (
        iter(one) as iterator,
        iter(other) as second,
        pytest.raises(ValueError, match="partitions"),
    ):
        second.load_state_dict(iterator.state_dict())
    assert [plain(each.cache(folder=tmp_path / "c"))[0]["k"] for each in (one, other)] == [0, 1]


def test_partitions_are_read_from_urls(write, web):
    write({"k=a%2Fb": X})
    assert read(f"{web.url}/t/k=a%252Fb/a.parquet", columns_list=["k"]) == [{"k": "a/b"}]


DIFFERING = {
    "wider": [pa.array([1], pa.int32()), [2**40]],
    "floats": [[1], [0.5]],
    "halves": [pa.array(np.ones(1, "f2")), [0.1]],
    "field": [[{"a": 1}, None], [{"b": "s", "a": 2}]],
    "order": [[{"a": 1, "b": 2}], [{"b": 3, "a": 4}]],
    "empty": [[[], None], [[1, 2]]],
    "nulls": [[None], ["a"], [None]],
    "deep": [[{"l": [{"a": []}]}], [{"l": [{"a": [1], "b": True}], "s": "a"}]],
    "texts": [["a"], pa.array(["b"], pa.large_string()), pa.array(["c"]).dictionary_encode()],
}


@pytest.mark.parametrize("as_is", [False, True])
@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("name", DIFFERING)
def test_shards_read_as_one_file_of_their_values_does(shards, tmp_path, name, step, as_is):
    columns = [pa.array(column) for column in DIFFERING[name][::step]]
    stored = [value for column in columns for value in column.to_pylist()]
    stored = [float(each) for each in stored] if name == "halves" else stored
    pq.write_table(pa.table({"x": stored}), tmp_path / "one")
    found = rows(shards(*({"x": column} for column in columns), as_is=as_is))
    expected = rows(ds.ParquetDataset(tmp_path / "one", shuffle=False, as_is=as_is))
    np.testing.assert_equal(found, expected)
    if not as_is and not isinstance(stored[0], dict):
        assert repr(found) == repr(expected)


def test_columns_may_be_missing_extra_or_in_another_order(shards):
    data = shards({"a": [1], "b": ["s"]}, {}, {"c": [[3]], "a": [2]}, fill_nulls={"b": "?"})
    assert repr(plain(data)) == repr([{"a": 1, "b": "s", "c": None}, {"a": 2, "b": "?", "c": [3]}])


def test_every_rank_has_the_same_schema(write):
    folder = write({"0": {"x": pa.array([1], pa.int8())}, "1": {"y": [0.5], "x": [2]}})
    for rank in 0, 1:
        data = ds.ParquetDataset(folder, num_shards=2, shard_id=rank)
        assert [(k, cell.dtype) for k, cell in rows(data)[0].items()] == [("x", "i8"), ("y", "f8")]


@pytest.mark.parametrize(
    ("lost", "other"),
    [
        ([1, 2**53 + 1], [0.5]),
        (pa.array([1, 2**63], pa.uint64()), [-1]),
        ([Decimal(1), Decimal("0.12345678901234567891")], [0.5]),
    ],
)
def test_a_value_that_the_unified_type_would_change_is_a_bad_record(shards, tmp_path, lost, other):
    delivered, error = rows_then_error(shards({"x": lost}, {"x": other}))
    assert len(delivered) == error.row == 1 and "as_is=True" in str(error)
    assert read(tmp_path / "t", as_is=True)[1]["x"] == pa.array(lost)[1].as_py()


def test_types_that_nothing_unifies_fail_at_their_file(shards):
    delivered, error = rows_then_error(shards(X, {"x": ["a"]}))
    assert len(delivered) == 1 and "001" in error.file
    assert "'x' is string here, but int64 in other files" in str(error)


def test_a_damaged_shard_fails_only_in_its_turn(shards, tmp_path):
    data = shards(X, X)
    (tmp_path / "t/001/a.parquet").write_bytes(b"PAR1")
    delivered, error = rows_then_error(data)
    assert len(delivered) == 1 and "cut short" in str(error)


def test_a_file_outside_the_sample_loses_nothing(shards, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "SAMPLE_LOCAL_FILES", 2)
    delivered, error = rows_then_error(shards(X, {"x": [0.5]}, {"y": ["a"]}, X))
    assert [row["x"] for row in delivered] == [1, 0.5] and "pass columns_list" in str(error)
    assert [row["y"] for row in read(tmp_path / "t", columns_list=["y"])] == [None, None, "a", None]


def test_only_a_sample_of_remote_files_is_opened_for_the_schema(write, web, monkeypatch):
    monkeypatch.setattr(parquet, "SAMPLE_REMOTE_FILES", 3)
    write({str(number): {f"c{number}": [1]} for number in range(9)})
    data = ds.ParquetDataset(f"{web.url}/t/{{0..8}}/a.parquet")
    assert data.get_col_names() == ["c0", "c4", "c8"]
