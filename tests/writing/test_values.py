"""What is written reads back the same, or is an error that names its row and column."""

import datetime
import io
import json
import math
import random
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import streamds as ds
from streamds.formats import tar, text
from streamds.writing import parquet, writer
from tests.writing.jobs import arrow_table, dataset_of, json_rows, read_back, tar_files

ARRAYS = [
    {
        "half": np.float16(n + 0.5),
        "vector": np.float32([0.1, n]),
        "image": np.full((n + 1, 2, 3), n, np.uint8),
        "wide": np.uint64([2**64 - 1 - n]),
        "exact": np.float64([0.1] * (n + 1)),
        "flags": np.array([[True], [n > 0]]),
        "words": np.array(["é\u2028\n", "b" * n]),
    }
    for n in range(3)
]
OBJECTS = [
    {"text": None, "ragged": [], "turns": [], "meta": None},
    {"text": "a\0", "ragged": [[1], [], [2, None]], "turns": [], "meta": {"a": None, "b": []}},
    {"text": "", "ragged": None, "turns": [{"by": "é"}, None], "meta": {"a": 1.5, "b": ["x"]}},
]


def plain(value):
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(plain, value))
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def column(values, name="x"):
    return dataset_of([{name: value, "json": 0} for value in values])


@pytest.fixture
def tiny_row_groups(monkeypatch):
    monkeypatch.setattr(parquet, "ROW_GROUP_ROWS", 1)
    monkeypatch.setattr(writer, "BATCH_ROWS", 1)


@pytest.mark.parametrize("format", ["parquet", "tfrecord"])
@pytest.mark.parametrize("rows_per_file", [1, 3])
def test_arrays_keep_their_types_and_shapes(tmp_path, format, rows_per_file):
    dataset_of(ARRAYS).write(tmp_path, format=format, rows_per_file=rows_per_file)
    again = read_back(tmp_path, format)
    assert plain(again) == plain(ARRAYS)
    assert [(name, cell.dtype) for name, cell in again[0].items()] == [
        (name, cell.dtype) for name, cell in ARRAYS[0].items()
    ]


@pytest.mark.parametrize("format", ["parquet", "jsonl", "jsonl.gz", "jsonl.zst"])
@pytest.mark.parametrize("rows", [ARRAYS, OBJECTS], ids=["arrays", "objects"])
@pytest.mark.parametrize("rows_per_file", [1, 3])
def test_values_read_back_the_same(tmp_path, format, rows, rows_per_file):
    files = dataset_of(rows).write(tmp_path, format=format, rows_per_file=rows_per_file)
    assert read_back(tmp_path, format, as_is=True) == plain(rows)
    if format == "parquet":
        assert plain(arrow_table(tmp_path).to_pylist()) == plain(rows)
    elif format != "jsonl.zst":
        assert json_rows(files) == plain(rows)


def test_json_holds_nan_and_big_integers_as_python_does(tmp_path):
    (path,) = column([math.nan, -math.inf, 10**30]).write(tmp_path, format="jsonl")
    first, *others = (row["x"] for row in read_back(tmp_path, "jsonl", as_is=True))
    assert math.isnan(first)
    assert others == [row["x"] for row in json_rows([path])[1:]] == [-math.inf, 10**30]


@pytest.mark.usefixtures("tiny_row_groups")
@pytest.mark.parametrize("rows_per_file", [1, 9])
@pytest.mark.parametrize(
    "values",
    [
        [None, None, "a"],
        [[], None, [[]], [[b"\0"]]],
        [np.array([]), np.float32([0.1]), []],
        [1, 2, 0.5, 3],
        [np.int8(1), np.uint8(200), np.float32(0.1), 0.1],
        [np.float32([1.5]), [None, 2]],
        [2**64 - 1, 1, None],
        [np.uint64(1), -1],
        [None, datetime.datetime(2020, 1, 2, 3, 4, 5, 6)],
        [datetime.datetime(2020, 1, 2, tzinfo=datetime.UTC)],
        [np.datetime64("2020-01-02"), datetime.date(2021, 1, 1)],
        [np.timedelta64(3, "s"), None],
    ],
    ids=str,
)
def test_a_parquet_type_widens_within_a_shard_and_across_shards(tmp_path, values, rows_per_file):
    column(values).write(tmp_path, format="parquet", rows_per_file=rows_per_file)
    assert arrow_table(tmp_path)["x"].to_pylist() == plain(values)
    assert [row["x"] for row in read_back(tmp_path, "parquet", as_is=True)] == plain(values)
    assert len(read_back(tmp_path, "parquet")) == len(values)


def random_value(chance, kind):
    """`kind` is a nest of lists and dicts around functions that make leaves."""
    if chance.random() < 0.3:
        return None
    if isinstance(kind, list):
        return [random_value(chance, kind[0]) for _ in range(chance.randrange(3))]
    if isinstance(kind, dict):
        return {key: random_value(chance, each) for key, each in kind.items()}
    return kind()


@pytest.mark.parametrize("seed", range(15))
def test_random_nested_rows_read_back_from_parquet(tmp_path, monkeypatch, seed):
    chance = random.Random(seed)
    leaves = [
        lambda: chance.choice([-3, 2**40, 0.25, np.float32(0.1), np.uint8(200)]),
        lambda: chance.choice([-(2**63), 2**63 - 1, np.int16(-5), np.uint64(7)]),
        lambda: chance.choice(["", "é", np.str_("b")]),
        lambda: chance.randbytes(2),
        lambda: chance.random() < 0.5,
        lambda: np.ones(chance.choices(range(3), k=2), chance.choice(["i1", "i8", "f4", ">f8"])),
    ]

    def random_kind(depth):
        if not depth or chance.random() < 0.3:
            return chance.choice(leaves)
        return chance.choice([[random_kind(depth - 1)], {k: random_kind(depth - 1) for k in "ab"}])

    kinds = {name: random_kind(3) for name in "xyz"}
    rows = [{name: random_value(chance, kinds[name]) for name in kinds} for _ in range(12)]
    monkeypatch.setattr(parquet, "ROW_GROUP_ROWS", chance.choice([1, 4, 100]))
    dataset_of(rows).write(tmp_path, format="parquet", rows_per_file=chance.choice([2, 5, 20]))
    assert arrow_table(tmp_path).to_pylist() == plain(rows)
    assert read_back(tmp_path, "parquet", as_is=True) == plain(rows)
    assert len(read_back(tmp_path, "parquet")) == len(rows)


def test_a_key_that_a_dict_lacks_is_none_in_parquet(tmp_path):
    column([{}, {"a": 1}, {"b": "c"}]).write(tmp_path, format="parquet", rows_per_file=2)
    assert [row["x"] for row in read_back(tmp_path, "parquet", as_is=True)] == [
        {"a": None, "b": None},
        {"a": 1, "b": None},
        {"a": None, "b": "c"},
    ]


def test_a_resumed_write_knows_the_types_of_the_finished_shards(tmp_path):
    values = ["a", 1]
    data = ds.GeneratorDataset(lambda: ({"x": x} for x in values))
    for _ in range(2):
        with pytest.raises(ValueError, match="row 1: column 'x' has a value of type int64"):
            data.write(tmp_path, format="parquet", rows_per_file=1)
    values[1] = None
    data.write(tmp_path, format="parquet", rows_per_file=1)
    assert pq.read_schema(tmp_path / "part-00001.parquet").field("x").type == "large_string"


@pytest.mark.parametrize("format", ["parquet", "tfrecord"])
def test_ranks_share_one_schema(tmp_path, format):
    def write(rank):
        rows = [{"x": x} for x in ([], np.int16([1]), np.int16([2, 3]), "a")]
        data = ds.GeneratorDataset(rows, shuffle=False, as_is=True, num_shards=4, shard_id=rank)
        data.write(tmp_path, format=format)

    for rank in (1, 2, 0):
        write(rank)
    with pytest.raises(ValueError, match=r"do not go with the others.*column 'x'"):
        write(3)
    again = [row["x"] for row in read_back(tmp_path, format)]
    assert plain(again) == [[], [1], [2, 3]]
    assert again[0].dtype == np.int16


@pytest.mark.parametrize(
    "other", [np.float32([[1, 2]]), np.float64([1]), np.uint8([1]), ["a"], [b"a\0"]], ids=str
)
def test_an_empty_list_in_tfrecord_takes_the_type_of_later_shards(tmp_path, other):
    column([[], other, []]).write(tmp_path, format="tfrecord", rows_per_file=1)
    assert [plain(row["x"]) for row in read_back(tmp_path, "tfrecord")] == [[], plain(other), []]


def test_a_tar_holds_each_value_as_its_columns_ending_says(tmp_path):
    image, mask = np.uint8([1, 0]), np.ones((2, 3), np.float32)
    rows = [
        {"txt": "é", "cls": 7, "jpg": image, "mask.npy": mask, "json": {"a": [1, None]}},
        {"txt": "", "cls": np.int8(-1), "jpg": b"\0", "mask.npy": image, "json": None},
    ]
    (path,) = dataset_of(rows).write(tmp_path / "a", format="tar")
    files = tar_files(path)
    assert list(files)[:2] == ["row-000000000.txt", "row-000000000.cls"]
    assert json.loads(files["row-000000000.json"]) == {"a": [1, None]}
    first, second = again = read_back(tmp_path / "a", "tar")
    assert [plain([row["txt"], row["cls"], row["jpg"]]) for row in again] == [
        ["é", 7, [1, 0]],
        ["", -1, [0]],
    ]
    for row, array in [(first, mask), (second, image)]:
        loaded = np.load(io.BytesIO(row["mask.npy"]))
        assert (loaded.dtype, loaded.tolist()) == (array.dtype, array.tolist())
    assert second["json"] is None
    (copy,) = ds.TarDataset(path, shuffle=False).write(tmp_path / "b", format="tar")
    assert Path(copy).read_bytes() == Path(path).read_bytes()


def test_a_tar_takes_its_keys_from_the_key_column(tmp_path):
    keys = ["./v1.0/cat", "é" * 200]
    (path,) = column(keys, "__key__").write(tmp_path, format="tar")
    assert list(tar_files(path)) == [f"{key}.json" for key in keys]
    assert [row["__key__"].item() for row in read_back(tmp_path, "tar")] == keys


def nested_in_itself():
    (items := []).append(items)
    return items


@pytest.mark.parametrize(
    ("format", "name", "good", "bad", "words"),
    [
        ("jsonl", "x", 1, [b"a"], "JSON has no such type"),
        ("jsonl", "x", 1, {1: 2}, "keys must be text"),
        ("jsonl", "x", 1, "\ud800", "no UTF-8 form"),
        ("jsonl", "x", 1, {1, 2}, "the set value"),
        ("jsonl", "x", 1, np.complex64(1), "complex64"),
        ("jsonl", "x", 1, np.ma.masked_equal([1, 2], 1), "masked"),
        ("jsonl", "x", 1, nested_in_itself(), "nested more than 30"),
        ("jsonl", "x", 1, "a" * 101, "longer than the 100"),
        ("parquet", "x", 1, "a", "type string, after values of type int64"),
        ("parquet", "x", 1, True, "type bool"),
        ("parquet", "x", "a", b"a", "type binary"),
        ("parquet", "x", [1], [[1]], "type list"),
        ("parquet", "x", 2**53 + 1, 0.5, "would round"),
        ("parquet", "x", 0.5, np.int64(2**53 + 1), "would round"),
        ("parquet", "x", 1, 2**64, "do not all fit"),
        ("parquet", "x", 1, 2**63, "do not all fit"),
        ("parquet", "x", 2**63, -1, "do not all fit"),
        ("parquet", "x", None, [{}], "empty dict"),
        ("parquet", "x", None, ["\ud800"], "no UTF-8 form"),
        ("parquet", "x", None, np.datetime64(1, "ns"), "cast it to int64"),
        ("tfrecord", "x", 1, None, "is None"),
        ("tfrecord", "x", 1, 0.5, "after rows of int64"),
        ("tfrecord", "x", 1, [], "after rows of int64"),
        ("tfrecord", "x", [[1]], [[1, 2], [3, 4]], "has the shape"),
        ("tar", "label", b"", 3, "rename the column"),
        ("tar", "JPG", None, b"", "lower case"),
        ("tar", "a/b", None, b"", "no slash"),
        ("tar", "bin", b"", bytes(1001), "more than the 1000 bytes"),
        ("tar", "txt", "", "\ufeffa", "byte order mark"),
        ("tar", "cls", 1, True, "one int"),
        ("tar", "npy", 1, [[1], []], "rectangular"),
        ("tar", "__key__", "a", "a", "as in the row before"),
        ("tar", "__key__", "a", "b.jpg", "no extension"),
        ("tar", "__key__", "a", "../b", "relative path"),
        ("tar", "__key__", "a", 1, "must be text"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_a_value_that_cannot_be_held_names_its_row_and_column(
    tmp_path, monkeypatch, format, name, good, bad, words
):
    monkeypatch.setattr(text, "MAX_LINE_CHARACTERS", 100)
    monkeypatch.setattr(tar, "MAX_MEMBER_BYTES", 1000)
    values = ["x", "y", good, bad] if name == "__key__" else [good, good, good, bad]
    with pytest.raises(ValueError, match=f"write failed on row 3: column '{name}' .*{words}"):
        column(values, name).write(tmp_path, format=format, rows_per_file=2)
    assert [path.name for path in tmp_path.glob("*part*")] == [f"part-00000.{format}"]


def test_a_row_of_nothing_cannot_be_in_a_tar(tmp_path):
    with pytest.raises(ValueError, match=r"row 1: of its columns \['txt'\], none has a value"):
        dataset_of([{"txt": "a"}, {"txt": None}]).write(tmp_path, format="tar")
