import gzip
import itertools
import json
import zlib

import numpy as np
import pytest

import streamds as ds
from streamds.formats.tfrecord import reader
from tests.support import rows, rows_then_error, values
from tests.tfrecords import example, feature_lists, floats, framed, ints, numbered, texts, write


@pytest.fixture
def file(tmp_path):
    names = (tmp_path / f"{number}.tfrecord" for number in itertools.count())
    return lambda content: write(next(names), content)


@pytest.fixture
def schema_file(tmp_path):
    def written(columns, **others):
        return write(tmp_path / "schema.json", json.dumps({"columns": columns, **others}).encode())

    return written


def schema(*columns):
    built = ds.Schema()
    for column in columns:
        built.add_column(*column)
    return built


def in_order(*arguments, **options):
    return ds.TFRecordDataset(*arguments, shuffle=False, **options)


def described(row):
    return [(name, cell.dtype.name, cell.tolist()) for name, cell in row.items()]


def xs(data):
    return [x for (x,) in values(data)]


MIXED = framed(example(n=ints(-1, 300), b=texts(b"ab", b"c"), F=floats(0.5)))


def test_without_a_schema_columns_are_sorted_and_flat(file):
    assert described(*rows(in_order(file(MIXED)))) == [
        ("F", "float32", [0.5]),
        ("b", "uint8", list(b"abc ")),
        ("n", "int64", [-1, 300]),
    ]


def test_columns_list_picks_and_orders(file):
    assert described(*rows(in_order(file(MIXED), columns_list=["n", "b"]))) == [
        ("n", "int64", [-1, 300]),
        ("b", "uint8", list(b"abc")),
    ]
    declared = schema(("F", "float64"), ("absent", "int8"), ("n", "int16"))
    assert described(*rows(in_order(file(MIXED), declared, ["n", "F"]))) == [
        ("n", "int16", [-1, 300]),
        ("F", "float64", [0.5]),
    ]


@pytest.mark.parametrize(
    ("feature", "dtype", "shape", "expected"),
    [
        (ints(7), "int32", [], np.array(7, np.int32)),
        (ints(-1, 300), "uint8", None, np.array([255, 44], np.uint8)),
        (ints(0, 2), "bool", [2, 1], np.array([[False], [True]])),
        (ints(1, 2, 3, 4), "float32", [-1, 2], np.array([[1, 2], [3, 4]], np.float32)),
        (ints(), "int8", [-1, 2], np.empty((0, 2), np.int8)),
        (floats(1.5, 1e30), "float16", None, np.array([1.5, np.inf], np.float16)),
        (texts(b"abcd"), "uint8", [2, -1], np.array([[97, 98], [99, 100]], np.uint8)),
        (texts(b""), "uint8", None, np.array([], np.uint8)),
        (texts("é".encode()), "string", [], np.array("é")),
        (texts(b"ab", b""), "string", None, np.array(["ab", ""])),
        (texts(b"\xff"), "bytes", [1], np.array([b"\xff"])),
        (b"", "uint8", None, np.array([], np.uint8)),
    ],
)
def test_a_schema_casts_and_reshapes(file, feature, dtype, shape, expected):
    (row,) = rows(in_order(file(framed(example(x=feature))), schema(("x", dtype, shape))))
    np.testing.assert_array_equal(row["x"], expected, strict=True)


@pytest.mark.parametrize(
    ("feature", "dtype", "shape", "message"),
    [
        (ints(1, 2), "int8", [], r"2 value\(s\) do not fit the schema's shape \[\]"),
        (ints(1, 2, 3), "int8", [-1, 2], "do not fit"),
        (ints(1), "int8", [2**31 - 1] * 3, "do not fit"),
        (ints(1), "string", None, "int64_list, where bytes_list"),
        (texts(b"abcd"), "float64", None, "not as float64"),
        (texts(b"\xff"), "string", None, "not UTF-8"),
    ],
)
def test_a_feature_that_does_not_fit_is_an_error(file, feature, dtype, shape, message):
    with pytest.raises(ds.PipelineError, match=f"feature 'x'.*{message}"):
        rows(in_order(file(framed(example(x=feature))), schema(("x", dtype, shape))))


def test_with_a_schema_each_record_may_use_either_kind_of_number(file):
    path = file(framed(example(x=ints(1)), example(x=floats(0.5)), example(x=ints(2))))
    assert xs(in_order(path, schema(("x", "float32")))) == [1, 0.5, 2]


def test_rank_0_without_a_shape_makes_a_single_value_a_scalar(file, schema_file):
    path = file(framed(example(x=ints(1)), example(x=ints(2, 3))))
    assert values(in_order(path, schema_file({"x": {"type": "int8", "rank": 0}}))) == [1, [2, 3]]
    assert values(in_order(path, schema_file({"x": {"type": "int8", "rank": 1}}))) == [[1], [2, 3]]


def test_changing_a_schema_later_does_not_change_the_dataset(file):
    declared = schema(("x", "int8"))
    data = in_order(file(numbered(2)), declared)
    declared.add_column("y", "int8")
    assert xs(data) == [0, 1]


@pytest.mark.parametrize(
    ("num_rows", "num_samples", "count"), [(3, None, 3), (3, 4, 4), (0, None, 5), (9, 0, 5)]
)
def test_num_samples_overrides_num_rows(file, schema_file, num_rows, num_samples, count):
    declared = schema_file({"x": {"type": "int8", "rank": 1}}, numRows=num_rows)
    data = in_order(file(numbered(5)), declared, num_samples=num_samples)
    assert (data.get_dataset_size(), xs(data)) == (count, list(range(count)))


def test_features_that_the_first_record_lacks_are_reported(file):
    path = file(numbered(2) + framed(example(x=ints(2), late=ints(0))))
    with pytest.warns(UserWarning, match=r"0\.tfrecord has features that are not read.*'late'"):
        assert xs(in_order(path)) == [0, 1, 2]
    assert xs(in_order(path, columns_list=["x"])) == [0, 1, 2]


def listed(cell):
    return [listed(each) for each in cell] if isinstance(cell, list) else np.asarray(cell).tolist()


SEQUENCES = framed(
    example(x=ints(4)) + feature_lists(f=[], ids=[ints(1, 2), ints(3, 4)], raw=[texts(b"a")]),
    example(x=ints(5))
    + feature_lists(f=[floats(0.5)], ids=[ints(1), b""], raw=[texts(b"a"), texts(b"bc")]),
    example(x=ints(6)),
)


@pytest.mark.parametrize("copies", [1, 30])
def test_a_feature_list_has_an_axis_of_steps_or_is_a_list_of_them(file, copies):
    found = rows(in_order(file(SEQUENCES * copies)))
    assert [{name: listed(cell) for name, cell in row.items()} for row in found] == [
        {"f": [], "ids": [[1, 2], [3, 4]], "raw": [[97]], "x": [4]},
        {"f": [[0.5]], "ids": [[1], []], "raw": [[97], [98, 99]], "x": [5]},
        {"f": [], "ids": [], "raw": [], "x": [6]},
    ] * copies
    assert {(row["f"].dtype.name, row["f"].ndim) for row in found} == {("float32", 2)}


def test_feature_lists_can_be_named_and_given_a_schema(file):
    path = file(SEQUENCES)
    assert xs(in_order(path, columns_list=["x"])) == [4, 5, 6]
    assert values(in_order(path, columns_list=["f"])) == [[], [[0.5]], []]
    assert values(in_order(path, schema(("raw", "string", [-1])))) == [["a"], ["a", "bc"], []]
    delivered, error = rows_then_error(in_order(path, schema(("ids", "int8", [-1, 2]))))
    assert described(*delivered) == [("ids", "int8", [[1, 2], [3, 4]])]
    assert "do not fit" in str(error)
    assert "2 step(s)" in str(rows_then_error(in_order(path, schema(("ids", "int8", [3, 2]))))[1])


@pytest.mark.parametrize("gap", [example(x=b"", y=ints(0)), example(y=ints(0)), example(), b""])
@pytest.mark.parametrize("copies", [1, 30])
@pytest.mark.parametrize(
    ("feature", "dtype", "value"),
    [(ints(300), "int64", 300), (floats(0.5), "float32", 0.5), (texts(b"a"), "uint8", 97)],
)
def test_a_feature_that_is_missing_or_has_no_kind_is_empty(
    file, gap, copies, feature, dtype, value
):
    paths = [file(framed(gap) * copies), file(framed(example(x=feature), gap))]
    empties = [[("x", dtype, [])]]
    for given in (None, schema(("x", dtype)), schema(("x", dtype, [-1]))):
        found = list(map(described, rows(in_order(paths, given, ["x"]))))
        assert found == empties * copies + [[("x", dtype, [value])]] + empties


def test_a_kind_that_comes_very_late_is_still_read(file, monkeypatch):
    monkeypatch.setattr(reader, "FIRST_RECORDS", 2)
    path = file(framed(*[example(x=b"")] * 3, example(x=floats(0.5)), example()))
    assert values(in_order(path)) == [[], [], [], [0.5], []]


@pytest.mark.parametrize(
    "options",
    [
        {"columns_list": ["z"]},
        {"schema": schema(("z", "int8"))},
        {"schema": schema(("y", "int8", [1]))},
    ],
)
def test_a_feature_that_no_record_has_or_whose_length_is_fixed_must_be_there(file, options):
    path = file(framed(example(x=ints(1)), example(y=ints(1))))
    with pytest.raises(ds.PipelineError, match=r"no feature '[yz]'; the record has \['x'\]"):
        rows(in_order(path, **options))


@pytest.mark.filterwarnings("ignore:.*bad rows are listed")
@pytest.mark.parametrize("at", [0, 1, 40])
@pytest.mark.parametrize(
    "bad", [numbered(1)[:-1] + b"?", framed(b"no example"), framed(example(x=b"\x1a\x09"))]
)
def test_a_bad_record_can_be_skipped(file, at, bad):
    data = in_order(file(numbered(at) + bad + numbered(40 - at, start=at)))
    assert rows_then_error(data)[1].row == at
    ds.config.set_error_samples_mode(ds.ErrorSamplesMode.SKIP)
    assert (xs(data), data.get_dataset_size()) == (list(range(40)), 41)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "every file is empty"),
        (b"id,text\n1,hello\n", "not a TFRecord file"),
        (framed(b""), "no features"),
        (framed(b"no example"), "not a valid tf.train.Example"),
    ],
)
def test_a_file_with_no_columns_to_find_is_named(file, content, message):
    path = file(content)
    _, error = rows_then_error(in_order(path))
    assert error.file == path
    assert message in str(error)


def test_files_are_read_in_name_order_and_empty_ones_have_no_rows(file, tmp_path):
    paths = [file(b""), file(numbered(2)), file(gzip.compress(b"")), file(numbered(2, start=2))]
    for given in (paths[::-1], tmp_path / "*.tfrecord"):
        data = in_order(given, num_parallel_workers=4)
        assert (data.get_dataset_size(), xs(data)) == (4, [0, 1, 2, 3])


def test_rows_are_shuffled_by_default(file):
    ds.config.set_seed(1)
    order = xs(ds.TFRecordDataset([file(numbered(20)), file(numbered(20, start=20))]))
    assert order != sorted(order) == list(range(40))


@pytest.mark.parametrize("declared", [None, "", "GZIP", "ZLIB"])
def test_content_decides_the_compression(file, declared):
    paths = [file(pack(numbered(3))) for pack in (bytes, gzip.compress, zlib.compress)]
    data = in_order(paths, compression_type=declared)
    assert (data.get_dataset_size(), xs(data)) == (9, [0, 1, 2] * 3)


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("damage", ["cut off", "CRC"])
def test_a_damaged_file_gives_its_good_rows_and_then_says_where(file, shuffle, damage):
    content, offset = bytearray(numbered(10)), len(numbered(7))
    content[offset + 20] ^= 1
    path = file(content if damage == "CRC" else content[: offset + 20])
    good, error = rows_then_error(ds.TFRecordDataset(path, shuffle=shuffle))
    assert sorted(row["x"].item() for row in good) == list(range(7))
    assert (error.file, error.row) == (path, 7)
    for part in (path, damage, f"offset {offset}"):
        assert part in str(error)


class TestUnequalFiles:
    @pytest.fixture
    def paths(self, file):
        return [file(numbered(10)), file(numbered(3, start=10)), file(numbered(1, start=13))]

    @pytest.mark.parametrize("shuffle", [False, True])
    def test_equal_rows_give_every_rank_as_many_batches(self, paths, shuffle):
        seen = set()
        for rank in range(4):
            data = ds.TFRecordDataset(
                paths, shuffle=shuffle, num_shards=4, shard_id=rank, shard_equal_rows=True
            ).batch(2)
            batches = values(data)
            assert len(batches) == data.get_dataset_size() == 2
            seen.update(np.ravel(batches))
        assert seen == set(range(14))

    def test_more_ranks_than_files_share_the_rows(self, paths):
        parts = [values(in_order(paths, num_shards=4, shard_id=rank)) for rank in range(4)]
        assert all(parts) and np.concatenate(parts).ravel().tolist() == list(range(14))

    def test_shards_are_otherwise_whole_files(self, paths):
        shards = [xs(in_order(paths, num_shards=2, shard_id=rank)) for rank in range(2)]
        assert shards == [[*range(10), 13], [10, 11, 12]]


@pytest.mark.parametrize("lengths", [[2, 2, 2], [1, 2, 3]])
def test_rows_belong_to_whoever_receives_them(file, lengths):
    payloads = (example(i=ints(*[1] * n), f=floats(*[1] * n), b=texts(b"\1" * n)) for n in lengths)
    data = in_order(file(framed(*payloads)))
    for _ in range(2):
        for row in rows(data):
            for cell in row.values():
                assert (cell == 1).all()
                cell[...] = 0


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"dataset_files": "absent*"}, ValueError, "dataset_files"),
        ({"schema": 3}, TypeError, "schema"),
        ({"schema": "absent.json"}, ValueError, "schema"),
        ({"schema": schema(("x", "int8", [-1, -1]))}, ValueError, "only one -1"),
        ({"schema": schema(("x", "int8")), "columns_list": ["y"]}, ValueError, "no column 'y'"),
        ({"columns_list": "x"}, TypeError, "columns_list"),
        ({"columns_list": ["x", "x"]}, ValueError, "columns_list"),
        ({"num_parallel_workers": 0}, ValueError, "num_parallel_workers"),
        ({"cache": object()}, ValueError, "cache"),
        ({"compression_type": "gzip"}, ValueError, "compression_type"),
    ],
)
def test_bad_arguments_fail_at_construction(file, options, error, message):
    with pytest.raises(error, match=message):
        ds.TFRecordDataset(**{"dataset_files": file(numbered(1)), **options})


def test_real_file_of_every_type(real_data):
    folder = real_data / "tfrecord/all_types"
    found = rows(in_order(folder / "test.data", folder / "datasetSchema.json"))
    assert len(found) == 12
    assert described(found[0]) == [
        ("col_1d", "int64", [-(2**63), 1]),
        ("col_2d", "int64", [[-(2**63), 1], [2, 3]]),
        ("col_3d", "int64", [[[-(2**63), 1], [2, 3]], [[4, 5], [6, 7]]]),
        ("col_binary", "uint8", [97]),
        ("col_float", "float32", [float(np.finfo(np.float32).min)]),
        ("col_sint16", "int16", [-(2**15)]),
        ("col_sint32", "int32", [-(2**31)]),
        ("col_sint64", "int64", [-(2**63)]),
    ]


def test_real_images_decode(real_data):
    folder = real_data / "tfrecord/three_images"
    data = in_order(folder / "*.data", folder / "datasetSchema.json")
    found = rows(data.map(ds.vision.Decode(), "image"))
    assert [row["label"].tolist() for row in found] == [[1], [2], [3]]
    assert {(row["image"].shape[2], row["label"].dtype.name) for row in found} == {(3, "uint64")}
