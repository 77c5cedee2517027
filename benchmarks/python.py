"""1,000 rows through about 1 ms of pure Python, in a process per core."""

from concurrent.futures import ProcessPoolExecutor

import numpy as np
from contest import (
    BATCH,
    CORES,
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

ROWS = 1000
STEPS = 20_000
COLUMNS = [((), np.int64)]
TARGETS = [Target(1.0, peer="grain")]


def work(row):
    total = int(row)
    for step in range(STEPS):
        total += step * step % 7
    return np.int64(total)


def work_on_batch(rows):
    return (np.array([work(row) for row in rows]),)


class Worked:
    def __len__(self):
        return ROWS

    def __getitem__(self, row):
        return (work(row),)


def streamds(_folder):
    import streamds as ds

    data = ds.NumpySlicesDataset(np.arange(ROWS), ["x"], shuffle=False)
    return tuple_epochs(data.map(work, executor="process").batch(BATCH))


def mindspore_map(_folder):
    import mindspore.dataset as ds

    data = ds.NumpySlicesDataset(np.arange(ROWS), ["x"], shuffle=False)
    data = data.map(work, num_parallel_workers=CORES, python_multiprocessing=True)
    return tuple_epochs(data.batch(BATCH, num_parallel_workers=1))


def mindspore_batch_map(_folder):
    import mindspore.dataset as ds

    data = ds.NumpySlicesDataset(np.arange(ROWS), ["x"], shuffle=False).batch(
        BATCH,
        num_parallel_workers=CORES,
        per_batch_map=lambda rows, _: work_on_batch(rows),
        python_multiprocessing=True,
    )
    return tuple_epochs(data)


def torch(_folder):
    from torch.utils.data import DataLoader

    def endless():
        while True:
            yield from range(ROWS)

    return cut_into_epochs(DataLoader(Worked(), BATCH, sampler=endless(), num_workers=CORES), ROWS)


def grain(_folder):
    import grain

    data = grain.MapDataset.source(Worked()).repeat().batch(BATCH)
    data = data.to_iter_dataset(grain.ReadOptions(0, 0))
    return cut_into_epochs(data.mp_prefetch(grain.MultiprocessingOptions(CORES, 2)), ROWS)


def spdl(_folder):
    from spdl.pipeline import PipelineBuilder

    builder = PipelineBuilder().add_source(spdl_source(lambda: in_batches(range(ROWS))))
    pool = ProcessPoolExecutor(CORES)
    builder.pipe(work_on_batch, concurrency=2 * CORES, executor=pool, output_order="input")
    return spdl_epochs(builder, ROWS)


def loop(_folder):
    pool = ProcessPoolExecutor(CORES)
    return lambda: pool.map(work_on_batch, in_batches(range(ROWS)))


fingerprint = weighted_sums


def verify(fingerprints, _folder):
    require_rows(fingerprints, weighted_sums(np.arange(ROWS) + work(0)), "same")


CONTENDERS = [
    Contender("streamds", 'executor="process"', streamds),
    Contender("mindspore", "map", mindspore_map),
    Contender("mindspore", "per_batch_map", mindspore_batch_map, by_hand=True),
    Contender("torch", "a worker per core", torch),
    Contender("grain", "mp_prefetch", grain),
    Contender("spdl", "a batch per task", spdl, by_hand=True),
    Contender("loop", "ProcessPoolExecutor", loop),
]
ABSENT = {"tensorflow": "it runs Python only in its own process, under one GIL"}
