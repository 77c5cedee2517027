import asyncio

import numpy as np
import pytest

import streamds as ds
from streamds.testing import check_resume
from tests.support import numbers, rows, rows_then_error, stream, values

SKIP = ds.ErrorSamplesMode.SKIP


def test_a_plain_row_has_pythons_own_values():
    seen = []
    source = ds.GeneratorDataset([("a", b"b\0", 1, 0.5, None, [1, 2], ["x"])], list("abcdefg"))
    rows(source.map_rows(lambda row: seen.append(row) or row))
    assert list(map(type, seen[0].values())) == [
        str,
        bytes,
        int,
        float,
        type(None),
        np.ndarray,
        list,
    ]


def test_results_are_converted_only_on_being_batched_or_delivered():
    first = numbers(2).map_rows(lambda row: {"ids": [row["x"], 7], "meta": {"n": row["x"]}})
    assert values(first.map_rows(lambda row: {"kind": type(row["ids"]).__name__})) == ["list"] * 2
    assert rows(first)[0]["ids"].tolist() == [0, 7]
    (batch,) = rows(first.batch(2))
    assert (batch["ids"].tolist(), batch["meta"]) == ([[0, 7], [1, 7]], [{"n": 0}, {"n": 1}])


def test_iterating_calls_the_function_once_a_row_and_reads_the_source_once():
    calls = []
    once = ds.GeneratorDataset(iter(range(5)), "x").map_rows(lambda row: calls.append(1) or row)
    assert values(once.map(abs).filter(bool).batch(2)) == [[1, 2], [3, 4]]
    assert len(calls) == 5


def test_later_ops_check_their_columns_against_the_first_row():
    data = numbers(3).map_rows(lambda row: {"b": 1, "a": 2})
    assert data.get_col_names() == ["b", "a"]
    assert "no column 'x'" in str(rows_then_error(data.map(abs, "x"))[1])
    assert rows_then_error(numbers(2) + data + data)[1].op == "Concat"


@pytest.mark.parametrize(
    ("function", "problem"),
    [
        (lambda row: row if row["x"] < 2 else None, "return statement"),
        (lambda row: row if row["x"] < 2 else (1,), "got a tuple"),
        (lambda row: row if row["x"] < 2 else {"y": 1}, "same keys"),
    ],
)
def test_a_result_that_is_no_row_is_explained(function, problem):
    delivered, error = rows_then_error(numbers(4).map_rows(function))
    assert (len(delivered), error.op, error.row) == (2, "MapRows", 2)
    assert problem in str(error)


@pytest.mark.parametrize("batch_size", [None, 2])
def test_a_retry_gets_the_row_as_it_was(batch_size):
    failed = []

    def spoil_once(row):
        vector = row.pop("x")
        (vector[0] if batch_size else vector)[0] += 1
        if not failed:
            failed.append(1)
            raise OSError
        return {"x": vector}

    data = ds.NumpySlicesDataset({"x": [[1]]})
    assert values(data.map_rows(spoil_once, batch_size=batch_size, retries=1, retry_backoff=0)) == [
        [2]
    ]


def inverted(batch):
    return {"y": [12 // (x - 5) for x in batch["x"]]}


async def inverted_awaited(batch):
    await asyncio.sleep(0)
    return inverted(batch)


@pytest.mark.parametrize("function", [inverted, inverted_awaited])
def test_the_row_at_fault_in_a_batch_is_found(function):
    delivered, error = rows_then_error(numbers(9).map_rows(function, batch_size=4))
    assert (len(delivered), error.row) == (5, 5)
    iterator = iter(numbers(9).map_rows(function, batch_size=4, error_samples_mode=SKIP))
    with pytest.warns(RuntimeWarning, match="ZeroDivisionError"):
        assert len(values(iterator)) == 8
    assert [each.row for each in iterator.skipped] == [5]


def at_most_two(batch):
    if len(batch["x"]) > 2:
        raise MemoryError
    return batch


def test_a_batch_that_fails_with_no_row_at_fault_is_still_an_error():
    delivered, error = rows_then_error(numbers(8).map_rows(at_most_two, batch_size=4))
    assert (delivered, error.row) == ([], 0)
    assert "given 4 rows together" in str(error)
    skipping = numbers(8).map_rows(at_most_two, batch_size=4, error_samples_mode=SKIP)
    with pytest.warns(RuntimeWarning, match="but its rows did not.*MemoryError"):
        assert values(skipping) == list(range(8))


def test_one_bad_row_costs_two_calls_for_each_halving():
    sizes = []

    def function(batch):
        sizes.append(len(batch["x"]))
        return inverted(batch)

    data = numbers(64).map_rows(function, batch_size=64, on_error=lambda row, error: None)
    assert len(values(data)) == 63
    assert sorted(sizes) == [1, 1, 2, 2, 4, 4, 8, 8, 16, 16, 32, 32, 64]


def test_a_batch_must_keep_its_number_of_rows():
    data = numbers(4).map_rows(lambda batch: {"x": batch["x"][1:]}, batch_size=4)
    assert "got 0 rows for 'x', from a batch of 1" in str(rows_then_error(data)[1])


def test_batches_are_the_same_after_a_resume():
    def sums(batch):
        return {"x": [x + sum(batch["x"]) for x in batch["x"]]}

    check_resume(lambda: stream(23).map_rows(sums, batch_size=5).shuffle(4))


def test_what_a_collate_fn_returns_is_untouched():
    result = {"a": [1, 2], "b": np.arange(2), "c": "text"}
    (row,) = numbers(2).batch(2, collate_fn=lambda rows: result).create_dict_iterator(1)
    assert all(row[name] is result[name] for name in result)


def test_a_collate_fn_gets_plain_rows_and_must_return_a_mapping():
    assert rows(numbers(2).batch(2, collate_fn=lambda r: {"all": r})) == [
        {"all": [{"x": 0}, {"x": 1}]}
    ]
    assert "got a list" in str(rows_then_error(numbers(2).batch(2, collate_fn=list))[1])


def test_columns_keep_their_order_after_a_resume():
    data = ds.GeneratorDataset([{"a": 1, "b": 2}, {"b": 4, "a": 3}], shuffle=False)
    with iter(data) as first, iter(data) as second:
        next(first)
        second.load_state_dict(first.state_dict())
        assert list(map(int, next(second))) == [3, 4]
