"""Python functions mapped over TFRecord columns, with every ratio of inputs to outputs."""

import json

import numpy as np
import pytest

import streamds as ds
from tests.support import rows
from tests.tfrecords import example, framed, ints, write

SQUARES = np.arange(48).reshape(12, 2, 2)


@pytest.fixture(params=["generated", "real"])
def source(request, tmp_path):
    """A dataset of three columns, and what each holds."""
    if request.param == "real":
        folder = request.getfixturevalue("real_data") / "tfrecord/pyfunc"
        columns = dict.fromkeys(["col0", "col1", "col2"], SQUARES)
    else:
        folder, columns = tmp_path, {"col0": SQUARES, "col1": SQUARES * -100, "col2": SQUARES + 7}
        payloads = (
            example(**{name: ints(*cells[row].ravel().tolist()) for name, cells in columns.items()})
            for row in range(12)
        )
        write(folder / "data.data", framed(*payloads))
        declared = {name: {"type": "int64", "rank": 2, "shape": [2, 2]} for name in columns}
        (folder / "schema.json").write_text(json.dumps({"numRows": 12, "columns": declared}))
    data = ds.TFRecordDataset([folder / "data.data"], folder / "schema.json", shuffle=False)
    return data, *columns.values()


def assert_columns(data, **expected):
    found = rows(data)
    assert [list(row) for row in found] == [list(expected)] * 12
    for name, cells in expected.items():
        np.testing.assert_array_equal(np.stack([row[name] for row in found]), cells, strict=True)


def test_one_column_to_one(source):
    data, a, b, c = source
    assert_columns(data.map(lambda x: 2 * x, "col0", "out"), out=2 * a, col1=b, col2=c)


def test_one_column_to_several(source):
    data, a, b, c = source
    mapped = data.map(lambda x: (x, 2 * x), "col0", ["same", "double"])
    assert_columns(mapped, same=a, double=2 * a, col1=b, col2=c)


def test_several_columns_to_one(source):
    data, a, b, c = source
    assert_columns(data.map(lambda x, y: x + y, ["col0", "col1"], "sum"), sum=a + b, col2=c)


@pytest.mark.parametrize("workers", [None, 4])
def test_several_columns_to_several(source, workers):
    data, a, b, c = source
    mapped = data.map(
        operations=lambda x, y: (x, x + y, 2 * x + y),
        input_columns=["col0", "col1"],
        output_columns=["p", "q", "r"],
        num_parallel_workers=workers,
    )
    assert_columns(mapped, p=a, q=a + b, r=2 * a + b, col2=c)
