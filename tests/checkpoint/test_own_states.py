"""Sources and samplers that keep a state of their own, by each of the usual conventions."""

import itertools
import json
import random
from collections import Counter, deque

import numpy as np
import pytest

import streamds as ds
from streamds.core.json_values import from_json, to_json
from tests.checkpoint.test_random_graphs import END, steps
from tests.checkpoint.test_states import restored, state_after
from tests.support import async_values, numbers, values


class Counting:
    """Each epoch has other rows. It counts before it yields, and starts over at its end."""

    def __init__(self, length=40):
        self.length, self.epoch, self.given, self.made = length, 0, 0, 0

    def row(self, index):
        self.made += 1
        return self.epoch * self.length + index

    def __iter__(self):
        while self.given < self.length:
            self.given += 1
            yield self.row(self.given - 1)
        self.epoch, self.given = self.epoch + 1, 0

    def state_dict(self):
        return {"epoch": self.epoch, "given": self.given}

    def load_state_dict(self, state):
        vars(self).update(state)


class CountingAfterwards(Counting):
    def __iter__(self):
        while self.given < self.length:
            yield self.row(self.given)
            self.given += 1
        self.epoch, self.given = self.epoch + 1, 0


class Restarting(Counting):
    """It starts from the top, unless a state has just been loaded."""

    start = 0

    def __iter__(self):
        start, self.start = self.start, 0
        for index in range(start, self.length):
            self.given = index + 1
            yield self.row(index)

    def load_state_dict(self, state):
        self.start = self.given = state["given"]


class Rewinding(Counting):
    """It is its own iterator."""

    def __iter__(self):
        self.given = 0
        return self

    def __next__(self):
        if self.given == self.length:
            raise StopIteration
        self.given += 1
        return self.row(self.given - 1)


class Deaf(Restarting):
    def load_state_dict(self, state):
        pass


class Sticky(Restarting):
    """As in Hugging Face's datasets, a loaded state applies to every later pass."""

    def __iter__(self):
        for index in range(self.start, self.length):
            self.given = index + 1
            yield self.row(index)


class Forgetful(Counting):
    """Each item is two rows, and its state does not say whether one is still to come."""

    def __iter__(self):
        while self.given < self.length // 2:
            self.given += 1
            yield from (self.row(2 * self.given - 2), self.row(2 * self.given - 1))
        self.epoch, self.given = self.epoch + 1, 0


class Awaiting(Counting):
    async def __aiter__(self):
        for row in super().__iter__():
            yield row


KINDS = [Counting, CountingAfterwards, Restarting, Rewinding, Deaf, Sticky, Forgetful, Awaiting]
PIPELINES = {
    "plain": lambda data: data,
    "shuffled laps": lambda data: data.repeat(2).shuffle(50),
    "before another": lambda data: (data + numbers(30, 1000)).shuffle(6),
    "after another": lambda data: (numbers(10, 1000) + data).repeat(2),
}


def check_every_few_steps(build, stride=7, epochs=3):
    ds.config.set_seed(2)
    with build().create_tuple_iterator(num_epochs=epochs) as iterator:
        expected, states = [], [iterator.state_dict()]
        for step in steps(iterator, epochs):
            expected.append(step)
            states.append(json.loads(json.dumps(iterator.state_dict())))
    ends = [index for index, step in enumerate(expected) if step is END]
    for cut in {*range(0, len(expected), stride), *ends, *(end + 1 for end in ends[:-1])}:
        with restored(build(), states[cut], epochs) as iterator:
            assert iterator.state_dict() == states[cut]
            assert list(steps(iterator, epochs - expected[:cut].count(END))) == expected[cut:], cut


@pytest.mark.parametrize("pipeline", PIPELINES)
@pytest.mark.parametrize("kind", KINDS)
def test_a_source_resumes_in_any_epoch(kind, pipeline):
    check_every_few_steps(lambda: PIPELINES[pipeline](ds.GeneratorDataset(kind(), "x")), 29)


@pytest.mark.parametrize("kind", [Counting, Restarting, Rewinding])
def test_a_source_that_each_epoch_takes_only_a_part_of_resumes(kind):
    check_every_few_steps(lambda: ds.GeneratorDataset(kind(), "x").take(9), 4)


@pytest.mark.parametrize("kind", [Counting, CountingAfterwards, Restarting, Rewinding])
def test_a_source_is_not_replayed(kind):
    state = state_after(ds.GeneratorDataset(kind(10**5), "x").batch(1000), 99)
    (rest,) = values(restored(ds.GeneratorDataset(source := kind(10**5), "x").batch(1000), state))
    assert rest == list(range(99_000, 10**5))
    assert source.made < 50_000  # Slow states are taken less often, and so are those of a busy CPU.


async def test_an_async_source_resumes_on_the_callers_loop():
    state = state_after(ds.GeneratorDataset(Awaiting(), "x"), 38)
    assert await async_values(restored(ds.GeneratorDataset(Awaiting(), "x"), state)) == [38, 39]


def test_the_user_may_set_a_source_up_for_the_next_epoch_after_loading():
    iterator = ds.GeneratorDataset(Counting(3), "x").create_tuple_iterator()
    values(iterator)
    again = restored(ds.GeneratorDataset(source := Counting(3), "x"), iterator.state_dict(), -1)
    source.epoch = 10
    assert values(again) == [30, 31, 32]


@pytest.mark.parametrize("row", [lambda n: ([n, n + 1],), lambda n: n // 4 % 3])
@pytest.mark.parametrize("kind", [CountingAfterwards, Rewinding])
def test_a_source_of_nested_or_repeated_rows_resumes(kind, row):
    source = type("Source", (kind,), {"row": lambda self, index: row(index)})
    check_every_few_steps(lambda: ds.GeneratorDataset(source(), "x"), 3, epochs=1)


@pytest.mark.parametrize("kind", [Restarting, Sticky])
def test_a_finished_state_leaves_later_iterators_and_queries_every_row(kind):
    values(iterator := ds.GeneratorDataset(kind(), "x").create_tuple_iterator(num_epochs=1))
    for iterates in True, False:
        restored(data := ds.GeneratorDataset(kind(), "x"), iterator.state_dict(), 1)
        assert (len(values(data)) if iterates else data.get_dataset_size()) == 40
        assert values(data) == list(range(40))


def test_a_state_that_is_not_json_is_reported_and_the_source_replayed():
    class Opaque(Restarting):
        def state_dict(self):
            return {"file": object()}

    with pytest.warns(RuntimeWarning, match="Opaque.state_dict.*object cannot be saved.*replay"):
        state = state_after(ds.GeneratorDataset(Opaque(), "x"), 37)
    assert values(restored(ds.GeneratorDataset(Opaque(), "x"), state)) == [37, 38, 39]


def test_a_source_that_gives_other_rows_from_its_state_is_reported():
    class Noisy(Counting):
        def row(self, index):
            return random.random()

    state = state_after(ds.GeneratorDataset(Noisy(), "x"), 30)
    with pytest.warns(RuntimeWarning, match="not what it was"):
        assert len(values(restored(ds.GeneratorDataset(Noisy(), "x"), state))) == 10


def test_what_states_usually_hold_comes_back_from_json():
    state = {
        "python": random.Random(1).getstate(),
        "numpy": np.random.default_rng(1).bit_generator.state,
        3: [b"\0\xff", {1, 2}, float("inf"), None, np.float32(0.1), {"streamds_type": "x"}],
        "window": [deque([1, 2], 3), Counter("aab")],
        "array": np.arange(6, dtype=">u2").reshape(2, 3),
    }
    assert repr(from_json(json.loads(json.dumps(to_json(state), allow_nan=False)))) == repr(state)


class Permuting(Counting):
    def row(self, index):
        return int(np.random.default_rng(self.epoch).permutation(self.length)[index])


class SelfAdvancing(ds.Sampler):
    epoch = 0

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        self.epoch += 1
        return iter(np.random.default_rng(self.epoch).permutation(40))


@pytest.mark.parametrize("sharded", [False, True])
@pytest.mark.parametrize("kind", [Permuting, SelfAdvancing])
def test_a_sampler_resumes_in_any_epoch(kind, sharded):
    def build():
        data = ds.NumpySlicesDataset(np.arange(40), sampler=kind())
        if sharded:
            data.add_sampler(ds.DistributedSampler(2, 1, shuffle=False))
        return data

    check_every_few_steps(build, 13)


def test_a_sampler_with_a_state_is_not_replayed():
    def pipeline(sampler):
        return ds.NumpySlicesDataset(np.arange(10**6), sampler=sampler).batch(10**4)

    state = state_after(pipeline(Counting(10**6)), 99)
    assert values(restored(pipeline(sampler := Counting(10**6)), state))[0][0] == 990_000
    assert sampler.made < 500_000


@pytest.mark.parametrize(("attribute", "offset"), [("epoch", 100), ("turn", 0)])
def test_a_sampler_whose_epoch_the_user_had_set_is_given_it_again(attribute, offset):
    class ByEpoch:
        def set_epoch(self, epoch):
            setattr(self, attribute, epoch)

        def __iter__(self):
            return iter(np.random.default_rng(getattr(self, attribute, 0)).permutation(40))

    iterator = ds.NumpySlicesDataset(
        np.arange(40), sampler=(first := ByEpoch())
    ).create_tuple_iterator()
    values(iterator)
    first.set_epoch(offset + 1)
    values(itertools.islice(iterator, 25))
    data = ds.NumpySlicesDataset(np.arange(40), sampler=ByEpoch())
    assert values(restored(data, iterator.state_dict(), -1)) == values(iterator)
