import numpy as np
import pytest

import streamds as ds
from tests.support import numbers, values


@pytest.fixture(autouse=True)
def seeded(default_config):
    ds.config.set_seed(3)


def shuffled(**options):
    return ds.NumpySlicesDataset(np.arange(40), **options)


def draw(x):
    return ds.row_rng().integers(2**63)


def test_new_iterators_go_through_the_same_epochs_as_one_iterator():
    data = shuffled().shuffle(4).map(draw)
    in_turn = [values(data) for _ in range(3)]
    ds.config.set_seed(3)
    rows = data.create_tuple_iterator(num_epochs=2)
    assert [values(rows), values(rows), values(data)] == in_turn
    assert len({x for epoch in in_turn for x in epoch}) == 120


def test_set_epoch_chooses_the_epoch_here_and_in_later_datasets():
    source = shuffled()
    data = source.batch(40)
    epochs = [values(data) for _ in range(3)]
    data.set_epoch(1)
    assert values(data) == epochs[1]
    source.set_epoch(2)
    assert values(data) == epochs[2]


def test_queries_and_unread_iterators_use_up_no_epoch():
    data = shuffled()
    data.get_dataset_size()
    data.create_dict_iterator().close()
    assert values(data) == values(shuffled())


def test_an_abandoned_epoch_is_not_given_again():
    data, heads = shuffled().batch(10), set()
    for _ in range(4):
        rows = data.create_tuple_iterator()
        heads.add(tuple(next(rows)[0].tolist()))
    assert len(heads) == 4


def test_iterators_side_by_side_agree():
    data = shuffled()
    assert all(a == b for (a,), (b,) in zip(data, data, strict=True))


def test_the_seed_decides_and_without_one_runs_differ(monkeypatch):
    first = values(shuffled())
    assert values(shuffled()) == first
    ds.config.set_seed(4)
    assert values(shuffled()) != first
    ds.core.settings.update(seed=None)
    assert values(shuffled()) != values(shuffled())


def test_every_lap_use_map_and_shard_draws_differently():
    data = numbers(8).map(draw)
    drawn = values((data + data + numbers(8).map(draw)).repeat(2))
    for shard in range(2):
        drawn += values(shuffled(num_shards=2, shard_id=shard).map(draw))
    assert len(set(drawn)) == len(drawn) == 88


def test_a_later_op_does_not_change_earlier_randomness():
    assert values(shuffled().map(draw).map(lambda x: x).take(40)) == values(shuffled().map(draw))


@pytest.mark.parametrize("seed", [None, 3])
def test_shards_stay_disjoint_when_ranks_have_iterated_unequally(seed):
    ds.core.settings.update(seed=seed)
    ranks = [shuffled(num_shards=2, shard_id=shard) for shard in range(2)]
    before = values(ranks[0])
    again, other = values(ranks[0]), values(ranks[1])
    assert sorted(again + other) == list(range(40))
    assert again != before

    for rank in ranks:
        rank.set_epoch(1)
    moved = values(ranks[0])
    assert sorted(moved + values(ranks[1])) == list(range(40))
    assert set(moved) != set(before)


@pytest.mark.parametrize("is_async", [False, True])
def test_a_generator_draws_for_each_row(is_async):
    def plain():
        for _ in range(300):
            yield draw(0)

    async def awaiting():
        for row in plain():
            yield row

    drawn = values(ds.GeneratorDataset(awaiting if is_async else plain, "x"))
    indexable = type("Items", (), {"__len__": lambda _: 300, "__getitem__": staticmethod(draw)})
    assert drawn == values(ds.GeneratorDataset(indexable(), "x", shuffle=False))
    assert len(set(drawn)) == 300
