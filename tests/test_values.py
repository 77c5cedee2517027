"""Any value goes through every operator and executor, and comes back equal."""

import hashlib
import pathlib
import threading
import tracemalloc
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from fractions import Fraction
from multiprocessing import get_context

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import streamds as ds
from tests.model import examples
from tests.support import eventually, numbers, rows, rows_then_error


@dataclass
class Note:
    content: object


leaves = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-9, 9),
    st.integers(-(2**70), 2**70),
    st.sampled_from([2**63 + 1, 2**62 + 1, 2**53 + 1, "a\0", b"\0", b"a\0\0", "", b""]),
    st.floats(allow_nan=False),
    st.text(max_size=4),
    st.binary(max_size=4),
    st.sampled_from([pathlib.Path("a/b"), Fraction(1, 3), Note([1])]),
)
nested = st.recursive(
    leaves,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=8,
)
columns = st.one_of(
    *(st.lists(each, min_size=1, max_size=9) for each in (nested, leaves, st.binary(max_size=2))),
    st.lists(st.lists(st.integers(0, 9), max_size=3), min_size=1, max_size=9),
)


def plain(value):
    if isinstance(value, np.ndarray):
        return plain(value.tolist())
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    return list(map(plain, value)) if isinstance(value, list) else value


def same(*values):
    return values


async def same_awaited(*values):
    return values


async def same_row(row):
    return row


async def same_rows(rows):
    async for row in rows:
        yield row


def transposed(batch):
    return {name: [row[name] for row in batch] for name in batch[0]}


BOTH = ["n", "v"]
OPERATORS = {
    "nothing": lambda d: d,
    "map": lambda d: d.map(same, BOTH),
    "two steps": lambda d: d.map([same, same], BOTH, retries=1),
    "async map": lambda d: d.map(same_awaited, BOTH),
    "filter": lambda d: d.filter(lambda n, v: True, BOTH),
    "map_rows": lambda d: d.map_rows(dict),
    "async map_rows": lambda d: d.map_rows(same_row),
    "batched map_rows": lambda d: d.map_rows(dict, batch_size=3),
    "pipe": lambda d: d.pipe(iter),
    "async pipe": lambda d: d.pipe(same_rows),
    "flat_map": lambda d: d.flat_map(lambda *row: [row]),
    "flat_map of datasets": lambda d: d.flat_map(
        lambda *row: ds.GeneratorDataset([row], BOTH, as_is=True)
    ),
    "batch of one": lambda d: d.batch(1).unbatch(),
    "per_batch_map": lambda d: d.batch(1, per_batch_map=lambda n, v, info: (n, v)).unbatch(),
    "collate_fn": lambda d: d.batch(4, collate_fn=transposed).unbatch(),
    "shuffle": lambda d: d.shuffle(3),
    "laps": lambda d: d.repeat(2).skip(len(rows(d))).take(99),
    "names": lambda d: d.rename("v", "w").project(["n", "w"]).rename("w", "v"),
    "zip": lambda d: d.zip(numbers(99)).project(BOTH),
}
# These put the values of several rows together, so converted ones would have to be alike.
ON_OBJECTS = {
    "concat": lambda d: d.take(1) + d.skip(1),
    "batch": lambda d: d.batch(3).unbatch(),
    "growing batch": lambda d: d.batch(lambda info: info.get_batch_num() + 1).unbatch(),
    "padded_batch": lambda d: d.padded_batch(3, pad_info={"n": None}).unbatch(),
    "buckets": lambda d: d.bucket_batch_by_length(
        ["n"], [1], [2, 3], lambda n: int(n) % 2, {"n": None}
    ).unbatch(),
}


def source(values, kind):
    pairs = list(enumerate(values))
    if kind == "plain rows":
        return numbers(len(pairs), name="n").map_rows(lambda row: {**row, "v": values[row["n"]]})
    if kind == "generator":
        return ds.GeneratorDataset(lambda: iter(pairs), BOTH)
    return ds.GeneratorDataset(pairs, BOTH, shuffle=False, as_is=kind == "as_is")


def read(data):
    return [row["v"] for row in sorted(rows(data), key=lambda row: int(row["n"]))]


@examples(12)
@pytest.mark.parametrize("name", OPERATORS)
@given(columns, st.sampled_from(["generator", "list", "as_is", "plain rows"]))
def test_values_come_back_equal(name, values, kind):
    assert plain(read(OPERATORS[name](source(values, kind)))) == values


@examples(25)
@pytest.mark.parametrize("name", ON_OBJECTS)
@given(columns, st.sampled_from(["as_is", "plain rows"]))
def test_objects_come_back_equal_from_batches(name, values, kind):
    assert plain(read(ON_OBJECTS[name](source(values, kind)))) == values


@examples(30)
@given(columns, st.lists(st.sampled_from(sorted(OPERATORS.keys() - {"zip"})), max_size=4))
def test_with_as_is_they_keep_their_types_through_any_chain(values, names):
    data = source(values, "as_is")
    for name in names:
        data = OPERATORS[name](data.project(BOTH))
    if {"batch of one", "per_batch_map"}.isdisjoint(names):
        assert repr(read(data)) == repr(values)
    assert plain(read(data)) == values


@examples(2)
@pytest.mark.parametrize("kind", ["list", "as_is"])
@pytest.mark.parametrize("where", ["process", "threads", "processes"])
@given(st.lists(nested, min_size=30, max_size=60))
def test_values_come_back_equal_from_every_executor(where, kind, values):
    with (
        ProcessPoolExecutor(1, get_context("spawn"))
        if where == "processes"
        else ThreadPoolExecutor(2) as pool
    ):
        options = {"executor": where if where == "process" else pool, "num_parallel_workers": 1}
        data = source(values, kind).map(same, BOTH, **options).map_rows(dict, **options)
        assert plain(read(data.batch(4, collate_fn=transposed, **options).unbatch())) == values


def test_large_arrays_inside_objects_outlive_the_memory_that_they_came_through():
    data = numbers(20).map(lambda x: {"k": Note(np.full(10**4, x))}, executor="process")
    assert [set(row["x"]["k"].content.tolist()) for row in rows(data)] == [{n} for n in range(20)]


@pytest.mark.parametrize(
    "step",
    [
        lambda d: d.map(same, BOTH, executor="process"),
        lambda d: d.map_rows(dict, executor="process"),
        lambda d: d.batch(2, collate_fn=transposed, executor="process"),
        lambda d: d.map_rows(
            lambda row: {"v": threading.Lock() if row["n"] == 3 else 0}, executor="process"
        ),
    ],
)
def test_an_object_that_cannot_reach_a_process_is_named_by_row_and_column(step):
    delivered, error = rows_then_error(step(source([0, 1, 2, threading.Lock()], "as_is")))
    assert (len(delivered), error.row) == (1 if error.op == "Batch" else 3, 3)
    assert "column 'v' holds a lock" in str(error)


def test_an_object_that_cannot_leave_a_process_is_named_by_row_and_column():
    data = numbers(5).map(lambda x: threading.Lock() if x == 3 else Note(x), executor="process")
    delivered, error = rows_then_error(data)
    assert (len(delivered), error.row) == (3, 3)
    assert "column 'x' holds a lock" in str(error)


def test_digests_are_batched_unchanged():
    digests = [hashlib.md5(str(number).encode()).digest() for number in range(5000)]
    data = ds.GeneratorDataset(digests, "x", shuffle=False).batch(64)
    assert [each for row in rows(data) for each in row["x"].tolist()] == digests


@pytest.mark.parametrize("make", [ds.NumpySlicesDataset, ds.GeneratorDataset])
def test_one_long_text_does_not_blow_its_batch_up(make):
    texts = ["x" * 10**6, *map(str, range(255))]
    tracemalloc.start()
    try:
        (row,) = rows(make(texts, "x", shuffle=False).batch(256))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert row["x"].tolist() == texts
    assert peak < 4 * 10**6 + 16 * 2**20


def test_a_missing_value_makes_its_batch_a_list():
    first, second = rows(source([1, None, 3, 4], "generator").batch(2))
    assert (first["v"], second["v"].tolist()) == ([1, None], [3, 4])


def test_a_bare_none_is_an_error_unless_it_was_given():
    assert read(source([None], "list").map(lambda v: v, "v")) == [None]
    for kind in "list", "as_is":
        _, error = rows_then_error(source([Note(1)], kind).map(lambda v: None, "v"))
        assert "return statement" in str(error)


def test_objects_count_against_the_memory_budget():
    made = []

    def notes():
        while True:
            made.append(1)
            yield Note(bytes(2**20))

    ds.config.set_memory_budget(8 * 2**20)
    ds.config.set_prefetch_size(1000)
    with iter(ds.GeneratorDataset(notes, "x")) as iterator:
        for count in range(1, 200):
            next(iterator)
            eventually(lambda count=count: len(made) > count)
            assert len(made) < count + 20


def test_an_image_is_kept_with_as_is_and_converted_with_a_warning_without():
    images = [Image.new("RGB", (3, 2))]
    with pytest.warns(RuntimeWarning, match="PIL image.*as_is=True"):
        assert read(source(images, "list"))[0].shape == (2, 3, 3)
    with warnings.catch_warnings(action="error"):
        kept = source(images, "as_is").map(lambda v: v.rotate(90, expand=True), "v")
        assert read(kept.map(lambda v: v, "v"))[0].size == (2, 3)


@pytest.mark.parametrize("make", [list, lambda items: lambda: iter(items)])
def test_dict_rows_become_columns_unless_one_name_is_given(make):
    def read_with(names):
        data = ds.GeneratorDataset(make([{"a": 1, "b": "x", "c": None}]), names)
        (row,) = rows(data)
        assert list(row) == data.get_col_names()
        return plain(row)

    assert read_with(None) == {"a": 1, "b": "x", "c": None}
    assert read_with(["b", "a"]) == {"b": "x", "a": 1}
    assert read_with("a") == {"a": {"a": 1, "b": "x", "c": None}}


def test_rows_that_are_no_dicts_need_column_names():
    assert "column_names" in str(rows_then_error(ds.GeneratorDataset([(1, 2)]))[1])


@pytest.mark.parametrize("length", [200, 2000])
def test_a_batch_of_lists_of_text_stays_near_its_size(length):
    texts = ["x" * length, *"a" * 999]
    (row,) = rows(ds.GeneratorDataset([(texts,)] * 32, "x").batch(32))
    assert row["x"].tolist() == [texts] * 32
    assert row["x"].nbytes < 10**6
