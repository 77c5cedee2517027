import os
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import streamds as ds
from streamds import mindrecord
from streamds.formats.mindrecord.writer import DraftFile
from streamds.mindrecord import FileReader, FileWriter
from tests.mindrecord.support import SCHEMA, exactly, read, row, small_writer, write

STORED = Path(__file__).parents[1] / "stored" / "format_3.mindrecord"
LABEL = {"label": {"type": "int32"}}
VALUES = {
    "label": st.integers(-(2**31), 2**31 - 1),
    "big": st.integers(-(2**63), 2**63 - 1),
    "single": st.floats(width=32),
    "double": st.floats(),
    "text": st.text(max_size=3) | st.integers(0, 20_000).map("a".__mul__),
    "data": st.binary(max_size=3) | st.integers(0, 20_000).map(bytes),
    "ids": arrays.arrays(np.int64, st.integers(0, 9)),
    "pairs": arrays.arrays(np.int32, st.tuples(st.integers(0, 3), st.just(2))),
    "box": arrays.arrays(np.float32, (2, 2)),
}


def labelled(*labels):
    return [{"label": label} for label in labels]


def labels_in(*paths):
    return [[each["label"] for each in read([path])] for path in paths]


@st.composite
def tables(draw):
    names = draw(st.lists(st.sampled_from(list(SCHEMA)), min_size=1, unique=True))
    rows = st.lists(st.fixed_dictionaries({n: VALUES[n] for n in names}), min_size=1, max_size=5)
    return {name: SCHEMA[name] for name in names}, draw(st.lists(rows, min_size=1, max_size=3))


@settings(max_examples=25)
@given(tables())
def test_any_rows_come_back_exactly(tmp_path_factory, table):
    path, (schema, batches) = tmp_path_factory.mktemp("rows") / "a", table
    writer = small_writer(path, schema)
    for batch in batches:
        writer.write_raw_data(batch)
    writer.commit()
    assert exactly(read(path)) == exactly(each for batch in batches for each in batch)


def test_the_stored_sample_opens():
    assert exactly(read(STORED)) == exactly(map(row, range(3)))
    assert FileReader(STORED).schema() == SCHEMA
    data = ds.MindDataset(STORED, ["label"], shuffle=False)
    assert [int(label) for (label,) in data] == [0, 1, 2]


def test_the_writer_still_gives_the_stored_sample(tmp_path):
    def index(path):
        with closing(sqlite3.connect(f"{path.as_uri()}.db?immutable=1", uri=True)) as connection:
            return list(connection.iterdump())

    write(path := tmp_path / STORED.name, map(row, range(3)))
    assert path.read_bytes() == STORED.read_bytes()
    assert index(path) == index(STORED)


def test_files_get_runs_of_rows_and_stay_equally_long(tmp_path):
    writer = small_writer(tmp_path / "a", LABEL, 3)
    for batch in ([0], [1], [2, 3, 4, 5, 6]):
        writer.write_raw_data(labelled(*batch))
    writer.commit()
    assert labels_in(*(tmp_path / f"a{n}" for n in range(3))) == [[0, 2, 3], [1, 4], [5, 6]]
    assert FileReader(tmp_path / "a1").len() == 7


def test_a_parallel_writer_gives_each_call_to_a_file_that_is_its_own_set(tmp_path):
    writer = small_writer(tmp_path / "a", LABEL, 2)
    for batch in ([0, 1], [2], [3]):
        writer.write_raw_data(labelled(*batch), parallel_writer=True)
    with pytest.raises(RuntimeError, match="same in every call"):
        writer.write_raw_data(labelled(4))
    writer.commit()
    assert read(tmp_path / "a0") == labelled(0, 1, 3)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("label", 2**31),
        ("label", 1.5),
        ("label", np.arange(2)),
        ("label", None),
        ("single", 1e39),
        ("double", 2**53 + 1),
        ("text", b"a"),
        ("text", "\ud800"),
        ("data", "a"),
        ("data", np.arange(2)),
        ("ids", np.array([2**63], np.uint64)),
        ("ids", [0.5]),
        ("ids", [[1], [2, 3]]),
        ("ids", bytes(8)),
        ("pairs", np.arange(3, dtype=np.int32)),
        ("box", np.full((2, 2), 0.1)),
        ("box", np.full((2, 2), 2**60 + 1)),
    ],
)
def test_a_value_that_would_change_leaves_its_row_out_with_a_warning(tmp_path, name, value):
    rows = [row(0), row(1) | {name: value}, row(2)]
    writer = small_writer(tmp_path / "a")
    with pytest.warns(RuntimeWarning, match=rf"left out 1 of 3 rows: in row 1, .*({name}|UTF-8)"):
        writer.write_raw_data(rows)
    with pytest.raises(RuntimeError, match="no row that can be written: in row 0"):
        writer.write_raw_data(rows[1:2])
    writer.commit()
    assert (labels_in(tmp_path / "a"), len(rows)) == ([[0, 2]], 3)


def test_values_of_other_types_are_taken_if_the_field_holds_them(tmp_path):
    other = {"label": np.uint8(0), "double": 0, "data": bytearray(), "pairs": [-2, -1], "more": 1}
    write(tmp_path / "a", [row(0) | other | {"box": np.zeros(4)}])
    assert exactly(read(tmp_path / "a")) == exactly([row(0)])


def test_nothing_appears_before_commit_or_stays_after_a_writer_is_dropped(tmp_path):
    writer = small_writer(tmp_path / "a", LABEL, 2)
    writer.write_raw_data(labelled(1, 2))
    assert [name[0] for name in os.listdir(tmp_path)] == ["."]
    del writer
    assert not os.listdir(tmp_path)


def test_files_are_replaced_only_on_request_and_keep_their_mode(tmp_path):
    write(path := tmp_path / "a", labelled(1), LABEL)
    path.chmod(0o600)
    with pytest.raises(RuntimeError, match="already exists"):
        write(path, labelled(2), LABEL)
    write(path, labelled(3), LABEL, overwrite=True)
    assert read(path) == labelled(3)
    assert {each.name: each.stat().st_mode & 0o777 for each in tmp_path.iterdir()} == {
        "a": 0o600,
        "a.db": 0o600,
    }


@pytest.mark.parametrize("failing", [(DraftFile, "_make_room"), (os, "fsync")])
def test_a_full_disk_leaves_the_old_files_and_ends_the_writer(tmp_path, monkeypatch, failing):
    def fail(*_):
        raise OSError("no space left")

    write(path := tmp_path / "a", labelled(1), LABEL)
    writer = FileWriter.open_for_append(path)
    writer.write_raw_data(labelled(2))
    with monkeypatch.context() as patch, pytest.raises(OSError, match="no space"):
        patch.setattr(*failing, fail)
        writer.write_raw_data(labelled(3))
        writer.commit()
    with pytest.raises(RuntimeError, match="failed to write"):
        writer.commit()
    assert (read(path), sorted(os.listdir(tmp_path))) == (labelled(1), ["a", "a.db"])


def test_appending_adds_to_the_whole_set_at_commit(tmp_path):
    write(tmp_path / "a", map(row, range(3)), SCHEMA, 2)
    writer = FileWriter.open_for_append(tmp_path / "a1")
    writer.write_raw_data([row(3)])
    assert FileReader(tmp_path / "a0").len() == 3
    writer.commit()
    assert exactly(read(tmp_path / "a0")) == exactly(map(row, range(4)))


def test_of_two_writers_that_append_the_second_cannot_undo_the_first(tmp_path):
    write(path := tmp_path / "a", labelled(1), LABEL)
    first, second = FileWriter.open_for_append(path), FileWriter.open_for_append(path)
    first.write_raw_data(labelled(2))
    second.write_raw_data(labelled(3))
    first.commit()
    with pytest.raises(RuntimeError, match="has changed"):
        second.commit()
    assert read(path) == labelled(1, 2)


def test_what_outgrows_a_page_or_the_header_names_the_setting(tmp_path):
    writer = small_writer(tmp_path / "a", {"data": SCHEMA["data"]})
    with pytest.raises(RuntimeError, match=r"row 1 of raw_data .* FileWriter\.set_page_size"):
        writer.write_raw_data([{"data": b""}, {"data": bytes(2**15 - 7)}])
    writer.write_raw_data([{"data": bytes(2**15 - 8)}] * 120)
    with pytest.raises(RuntimeError, match="before any row"):
        writer.set_header_size(2**20)
    with pytest.raises(RuntimeError, match="set_header_size"):
        writer.commit()
    assert not os.listdir(tmp_path)


def test_an_indexed_float_must_be_finite(tmp_path):
    writer = small_writer(tmp_path / "a")
    writer.add_index(["double"])
    with pytest.raises(RuntimeError, match=r"'double' .* must be finite"):
        writer.write_raw_data([row(1) | {"double": np.nan}])


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda _: FileWriter("folder/"), mindrecord.ParamValueError),
        (lambda _: FileWriter("a", 1001), mindrecord.ParamValueError),
        (lambda _: FileWriter("a").add_index(["x"]), mindrecord.MRMGetMetaError),
        (lambda _: FileWriter("a").commit(), RuntimeError),
        (lambda w: w.add_schema({"a b": {"type": "int32"}}), mindrecord.MRMInvalidSchemaError),
        (lambda w: w.add_schema({"a": {"type": "uint8"}}), mindrecord.MRMInvalidSchemaError),
        (
            lambda w: w.add_schema({"a": {"type": "int32", "shape": [-1, -1]}}),
            mindrecord.MRMBuildSchemaError,
        ),
        (lambda w: w.add_schema(LABEL), mindrecord.MRMAddSchemaError),
        (lambda w: w.add_index(["ids"]), mindrecord.MRMDefineIndexError),
        (lambda w: w.write_raw_data(row(0)), mindrecord.ParamTypeError),
    ],
)
def test_wrong_calls_raise_mindspores_exceptions(tmp_path, call, error):
    with pytest.raises(error):
        call(small_writer(tmp_path / "a"))
