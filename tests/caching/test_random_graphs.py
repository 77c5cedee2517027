"""A cache changes no row, order or state, whatever is below it and however much it has kept."""

import json
import tempfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamds as ds
from tests import model
from tests.model import SEED, SHUFFLED_SOURCES, SOURCES, engines, examples
from tests.support import values

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

EPOCHS = 3
PER_ITEM = """plain_map async_map cast skip_bad replace_bad filter_rows map_rows shuffle repeat
    cycle take skip project rename split cache""".split()  # noqa: SIM905
graphs = st.one_of(
    model.graphs([*SOURCES, *SHUFFLED_SOURCES * 2], PER_ITEM),
    model.graphs(SOURCES, [*model.MODELLED, "shuffle"]),
)
above = st.sampled_from(["take", "skip", "random_map", "shuffle", "repeat", "zip_with_bad_rows"])
limits = st.sampled_from([None, None, 1, 1500, 6000, 20_000])


def cached(graph, on_disk, max_bytes):
    def step(data, workers):
        folder = tempfile.mkdtemp(dir=model.scratch()) if on_disk else None
        return model.cached_if_possible(data, folder, max_bytes)

    return graph.then(step, None)


def iterator_of(data):
    ds.config.set_seed(SEED)
    return data.create_tuple_iterator(num_epochs=EPOCHS, output_numpy=True)


def epochs_of(data):
    iterator = iterator_of(data)
    return [values(iterator) for _ in range(EPOCHS)]


@examples(40)
@given(graphs, st.lists(above, max_size=1), engines, st.booleans(), limits)
def test_every_epoch_is_as_it_would_be_without_the_cache(graph, names, engine, on_disk, max_bytes):
    twin = cached(graph, on_disk, max_bytes)
    for name in names:
        graph, twin = (model.OPERATORS[name](each, 3, False) for each in (graph, twin))
    expected = epochs_of(graph.dataset(1))
    with engine.applied():
        assert epochs_of(twin.dataset(engine.workers)) == expected


@examples(25)
@given(graphs, engines, st.booleans(), limits, st.integers(0, 2), st.integers(0, 30), st.booleans())
def test_a_state_loads_whatever_either_cache_holds(
    graph, engine, on_disk, max_bytes, epoch, count, is_warm
):
    expected, twin = epochs_of(graph.dataset(1)), cached(graph, on_disk, max_bytes)
    count = min(count, len(expected[epoch]))
    with engine.applied():
        with iterator_of(twin.dataset(engine.workers)) as first:
            for _ in range(epoch):
                values(first)
            for _ in range(count):
                next(first)
            state = json.loads(json.dumps(first.state_dict()))
        data = twin.dataset(engine.workers)
        if is_warm and "state" not in graph.traits:
            values(data)
        second = iterator_of(data)
        second.load_state_dict(state)
        rest = [values(second) for _ in range(epoch, EPOCHS)]
    assert rest == [expected[epoch][count:], *expected[epoch + 1 :]]
