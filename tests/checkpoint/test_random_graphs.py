"""Saving anywhere in any graph, against the run that was never interrupted."""

import json
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamds as ds
from streamds.core import settings as configuration
from streamds.runtime import chunk_sizer
from tests.runtime import test_model as model
from tests.support import numbers

END = "end of epoch"


def fail_at_random(x):
    if ds.row_rng().random() < 0.3:
        raise ValueError("bad")
    return x


def several(x, n, flag):
    data = ds.NumpySlicesDataset(np.arange(x % 3 + 1) + x, "x")
    data = data.map(fail_at_random, error_samples_mode=ds.ErrorSamplesMode.SKIP)
    return data.repeat(2).skip(n % 3) if flag else data


def extended(graph, kind, n, flag, plain=model.extended):
    operators = {
        "skip bad": lambda d, w: d.map(
            fail_at_random, "x", "x", w, error_samples_mode=ds.ErrorSamplesMode.SKIP
        ),
        "replace bad": lambda d, w: d.map(
            lambda x: 1 // int(x % 4 > 0) * x, "x", "x", w, error_samples_mode=REPLACE
        ),
        "flat map": lambda d, w: (d.take(3) + numbers(1)).flat_map(lambda x: several(x, n, flag)),
        "growing batch": lambda d, w: d.batch(lambda info: 1 + info.get_batch_num() % n).map(
            model.digest
        ),
        "random filter": lambda d, w: d.filter(lambda x: ds.row_rng().random() < 0.7, "x", w),
        "buckets": lambda d, w: d.bucket_batch_by_length(
            ["x"], [1], [2, n], lambda x: int(x) % 2
        ).map(model.digest),
    }
    return (
        graph.then(kind, operators[kind], None)
        if kind in operators
        else plain(graph, kind, n, flag)
    )


REPLACE = ds.ErrorSamplesMode.REPLACE
OPERATORS = [*model.OPERATORS, "random map", "shuffle", "repeat", "growing batch", "random filter"]
OPERATORS += ["buckets", "flat map", *["skip bad", "replace bad"] * 2]


@st.composite
def graphs(draw):
    with mock.patch.object(model, "extended", extended):
        return draw(model.graphs([*model.SOURCES, "shuffled", "shuffled"], OPERATORS))


def steps(iterator, epochs):
    """Each row and each end of an epoch."""
    while epochs:
        row = next(iterator, END)
        epochs -= row is END
        yield row if row is END else row[0].tolist()


@pytest.mark.filterwarnings("ignore:.*bad rows")
@settings(max_examples=50)
@given(graphs(), model.engines, st.data())
def test_two_restores_give_the_uninterrupted_output(graph, engine, data):
    def start(seed, workers):
        ds.config.set_seed(seed)
        return graph.build(workers).create_tuple_iterator(num_epochs=2)

    try:
        expected = list(steps(start(1, 2), 2))
    except ds.PipelineError as error:
        assert "every row is bad" in str(error)
        return
    cuts = sorted(data.draw(st.integers(0, len(expected))) for _ in range(2))
    configuration.update(prefetch_size=engine.prefetch, memory_budget=engine.memory)
    got, state = [], None
    with mock.patch.object(chunk_sizer, "MAX_ROWS", engine.chunk_rows):
        for stop in [*cuts, len(expected)]:
            with start(1 if state is None else 2, engine.workers) as iterator:
                if state is not None:
                    iterator.load_state_dict(state)
                    assert iterator.state_dict() == state
                coming = steps(iterator, 2 - got.count(END))
                got += [next(coming) for _ in range(stop - len(got))]
                state = json.loads(json.dumps(iterator.state_dict()))
    assert got == expected
