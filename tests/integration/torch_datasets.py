"""Datasets, samplers and helpers for the DataLoader's tests."""

import collections
import contextlib
import os
import random
import signal

import numpy as np
import psutil
import pytest

torch = pytest.importorskip("torch")
data = torch.utils.data

# A test may ask for more workers than there are cores, and JAX warns of every fork.
quiet_forks = pytest.mark.filterwarnings(
    "ignore:This DataLoader will create", "ignore:.*fork\\(\\)", "ignore:.*pin_memory"
)
Pair = collections.namedtuple("Pair", "number text")


def seed_everything(seed):
    torch.manual_seed(seed)
    np.random.seed(seed)
    random.seed(seed)


def described(value):
    """Plain data that is equal only for the same types, shapes and values."""
    if isinstance(value, torch.Tensor | np.ndarray):
        return type(value).__name__, str(value.dtype), tuple(value.shape), value.tolist()
    if isinstance(value, dict):
        return type(value).__name__, [(key, described(each)) for key, each in value.items()]
    if isinstance(value, list | tuple):
        return type(value), list(map(described, value))
    return type(value), value


def listed(loader):
    return list(map(described, loader))


def worker_id():
    info = data.get_worker_info()
    return -1 if info is None else info.id


def draws():
    return [random.random(), float(np.random.random()), float(torch.rand(()))]


SAMPLES = {
    "number": lambda n: n,
    "tuple": lambda n: (torch.full((2, 3), n, dtype=torch.bfloat16), np.float32(n), str(n)),
    "dict": lambda n: {"x": np.full(3, n, np.uint8), "pair": Pair(n, "a"), "list": [n, n / 2]},
    "large": lambda n: torch.arange(9000).reshape(90, 100).T + n,
    "worker": lambda n: (n, worker_id()),
    "draws": lambda n: (n, *draws()),
}


class Items:
    def __init__(self, length, kind="number"):
        self.length, self.kind = length, kind

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return SAMPLES[self.kind](int(index))


class Calling(Items):
    def __init__(self, length, function):
        self.length, self.function = length, function

    def __getitem__(self, index):
        return self.function(index)


def flat(batches):
    return [each for batch in batches for each in batch.tolist()]


class ItemsAtOnce(Items):
    def __getitems__(self, indices):
        return [self[index] for index in reversed(indices)]


class OwnGenerator(Items):
    def __init__(self, length, kind=None):
        self.length, self.rng = length, np.random.default_rng(5)

    def __getitem__(self, index):
        return index, self.rng.random(), *draws()


class Stream(data.IterableDataset):
    """Its workers' shares are uneven."""

    def __init__(self, length, kind="number"):
        self.length, self.kind = length, kind

    def share(self):
        info = data.get_worker_info()
        count, own = (1, 0) if info is None else (info.num_workers, info.id)
        return [n for n in range(self.length) if min(n % 5, count - 1) == own]

    def __iter__(self):
        return map(SAMPLES[self.kind], self.share())


class StreamWithState(Stream):
    """It counts its epochs too, and starts again once it has ended."""

    done = laps = 0

    def __iter__(self):
        for number in self.share()[self.done :]:
            self.done += 1
            yield self.laps, SAMPLES[self.kind](number)
        self.done, self.laps = 0, self.laps + 1

    def state_dict(self):
        return {"done": self.done, "laps": self.laps}

    def load_state_dict(self, state):
        self.done, self.laps = state["done"], state["laps"]


class OwnIterator(Stream):
    def __iter__(self):
        self.left = self.share()
        return self

    def __next__(self):
        if not self.left:
            raise StopIteration
        return SAMPLES[self.kind](self.left.pop(0))

    def state_dict(self):
        return {"left": self.left}

    def load_state_dict(self, state):
        self.left = state["left"]


class NumpyOrder:
    def __init__(self, length):
        self.length = length

    def __iter__(self):
        return iter(np.random.permutation(self.length))


class CountingEpochs(NumpyOrder):
    epoch = 0

    def __init__(self, length):
        self.length, self.epoch = length, 0

    def __iter__(self):
        self.epoch += 1
        return iter(np.random.default_rng(self.epoch).permutation(self.length).tolist())


class SamplerWithState(NumpyOrder):
    def __init__(self, length):
        self.length, self.given = length, 0

    def __iter__(self):
        while self.given < self.length:
            self.given += 1
            yield self.length - self.given
        self.given = 0

    def state_dict(self):
        return {"given": self.given}

    def load_state_dict(self, state):
        self.given = state["given"]


def seeded():
    return torch.Generator().manual_seed(9)


ORDERS = {
    "plain": lambda items: {},
    "shuffle": lambda items: {"shuffle": True},
    "generator": lambda items: {"shuffle": True, "generator": seeded()},
    "replacement": lambda items: {"sampler": data.RandomSampler(items, True, 70, seeded())},
    "weighted": lambda items: {"sampler": data.WeightedRandomSampler([1.0] * len(items), 9)},
    "distributed": lambda items: {"sampler": data.DistributedSampler(items, 3, 1)},
    "list": lambda items: {"sampler": [0, 0, len(items) - 1]},
    "numpy": lambda items: {"sampler": NumpyOrder(len(items))},
    "counting": lambda items: {"sampler": CountingEpochs(len(items))},
    "state": lambda items: {"sampler": SamplerWithState(len(items))},
}


def die_once(marker):
    with contextlib.suppress(FileExistsError):
        marker.touch(exist_ok=False)
        os.kill(os.getpid(), signal.SIGKILL)


def descendants():
    return set(psutil.Process().children(recursive=True))
