import functools

import cv2
import numpy as np
import pytest

import streamds as ds
from streamds import transforms, vision
from tests.support import numbers, rows, rows_then_error, values


def abcd():
    return ds.GeneratorDataset([(1, 2, 3, 4)], ["a", "b", "c", "d"])


@pytest.mark.parametrize(
    ("function", "inputs", "outputs", "expected"),
    [
        (lambda a: a * 10, None, None, {"a": 10, "b": 2, "c": 3, "d": 4}),
        (lambda b: b * 10, "b", "o", {"a": 1, "o": 20, "c": 3, "d": 4}),
        (lambda d, b: (d, b), ["d", "b"], ["o", "p"], {"a": 1, "p": 2, "c": 3, "o": 4}),
        (lambda b: (b, -b), "b", ["o", "p"], {"o": 2, "p": -2, "a": 1, "c": 3, "d": 4}),
        (lambda b, d: b + d, ["b", "d"], "o", {"o": 6, "a": 1, "c": 3}),
        (lambda a, b: (a, b, 7), ["a", "b"], ["x", "y", "z"], dict(x=1, y=2, z=7, c=3, d=4)),  # noqa: C408
        (lambda b: b * 10, "b", "d", {"a": 1, "d": 20, "c": 3}),
    ],
)
@pytest.mark.parametrize("is_async", [False, True])
def test_outputs_take_their_places_among_the_columns(function, inputs, outputs, expected, is_async):
    async def awaited(*cells):
        return function(*cells)

    (row,) = rows(abcd().map(awaited if is_async else function, inputs, outputs))
    assert list(row.items()) == list(expected.items())


def test_a_list_of_operations_passes_raw_values_along():
    steps = [lambda x: (int(x), "ab"), lambda n, text: text * n, len]
    assert values(numbers(3).map(steps)) == [0, 2, 4]


@pytest.mark.parametrize(
    ("result", "dtype", "shape"),
    [
        (1, "int64", ()),
        (1.5, "float64", ()),
        (True, "bool", ()),
        ("ab", "U2", ()),
        ([1, 2], "int64", (2,)),
    ],
)
def test_python_values_become_arrays(result, dtype, shape):
    cells = [row["x"] for row in rows(numbers(40).map(lambda x: result))]
    assert {(type(c), c.dtype, c.shape) for c in cells} == {(np.ndarray, np.dtype(dtype), shape)}


def test_each_row_keeps_its_own_type_and_shape():
    results = [1, 2, 2**63, 2.5, True, np.float32(1), np.zeros(2), np.zeros(3), "a", b"b"] * 30
    made = [row["x"] for row in rows(numbers(300).map(lambda x: results[x]))]
    expected = [np.asarray(result) for result in results]
    assert [(c.dtype, c.tolist()) for c in made] == [(c.dtype, c.tolist()) for c in expected]


def test_async_callables_are_recognised_through_wrappers():
    class Client:
        async def __call__(self, x, by=1):
            return x + by

    steps = [Client(), functools.partial(Client(), by=10), transforms.Compose([Client().__call__])]
    assert values(numbers(2).map(steps)) == [12, 13]


def test_an_unknown_column_is_named():
    error = rows_then_error(abcd().map(abs, "e"))[1]
    assert "no column 'e'" in str(error)


def test_a_fault_in_a_whole_chunk_form_is_found_at_its_row():
    labels = np.zeros(3000, int)
    labels[2500] = 9
    delivered, error = rows_then_error(
        ds.NumpySlicesDataset(labels, shuffle=False).map(transforms.OneHot(3))
    )
    assert len(delivered) == error.row == 2500
    assert "label 9" in str(error)


def test_a_subclass_of_a_built_in_is_not_bypassed():
    class Negated(vision.Rescale):
        def __call__(self, image):
            return -super().__call__(image)

    data = ds.NumpySlicesDataset(np.ones((99, 1, 1, 1), np.uint8))
    assert np.unique(values(data.map([Negated(2, 0), vision.HWC2CHW()]))) == [-2]


def test_opencv_is_single_threaded_only_while_an_image_map_runs(photos):
    original = cv2.getNumThreads()
    cv2.setNumThreads(3)
    data = ds.ImageFolderDataset(photos).map([vision.Decode(), lambda _: cv2.getNumThreads()])
    try:
        assert set(values(data)) == {1}
        assert cv2.getNumThreads() == 3
    finally:
        cv2.setNumThreads(original)
