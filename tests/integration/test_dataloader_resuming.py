"""Resuming a DataLoader whose sampler or dataset has a state of its own, and after failures."""

import itertools
import multiprocessing
import os

import pytest

from tests.integration import torch_datasets as sets
from tests.integration.torch_datasets import Items, Stream, data, flat
from tests.support import TIMEOUT

DataLoader = pytest.importorskip("streamds.torch").DataLoader
pytestmark = sets.quiet_forks
END = "end of epoch"


class Counting:
    """Its state stays at the end after a pass, and a loaded one shows only once it is read from."""

    def __init__(self, length):
        self.length, self.given, self.start = length, 0, 0

    def __iter__(self):
        self.given, self.start = self.start, 0
        while self.given < self.length:
            self.given += 1
            yield self.given - 1

    def state_dict(self):
        return {"given": self.given}

    def load_state_dict(self, state):
        self.start = state["given"]


class CountingStream(Counting, data.IterableDataset):
    pass


class EvenAndOdd:
    """A batch sampler that holds indices back."""

    def __init__(self, sampler):
        self.sampler = sampler

    def __iter__(self):
        buckets = [], []
        for index in self.sampler:
            (bucket := buckets[index % 2]).append(index)
            if len(bucket) == 2:
                yield [bucket.pop(0), bucket.pop()]


def hugging_face():
    datasets = pytest.importorskip("datasets")
    return datasets.Dataset.from_dict({"x": range(5)}).to_iterable_dataset()


ARGUMENTS = {
    "sampler that stays at its end": lambda: {"sampler": Counting(5)},
    "sampler that goes back to its start": lambda: {"sampler": sets.SamplerWithState(5)},
    "buckets": lambda: {"batch_sampler": EvenAndOdd(Counting(8)), "batch_size": 1},
    "stream that stays at its end": lambda: {"dataset": CountingStream(5)},
    "Hugging Face stream": lambda: {"dataset": hugging_face()},
}


def steps(loader, epochs):
    for _ in range(epochs):
        yield from map(sets.described, loader)
        yield END


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("name", ARGUMENTS)
def test_a_run_that_is_restored_at_every_step_is_the_same(name, workers):
    def loader(state):
        options = {"dataset": Items(8), "batch_size": 2} | ARGUMENTS[name]()
        made = DataLoader(**options, num_workers=workers, persistent_workers=bool(workers))
        made.load_state_dict(state)
        return made

    expected, state = list(steps(loader({}), 3)), {}
    for done in range(expected.index(END) + 2):
        epochs = 3 - expected[:done].count(END)
        assert list(steps(loader(state), epochs)) == expected[done:]
        iter(idle := loader(state))  # It is stopped again before its first batch.
        current = loader(idle.state_dict())
        assert next(steps(current, epochs)) == expected[done]
        state = current.state_dict()


@pytest.mark.parametrize("name", ARGUMENTS)
def test_a_state_from_just_before_the_second_epochs_first_batch_gives_all_of_it(name):
    first, second = (
        DataLoader(**{"dataset": Items(8), "batch_size": 2} | ARGUMENTS[name]()) for _ in range(2)
    )
    expected = sets.listed(first)
    iter(first)
    second.load_state_dict(first.state_dict())
    assert sets.listed(second) == expected


@pytest.mark.filterwarnings("ignore:.*no batch is lost")
@pytest.mark.parametrize(("dataset", "rest"), [(Items, [2, 3, 4]), (Stream, [1, 2, 3, 4])])
def test_a_state_saved_after_a_worker_kept_dying_has_that_workers_share(dataset, rest, monkeypatch):
    monkeypatch.setitem(sets.SAMPLES, "fatal", lambda n: os._exit(3) if n == 1 else n)
    broken, mended = (DataLoader(dataset(5, kind), num_workers=2) for kind in ("fatal", "number"))
    with pytest.raises(RuntimeError, match="in each of 4 tries"):
        list(broken)
    mended.load_state_dict(broken.state_dict())
    assert sorted(flat(mended)) == rest


def test_each_batch_of_a_worker_that_cannot_start_is_an_error():
    batches = iter(DataLoader(Items(4), num_workers=2, worker_init_fn=lambda worker: 1 / worker))
    for number in (1, 3):
        with pytest.raises(ZeroDivisionError):
            next(batches)
        assert next(batches) == number


def test_a_state_saved_out_of_order_loads_in_order():
    gate = multiprocessing.get_context("fork").Event()

    def loader(**options):
        dataset = sets.Calling(20, lambda n: n or gate.wait() * 0)
        return DataLoader(dataset, None, num_workers=2, prefetch_factor=1, timeout=5, **options)

    first, second = loader(in_order=False), loader()
    early = list(itertools.islice(batches := iter(first), 2))
    second.load_state_dict(first.state_dict())
    gate.set()
    assert sorted([*early, *second]) == sorted([*early, *batches]) == list(range(20))


def test_what_is_set_on_a_dataset_after_loading_a_state_from_between_epochs_stays():
    first, second = (DataLoader(sets.StreamWithState(1), None) for _ in range(2))
    list(first)
    second.load_state_dict(first.state_dict())
    second.dataset.laps = 7
    assert list(second) == [[7, 0]]


def test_a_samplers_error_causes_no_hang_and_the_state_keeps_the_batch_that_it_cost():
    def loader(sampler):
        options = {"num_workers": 1, "prefetch_factor": 1, "timeout": TIMEOUT / 10}
        return DataLoader(Items(9), None, sampler=map(int, sampler), **options)

    broken, mended = loader("01x2"), loader("012")
    batches = iter(broken)
    with pytest.raises(ValueError, match="'x'"):
        list(batches)
    mended.load_state_dict(broken.state_dict())
    assert list(batches) == [2] and list(mended) == [1, 2]


class TestAnotherRanksState:
    def on_rank(self, rank, **options):
        sampler = data.DistributedSampler(range(20), num_replicas=2, rank=rank, seed=3)
        sampler.set_epoch(2)
        return DataLoader(range(20), batch_size=2, sampler=sampler, **options)

    @pytest.mark.parametrize("workers", [0, 2])
    @pytest.mark.parametrize("taken", [1, 4, 5])
    def test_a_rank_goes_as_far_in_its_own_share(self, workers, taken):
        first, second = (self.on_rank(rank, num_workers=workers) for rank in (0, 1))
        share = flat(second)
        list(itertools.islice(first, taken))
        second.load_state_dict(first.state_dict())
        assert flat(second) == share[2 * taken :]

    def test_a_rank_keeps_its_own_generators(self):
        first, second = self.on_rank(0), self.on_rank(1)
        next(iter(first))
        second.load_state_dict(first.state_dict())
        sets.torch.manual_seed(5)
        before = sets.torch.get_rng_state()
        iter(second)
        assert sets.torch.equal(sets.torch.get_rng_state(), before)

    def test_it_is_refused_where_the_share_cannot_be_told(self, monkeypatch):
        loader = DataLoader(range(20), batch_size=2, shuffle=True)
        next(iter(loader))
        state = loader.state_dict()
        monkeypatch.setattr(sets.torch.distributed, "is_initialized", lambda: True)
        monkeypatch.setattr(sets.torch.distributed, "get_rank", lambda: 1)
        with pytest.raises(ValueError, match="rank was 0, and here it is 1"):
            loader.load_state_dict(state)
