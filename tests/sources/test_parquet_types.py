"""Parquet files of any schema, against pyarrow's own reading."""

import contextlib
import datetime
import decimal
import io
import math
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamds as ds
from streamds.formats import parquet_batches
from tests.support import rows, rows_then_error

TEXTS = ["", "a", "é上🙂", "nul\0", "longer text"]
LEAVES = {
    pa.null(): [None],
    pa.bool_(): [True, False],
    pa.int8(): [-128, 0, 7],
    pa.int64(): [2**63 - 1, -1],
    pa.uint64(): [2**64 - 1, 0],
    pa.float16(): [np.float16(0.5), np.float16(-3)],
    pa.float32(): [0.25, math.inf],
    pa.float64(): [0.1, -1e300],
    pa.string(): TEXTS,
    pa.large_string(): TEXTS,
    pa.binary(): [b"", b"a\0", b"\xff\xfe", b"abc"],
    pa.binary(2): [b"a\0", b"bc"],
    pa.decimal128(5, 2): [decimal.Decimal("1.10"), decimal.Decimal("-999.99")],
    pa.decimal256(50, 0): [decimal.Decimal(10**45)],
    pa.date32(): [0, -400, 20_000],
    pa.time32("ms"): [0, 86_399_999],
    pa.time64("us"): [1, 5_000_000],
    pa.timestamp("us"): [-1, 1_700_000_000_000_001],
    pa.duration("ms"): [0, -1500],
}
IS_RECENT = int(pa.__version__.split(".")[0]) >= 27
LEAVES |= {pa.string_view(): TEXTS} if IS_RECENT else {}


def random_array(draw, length, depth, nulls):
    def mask():
        return pa.array([draw.random() < nulls for _ in range(length)], pa.bool_())

    form = draw.choice(["leaf", "coded", "extension"] if not depth else range(6))
    if form == "extension" and hasattr(pa, "uuid"):
        stored = [None if hidden else draw.randbytes(16) for hidden in mask().to_pylist()]
        return pa.ExtensionArray.from_storage(pa.uuid(), pa.array(stored, pa.binary(16)))
    if not depth:
        kind = pa.string() if form == "coded" else draw.choice(list(LEAVES))
        picks = [None if hidden else draw.choice(LEAVES[kind]) for hidden in mask().to_pylist()]
        return (
            pa.array(picks, kind).dictionary_encode() if form == "coded" else pa.array(picks, kind)
        )
    if form == 0:
        fields = [random_array(draw, length, draw.randrange(depth), nulls) for _ in "ab"]
        return pa.StructArray.from_arrays(fields, ["a", "b"], mask=mask())
    if form == 1:
        return pa.FixedSizeListArray.from_arrays(random_array(draw, 2 * length, 0, nulls), 2)
    if form == 2:
        kind = pa.fixed_shape_tensor(pa.int8(), [2, 3], permutation=draw.choice([None, [1, 0]]))
        stored = [draw.choices(range(9), k=6) for _ in range(length)]
        return pa.ExtensionArray.from_storage(kind, pa.array(stored, kind.storage_type))
    hidden, sizes = mask(), draw.choice([[2], [0, 1, 2]])
    offsets = np.cumsum([0, *(0 if h else draw.choice(sizes) for h in hidden.to_pylist())])
    items = random_array(draw, int(offsets[-1]), depth - 1, nulls)
    if form == 3:
        starts = pa.array(offsets, pa.int32(), np.array([*hidden.to_pylist(), False]))
        return pa.MapArray.from_arrays(starts, pa.array(map(str, range(len(items))), "str"), items)
    if form == 5 and IS_RECENT and draw.random() < 0.5:
        return pa.LargeListViewArray.from_arrays(offsets[:-1], np.diff(offsets), items, mask=hidden)
    lists = pa.ListArray if form == 4 else pa.LargeListArray
    return lists.from_arrays(offsets, items, mask=hidden)


def storable_array(draw, length, nulls):
    """pyarrow cannot write some arrays, or read them back, and which depends on its version."""
    while True:
        array = random_array(draw, length, draw.randrange(4), nulls)
        with contextlib.suppress(pa.ArrowNotImplementedError, pa.ArrowInvalid):
            table = pa.table({"x": array, "s": pa.StructArray.from_arrays([array], ["a"])})
            pq.write_table(table, file := io.BytesIO())
            pq.ParquetFile(file).read()
            return array


def model(scalar):
    """A value as documented, with no regard to what is an array."""
    kind = scalar.type
    if not scalar.is_valid:
        return None
    if isinstance(kind, pa.FixedShapeTensorType):
        stored = np.reshape(scalar.value.as_py(), kind.shape)
        return stored.transpose(kind.permutation or [0, 1]).tolist()
    if isinstance(kind, pa.BaseExtensionType) or pa.types.is_dictionary(kind):
        return model(scalar.value)
    if pa.types.is_struct(kind):
        return {field.name: model(scalar[field.name]) for field in kind}
    if kind.num_fields:
        return list(map(model, scalar.values))
    if pa.types.is_temporal(kind):
        return pa.repeat(scalar, 1).view(f"int{kind.bit_width}")[0].as_py()
    value = scalar.as_py()
    return str(value) if isinstance(value, decimal.Decimal) else value


def is_same(found, expected):
    found = found.tolist() if isinstance(found, np.ndarray) else found
    if expected is None:
        return found is None or (isinstance(found, float) and math.isnan(found))
    if isinstance(expected, dict):
        return list(found) == list(expected) and all(is_same(found[k], expected[k]) for k in found)
    if isinstance(expected, list) and isinstance(found, dict):  # Structs become a dict of lists.
        return all(is_same(found[key], field_of(expected, key)) for key in found)
    if isinstance(expected, list):
        return len(found) == len(expected) and all(map(is_same, found, expected))
    return (bytes(found) if isinstance(expected, bytes) else found) == expected


def field_of(structs, key):
    return structs[key] if isinstance(structs, dict) else [field_of(each, key) for each in structs]


def check_against_pyarrow(path):
    table = pq.ParquetFile(path).read()
    assert repr(rows(ds.ParquetDataset(path, shuffle=False, as_is=True))) == repr(table.to_pylist())
    found = rows(ds.ParquetDataset(path, shuffle=False))
    assert len(found) == len(table)
    for name in table.column_names:
        for row, scalar in zip(found, table[name], strict=True):
            assert is_same(row[name], model(scalar)), (scalar.type, row[name], scalar)


@pytest.mark.parametrize("seed", range(40))
def test_any_schema_reads_as_pyarrow_reads_it(tmp_path, monkeypatch, seed):
    draw = random.Random(seed)
    if seed % 4 == 0:
        monkeypatch.setattr(parquet_batches, "MOST_BATCH_BYTES", 200)
        monkeypatch.setattr(parquet_batches, "BLOCK_BYTES", 300)
    nulls = draw.choice([0, 0.1, 0.5])
    columns = {f"c{n}": storable_array(draw, 24, nulls) for n in range(5)}
    pq.write_table(pa.table(columns), tmp_path / "a")
    check_against_pyarrow(tmp_path / "a")


@pytest.mark.parametrize(
    "name", ["nested_lists.snappy", "nullable.impala", "repeated_no_annotation"]
)
def test_files_of_other_writers_read_as_pyarrow_reads_them(real_data, name):
    check_against_pyarrow(real_data / "parquet" / f"{name}.parquet")


@pytest.mark.parametrize("as_is", [False, True])
def test_sparks_times_are_right_or_refused(real_data, as_is):
    path = real_data / "parquet" / "int96_from_spark.parquet"
    delivered, error = rows_then_error(ds.ParquetDataset(path, shuffle=False, as_is=as_is))
    last_day = datetime.datetime(9999, 12, 31, 3) if as_is else 253_402_225_200 * 10**9
    assert (delivered[2]["a"], delivered[4]["a"]) == (last_day, None)
    assert error.row == 5 and "INT96 time that is out of range" in str(error)


def test_an_int96_time_never_wraps(tmp_path):
    times = [datetime.datetime(year, 1, 1) for year in (1970, 1500, 2000)]
    table = {"t": times, "l": [[{"t": each, "n": 1}] for each in times]}
    table["m"] = pa.array([[("k", t)] for t in times], pa.map_(pa.string(), pa.timestamp("us")))
    pq.write_table(pa.table(table), tmp_path / "a", use_deprecated_int96_timestamps=True)
    found = rows(ds.ParquetDataset(tmp_path / "a", ["t"], shuffle=False))
    assert [row["t"] for row in found] == [(t - times[0]).days * 86_400 * 10**9 for t in times]
    for name in "lm":
        delivered, error = rows_then_error(ds.ParquetDataset(tmp_path / "a", name, shuffle=False))
        assert len(delivered) == error.row == 1 and "INT96" in str(error)


@pytest.mark.parametrize("seed", range(15))
def test_any_type_may_be_missing_from_a_shard(tmp_path, seed):
    draw = random.Random(seed)
    array = storable_array(draw, 6, 0.2)
    struct = pa.StructArray.from_arrays([array], ["a"])
    pq.write_table(pa.table({"x": array, "s": struct}), tmp_path / "0")
    pq.write_table(pa.table({"s": [{"b": 1}]}), tmp_path / "1")
    stored = pq.ParquetFile(tmp_path / "0").read()["x"]
    *found, last = rows(ds.ParquetDataset(tmp_path, shuffle=False))
    assert is_same(last, {"x": None, "s": {"a": None, "b": 1}})
    assert is_same([row["s"] for row in found], [{"a": model(x), "b": None} for x in stored])
    expected = [{"x": x, "s": {"a": x, "b": None}} for x in stored.to_pylist()]
    expected.append({"x": None, "s": {"a": None, "b": 1}})
    assert repr(rows(ds.ParquetDataset(tmp_path, shuffle=False, as_is=True))) == repr(expected)
