import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamds as ds
from tests.sinks import VARYING, Late, growing
from tests.support import async_values, numbers, rows, rows_then_error


def shaped(shapes, declared=None):
    data = ds.GeneratorDataset([(np.zeros(s), 0) for s in shapes], ["x", "y"], shuffle=False)
    if declared is not None:
        data.set_dynamic_columns({"x": declared})
    return data


def test_queries_show_the_varying_axes():
    def filled(size):
        return [[size if axis is None else axis for axis in shape] for shape in VARYING.values()]

    data = growing()
    assert data.output_shapes() == filled(-1)
    assert data.output_shapes(estimate=True) == filled(None)
    assert data.dynamic_min_max_shapes() == (filled(1), filled(9))


@pytest.mark.parametrize(("sizes", "least"), [((3, 5), 1), ((0, 5), 0)])
def test_a_varying_axis_starts_at_one_unless_it_is_ever_empty(sizes, least):
    data = shaped([(size, 2) for size in sizes], [None, 2])
    assert data.dynamic_min_max_shapes() == ([[least, 2], []], [[5, 2], []])


@settings(max_examples=40)
@given(
    st.lists(st.sampled_from([(2, 1)] * 5 + [(2, 4), (3, 1), (2,), ()]), min_size=1, max_size=30)
)
def test_rows_arrive_until_the_first_that_breaks_the_declaration(shapes):
    data = shaped(shapes, [2, None])
    bad = [row for row, shape in enumerate(shapes) if len(shape) != 2 or shape[0] != 2]
    if not bad:
        assert [row["x"].shape for row in rows(data)] == shapes
        return
    delivered, error = rows_then_error(data)
    assert len(delivered) == error.row == bad[0]
    assert (
        f"'x' is declared as [2, None], but this row has the shape {list(shapes[bad[0]])}"
        in str(error)
    )


@pytest.mark.parametrize(
    "read",
    [
        list,
        lambda data: list(data.create_tuple_iterator(["y"])),
        lambda data: list(data.create_dict_iterator(device=Late())),
        lambda data: list(ds.DatasetHelper(data)),
        lambda data: list(ds.DatasetHelper(data, False)),
        lambda data: data.save("rows", file_type="tfrecord"),
        lambda data: data.dynamic_min_max_shapes(),
        lambda data: data.output_shapes(estimate=True),
    ],
)
def test_every_way_of_reading_checks(read, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ds.PipelineError, match=r"row 1: column 'x' is declared as \[2\].*\[3\]"):
        read(shaped([2, 3], [2]))


async def test_an_async_loop_checks():
    with pytest.raises(ds.PipelineError, match="is declared as"):
        await async_values(shaped([2, 3], [2]))


def test_a_declaration_is_outside_the_graph_and_can_be_withdrawn():
    data = shaped([2, 3])
    saved = data.to_json()
    data.set_dynamic_columns({"x": [2]})
    assert (data.to_json(), len(data)) == (saved, 2)
    assert len(rows(data.take(2))) == 2
    data.set_dynamic_columns({})
    assert len(rows(data)) == 2


def test_faults_that_only_reading_shows():
    data = shaped([2, 3])
    with pytest.raises(RuntimeError, match="set_dynamic_columns first"):
        data.dynamic_min_max_shapes()
    data.set_dynamic_columns({"y": []})
    with pytest.raises(RuntimeError, match=r"'x' has the shapes \[2\] and \[3\]"):
        data.dynamic_min_max_shapes()
    data.set_dynamic_columns({"z": []})
    assert "no column 'z'" in str(rows_then_error(data)[1])
    dicts = numbers(1).map(lambda x: {"a": x})
    dicts.set_dynamic_columns({"x": [None]})
    assert "has a dict" in str(rows_then_error(dicts)[1])


@pytest.mark.parametrize(
    ("columns", "error"),
    [
        (["x"], TypeError),
        ({1: [2]}, TypeError),
        ({"x": 2}, TypeError),
        ({"x": [2.0]}, TypeError),
        ({"x": [-1]}, ValueError),
    ],
)
def test_a_wrong_declaration_fails_at_once(columns, error):
    with pytest.raises(error, match="columns"):
        numbers(1).set_dynamic_columns(columns)
