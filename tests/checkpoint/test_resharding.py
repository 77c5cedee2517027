import functools
import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamds as ds
from tests.checkpoint.test_states import restored, state_after
from tests.support import Recorded, values


def shard(rows, ranks, rank, batch, shuffle=True):
    sharding = {"num_shards": ranks, "shard_id": rank} if ranks else {}
    return ds.NumpySlicesDataset(np.arange(rows), shuffle=shuffle, **sharding).map(abs).batch(batch)


def train(build, ranks, state, steps, saver=0):
    """Each step's rows over all ranks, and one rank's state after them."""
    iterators = [build(rank).create_tuple_iterator(num_epochs=2) for rank in range(ranks or 1)]
    for iterator in iterators if state else ():
        iterator.load_state_dict(state)
    batches = [values(itertools.islice(iterator, steps)) for iterator in iterators]
    state = iterators[saver % len(iterators)].state_dict()
    return [sorted(itertools.chain(*step)) for step in zip(*batches, strict=True)], state


def test_four_then_three_then_two_ranks_see_the_global_batches_of_four():
    def run(ranks, state, steps):
        return train(lambda rank: shard(96, ranks, rank, 12 // ranks), ranks, state, steps, 1)

    first, state = run(4, None, 3)
    second, state = run(3, state, 2)
    third, state = run(2, state, None)
    assert first + second + third == run(4, None, None)[0]
    assert sorted(itertools.chain(*first, *second, *third)) == list(range(96))
    assert run(4, state, None)[0] == run(4, run(4, None, None)[1], None)[0]


@settings(max_examples=40)
@given(
    st.integers(50, 70),
    st.lists(st.tuples(st.integers(0, 4), st.integers(0, 3)), max_size=2),
    st.integers(0, 4),
    st.booleans(),
    st.booleans(),
)
def test_an_epoch_has_every_row_once_but_for_the_padding(rows, legs, last, shuffle, is_seeded):
    seen, state = [], None
    if is_seeded:
        ds.config.set_seed(3)
    for ranks, steps in [*legs, (last, None)]:
        build = functools.partial(shard, rows, ranks, batch=1 + ranks % 2, shuffle=shuffle)
        batches, state = train(build, ranks, state, steps, 3)
        seen += itertools.chain(*batches)
    assert set(seen) == set(range(rows))
    assert len(seen) - rows < max(last, 1)


def test_with_no_padding_the_rest_of_the_epoch_is_exact():
    def exact(ranks, rank):
        return ds.NumpySlicesDataset(
            np.arange(23), sampler=ds.DistributedSampler(ranks, rank, offset=0)
        )

    first, state = train(lambda rank: exact(2, rank).batch(1), 2, None, 3)
    rest = [b for rank in range(3) for b in values(restored(exact(3, rank).batch(2), state))]
    assert sorted(itertools.chain(*first, *rest)) == list(range(23))


@pytest.mark.parametrize(
    ("finish", "reason"),
    [
        (lambda data: data.shuffle(4), "it has a Shuffle"),
        (lambda data: data.filter(lambda x: True), "it has a Filter"),
        (lambda data: data.batch(lambda info: 1), "Batch that .* varies their number"),
        (lambda data: data.map(abs, error_samples_mode=ds.ErrorSamplesMode.SKIP), "skips bad rows"),
    ],
)
def test_other_graphs_refuse_and_say_why(finish, reason):
    state = state_after(finish(shard(40, 2, 0, 2)), 1)
    for ranks, rank in [(4, 0), (2, 1)]:
        with pytest.raises(ValueError, match=f"another num_shards or shard_id.*{reason}"):
            restored(finish(shard(40, ranks, rank, 2)), state)


def test_a_source_that_streams_files_refuses(tmp_path):
    for name in "ab":
        (tmp_path / name).write_text("1\n2\n")
    state = state_after(ds.TextFileDataset(str(tmp_path / "*"), num_shards=2, shard_id=0), 1)
    with pytest.raises(ValueError, match="no random access"):
        restored(ds.TextFileDataset(str(tmp_path / "*")), state)


def test_a_rank_that_reshuffled_its_own_share_refuses_and_names_set_epoch():
    values(data := shard(40, 2, 0, 2))
    with pytest.raises(ValueError, match="set_epoch"):
        restored(shard(40, 4, 0, 1), state_after(data, 1))


def test_every_rank_may_change_its_batch_size():
    first, state = train(lambda rank: shard(24, 2, rank, 2), 2, None, 3)
    rest, _ = train(lambda rank: shard(24, 2, rank, 3), 2, state, None)
    assert sorted(itertools.chain(*first, *rest)) == list(range(24))


@pytest.mark.parametrize("ranks", [(2, 0), (0, 2), (2, 0, 3), (0, 3, 0)])
def test_an_unseeded_child_sampler_keeps_its_order_with_and_without_shards(ranks):
    def build(ranks, rank):
        sampler = ds.DistributedSampler(ranks, rank, False) if ranks else ds.SequentialSampler()
        sampler.add_child(ds.RandomSampler())
        return ds.NumpySlicesDataset(np.arange(42), sampler=sampler).batch(6 // (ranks or 1))

    seen, state = [], None
    for count, steps in zip(ranks, [*[2] * (len(ranks) - 1), None], strict=True):
        batches, state = train(functools.partial(build, count), count, state, steps)
        seen += itertools.chain(*batches)
    assert sorted(seen) == list(range(42))


def test_a_shard_below_a_users_sampler_is_not_overlooked():
    class InTurn(ds.Sampler):
        def __iter__(self):
            return iter(range(self.dataset_size))

    def build(ranks):
        (sampler := InTurn()).add_child(ds.DistributedSampler(ranks, 0))
        return ds.NumpySlicesDataset(np.arange(200), sampler=sampler)

    with pytest.raises(ValueError, match="does not deal out every item"):
        restored(build(4), state_after(build(2), 3))


def test_an_epoch_that_other_ranks_used_up_is_not_given_again_by_the_next_iterator():
    ds.config.set_seed(1)
    epochs = [values(data) for data in [shard(8, 0, 0, 8)] * 2]
    ds.config.set_seed(1)
    state = state_after(shard(8, 2, 0, 4), 1)
    assert values(restored(data := shard(8, 0, 0, 8), state)) == []
    assert values(data) == epochs[1]


@pytest.mark.filterwarnings("ignore:.*bad rows")
def test_a_rank_that_replaces_bad_rows_seeks_with_another_ranks_state():
    def build(rank, source):
        data = ds.GeneratorDataset(source, "x", shuffle=False, num_shards=2, shard_id=rank)
        replace = ds.ErrorSamplesMode.REPLACE
        data = data.map(lambda x: int(x) // int(x % 100 not in (1, 99)), error_samples_mode=replace)
        return data.batch(50)

    state = state_after(build(0, Recorded(2000)), 19)
    rest = values(restored(build(1, source := Recorded(2000)), state))
    assert rest == values(build(1, Recorded(2000)))[19:]
    assert len(source.read) < 100
