"""Python objects from JSON Lines and Parquet: all values with ``as_is``, and some without."""

import datetime
import decimal
import itertools
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamds as ds
from streamds.core.cells import map_arrays
from streamds.sources.shared import file_stream
from tests.support import rows, rows_then_error

CHATS = [
    {"n": n, "title": None if n % 3 else f"t{n}", "boxes": [[n]] * (n % 3) + [[1, 2]]}
    for n in range(3000)
]


@pytest.fixture
def jsonl(tmp_path):
    def write(*files, **options):
        for number, records in enumerate(files):
            (tmp_path / f"{number}.jsonl").write_text("\n".join(map(json.dumps, records)))
        return ds.JsonLinesDataset(tmp_path / "*.jsonl", **{"shuffle": False, **options})

    return write


@pytest.fixture
def parquet(tmp_path):
    def write(*files, **options):
        for number, records in enumerate(files):
            pq.write_table(pa.Table.from_pylist(records), tmp_path / f"{number}.parquet")
        return ds.ParquetDataset(tmp_path / "*.parquet", **{"shuffle": False, **options})

    return write


@pytest.fixture(params=["jsonl", "parquet"])
def dataset(request):
    return request.getfixturevalue(request.param)


def plain(records):
    return [map_arrays(np.ndarray.tolist, record) for record in records]


def test_json_values_are_as_json_loads_gives_them(jsonl):
    column = [1, 1.0, True, "a\0", None, 2**70, [1, "a"], [1, 2], [], [{"a": 1}, {"b": None}], {}]
    records = [{"x": value} for value in column]
    assert repr(rows(jsonl(records, as_is=True))) == repr(records)


def test_parquet_values_are_as_pyarrow_gives_them(parquet):
    record = {"d": datetime.date(2020, 1, 2), "c": decimal.Decimal("1.10"), "b": b"a\0", "f": 0.5}
    records = [{**record, "l": [{"k": [1]}, {"k": None}]}, dict.fromkeys([*record, "l"])]
    assert repr(rows(parquet(records, as_is=True))) == repr(records)


def test_a_parquet_value_that_python_lacks_comes_after_the_good_rows(tmp_path):
    pq.write_table(pa.table({"x": pa.array([0, 2**30], pa.date32())}), tmp_path / "a")
    delivered, error = rows_then_error(ds.ParquetDataset(tmp_path / "a", as_is=True))
    assert len(delivered) == error.row == 1
    assert "column 'x'" in str(error) and "without as_is" in str(error)


def test_files_may_differ_in_types_only_as_is(parquet):
    files = [{"x": 1}], [{"x": "a"}]
    assert "as_is=True" in str(rows_then_error(parquet(*files))[1])
    assert rows(parquet(*files, as_is=True)) == [{"x": 1}, {"x": "a"}]


def test_a_key_that_a_line_lacks_is_none_even_on_the_first_line(jsonl):
    found = rows(jsonl([{}, {"b": 1}, {"a": 2}], as_is=True))
    assert repr(found) == repr([{"b": b, "a": a} for b, a in [(None, None), (1, None), (None, 2)]])


def test_arguments_that_do_not_suit_are_refused(dataset):
    with pytest.raises(ValueError, match="fill_nulls cannot be combined with as_is"):
        dataset([{"x": 1}], as_is=True, fill_nulls={"x": 0})
    with pytest.raises(TypeError, match="as_is"):
        dataset([{"x": 1}], as_is="yes")


def test_as_is_is_saved_only_if_set_and_a_state_knows_it(dataset):
    data, typed = dataset(CHATS[:4], as_is=True), dataset(CHATS[:4])
    assert "as_is" not in ds.serialize(typed)
    assert rows(ds.deserialize(json.loads(json.dumps(ds.serialize(data))))) == CHATS[:4]
    with iter(data) as iterator:
        state = iterator.state_dict()
    with iter(typed) as iterator, pytest.raises(ValueError, match="as_is"):
        iterator.load_state_dict(state)


@pytest.mark.parametrize("equal", [False, True])
def test_shuffled_shards_hold_each_row_once(dataset, equal):
    options = {"as_is": True, "shuffle": True, "num_shards": 2, "shard_equal_rows": equal}
    shards = [rows(dataset(CHATS[:30], CHATS[30:50], shard_id=n, **options)) for n in range(2)]
    assert sorted(shards[0] + shards[1], key=lambda row: row["n"]) == CHATS[:50]


@pytest.mark.parametrize("as_is", [False, True])
def test_a_window_that_objects_fill_by_their_bytes_resumes(dataset, monkeypatch, as_is):
    monkeypatch.setattr(file_stream, "WINDOW_BYTES", 2**19)
    data = dataset(CHATS[:1700], CHATS[1700:], as_is=as_is, shuffle=True)
    with data.create_dict_iterator(1, output_numpy=True) as iterator:
        head = plain(itertools.islice(iterator, 1500))
        state = json.loads(json.dumps(iterator.state_dict()))
        rest = plain(iterator)
    assert sorted(head + rest, key=lambda row: row["n"]) == CHATS
    with data.create_dict_iterator(1, output_numpy=True) as iterator:
        iterator.load_state_dict(state)
        assert plain(iterator) == rest


def test_objects_count_for_the_memory_that_they_hold(dataset):
    node = dataset([{"x": [{"text": "a" * 100_000}]}], as_is=True)._node
    for group in node.read_groups(node.data_files()[0]):
        (block,) = group.blocks(None)
    assert 100_000 < block["x"][0].nbytes < 110_000


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        ([[1], [2, 3]], [[1], [2, 3]]),
        ({"polygons": [[1], [2, 3]], "n": 1}, {"polygons": [[1], [2, 3]], "n": 1}),
        ([{"p": [1], "n": 1}, {"p": [], "n": 2}], {"p": [[1], []], "n": [1, 2]}),
        ([[{"s": "a"}], [{"s": None}]], {"s": [["a"], [None]]}),
    ],
)
def test_what_no_array_holds_stays_a_list(dataset, stored, expected):
    assert plain(rows(dataset([{"x": stored}]))) == [{"x": expected}]


def test_objects_with_different_keys_stay_a_list(jsonl):
    records = [{"x": [{"a": 1}, {"b": "c"}]}]
    assert rows(jsonl(records)) == records


def test_a_batch_with_a_null_is_a_list(dataset):
    records = [{"n": 1, "s": "a"}, {"n": None, "s": None}]
    assert rows(dataset(records).batch(2)) == [{"n": [1, None], "s": ["a", None]}]
