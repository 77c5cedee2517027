"""An op that declares nothing about its rows is still right."""

import itertools

import numpy as np
import pytest

import streamds as ds
from streamds.graph.node import Node
from tests.checkpoint.test_states import restored, state_after
from tests.support import numbers, stream, values


class Stutter(Node):
    """Gives row x once for each unit of x % 4, so more rows or fewer than it reads."""

    name = "Stutter"

    def __init__(self, source):
        super().__init__(source)

    async def chunks(self, current):
        made = 0
        async for chunk in current.read():
            counts = np.asarray(chunk.columns["x"]) % 4
            if rows := chunk[np.repeat(np.arange(len(chunk)), counts)]:
                yield rows.numbered_from(made)
                made += len(rows)


class Every(Stutter):
    name = "Every"

    async def chunks(self, current):
        async for chunk in current.read():
            if rows := chunk[np.flatnonzero(chunk.positions % 3 == 0)]:
                yield rows.with_positions(rows.positions // 3)


SOURCES = {
    "indexable": lambda: numbers(40),
    "generator": lambda: stream(40),
    "shuffled, filtered": lambda: ds.NumpySlicesDataset(np.arange(40), "x").filter(lambda x: x % 7),
}
ABOVE = {
    "nothing": lambda data: data,
    "filter": lambda data: data.filter(lambda x: x % 2),
    "repeat": lambda data: data.repeat(2).batch(3),
}


@pytest.fixture(params=itertools.product([Stutter, Every], SOURCES), ids=str)
def build(request):
    kind, source = request.param
    ds.config.set_seed(6)
    return lambda: (data := SOURCES[source]())._then(kind(data._node))


@pytest.mark.parametrize("above", ABOVE)
def test_its_size_is_that_of_each_epoch(build, above):
    data = ABOVE[above](build())
    for _ in range(3):
        assert data.get_dataset_size() == len(values(data))
    with pytest.raises(TypeError, match="get_dataset_size"):
        len(data)


def test_it_can_be_skipped_into_and_resumed(build):
    rows = values(build())
    for start in 1, len(rows) - 1:
        assert values(build().skip(start)) == rows[start:]
        assert values(restored(build(), state_after(build(), start))) == rows[start:]


def test_its_split_has_the_same_members_in_each_epoch(build):
    parts = build().split([0.5, 0.5])
    members = [sorted(values(part)) for part in parts]
    assert [sorted(values(part)) for part in parts] == members
    assert list(map(len, members)) == [part.get_dataset_size() for part in parts]


def test_it_is_not_taken_up_by_other_ranks():
    def share(ranks):
        data = ds.NumpySlicesDataset(np.arange(40), "x", num_shards=ranks, shard_id=0)
        return data._then(Every(data._node))

    with pytest.raises(ValueError, match="has a Every"):
        restored(share(4), state_after(share(2), 1))
