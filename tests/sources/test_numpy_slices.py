import numpy as np
import pytest

import streamds as ds
from tests.support import rows


@pytest.mark.parametrize(
    ("data", "names", "expected"),
    [
        ([1, 2.5], None, [{"column_0": 1.0}, {"column_0": 2.5}]),
        (np.eye(2), "x", [{"x": [1, 0]}, {"x": [0, 1]}]),
        (([1], [2]), None, [{"column_0": 1, "column_1": 2}]),
        ({"z": [1], "a": ["text"]}, None, [{"z": 1, "a": "text"}]),
        ({"z": [1], "a": [2]}, ["p", "q"], [{"p": 1, "q": 2}]),
        ([[1, 2], [3]], "x", [{"x": [1, 2]}, {"x": [3]}]),
        (np.array(["a", "bb"], object), "x", [{"x": "a"}, {"x": "bb"}]),
    ],
)
def test_data_is_sliced_along_its_first_axis(data, names, expected):
    read = rows(ds.NumpySlicesDataset(data, names, shuffle=False))
    assert [{name: cell.tolist() for name, cell in row.items()} for row in read] == expected


def test_columns_are_shuffled_together():
    read = rows(ds.NumpySlicesDataset({"a": np.arange(500), "b": -np.arange(500)}))
    assert all(row["a"] == -row["b"] for row in read)
    assert [int(row["a"]) for row in read] != list(range(500))


def test_a_read_only_memory_map_gives_writable_rows(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(6).reshape(3, 2))
    read = rows(ds.NumpySlicesDataset(np.load(tmp_path / "x.npy", "r"), "x", shuffle=False))
    assert [row["x"].tolist() for row in read] == [[0, 1], [2, 3], [4, 5]]
    assert all(row["x"].flags.writeable for row in read)
