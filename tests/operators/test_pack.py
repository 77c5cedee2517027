"""pack and batch_by_tokens."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamds as ds
from streamds.operators.shared import windows
from tests.model import SKIP, examples
from tests.support import numbers, rows_then_error


def documents(lengths, **options):
    """Tokens count up from 1 through all documents, and labels are their negatives."""
    ends = list(itertools.accumulate(lengths, initial=1))
    listed = [list(range(start, stop)) for start, stop in itertools.pairwise(ends)]
    rows = [(ids, [-token for token in ids]) for ids in listed]
    return listed, ds.GeneratorDataset(rows, ["ids", "labels"], shuffle=False, **options)


def segments(data, length):
    """Each row's segments, after a check of all its columns."""
    found = []
    for row in data.create_dict_iterator(1, output_numpy=True):
        ids, numbers = row["ids"].tolist(), row["segment_ids"].tolist()
        own = [
            [x for x, n in zip(ids, numbers, strict=True) if n == k + 1]
            for k in range(max(numbers))
        ]
        padding = length - sum(map(len, own))
        assert all(own) and ids == [*itertools.chain(*own), *[0] * padding]
        assert row["labels"].tolist() == [-token or -100 for token in ids]
        assert row["positions"].tolist() == [n for s in own for n in range(len(s))] + [0] * padding
        assert row["positions"].dtype == row["segment_ids"].dtype == np.int32
        found.append(own)
    return found


def packed(data, length, **options):
    return data.pack(length, ["ids", "labels"], pad_value={"labels": -100}, **options)


LENGTHS = st.lists(st.integers(0, 20), max_size=40)


@examples(60)
@given(LENGTHS, st.integers(1, 12), st.booleans())
def test_split_joins_and_cuts_in_order(lengths, length, as_is):
    listed, data = documents(lengths, as_is=as_is)
    owned = [(token, number) for number, ids in enumerate(listed) for token in ids]
    rows = [owned[start : start + length] for start in range(0, len(owned), length)]
    runs = [[[t for t, _ in run] for _, run in itertools.groupby(r, lambda x: x[1])] for r in rows]
    assert segments(packed(data, length), length) == runs
    assert (
        segments(packed(data, length, drop_remainder=True), length) == runs[: len(owned) // length]
    )


@examples(60)
@given(LENGTHS, st.integers(1, 12), st.sampled_from([2, 128]))
def test_whole_cuts_only_what_is_longer_than_a_row(lengths, length, window):
    listed, data = documents(lengths)
    pieces = [ids[at : at + length] for ids in listed for at in range(0, len(ids), length)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(windows, "OUTPUTS_IN_A_WINDOW", window)
        assert (
            sorted(itertools.chain(*segments(packed(data, length, mode="whole"), length))) == pieces
        )


@pytest.mark.parametrize(
    "step",
    [
        lambda data: packed(data, 7),
        lambda data: packed(data, 7, mode="whole"),
        lambda data: data.batch_by_tokens(40, "ids"),
    ],
)
def test_it_resumes_anywhere(step, monkeypatch):
    monkeypatch.setattr(windows, "OUTPUTS_IN_A_WINDOW", 3)
    lengths = np.random.default_rng(0).integers(0, 30, 40).tolist()
    ds.testing.check_resume(lambda: step(documents(lengths)[1]))


def vectors(lengths):
    return ds.GeneratorDataset(lambda: (np.ones(n, np.int32) for n in lengths), "ids")


@pytest.mark.parametrize("longest", [20, 128, 256])
def test_whole_rows_are_nearly_full(longest):
    lengths = np.random.default_rng(0).integers(1, longest, 5000)
    rows = vectors(lengths).pack(512, "ids", mode="whole").get_dataset_size()
    assert lengths.sum() / (rows * 512) > 0.98


@pytest.mark.parametrize(
    ("cell", "problem"),
    [
        (("text", [1]), "'ids' is .*not a vector of numbers"),
        (([[1]], [1]), "not a vector of numbers"),
        (([1, 2], [1]), "'labels' has 1 items and 'ids' has 2"),
        (([0.5], [1]), "'ids' is float64, but int64 before"),
    ],
)
def test_a_bad_document_is_named_after_the_full_rows_before_it(cell, problem):
    data = ds.GeneratorDataset([([1, 2], [3, 4]), cell], ["ids", "labels"], shuffle=False)
    delivered, error = rows_then_error(packed(data, 2))
    assert len(delivered) == 1 and error.row == 1
    with pytest.raises(ds.PipelineError, match=problem):
        list(packed(data, 2, mode="whole"))


def test_a_pad_that_the_type_cannot_hold_is_refused():
    data = ds.NumpySlicesDataset({"ids": np.ones((1, 3), np.uint16)})
    with pytest.raises(ds.PipelineError, match="cannot hold the pad -100"):
        list(data.pack(4, "ids", pad_value=-100))


@pytest.mark.parametrize(
    "options",
    [{"mode": "cut"}, {"pad_value": {"other": 1}}, {"mode": "whole", "drop_remainder": True}],
)
def test_bad_options_are_refused(options):
    with pytest.raises(ValueError, match=list(options)[-1]):
        vectors([1]).pack(4, "ids", **options)


@examples(40)
@given(LENGTHS, st.integers(20, 60), st.sampled_from([None, 5]))
def test_batches_by_tokens_hold_each_row_once_within_the_limit(lengths, limit, buffer_size):
    listed, data = documents(lengths)
    batches = data.batch_by_tokens(limit, "ids", mask_columns={"ids": "m"}, buffer_size=buffer_size)
    found = []
    for ids, _, mask in batches.create_tuple_iterator(num_epochs=1, output_numpy=True):
        assert ids.size <= limit and len(ids) <= (buffer_size or limit)
        found += [row[real].tolist() for row, real in zip(ids, mask, strict=True)]
    assert sorted(found) == sorted(listed)


def test_batches_by_tokens_are_mostly_real_and_in_no_order_of_length():
    lengths = np.random.default_rng(0).lognormal(4, 1, 10_000).astype(int).clip(1, 2048)
    shapes = [ids.shape for (ids,) in vectors(lengths).batch_by_tokens(4096, "ids")]
    assert lengths.sum() / sum(rows * width for rows, width in shapes) > 0.95
    widths = [width for _, width in shapes[:100]]
    assert abs(np.corrcoef(range(100), np.log(widths))[0, 1]) < 0.4


@pytest.mark.parametrize(
    ("cell", "problem"), [([1] * 5, "5 tokens, which is more than"), ("text", "no length")]
)
def test_a_row_that_fits_no_batch_is_named(cell, problem):
    data = ds.GeneratorDataset([([1],), (cell,)], "ids", shuffle=False)
    with pytest.raises(ds.PipelineError, match=f"on row 1.*{problem}"):
        list(data.batch_by_tokens(4, "ids"))


@pytest.mark.filterwarnings("ignore:.*bad rows")
def test_a_window_is_read_again_through_subpipelines_that_skip_bad_rows():
    def inner(x):
        rows = ds.NumpySlicesDataset(np.arange(4) + x, "x", shuffle=False)
        return rows.map(lambda x: x + 0 // int(x % 3), error_samples_mode=SKIP).repeat(2)

    def build():
        rows = numbers(6).flat_map(inner).map(lambda x: np.full(x % 3, x))
        return rows.batch_by_tokens(4, "x", buffer_size=13)

    ds.testing.check_resume(build)
