import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamds as ds
from tests.model import examples
from tests.support import numbers, rows, rows_then_error


def column(items):
    return ds.GeneratorDataset(lambda: ((item,) for item in items), "x")


@examples(60)
@given(
    st.lists(st.lists(st.integers(0, 9), max_size=5), min_size=1, max_size=12),
    st.sampled_from(["right", "left"]),
    st.sampled_from([None, 3]),
    st.sampled_from(["arrays", "lists", "plain rows", "workers", "buckets"]),
)
def test_rows_are_padded_and_masked_as_plain_python_would(items, side, width, kind):
    options = {"pad_info": {"x": ([width], -1)}, "pad_side": side, "mask_columns": {"x": "mask"}}
    data = column(items if kind == "lists" else [np.array(item, int) for item in items])
    if kind == "plain rows":
        data = numbers(len(items)).map_rows(lambda row: {"x": items[row["x"]]})
    if kind == "buckets":
        data = data.bucket_batch_by_length(["x"], [99], [4, 4], **options)
    else:
        data = data.padded_batch(4, False, 2 if kind == "workers" else None, **options)
    expected = []
    for start in range(0, len(items), 4):
        cut = [item[:width] for item in items[start : start + 4]]
        pads = [[-1] * ((width or max(map(len, cut))) - len(item)) for item in cut]
        expected.append(
            [a + b if side == "right" else b + a for a, b in zip(cut, pads, strict=True)]
        )
    batches = rows(data)
    assert [batch["x"].tolist() for batch in batches] == expected
    assert all(np.array_equal(batch["mask"], batch["x"] >= 0) for batch in batches)


def test_an_empty_list_takes_the_type_and_rank_of_its_neighbours():
    (batch,) = rows(column([[], np.ones((1, 2), np.int16)]).padded_batch(2, pad_info={}))
    assert (batch["x"].dtype, batch["x"].tolist()) == (np.int16, [[[0, 0]], [[1, 1]]])


def test_a_dict_is_padded_key_by_key():
    data = column([{"ids": [1, 2], "labels": [3], "n": 1}, {"ids": [4], "labels": [5, 6], "n": 2}])
    pad_info = {"x": None, "x.labels": (None, -100)}
    (batch,) = rows(data.padded_batch(2, pad_info=pad_info, mask_columns={"x.ids": "mask"}))
    assert {key: value.tolist() for key, value in batch["x"].items()} == {
        "ids": [[1, 2], [4, 0]],
        "labels": [[3, -100], [5, 6]],
        "n": [1, 2],
    }
    assert batch["mask"].tolist() == [[True, True], [True, False]]
    assert "'x.typo'" in str(rows_then_error(data.padded_batch(1, pad_info={"x.typo": None}))[1])


def test_objects_are_listed_unless_their_column_is_named():
    data = column([[{"a": 1}], [{"a": 2}, {"b": 3}]])
    assert rows(data.padded_batch(2, pad_info={})) == [{"x": [[{"a": 1}], [{"a": 2}, {"b": 3}]]}]
    assert "cannot be padded" in str(rows_then_error(data.padded_batch(2, pad_info={"x": None}))[1])


def test_text_is_padded_without_losing_its_nuls():
    (batch,) = rows(column([["a\0"], ["b", "c"]]).padded_batch(2, pad_info={"x": (None, "-")}))
    assert batch["x"].tolist() == [["a\0", "-"], ["b", "c"]]


@pytest.mark.parametrize(
    "options",
    [{"pad_side": "top"}, {"pad_info": {"y": None}, "mask_columns": {"x": "mask"}}],
)
def test_wrong_options_are_refused(options):
    with pytest.raises(ValueError, match=list(options)[-1]):
        numbers(1).padded_batch(1, **options)
