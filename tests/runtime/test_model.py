"""Random graphs against a plain-Python model, for any chunk size, worker count and selection."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamds as ds
from streamds.core.chunk import Chunk
from streamds.graph.node import Node
from streamds.graph.selection import Selection
from tests import model
from tests.model import SEED, check, engines, examples, plain_graphs, random_graphs
from tests.support import values

pytestmark = pytest.mark.filterwarnings("ignore:.*bad rows")


@pytest.mark.parametrize("flag", [False, True])
@pytest.mark.parametrize("name", model.MODELLED)
def test_each_operator_gives_the_rows_of_the_model_in_two_epochs(name, flag):
    graph = model.OPERATORS[name](model.source("text", list(range(4, 26))), 3, flag)
    assert None not in (graph.rows, graph.later)
    with graph.dataset(2).create_tuple_iterator(num_epochs=2) as iterator:
        check(values(iterator), graph.rows)
        check(values(iterator), graph.later)


@examples(80)
@given(plain_graphs, engines)
def test_a_graph_gives_the_rows_of_the_model(graph, engine):
    data = graph.dataset(engine.workers)
    rows = engine.read(data)
    check(rows, graph.rows)
    if "skips" not in graph.traits:  # Or the size may count the bad rows too.
        ds.config.set_seed(SEED)  # Back to the epoch that was read.
        assert data.get_dataset_size() == len(rows)


@examples(25)
@given(random_graphs, engines, engines)
def test_random_output_does_not_depend_on_the_engine(graph, one, another):
    assert one.read(graph.dataset(one.workers)) == another.read(graph.dataset(another.workers))


class Seek(Node):
    """Asks its input for a selection, as resuming does."""

    name = "Seek"

    def __init__(self, source, selection):
        super().__init__(source)
        self.selection = selection

    async def chunks(self, current):
        async for chunk in current.read(rows=self.selection):
            yield Chunk({"x": chunk.columns["x"], "at": chunk.positions}, chunk.positions)

    def columns(self, inputs):
        return ("x", "at")


@examples(50)
@given(random_graphs, engines, st.data())
def test_a_selection_gives_those_rows_of_the_full_output(graph, engine, data):
    dataset = graph.dataset(engine.workers)
    everything = engine.read(dataset)
    start = data.draw(st.integers(0, len(everything) + 2))
    earlier = sorted(data.draw(st.sets(st.integers(0, start - 1), max_size=5))) if start else []
    stop = data.draw(st.integers(1, len(everything) + 2) | st.none())
    selection = Selection(start, tuple(earlier))
    selection = selection if stop is None else selection.before(stop)

    sought = ds.Dataset(Seek(dataset._node, selection))
    wanted = [
        p for p in [*earlier, *range(start, 10_000)] if p < min(stop or 10_000, len(everything))
    ]
    pairs = engine.read(sought.map(lambda x, at: np.array([at, x]), ["x", "at"], "pair"))
    assert pairs == [[position, everything[position]] for position in wanted]
