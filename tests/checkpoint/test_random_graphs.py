"""Saving anywhere in any graph, against the model and the run that was never interrupted."""

import functools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamds as ds
from tests import model
from tests.model import SEED, check, engines, examples, plain_graphs, random_graphs
from tests.support import values

END = "end of epoch"

pytestmark = pytest.mark.filterwarnings("ignore:.*bad rows")


def steps(iterator, epochs):
    """Each row and each end of an epoch."""
    while epochs:
        row = next(iterator, END)
        epochs -= row is END
        yield row if row is END else row[0].tolist()


def uninterrupted(graph):
    with graph.dataset(2).create_tuple_iterator(num_epochs=2) as iterator:
        first, second = values(iterator), values(iterator)
    check(first, graph.rows)
    check(second, graph.later)
    return [*first, END, *second, END]


def interrupted(graph, workers, stops):
    """The steps up to the last of `stops`, from a new dataset and iterator after each."""
    got, state = [], None
    for stop in stops:
        data = graph.dataset(workers)
        ds.config.set_seed(SEED if state is None else SEED + 1)
        with data.create_tuple_iterator(num_epochs=2) as iterator:
            if state is not None:
                iterator.load_state_dict(state)
                assert iterator.state_dict() == state
            coming = steps(iterator, 2 - got.count(END))
            got += [next(coming) for _ in range(stop - len(got))]
            state = json.loads(json.dumps(iterator.state_dict()))
    return got


@pytest.mark.parametrize("source", ["text", "resumable"])
@pytest.mark.parametrize("name", model.OPERATORS)
def test_each_operator_resumes_in_both_epochs(name, source):
    graph = model.OPERATORS[name](model.source(source, list(range(4, 26))), 3, source != "text")
    expected = uninterrupted(graph)
    assert interrupted(graph, 2, [len(expected) * n // 3 for n in (1, 2, 3)]) == expected


@examples(50)
@given(plain_graphs | random_graphs, engines, st.data())
def test_two_restores_give_the_uninterrupted_output(graph, engine, data):
    expected = uninterrupted(graph)
    cuts = sorted(data.draw(st.integers(0, len(expected))) for _ in range(2))
    with engine.applied():
        assert interrupted(graph, engine.workers, [*cuts, len(expected)]) == expected


def test_a_subpipeline_whose_bad_rows_were_trimmed_from_its_log_resumes():
    graph = model.OPERATORS["random_flat_map"](model.source("generator", []), 1, True)
    empty = functools.partial(model.source, "generator", [])
    graph = model.joined(model.joined(empty(), empty(), 1), model.joined(graph, empty(), 1), 1)
    expected = uninterrupted(graph)
    with model.Engine(1, 1, 1, 1, False).applied():
        for _ in range(20):  # It depends on how far prefetching has come.
            assert interrupted(graph, 1, [1, len(expected)]) == expected
