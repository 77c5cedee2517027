import itertools
from collections import Counter

import numpy as np
import pytest

import streamds as ds
from tests.support import numbers, rows_then_error, stream, values


@pytest.fixture(autouse=True)
def seeded(default_config):
    ds.config.set_seed(0)


def sampled(count, sampler, **options):
    return ds.GeneratorDataset(range(count), "x", sampler=sampler, **options)


def test_evaluation_shards_hold_each_row_exactly_once():
    shards = [sampled(10, ds.DistributedSampler(4, rank, offset=0)) for rank in range(4)]
    assert [len(shard) for shard in shards] == [3, 3, 2, 2]
    assert sorted(x for shard in shards for x in values(shard)) == list(range(10))


def test_the_arguments_stand_for_a_sampler():
    assert values(sampled(30, ds.RandomSampler())) == values(sampled(30, None, shuffle=True))


def test_replacement_repeats_items():
    drawn = values(sampled(300, ds.RandomSampler(replacement=True)))
    assert len(drawn) == 300
    assert 160 < len(set(drawn)) < 220


def test_a_random_subset_is_reshuffled():
    data = sampled(99, ds.SubsetRandomSampler(range(0, 60, 2)))
    first, second = values(data), values(data)
    assert first != second
    assert sorted(first) == sorted(second) == list(range(0, 60, 2))


def test_weights_set_the_odds():
    drawn = Counter(values(sampled(4000, ds.WeightedRandomSampler([1, 0, 3]))))
    assert set(drawn) == {0, 2}
    assert 900 < drawn[0] < 1100


def test_weights_without_replacement_set_the_order():
    orders = values(
        sampled(3, ds.WeightedRandomSampler([1, 0, 9], replacement=False)).batch(3).repeat(200)
    )
    assert {tuple(order) for order in orders} == {(0, 2, 1), (2, 0, 1)}
    assert 165 < orders.count([2, 0, 1]) < 195


def test_pk_gives_runs_of_each_class_among_its_childs_items(photos):
    sampler = ds.PKSampler(4, shuffle=True)
    sampler.add_child(ds.SubsetSampler([0, 1, *range(6, 12)]))
    data = ds.ImageFolderDataset(photos, sampler=sampler)
    read = [(int(label), image.asnumpy().tobytes()) for image, label in data]
    assert [label for label, _ in read] in ([0] * 4 + [1] * 4, [1] * 4 + [0] * 4)
    assert Counter(label for label, _ in set(read)) == {0: 2, 1: 4}
    assert len(data) == 8


def test_ranks_agree_on_a_random_child_without_a_seed():
    ds.core.settings.update(seed=None)
    shards = [sampled(40, ds.RandomSampler()) for _ in range(2)]
    for rank, shard in enumerate(shards):
        shard.add_sampler(ds.DistributedSampler(2, rank, shuffle=False))
    values(shards[0])
    assert sorted(values(shards[0]) + values(shards[1])) == list(range(40))


def test_use_sampler_reaches_later_datasets_and_their_counts():
    source = numbers(6)
    data = source.filter(lambda x: x > 0)
    assert data.get_dataset_size() == 5
    source.use_sampler(ds.SequentialSampler(4))
    assert (values(data), data.get_dataset_size()) == ([4, 5], 2)


def test_a_users_sampler_is_asked_when_each_epoch_begins():
    class Rotating(ds.Sampler):
        def __init__(self):
            self.epoch = 0

        def __iter__(self):
            return ((n + self.epoch) % self.dataset_size for n in range(2))

    sampler = Rotating()
    data = ds.NumpySlicesDataset(np.arange(9), sampler=sampler)
    assert data.get_dataset_size() == 2
    with data.create_tuple_iterator() as read:
        for sampler.epoch in range(8):
            assert values(read) == [sampler.epoch, sampler.epoch + 1]


def test_an_endless_sampler_streams():
    class Endless:
        def __iter__(self):
            return itertools.cycle([2, 0])

    assert values(sampled(3, Endless()).skip(99).take(3)) == [0, 2, 0]
    assert sampled(3, Endless(), num_samples=5).get_dataset_size() == 5


@pytest.mark.parametrize("indices", [[2, 0], np.array([2, 0]), iter([2, 0])])
def test_any_iterable_of_indices_serves_every_pass(indices):
    assert values(sampled(3, indices).repeat(2)) == [2, 0, 2, 0]


@pytest.mark.parametrize("sampler", [[3], [-1], ds.SubsetSampler([3])])
def test_an_index_out_of_range_is_an_error(sampler):
    assert "but there are 3 items" in str(rows_then_error(sampled(3, sampler))[1])


@pytest.mark.parametrize("source", [numbers, stream])
def test_a_concat_is_sharded_without_padding(source):
    data = (source(3) + source(7, 3)) + (source(10, 10) + source(9, 20))
    for rank in range(10):
        data.use_sampler(ds.DistributedSampler(10, rank, shuffle=False))
        assert values(data) == list(range(rank, 29, 10))
        assert data.get_dataset_size() == len(range(rank, 29, 10))


def test_a_sharded_concat_reads_no_other_ranks_rows():
    seen = []
    data = numbers(9).map(lambda x: seen.append(int(x)) or x) + ds.PaddedDataset([{"x": -1}])
    data.use_sampler(ds.DistributedSampler(5, 4, shuffle=False))
    assert (values(data), seen) == ([4, -1], [4])


def test_a_random_sampler_interleaves_a_concats_parts():
    data = numbers(100) + stream(50, 100)
    data.use_sampler(ds.RandomSampler())
    read = values(data)
    assert sorted(read, key=lambda x: x >= 100) == list(range(150))
    assert 15 < sum(x >= 100 for x in read[:75]) < 35


def test_rows_before_a_bad_index_are_delivered():
    delivered, error = rows_then_error(sampled(20, [*range(10), 20], shuffle=False))
    assert len(delivered) == error.row == 10


def test_a_query_does_not_move_a_users_sampler_on():
    class Advancing(ds.Sampler):
        start = 0

        def __iter__(self):
            yield self.start

        def reset(self):
            self.start += 1

    data = sampled(3, Advancing())
    assert data.get_dataset_size() == 1
    assert values(data.repeat(2)) == [0, 1]


def test_a_sampler_tells_its_child_and_the_smallest_limit_in_its_chain():
    parent, child = ds.RandomSampler(num_samples=5), ds.SequentialSampler(num_samples=3)
    assert (parent.get_child(), parent.get_num_samples()) == (None, 5)
    parent.add_child(child)
    assert (parent.get_child(), parent.get_num_samples()) == (child, 3)
