import datetime
import decimal
import io
import random
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import streamds as ds
from streamds import vision
from streamds.core.cells import map_arrays
from streamds.core.columns import column_bytes
from streamds.formats.arrow_cells import to_column
from streamds.formats.errors import FormatError
from streamds.formats.parquet import parquet_groups, stored_types
from streamds.formats.parquet_schema import unified_schema
from tests.support import rows, rows_then_error, values

PAIR = pa.struct([("n", pa.int8()), ("s", pa.string())])
SECOND_DAY = datetime.datetime(1970, 1, 2)


def blocks_of(path):
    groups = parquet_groups(path, (), unified_schema([stored_types(path)], {}, None, {}, False))
    return [block for group in groups for block in group.blocks(None)]


@pytest.fixture
def dataset(tmp_path):
    def write(*tables, **options):
        for number, table in enumerate(tables):
            pq.write_table(pa.table(table), tmp_path / f"{number}.parquet")
        return ds.ParquetDataset(tmp_path / "*.parquet", shuffle=False, **options)

    return write


def plain(cells):
    return [map_arrays(np.ndarray.tolist, cell) for cell in cells]


@pytest.mark.parametrize(
    ("kind", "stored", "dtype", "expected"),
    [
        (pa.uint64(), [2**64 - 1], np.uint64, None),
        (pa.float32(), [0.5], np.float32, None),
        (pa.bool_(), [True, False], bool, None),
        (pa.string(), ["é", "longer"], "U1", None),
        (pa.large_string(), ["ab", ""], "U2", None),
        (pa.dictionary(pa.int8(), pa.string()), ["a", "bc", "a"], "U1", None),
        (pa.binary(), [b"a\0", b""], np.uint8, [[97, 0], []]),
        (pa.binary(1), [b"a"], np.uint8, [[97]]),
        (pa.list_(pa.int16()), [[], [1, 2], [3]], np.int16, None),
        (pa.large_list(pa.int16()), [[], []], np.int16, None),
        (pa.list_(pa.float32(), 2), [[1, 2], [3, 4]], np.float32, None),
        (pa.list_(pa.list_(pa.int32())), [[[1], [2]], [], [[3, 4]]], np.int32, None),
        (pa.list_(pa.string()), [["a", "bc"], []], "U2", None),
        (pa.timestamp("us", "UTC"), [SECOND_DAY], np.int64, [86_400_000_000]),
        (pa.date32(), [SECOND_DAY.date()], np.int64, [1]),
        (pa.duration("ms"), [datetime.timedelta(seconds=2)], np.int64, [2000]),
        (pa.decimal128(5, 2), [decimal.Decimal("1.10")], "U4", ["1.10"]),
    ],
    ids=str,
)
def test_each_type_becomes_a_writable_array(dataset, kind, stored, dtype, expected):
    data = dataset({"x": pa.array(stored, kind)})
    cells = []
    rows(data.map(lambda x: cells.append(x) or x, num_parallel_workers=1))
    assert plain(cells) == (expected or stored)
    assert cells[0].dtype == dtype
    assert all(cell.flags.writeable for cell in cells)
    assert not any(np.shares_memory(cells[0], other) for other in cells[1:])


def test_structs_and_maps_become_dicts(dataset):
    table = {
        "s": pa.array([{"n": 1, "s": None}, {"n": None, "s": "a"}], PAIR),
        "l": pa.array([[{"n": 1, "s": "a"}, {"n": 2, "s": "b"}], []], pa.list_(PAIR)),
        "m": pa.array([[("k", 1)], []], pa.map_(pa.string(), pa.int8())),
    }
    assert plain(rows(dataset(table))) == [
        {
            "s": {"n": 1, "s": None},
            "l": {"n": [1, 2], "s": ["a", "b"]},
            "m": {"key": ["k"], "value": [1]},
        },
        {"s": {"n": None, "s": "a"}, "l": {"n": [], "s": []}, "m": {"key": [], "value": []}},
    ]


def test_a_tensor_keeps_its_shape(dataset):
    tensors = np.arange(12).reshape(2, 3, 2)
    column = pa.FixedShapeTensorArray.from_numpy_ndarray(tensors)
    assert values(dataset({"x": column})) == tensors.tolist()


@settings(max_examples=40)
@given(
    st.lists(
        st.fixed_dictionaries(
            {"l": st.none() | st.lists(st.integers(0, 9)), "s": st.none() | st.text("ab")}
        ),
        min_size=2,
    )
)
def test_a_slice_gives_the_values_that_were_stored(records):
    array = pa.array(records, pa.struct([("l", pa.list_(pa.int8())), ("s", pa.string())]))
    assert plain(to_column("x", array[1:], {})) == records[1:]


def test_a_null_float_is_nan(dataset):
    (row,) = rows(dataset({"x": pa.array([None], pa.float32()), "l": [[0.5, None]]}))
    np.testing.assert_array_equal([row["x"], *row["l"]], [np.nan, 0.5, np.nan])


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pa.array([SECOND_DAY, None]), [86_400_000_000, None]),
        (pa.array([[SECOND_DAY, None]]), [[86_400_000_000, None]]),
        (pa.array([b"a", None]), [[97], None]),
        (pa.array([[b"a\0", b"bcd"]]), [[b"a\0", b"bcd"]]),
        (pa.array(["a", None]).dictionary_encode(), ["a", None]),
        (
            pa.array([[("k", None)], None], pa.map_(pa.string(), pa.int8())),
            [{"key": ["k"], "value": [None]}, None],
        ),
    ],
)
def test_values_with_no_array_keep_the_conversions_of_their_type(dataset, column, expected):
    assert plain(row["x"] for row in rows(dataset({"x": column}))) == expected


@pytest.mark.parametrize(
    ("kind", "stored"),
    [(pa.int8(), [[1, 2], [3, None]]), (pa.string(), [["a", "b"], ["c\0", ""]])],
)
def test_a_tensor_that_no_plain_array_holds_keeps_its_shape(dataset, kind, stored):
    storage = pa.array(stored, pa.list_(kind, 2))
    column = pa.ExtensionArray.from_storage(pa.fixed_shape_tensor(kind, [1, 2]), storage)
    assert plain(row["x"] for row in rows(dataset({"x": column}))) == [[row] for row in stored]


def test_columns_list_picks_and_orders(dataset):
    table = {"a": [1], "bad": [None], "b": [2]}
    assert list(plain(rows(dataset(table, columns_list=["b", "a"])))[0].items()) == [
        ("b", 2),
        ("a", 1),
    ]
    with pytest.raises(ds.PipelineError, match="no column 'c'"):
        rows(dataset(table, columns_list=["c"]))


def test_files_may_store_the_same_values_differently(dataset):
    texts = pa.array(["a"]), pa.array(["b"], pa.large_string()), pa.array(["c"]).dictionary_encode()
    assert values(dataset(*({"x": each} for each in texts))) == ["a", "b", "c"]


def test_equal_shards_cross_files(dataset):
    tables = {"x": [0, 1, 2]}, {"x": pa.array([], pa.int64())}, {"x": [3]}
    data = dataset(*tables, num_shards=2, shard_id=1, shard_equal_rows=True)
    assert (data.get_dataset_size(), values(data)) == (2, [2, 3])


def test_a_large_row_group_is_read_in_small_blocks(tmp_path):
    path = str(tmp_path / "a")
    pq.write_table(pa.table({"x": [bytes([n]) * 100_000 for n in range(50)]}), path)
    sizes = [len(block["x"]) for block in blocks_of(path)]
    assert (sum(sizes), max(sizes)) == (50, 10)


@pytest.mark.parametrize(
    "column",
    [
        lambda: pa.array(["x" * 200_000] * 100),
        lambda: pa.array(["x" * 200_000] * 100).dictionary_encode(),
        lambda: pa.array(["a"] * 20 + ["x" * 200_000] * 80),
        lambda: pa.array([{"s": ["x" * 200_000]}] * 100),
        lambda: pa.FixedSizeListArray.from_arrays(np.zeros(5 * 10**6, "i8"), 50_000),
    ],
    ids=["text", "dictionary", "late", "nested", "zeros"],
)
def test_values_that_encode_to_little_come_in_small_blocks(tmp_path, column):
    pq.write_table(pa.table({"x": column()}), path := str(tmp_path / "a"))
    node = ds.ParquetDataset(path)._node
    groups = [
        (g.place, g.rows, column_bytes(next(g.blocks(None))["x"])) for g in node.read_groups(path)
    ]
    assert sum(count for _, count, _ in groups) == 100
    assert max(nbytes for *_, nbytes in groups) < 2**21
    assert [g.place for g in node.read_groups(path, groups[3][0])] == [g[0] for g in groups[3:]]


def test_ordinary_repeats_keep_whole_blocks(tmp_path):
    pq.write_table(pa.table({"x": ["x" * 4000] * 2100}), path := str(tmp_path / "a"))
    assert [len(block["x"]) for block in blocks_of(path)] == [1024, 1024, 52]


@pytest.mark.parametrize("as_is", [False, True])
@pytest.mark.parametrize(
    "nest", [lambda texts: texts, lambda t: pa.ListArray.from_arrays(range(4), t)]
)
def test_text_that_is_not_utf8_is_one_bad_record(dataset, as_is, nest):
    texts = pa.array([b"a", b"\xff", b"c"]).view(pa.string())
    data = dataset({"n": [0, 1, 2], "x": nest(texts)}, as_is=as_is)
    _, error = rows_then_error(data)
    assert error.row == 1 and "column 'x' has text that is not UTF-8" in str(error)
    ds.config.set_error_samples_mode(ds.config.ErrorSamplesMode.SKIP)
    with pytest.warns(RuntimeWarning, match="bad rows"):
        assert [row["n"] for row in rows(data)] == [0, 2]


@pytest.mark.parametrize("as_is", [False, True])
@pytest.mark.parametrize(
    "steps",
    [
        [vision.Decode()],
        [vision.Decode(to_pil=True), vision.ToNumpy()],
        [vision.RandomCropDecodeResize(4)],
        [vision.Decode(), vision.RandomResizedCrop(4)],
        [vision.Decode(), vision.Resize(4), vision.CenterCrop(4)],
    ],
)
def test_an_image_struct_is_decoded(dataset, steps, as_is):
    Image.new("RGB", (4, 4), (1, 2, 3)).save(png := io.BytesIO(), "PNG")
    images = [{"bytes": png.getvalue(), "path": None}, {"bytes": None, "path": "b.png"}]
    delivered, error = rows_then_error(dataset({"x": images}, as_is=as_is).map(steps))
    assert [row["x"].tolist() for row in delivered] == [[[[1, 2, 3]] * 4] * 4]
    assert "'bytes' is None, and its 'path' is b.png" in str(error)


def test_a_list_of_images_and_a_null_image_are_read(dataset):
    images = [{"bytes": b"a", "path": None}, {"bytes": b"bc", "path": "p"}]
    data = dataset({"many": [images], "one": pa.array([None], pa.array(images).type)})
    assert plain(rows(data)) == [
        {"many": {"bytes": [b"a", b"bc"], "path": [None, "p"]}, "one": None}
    ]
    assert "the image is None" in str(rows_then_error(data.map(vision.Decode(), "one"))[1])


def test_a_damaged_page_comes_after_the_good_row_groups(tmp_path):
    path = tmp_path / "a"
    table = pa.table({"x": [f"value {n}" for n in range(10)]})
    options = {"compression": "none", "write_statistics": False, "write_page_checksum": True}
    pq.write_table(table, path, row_group_size=5, **options)
    path.write_bytes(path.read_bytes().replace(b"value 7", b"value ?"))
    delivered, error = rows_then_error(ds.ParquetDataset(path, shuffle=False))
    assert (len(delivered), error.row) == (5, 5)
    assert "row group 1 is damaged" in str(error)
    path.write_bytes(path.read_bytes()[:-20])
    assert "cut short" in str(rows_then_error(ds.ParquetDataset(path))[1])


def test_mutated_files_give_only_clean_errors(tmp_path):
    path, draw, refused = tmp_path / "a", random.Random(0), 0
    table = {"n": [1, 2, 3], "s": ["a", "b", "a"], "l": [[1], [], [2, 3]], "d": [{"k": 0.5}] * 3}
    pq.write_table(pa.table(table), path, row_group_size=2, compression="none", store_schema=False)
    clean = path.read_bytes()
    for _ in range(300):
        data = bytearray(clean)
        data[draw.randrange(len(data))] = draw.randrange(256)
        path.write_bytes(data)
        try:
            blocks_of(str(path))
        except FormatError:
            refused += 1
    assert refused > 50


def test_without_pyarrow_the_error_names_the_extra(tmp_path, monkeypatch):
    (tmp_path / "a").touch()
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ImportError, match=r"streamds\[parquet\]"):
        ds.ParquetDataset(tmp_path / "a")
