import json
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import streamds as ds
from streamds.core.errors import InputError
from streamds.formats.schema import TYPES
from streamds.formats.tfrecord import framing
from streamds.formats.tfrecord.writer import write_tfrecords
from tests.support import rows
from tests.tfrecords import example, floats, framed, ints, texts

STORED = Path(__file__).parents[1] / "stored" / "format_1.tfrecord"
STORED_ROWS = [
    {
        "text": np.array(text),
        "image": np.arange(6, dtype=np.uint8).reshape(1, 2, 3) * number,
        "label": np.array(number, np.uint8),
        "boxes": np.full((number, 2), 0.5, np.float32),
        "exact": np.array([0.1, 1e300]) * number,
        "half": np.array(number / 4, np.float16),
        "hash": np.array(2**64 - 1 - number, np.uint64),
        "mask": np.array([True, number == 1]),
        "tokens": np.arange(-1, number, dtype=np.int16),
        "tags": np.array([b"\xff\0a", b""]),
    }
    for number, text in enumerate(["", "naïve", "文字"])
]


def read_back(path, pattern=""):
    return rows(ds.TFRecordDataset(f"{path}{pattern}", f"{path}.schema.json", shuffle=False))


def assert_same_rows(found, expected):
    def described(row):
        return [
            (name, cell.shape, cell.dtype.kind if cell.dtype.kind in "US" else cell.dtype.name)
            for name, cell in row.items()
        ]

    assert list(map(described, found)) == list(map(described, expected))
    np.testing.assert_equal(found, expected)


def numbers(count):
    return [{"x": np.array(number)} for number in range(count)]


@st.composite
def tables(draw):
    dtype = draw(st.sampled_from(list(TYPES.values())))
    shape = draw(st.lists(st.integers(1, 3), max_size=3))
    axis = draw(st.integers(0, len(shape)))
    lengths = draw(st.lists(st.integers(0, 3), min_size=1, max_size=4))
    shapes = [[length if i == axis else n for i, n in enumerate(shape)] for length in lengths]
    dtype = np.dtype((dtype, 4)) if dtype.kind in "US" else dtype
    text = st.text(max_size=4).map(lambda each: each.rstrip("\0"))
    elements = text if dtype.kind == "U" else None
    return [{"x": draw(arrays.arrays(dtype, tuple(s), elements=elements))} for s in shapes]


@settings(max_examples=50)
@given(tables())
def test_what_is_saved_reads_back_whole(tmp_path_factory, table):
    path = tmp_path_factory.getbasetemp() / "table"
    write_tfrecords(path, table)
    assert_same_rows(read_back(path), table)


def test_a_file_saved_in_format_1_still_reads():
    assert_same_rows(read_back(STORED), STORED_ROWS)


def test_the_schema_is_versioned_and_survives_a_schema_object(tmp_path):
    write_tfrecords(tmp_path / "a", STORED_ROWS)
    text = ds.Schema(tmp_path / "a.schema.json").to_json()
    assert json.loads(text) == json.loads(Path(f"{STORED}.schema.json").read_text())
    assert json.loads(text)["streamds_format"] == 1


@pytest.mark.parametrize(
    ("cell", "feature"),
    [
        (np.array([[1, -2], [3, 4]], ">i2").T, ints(1, 3, -2, 4)),
        (np.array([True, False]), ints(1, 0)),
        (np.array(2**64 - 1, np.uint64), ints(-1)),
        (np.array(7, np.uint8), ints(7)),
        (np.array([[1], [0]], np.uint8), texts(b"\1\0")),
        (np.array([0.5], np.float16), floats(0.5)),
        (np.array([], np.float32), floats()),
        (np.array([1.0], ">f8"), texts(b"\0\0\0\0\0\0\xf0\x3f")),
        (np.array(["é", ""]), texts(b"\xc3\xa9", b"")),
    ],
)
def test_each_type_is_stored_as_documented(tmp_path, cell, feature):
    write_tfrecords(tmp_path / "a", [{"x": cell}] * 2)
    assert (tmp_path / "a").read_bytes() == framed(example(x=feature)) * 2


@pytest.mark.parametrize(("count", "order"), [(5, [0, 3, 1, 4, 2]), (2, [0, 1])])
def test_several_files_take_rows_in_turn(tmp_path, count, order):
    paths = write_tfrecords(tmp_path / "a", numbers(count), 3)
    assert paths == [f"{tmp_path}/a-0000{number}-of-00003" for number in range(3)]
    assert [int(row["x"]) for row in read_back(tmp_path / "a", "*")] == order


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([], "no rows"),
        ([{"a": np.array(1)}], "row 0:.* 'x' is a dict"),
        ([np.array(1j)], "'x' is complex128"),
        ([np.array("\ud800")], "'x' has text with no UTF-8"),
        ([np.array(1), np.array(1.5)], "row 1:.* float64 of rank 0, after rows of int64"),
        ([np.array(1), np.array([1])], "row 1:.* rank 1, after rows of int64 of rank 0"),
        ([np.ones((1, 2)), np.ones((2, 2)), np.ones((2, 1))], r"row 2:.* \[2, 1\]"),
        ([np.ones((0, 2)), np.ones((0, 3))], r"row 1:.* \[0, 3\]"),
        ([np.ones(200)], "limit of 1000"),
    ],
)
def test_what_would_be_lost_is_refused(tmp_path, monkeypatch, cells, message):
    monkeypatch.setattr(framing, "MAX_RECORD_BYTES", 1000)
    with pytest.raises(InputError, match=message):
        write_tfrecords(tmp_path / "a", [{"x": cell} for cell in cells], 2)
    assert not list(tmp_path.iterdir())


def test_rows_must_have_the_same_columns(tmp_path):
    with pytest.raises(InputError, match=r"row 1:.* \['y'\], after rows with \['x'\]"):
        write_tfrecords(tmp_path / "a", [{"x": np.array(1)}, {"y": np.array(1)}])


def test_an_interrupted_save_leaves_the_earlier_files_alone(tmp_path):
    def interrupted():
        yield from numbers(9)
        raise KeyboardInterrupt

    write_tfrecords(tmp_path / "a", STORED_ROWS, 2)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(KeyboardInterrupt):
        write_tfrecords(tmp_path / "a", interrupted(), 2)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("successes", range(3))
def test_no_file_appears_if_any_cannot_be_stored(tmp_path, monkeypatch, successes):
    room = [None] * successes

    def fsync(descriptor):
        if not room:
            raise OSError("no space")
        room.pop()

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError, match="no space"):
        write_tfrecords(tmp_path / "a", numbers(4), 2)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "num_files", "message"),
    [
        ("a", 0, "num_files"),
        ("a", 1001, "num_files"),
        ("", 2, "file_name"),
        (".", 1, "file_name"),
        ("absent/a", 1, "folder of file_name"),
        ("a.schema.json", 1, "file_name"),
    ],
)
def test_bad_arguments_are_refused(tmp_path, name, num_files, message):
    with pytest.raises(ValueError, match=message):
        write_tfrecords(f"{tmp_path}/{name}", numbers(1), num_files)


@pytest.mark.parametrize(("before", "after"), [(4, 3), (4, 1), (1, 2), (2, 2)])
def test_saving_again_removes_the_old_files_of_that_name_alone(tmp_path, before, after):
    name = tmp_path / "a[1].rec"
    others = ["a1.rec-00000-of-00004", "a[1].rec2-00000-of-00004", "a[1].rec-00000-of-00004.gz"]
    for other in others:
        (tmp_path / other).touch()
    old = write_tfrecords(name, [{"x": 1}] * 4, before)
    with pytest.raises(InputError, match="None"):
        write_tfrecords(name, [{"x": 2}, {"x": None}], after)
    assert all(map(os.path.exists, old))
    new = map(os.path.basename, write_tfrecords(name, [{"x": 2}] * 4, after))
    assert set(os.listdir(tmp_path)) == {*others, *new, "a[1].rec.schema.json"}


def test_saving_shards_keeps_a_file_of_that_name_that_no_save_wrote(tmp_path):
    (tmp_path / "a").touch()
    for count in (3, 2):
        write_tfrecords(tmp_path / "a", [{"x": 1}], count)
    assert (tmp_path / "a").exists()
