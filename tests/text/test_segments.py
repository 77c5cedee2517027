"""The boundaries of packed documents."""

import numpy as np
import pytest

import streamds as ds
from streamds import text


@pytest.mark.parametrize("seed", range(20))
def test_the_boundaries_are_the_sums_of_the_lengths_with_padding_as_a_segment(seed):
    random, rows, lengths = np.random.default_rng(seed), [], []
    for _ in range(random.integers(1, 5)):
        parts = np.diff(np.unique([0, 6, *random.integers(0, 6, random.integers(4))]))
        numbers = np.arange(1, len(parts) + 1)
        numbers[-1] *= random.integers(2)
        rows.append(np.repeat(numbers, parts))
        lengths += parts.tolist()
    found = text.cumulative_lengths(np.array(rows))
    assert found.dtype == np.int32
    assert found.tolist() == [0, *np.cumsum(lengths)]


@pytest.mark.parametrize("kind", [list, np.array, ds.Tensor])
def test_one_row_gives_an_array(kind):
    found = text.cumulative_lengths(kind([1, 1, 2, 0, 0]))
    assert type(found) is np.ndarray and found.tolist() == [0, 2, 3, 5]


def test_rows_of_one_document_stay_apart():
    assert text.cumulative_lengths(np.ones((4, 3), np.int32).T).tolist() == [0, 4, 8, 12]
    assert text.cumulative_lengths(np.ones((0, 4), np.int32)).tolist() == [0]


def test_what_are_not_segment_ids_is_refused():
    with pytest.raises(TypeError, match="array of integers"):
        text.cumulative_lengths(np.ones(3))
    with pytest.raises(ValueError, match=r"\(rows, length\), got \(1, 1, 2\)"):
        text.cumulative_lengths([[[1, 1]]])
