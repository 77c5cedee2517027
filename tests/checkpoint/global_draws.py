"""Pipelines that call a function on threads, and the warnings that resuming them gives."""

import contextlib
import itertools
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import streamds as ds


class Items:
    def __init__(self, function):
        self.function = function

    def __len__(self):
        return 200

    def __getitem__(self, index):
        return self.function(index)


def with_source(function):
    return ds.GeneratorDataset(Items(function), "x", shuffle=False)


def with_map(function, **options):
    return ds.NumpySlicesDataset(np.arange(200), shuffle=False).map(function, **options)


def with_timeout(function):
    return with_map(function, timeout=60)


BUILDS = [with_source, with_map, with_timeout]


def resume(data):
    """The warnings of an iterator that is saved twice, and those of one that is restored."""
    with warnings.catch_warnings(record=True, action="always") as saving, iter(data) as rows:
        for _ in range(2):
            list(itertools.islice(rows, 50))
            state = rows.state_dict()
    with warnings.catch_warnings(record=True, action="always") as loading, iter(data) as rows:
        rows.load_state_dict(state)
        assert len(list(rows)) == 100
    return [str(each.message) for each in saving], [str(each.message) for each in loading]


@contextlib.contextmanager
def drawing_meanwhile(draw):
    """Gives a function that waits while another thread draws, as a training loop may."""
    with ThreadPoolExecutor(1) as loop:
        yield lambda: loop.submit(draw).result()
