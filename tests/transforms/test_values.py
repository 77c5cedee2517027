"""The transforms of one column."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamds as ds
from streamds.transforms import Fill, Mask, OneHot, PadEnd, Relational, Slice, TypeCast
from streamds.transforms.py_transforms import OneHotOp
from tests.support import rows, rows_then_error

VECTOR = np.array([1, 2, 3], np.uint8)
MATRIX = np.arange(6, dtype=np.int32).reshape(2, 3)
WORDS = np.array(["a", "bb"])

CASES = [
    (TypeCast(ds.dtype.int8), np.array([1.9, -1.9]), [1, -1], "i1"),
    (TypeCast("uint8"), np.array([-1, 256]), [255, 0], "u1"),
    (TypeCast(np.bool_), np.array(0.5), True, "?"),
    (TypeCast(ds.dtype.string), WORDS, ["a", "bb"], "U2"),
    (OneHot(3), np.array(1, np.uint32), [0, 1, 0], "u4"),
    (OneHot(3), np.array([2]), [0, 0, 1], "i8"),
    (OneHot(2), np.array([[1], [0]]), [[0, 1], [1, 0]], "i8"),
    (OneHot(1), np.array(0), 1, "i8"),
    (OneHot(2, 0.5), np.array(0, np.uint8), [0.75, 0.25], "f8"),
    (OneHot(2, 0.5), np.array([0, 1]), [[0.75, 0.25], [0.25, 0.75]], "f8"),
    (OneHotOp(2), np.array([[1], [0]]), [[[0, 1]], [[1, 0]]], "f8"),
    (OneHotOp(2, 0.5), np.array(1), [0.25, 0.75], "f8"),
    (Fill(-1), VECTOR, [255] * 3, "u1"),
    (Fill(2.7), np.array(0), 2, "i8"),
    (Fill(np.float32(2)), VECTOR, [2] * 3, "u1"),
    (Fill("long"), WORDS, ["long"] * 2, "U4"),
    (Mask(Relational.EQ, 2.5), VECTOR, [False, True, False], "?"),
    (Mask(Relational.NE, 2, ds.dtype.float16), VECTOR, [1, 0, 1], "f2"),
    (Mask(Relational.GT, 2), VECTOR, [False, False, True], "?"),
    (Mask(Relational.GE, 2), VECTOR, [False, True, True], "?"),
    (Mask(Relational.LT, 2), np.array(1), True, "?"),
    (Mask(Relational.LE, "b"), WORDS, [True, False], "?"),
    (Mask(Relational.EQ, "bb"), WORDS.astype("S"), [False, True], "?"),
    (Slice(-1), MATRIX, [[3, 4, 5]], "i4"),
    (Slice([1, 0], [2, 0]), MATRIX, [[5, 3], [2, 0]], "i4"),
    (Slice(..., slice(None, None, -2)), MATRIX, [[2, 0], [5, 3]], "i4"),
    (Slice(slice(5, 9)), VECTOR, [], "u1"),
    (Slice(), np.array(4), 4, "i8"),
    (PadEnd([3, 2], 9.5), MATRIX, [[0, 1], [3, 4], [9, 9]], "i4"),
    (PadEnd([None, 4]), MATRIX, [[0, 1, 2, 0], [3, 4, 5, 0]], "i4"),
    (PadEnd([2], 2**40 + 1), np.array([], np.int64), [2**40 + 1] * 2, "i8"),
    (PadEnd([3], "long"), WORDS, ["a", "bb", "long"], "U4"),
    (PadEnd([3]), WORDS, ["a", "bb", ""], "U2"),
    (PadEnd([3]), np.array(4), 4, "i8"),
]


@pytest.mark.parametrize(("transform", "value", "expected", "dtype"), CASES)
def test_a_call_and_a_map_give_the_expected_array(transform, value, expected, dtype):
    direct = transform(value)
    assert not np.shares_memory(direct, value)
    mapped = rows(ds.NumpySlicesDataset({"x": np.stack([value] * 20)}).map(transform))
    for result in (direct, *(row["x"] for row in mapped)):
        assert type(result) is np.ndarray
        assert (result.tolist(), result.dtype) == (expected, dtype)


bounds = st.none() | st.integers(-8, 8)


@settings(max_examples=50)
@given(st.lists(st.integers(0, 9), max_size=6), bounds, bounds, st.sampled_from([None, 2, -1, -3]))
def test_a_slice_is_pythons(numbers, start, stop, step):
    assert Slice(slice(start, stop, step))(numbers).tolist() == numbers[start:stop:step]


@settings(max_examples=50)
@given(st.lists(st.integers(0, 9), max_size=6), st.integers(1, 8))
def test_pad_end_extends_or_cuts(numbers, length):
    assert PadEnd([length], -1)(numbers).tolist() == (numbers + [-1] * length)[:length]


@pytest.mark.parametrize(
    ("transform", "value", "message"),
    [
        (TypeCast("int32"), WORDS, "expected numbers"),
        (TypeCast("string"), VECTOR, "cannot cast"),
        (OneHot(3), -1, "label -1 is outside"),
        (OneHot(3), 1.0, "must be integers"),
        (OneHot(9), MATRIX, "a label or a vector"),
        (OneHotOp(3), VECTOR, "label 3 is outside"),
        (Fill("1"), VECTOR, "fill_value '1' does not suit"),
        (Fill(b"1"), WORDS, "does not suit"),
        (Mask(Relational.EQ, 1), WORDS, "constant 1 does not suit"),
        (Slice(3), VECTOR, "index 3 is outside"),
        (Slice(None, [0, -4]), MATRIX, "index -4 is outside axis 1"),
        (Slice(0, 0), VECTOR, "cannot slice 2 axes"),
        (PadEnd([3]), MATRIX, "one length per axis"),
        (PadEnd([1], 0), WORDS, "pad_value 0 does not suit"),
    ],
)
def test_an_unsuitable_value_is_explained(transform, value, message):
    with pytest.raises(RuntimeError, match=message):
        transform(value)


def test_a_bad_label_fails_at_its_own_row():
    data = ds.NumpySlicesDataset([0] * 50 + [3, 0], shuffle=False).map(OneHot(3))
    delivered, error = rows_then_error(data)
    assert (len(delivered), error.row) == (50, 50)


@pytest.mark.parametrize(
    ("transform", "arguments", "kind", "name"),
    [
        (TypeCast, [None], TypeError, "data_type"),
        (OneHot, [0], ValueError, "num_classes"),
        (OneHotOp, [2, 1.5], ValueError, "smoothing_rate"),
        (Fill, [[1]], TypeError, "fill_value"),
        (Fill, [2**70], ValueError, "fill_value"),
        (Mask, [0, 1], TypeError, "operator"),
        (Mask, [Relational.EQ, None], TypeError, "constant"),
        (Mask, [Relational.EQ, 1, "string"], ValueError, "dtype"),
        (Slice, [(0, 1)], TypeError, "slices"),
        (Slice, [[True]], TypeError, "slices"),
        (Slice, [slice(0.5)], TypeError, "slices"),
        (Slice, [[]], ValueError, "slices"),
        (Slice, [slice(0, 1, 0)], ValueError, "step"),
        (PadEnd, [3], TypeError, "pad_shape"),
        (PadEnd, [[2, 0]], ValueError, r"pad_shape\[1\]"),
        (PadEnd, [[2], [0]], TypeError, "pad_value"),
    ],
)
def test_wrong_arguments_fail_at_once(transform, arguments, kind, name):
    with pytest.raises(kind, match=name):
        transform(*arguments)
