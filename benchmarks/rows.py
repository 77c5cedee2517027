"""A generator of 30,000 rows of 8 int64, through ``x + 1``: the cost of the framework itself.

The function stands for any Python, so all call it once a row, except tf.data, which traces it.
"""

from functools import partial

import numpy as np
from contest import (
    BATCH,
    Contender,
    Target,
    cut_into_epochs,
    in_batches,
    require_rows,
    spdl_epochs,
    spdl_source,
    tuple_epochs,
    weighted_sums,
)

ROWS = 30_000
COLUMNS = [((8,), np.int64)]
TARGETS = [Target(1.5, peer="grain")]


def generate():
    for number in range(ROWS):
        yield np.full(8, number, np.int64)


def add_one(row):
    return row + 1


def streamds(_folder, persistent=False):
    import streamds as ds

    return tuple_epochs(ds.GeneratorDataset(generate, ["x"]).map(add_one).batch(BATCH), persistent)


def mindspore(_folder):
    """The function runs inside the generator, which spares it a map."""
    import mindspore.dataset as ds

    data = ds.GeneratorDataset(
        lambda: ((add_one(row),) for row in generate()), ["x"], shuffle=False
    )
    return tuple_epochs(data.batch(BATCH, num_parallel_workers=1))


def torch(_folder, collate=None):
    """With no workers, since each would have to run the whole generator."""
    from torch.utils.data import DataLoader, IterableDataset

    class Rows(IterableDataset):
        def __iter__(self):
            return map(add_one, generate())

    loader = DataLoader(Rows(), BATCH, collate_fn=collate)
    return lambda: ((batch,) for batch in loader)


def tensorflow(_folder):
    import tensorflow as tf

    data = tf.data.Dataset.from_generator(generate, output_signature=tf.TensorSpec([8], tf.int64))
    data = data.repeat().batch(BATCH, True).map(lambda batch: (add_one(batch),))
    return cut_into_epochs(data.prefetch(tf.data.AUTOTUNE), ROWS)


def grain(_folder):
    import grain

    class Reader(grain.DatasetIterator):
        def __init__(self):
            super().__init__()
            self.rows = generate()

        def __next__(self):
            return next(self.rows)

        get_state = set_state = None  # A generator has no position to save.

    class Rows(grain.IterDataset):
        def __iter__(self):
            return Reader()

    data = Rows().map(add_one).batch(BATCH)
    return lambda: ((batch,) for batch in data)


def spdl(_folder):
    """It pays for each item, so its items are batches. An async op saves the trip to a thread."""
    from spdl.pipeline import PipelineBuilder

    async def finish(rows):
        return (np.array([add_one(row) for row in rows]),)

    builder = PipelineBuilder().add_source(spdl_source(lambda: in_batches(generate())))
    return spdl_epochs(builder.pipe(finish), ROWS)


def loop(_folder):
    return lambda: ((np.array(batch),) for batch in in_batches(map(add_one, generate())))


fingerprint = weighted_sums


def verify(fingerprints, _folder):
    require_rows(fingerprints, weighted_sums(np.arange(ROWS)[:, None] + np.ones(8)), "same")


CONTENDERS = [
    Contender("streamds", "defaults", partial(streamds, persistent=True)),
    Contender("mindspore", "no map", mindspore),
    Contender("torch", "no workers", torch),
    Contender(
        "torch", "no workers, NumPy collates", partial(torch, collate=np.array), by_hand=True
    ),
    Contender("tensorflow", "from_generator, batched first", tensorflow),
    Contender("grain", "no threads", grain),
    Contender("spdl", "a batch per task", spdl, by_hand=True),
    Contender("loop", "plain Python", loop),
]
ABSENT = {}
