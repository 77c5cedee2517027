import numpy as np
import pytest

import streamds as ds
from streamds.transforms import Concatenate, Duplicate
from tests.support import rows


def test_concatenate_joins_columns_between_its_own_ends():
    data = ds.NumpySlicesDataset({"a": [[1, 2]], "b": [[3]]})
    (row,) = rows(data.map(Concatenate(-1, np.array([8]), np.array([9])), ["a", "b"], "c"))
    assert {name: cell.tolist() for name, cell in row.items()} == {"c": [8, 1, 2, 3, 9]}


def test_concatenate_joins_text_of_any_width():
    assert Concatenate(prepend=np.array(["[CLS]"]))(["a"]).tolist() == ["[CLS]", "a"]


def test_concatenate_keeps_its_own_copy_of_the_ends():
    end = np.array([9])
    transform = Concatenate(append=end)
    end[0] = 0
    assert transform([1]).tolist() == [1, 9]


@pytest.mark.parametrize(
    ("values", "message"),
    [(([1], [1.0]), "int64, float64"), (([[1]],), "1-d"), ((1, 2), "1-d"), ((), "one or more")],
)
def test_concatenate_refuses_what_does_not_join(values, message):
    with pytest.raises(RuntimeError, match=message):
        Concatenate()(*values)


@pytest.mark.parametrize(
    ("name", "value", "kind"),
    [("axis", 1, ValueError), ("prepend", [1], TypeError), ("append", np.eye(2), ValueError)],
)
def test_concatenate_checks_its_arguments(name, value, kind):
    with pytest.raises(kind, match=name):
        Concatenate(**{name: value})


def test_duplicates_are_independent():
    def change_first(first, second):
        first += 1
        return first, second

    data = ds.NumpySlicesDataset({"x": [[1]]}).map([Duplicate(), change_first], "x", ["x", "y"])
    assert [(row["x"].tolist(), row["y"].tolist()) for row in rows(data)] == [([2], [1])]


def test_duplicate_takes_one_column():
    with pytest.raises(RuntimeError, match="one column, got 2"):
        Duplicate()(1, 2)
