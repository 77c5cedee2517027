import pickle
import tracemalloc

import numpy as np
import pytest

import streamds as ds
from tests.support import numbers, rows_then_error, stream, values

DATASETS = {
    "shuffled source": lambda: ds.NumpySlicesDataset(np.arange(60), "x"),
    "mapped source": lambda: ds.NumpySlicesDataset(np.arange(60), "x").map(lambda x: x),
    "generator": lambda: stream(60),
    "shuffled generator": lambda: stream(60).shuffle(20),
    "concat": lambda: (ds.NumpySlicesDataset(np.arange(30), "x") + stream(30, 30)).shuffle(5),
}


@pytest.mark.parametrize("randomize", [False, True])
@pytest.mark.parametrize("kind", DATASETS)
def test_members_never_change_whatever_the_epoch_seed_or_later_graph(kind, randomize):
    train, test = DATASETS[kind]().split([0.75, 0.25], randomize)
    members = sorted(values(train))
    assert (len(members), train.get_dataset_size()) == (45, 45)
    assert sorted(members + values(test)) == list(range(60))

    ds.config.set_seed(5)
    train.set_epoch(3)
    assert sorted(values(train.repeat(2))) == sorted(members * 2)
    assert sorted(values((test + train).skip(15))) == members
    assert sorted(values(DATASETS[kind]().take(1) + train)[1:]) == members


@pytest.mark.parametrize("kind", DATASETS)
def test_a_random_split_follows_the_seed_and_reshuffles_each_pass(kind):
    def first_part(seed):
        ds.config.set_seed(seed)
        return DATASETS[kind]().split([30, 30])[0]

    part = first_part(1)
    assert values(part) != values(part)
    assert set(values(part)) == set(values(first_part(1))) != set(values(first_part(2)))


@pytest.mark.parametrize("source", [numbers, stream])
def test_maps_before_a_split_still_draw_anew(source):
    part, _ = source(8).map(lambda x: ds.row_rng().random()).split([4, 4])
    assert len(set(values(part) + values(part.repeat(2)))) == 12


def test_a_part_reads_only_its_own_rows_and_can_be_sharded():
    seen = []
    _, part = numbers(100).map(lambda x: seen.append(int(x)) or x).split([90, 10])
    assert sorted(values(part)) == sorted(seen)

    _, part = numbers(10).split([4, 6], randomize=False)
    part.use_sampler(ds.DistributedSampler(2, 1, shuffle=False))
    assert values(part) == [5, 7, 9]


def test_a_source_that_has_shrunk_is_an_error():
    items = list(range(4))
    _, last = ds.GeneratorDataset(lambda: iter(items), "x").split([2, 2], randomize=False)
    items.pop()
    assert "fewer rows" in str(rows_then_error(last)[1])


def test_a_random_filter_before_a_split_is_held_still():
    train, test = numbers(100).filter(lambda _: ds.row_rng().random() < 0.5).split([0.8, 0.2])
    assert set(values(train)) == set(values(train.repeat(2)))
    assert not set(values(train)) & set(values(test))


def test_two_views_of_a_part_draw_alike_under_zip():
    part, _ = stream(6).map(lambda _: (ds.row_rng().random(),) * 2, "x", ["a", "b"]).split([4, 2])
    assert [a == b for a, b in part.project("a").zip(part.project("b"))] == [True] * 4


@pytest.mark.parametrize("randomize", [False, True])
@pytest.mark.parametrize("kind", DATASETS)
def test_parts_that_are_too_large_to_list_are_the_same_as_listed_ones(kind, randomize, monkeypatch):
    def parts():
        ds.config.set_seed(3)
        first, second, third = DATASETS[kind]().split([0.2, 0.7, 0.1], randomize)
        again = second.split([0.5, 0.5])[1]
        return [(values(p), values(p.skip(2)), p.to_json()) for p in (first, second, third, again)]

    listed = parts()
    monkeypatch.setattr("streamds.core.members.MOST_LISTED", 0)
    monkeypatch.setattr("streamds.samplers.split_part.MOST_LISTED", 0)
    assert parts() == listed


def test_a_large_split_needs_no_list_to_start_or_to_be_saved():
    def part():
        return ds.GeneratorDataset(range(4_000_000), "x").split([0.99, 0.01])[0]

    tracemalloc.start()
    try:
        with iter(pickle.loads(pickle.dumps(part()))) as rows:
            next(rows)
            state, second = rows.state_dict(), next(rows)
        assert tracemalloc.get_traced_memory()[1] < 24 * 2**20  # A list would take 32 MB.
    finally:
        tracemalloc.stop()
    with iter(part()) as rows:
        rows.load_state_dict(state)
        assert next(rows) == second
