import os

import numpy as np
import pytest

import streamds as ds
from streamds.mindrecord import FileReader
from tests.support import rows


def column(*values, name="x", **options):
    return ds.GeneratorDataset([(value,) for value in values], [name], shuffle=False, **options)


def saved(data, folder):
    data.save(folder / "a")
    return [row["x"] for row in rows(ds.MindDataset(folder / "a", shuffle=False))]


@pytest.mark.parametrize("shape", [(), (0, 2), (3, 2)])
@pytest.mark.parametrize(
    ("given", "stored"),
    [("?", "i4"), ("u1", "i4"), ("u4", "i8"), ("u8", "i8"), ("f2", "f4"), ("f8", "f8")],
)
def test_numbers_are_widened_and_keep_their_values(tmp_path, given, stored, shape):
    value = np.full(shape, 3.3).astype(given)
    (cell,) = saved(column(value), tmp_path)
    assert (cell.dtype, cell.shape, cell.tolist()) == (stored, shape, value.tolist())


def test_text_and_bytes_keep_their_nuls(tmp_path):
    data = ds.GeneratorDataset([("a\0", b"b\0"), ("", b"")], ["text", "data"], shuffle=False)
    data.save(tmp_path / "a")
    back = list(FileReader(tmp_path / "a").get_next())
    assert back == [{"text": "a\0", "data": b"b\0"}, {"text": "", "data": b""}]


def test_saved_photos_still_decode(tmp_path, photos):
    data = ds.ImageFolderDataset(photos, shuffle=False)
    data.save(tmp_path / "a")
    back = ds.MindDataset(tmp_path / "a", shuffle=False)
    decoded = [rows(each.map(ds.vision.Decode(), "image")) for each in (back, data)]
    np.testing.assert_equal(*decoded)


def test_lists_may_differ_in_length_and_begin_empty(tmp_path):
    cells = saved(column([], [1, 2], [3], as_is=True), tmp_path)
    assert [(c.dtype, c.tolist()) for c in cells] == [("i8", []), ("i8", [1, 2]), ("i8", [3])]


def test_files_take_rows_in_turn_and_are_not_replaced(tmp_path):
    column(*range(5)).save(tmp_path / "a", 2)
    with pytest.raises(RuntimeError, match="a0' already exists"):
        column(9).save(tmp_path / "a", 2)
    assert sorted(os.listdir(tmp_path)) == ["a0", "a0.db", "a1", "a1.db"]
    assert [row["x"] for row in FileReader(tmp_path / "a0").get_next()] == [0, 2, 4, 1, 3]


def test_a_name_that_no_field_can_have_is_changed_with_a_warning(tmp_path):
    with pytest.warns(RuntimeWarning, match="renames {'image/id': 'image_id'}") as caught:
        column(1, name="image/id").save(tmp_path / "a")
    assert caught[0].filename == __file__
    assert list(FileReader(tmp_path / "a").schema()) == ["image_id"]


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (column(1, 1.5), r"row 1: it needs the field 'x' \(float64\), after rows of 'x' \(int64\)"),
        (column(np.ones((2, 1)), np.ones((1, 2))), "row 1: .* only its first axis may vary"),
        (column(np.uint64(1), np.uint64(2**63)), "row 1: the field 'x' .* cannot be 92233"),
        (column(["a", "b"]), r"row 0: column 'x' is string of shape \[2\]"),
        (column(1, None, as_is=True), "row 1: column 'x' is None"),
        (column(np.zeros(2**25, np.uint8)), "row 0: it takes 33554440 bytes"),
        (ds.GeneratorDataset([(1, 2)], ["a_b", "a-b"]), r"rename the columns \['a-b'\]"),
        (column(1).skip(1), "no rows"),
    ],
)
def test_what_mindrecord_cannot_hold_is_refused_and_leaves_nothing(tmp_path, data, problem):
    with pytest.raises(ValueError, match=problem):
        data.save(tmp_path / "a")
    assert not os.listdir(tmp_path)
