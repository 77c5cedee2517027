"""A generator of 30,000 rows of 8 int64, through ``x + 1``: the cost of the framework itself."""

import itertools

import numpy as np

ROWS = 30_000
BATCH = 50


def generate():
    for number in range(ROWS):
        yield np.full(8, number, np.int64)


def add_one(row):
    return row + 1


def streamds(_folder):
    import streamds as ds

    data = ds.GeneratorDataset(generate, ["x"]).map(add_one).batch(BATCH)
    return lambda: data.create_tuple_iterator(num_epochs=1, output_numpy=True)


def plain_loop(_folder):
    def epoch():
        rows = map(add_one, generate())
        while batch := list(itertools.islice(rows, BATCH)):
            yield (np.array(batch),)

    return epoch


def dataloader(_folder):
    """With no workers, which is its fastest setting for this workload."""
    from torch.utils.data import DataLoader, IterableDataset

    class Rows(IterableDataset):
        def __iter__(self):
            return map(add_one, generate())

    loader = DataLoader(Rows(), BATCH)
    return lambda: ((batch,) for batch in loader)


CONTENDERS = [streamds, plain_loop, dataloader]
