"""Text and bytes pass through every format unchanged, and at about their own size."""

import hashlib
import io
import json
import tarfile
import tracemalloc
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import streamds as ds
from streamds.formats import saved_rows
from tests.labelled_files import write_mindrecord
from tests.support import rows, values

TEXT = st.builds(str.__add__, st.text(max_size=6), st.sampled_from(["", "\0", "\0\0"]))
BYTES = st.builds(bytes.__add__, st.binary(max_size=3), st.sampled_from([b"", b"\0"]))
DIGESTS = [hashlib.md5(b"%d" % number).digest() for number in range(5000)]


def source(column, **options):
    return ds.GeneratorDataset(lambda: ((value,) for value in column), ["x"], **options)


def saved(path, data):
    data.save(path, file_type="tfrecord")
    return ds.TFRecordDataset(path, f"{path}.schema.json", shuffle=False)


def tfrecord(path, column):
    return saved(path, source(column))


def jsonl(path, column):
    path.write_text("\n".join(json.dumps({"x": value}) for value in column))
    return ds.JsonLinesDataset(path, shuffle=False)


def parquet(path, column):
    pq.write_table(pa.table({"x": column}), path)
    return ds.ParquetDataset(path, shuffle=False)


def text(path, column):
    path.write_bytes("\n".join(column).encode())
    return ds.TextFileDataset(path, shuffle=False, encoding="utf-8")


def csv(path, column):
    path.write_bytes("\n".join('"' + each.replace('"', '""') + '"' for each in column).encode())
    return ds.CSVDataset(path, column_names=["x"], shuffle=False, encoding="utf-8")


def tar(path, column):
    with tarfile.open(path, "w") as archive:
        for number, data in enumerate(map(str.encode, column)):
            (member := tarfile.TarInfo(f"{number}.txt")).size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return ds.TarDataset(path, ["txt"], shuffle=False)


def mindrecord(path, column, **options):
    write_mindrecord(path, {"x": {"type": "string"}}, [{"x": each} for each in column])
    return ds.MindDataset(path, ["x"], **(options or {"shuffle": False}))


@settings(max_examples=25)
@given(st.lists(TEXT, min_size=1, max_size=4), st.lists(BYTES, min_size=1, max_size=4))
@example(["\0", "a", "a\0", ""], [b"\0", b"a", b"a\0", b""])
def test_any_text_and_bytes_come_back_exactly(tmp_path_factory, texts, blobs):
    path = tmp_path_factory.mktemp("exact") / "a"
    for write in jsonl, parquet, tfrecord, mindrecord:
        assert values(write(path, texts)) == texts
    for write in jsonl, parquet, tfrecord:
        assert values(write(path, [texts, texts[1:]])) == [texts, texts[1:]]
        assert values(write(path, [[texts, texts]])) == [[texts, texts]]
    # Line breaks, byte-order marks and a last Ctrl-Z belong to the file, and not to a line.
    lines = ["a" + each.translate(dict.fromkeys(map(ord, "\r\n\x1a"))) for each in texts]
    for write in text, csv, tar:
        assert values(write(path, lines)) == lines
    assert values(tfrecord(path, blobs)) == blobs
    assert values(tfrecord(path, [blobs, blobs[1:]])) == [blobs, blobs[1:]]
    assert list(map(bytes, values(parquet(path, blobs)))) == blobs


@pytest.mark.parametrize("write", [jsonl, parquet])
def test_text_inside_objects_keeps_its_nuls(tmp_path, write):
    (row,) = rows(write(tmp_path / "a", [{"s": "a\0", "l": [{"t": ["b\0"]}, {"t": ["c"]}]}]))
    assert (row["x"]["s"].item(), row["x"]["l"]["t"].tolist()) == ("a\0", [["b\0"], ["c"]])


def test_mindrecord_padding_and_classes_keep_their_nuls(tmp_path):
    padding = {"shuffle": False, "padded_sample": {"x": "b\0"}, "num_padded": 1}
    assert values(mindrecord(tmp_path / "a", ["a"], **padding)) == ["a", "b\0"]
    sampler = ds.PKSampler(1, class_column="x")
    assert values(mindrecord(tmp_path / "a", ["a", "a\0", "a"], sampler=sampler)) == ["a", "a\0"]


@pytest.mark.parametrize("write", [jsonl, parquet, tfrecord])
def test_one_long_item_does_not_widen_the_others(tmp_path, write):
    items = ["x" * 20_000, *["ab"] * 5000]
    data = write(tmp_path / "a", [items])
    tracemalloc.start()
    try:
        assert values(data) == [items]
        assert tracemalloc.get_traced_memory()[1] < 16 * 2**20
    finally:
        tracemalloc.stop()


def test_digests_are_saved_byte_for_byte(tmp_path):
    assert any(digest.endswith(b"\0") for digest in DIGESTS)
    assert values(tfrecord(tmp_path / "a", DIGESTS)) == DIGESTS
    batches = values(saved(tmp_path / "a", source(DIGESTS).batch(64)))
    assert [digest for batch in batches for digest in batch] == DIGESTS


@pytest.mark.parametrize("as_is", [False, True])
@pytest.mark.parametrize(
    "column",
    [
        [1, -(2**63)],
        [2**64 - 1],
        [True, False],
        [0.1, 1e300],
        ["a\0", ""],
        [b"a\0", b"bc"],
        [[], [1, 2], [], [3]],
        [[], ["a\0", "b"], []],
        [[], [[1, 2]], [[3, 4], [5, 6]]],
        [[], []],
    ],
    ids=repr,
)
def test_python_values_are_saved_as_their_arrays(tmp_path, column, as_is):
    assert repr(values(saved(tmp_path / "a", source(column, as_is=as_is)))) == repr(column)


@pytest.mark.parametrize("items", [["a\0", "b"], [b"a\0", b""], [1, 2]])
def test_an_array_of_objects_is_saved_as_its_items(tmp_path, items):
    assert values(saved(tmp_path / "a", source([np.array(items, object)], as_is=True))) == [items]


def test_only_so_many_rows_wait_for_a_type(tmp_path, monkeypatch):
    monkeypatch.setattr(saved_rows, "LOOK_AHEAD_BYTES", 200)
    with pytest.raises(ValueError, match="row 5: column 'x' is int64"):
        saved(tmp_path / "a", source([[]] * 5 + [[1]], as_is=True))


@pytest.mark.parametrize(
    "value",
    [
        None,
        {"a": 1},
        Path("a"),
        [[1], [2, 3]],
        [1, "a"],
        [1, None],
        2**70,
        np.ma.array([1], mask=1),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_value_that_no_feature_holds_is_named_and_leaves_no_file(tmp_path, value):
    with pytest.raises(ValueError, match="save failed on row 2: column 'x' is"):
        saved(tmp_path / "a", source([[1], [2], value], as_is=True))
    assert not list(tmp_path.iterdir())
