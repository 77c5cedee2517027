"""A quick map runs on its generator's thread, and nothing else about it changes."""

import threading

import numpy as np
import pytest

import streamds as ds
from streamds.runtime import chunk_sizer
from streamds.workers import fusion
from tests.support import rows_then_error, values

ROWS = 400


@pytest.fixture(autouse=True)
def everything_is_quick(monkeypatch):
    monkeypatch.setattr(fusion, "QUICK_SECONDS", 1e9)
    monkeypatch.setattr(chunk_sizer, "MAX_ROWS", 4)


class Seen:
    """A function that lists the rows that it got on the generator's thread."""

    def __init__(self, function=lambda x: x + 1):
        self.function, self.fused = function, []

    def __call__(self, x):
        if "Generator" in threading.current_thread().name:
            self.fused.append(x.tolist())
        return self.function(x)


def source(make=np.array):
    return ds.GeneratorDataset(lambda: (make(n) for n in range(ROWS)), "x")


def test_rows_and_both_ops_draws_are_those_of_separate_threads():
    def read(**options):
        ds.config.set_seed(1)
        data = source(lambda n: np.array([n, ds.row_rng().random()]))
        return values(data.map(noisy, "x", "y", **options))

    noisy = Seen(lambda x: np.append(x, ds.row_rng().random()))
    expected = read(num_parallel_workers=2)
    assert not noisy.fused
    assert read() == expected and len(noisy.fused) > ROWS / 2


@pytest.mark.parametrize("kind", ["view", "reused"])
def test_writing_into_a_row_never_reaches_the_generators_memory(kind):
    table, buffer = np.zeros((ROWS, 2)), np.zeros(2)
    in_place = Seen(lambda x: np.add(x, 1, out=x))
    data = source(table.__getitem__ if kind == "view" else lambda n: buffer).map(in_place)
    assert values(data) == [[1, 1]] * ROWS and in_place.fused
    assert not table.any() and not buffer.any()


@pytest.mark.parametrize("odd", [7, "text", np.array(["a"])], ids=repr)
def test_a_row_that_is_no_plain_array_is_converted_as_ever(odd):
    same = Seen(lambda x: x)
    found = values(source(lambda n: odd if n == 300 else np.array(n)).map(same))
    assert found == [*range(300), np.array(odd).tolist(), *range(301, ROWS)]
    assert same.fused[-1] == 299


@pytest.mark.parametrize("op", ["Map", "Generator"])
def test_a_failure_names_its_own_op_and_row(op):
    def fails_in(where):
        return lambda x: np.array(x + 0 // int(where != op or x != 300))

    function = Seen(fails_in("Map"))
    delivered, error = rows_then_error(source(fails_in("Generator")).map(function))
    assert (len(delivered), error.op, error.row) == (300, op, 300) and 299 in function.fused
    assert isinstance(error.__cause__, ZeroDivisionError)


def test_it_ends_once_the_rows_are_slow(monkeypatch):
    def slows_down(x):
        if x == 200:
            monkeypatch.setattr(fusion, "QUICK_SECONDS", 0)
        return x

    function = Seen(slows_down)
    assert values(source().map(function)) == list(range(ROWS))
    assert 200 <= function.fused[-1] < 220


@pytest.mark.parametrize(
    "build",
    [
        lambda f: source().map(f).skip(300),
        lambda f: source().map(f, retries=1),
        lambda f: source().map(f, error_samples_mode=ds.ErrorSamplesMode.SKIP),
        lambda f: source().take(ROWS).map(f),
    ],
)
def test_a_map_that_asks_for_more_keeps_its_threads(build):
    function = Seen()
    assert values(build(function))[-1] == ROWS and not function.fused


def test_it_resumes():
    ds.testing.check_resume(lambda: source().map(Seen()).batch(50))
