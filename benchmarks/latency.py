"""4,000 rows through a 50 ms wait, with 500 in flight, in order."""

import asyncio
import collections
import itertools
import time

import numpy as np
from contest import (
    BATCH,
    CORES,
    Contender,
    Target,
    cut_into_epochs,
    require_rows,
    spdl_epochs,
    spdl_source,
    tuple_epochs,
    weighted_sums,
)

ROWS = 4000
WAIT = 0.05
IN_FLIGHT = 500
COLUMNS = [((), np.int64)]
TARGETS = [Target(0.98, peer="grain")]


async def fetch(row):
    await asyncio.sleep(WAIT)
    return row


def fetch_blocking(row):
    time.sleep(WAIT)
    return row


def streamds(_folder):
    import streamds as ds

    data = ds.NumpySlicesDataset(np.arange(ROWS), ["x"], shuffle=False)
    return tuple_epochs(data.map(fetch, num_parallel_workers=IN_FLIGHT).batch(BATCH))


def torch(_folder):
    """A worker fetches one row at a time, unless its user gathers each batch with asyncio."""
    from torch.utils.data import DataLoader

    async def gather(rows):
        return await asyncio.gather(*map(fetch, rows))

    class Fetched:
        def __getitems__(self, rows):
            return [(row,) for row in asyncio.run(gather(rows))]

    rows = itertools.cycle(range(ROWS))
    loader = DataLoader(Fetched(), BATCH, sampler=rows, num_workers=IN_FLIGHT // BATCH)
    return cut_into_epochs(loader, ROWS)


def tensorflow(_folder):
    import tensorflow as tf

    options = tf.data.Options()
    options.threading.private_threadpool_size = IN_FLIGHT
    options.experimental_optimization.map_and_batch_fusion = False  # Fused, it is slower here.
    data = tf.data.Dataset.range(ROWS).repeat()
    data = data.map(lambda row: (tf.numpy_function(fetch_blocking, [row], tf.int64),), IN_FLIGHT)
    data = data.batch(BATCH, True).prefetch(tf.data.AUTOTUNE)
    return cut_into_epochs(data.with_options(options), ROWS)


def grain(_folder):
    """With a buffer no larger than its threads: it looks through the buffer for every row."""
    import grain

    data = grain.MapDataset.range(ROWS).repeat().map(fetch_blocking)
    data = data.to_iter_dataset(grain.ReadOptions(IN_FLIGHT, IN_FLIGHT)).batch(BATCH)
    return cut_into_epochs(((batch,) for batch in data), ROWS)


def grain_processes(_folder):
    """Workers take turns at rows and at batches, so rows are renumbered to come out in order."""
    import grain

    def renumber(index):
        turn, worker = divmod(index, CORES)
        return ((turn // BATCH * CORES + worker) * BATCH + turn % BATCH) % ROWS

    threads = IN_FLIGHT // CORES
    data = grain.MapDataset.range(10**9).map(renumber).map(fetch_blocking)
    data = data.to_iter_dataset(grain.ReadOptions(threads, threads)).batch(BATCH)
    data = data.mp_prefetch(grain.MultiprocessingOptions(CORES, 4))
    return cut_into_epochs(((batch,) for batch in data), ROWS)


def spdl(_folder):
    from spdl.pipeline import PipelineBuilder

    async def stack(rows):
        return (np.array(rows),)

    builder = PipelineBuilder().add_source(spdl_source(lambda: range(ROWS)))
    builder.pipe(fetch, concurrency=IN_FLIGHT, output_order="input")
    return spdl_epochs(builder.aggregate(BATCH).pipe(stack), ROWS)


def loop(_folder):
    async def next_batch(rows, flying):
        batch = []
        for _ in range(BATCH):
            for row in itertools.islice(rows, IN_FLIGHT - len(flying)):
                flying.append(asyncio.create_task(fetch(row)))
            batch.append(await flying.popleft())
        return (np.array(batch),)

    def epoch():
        rows, flying = iter(range(ROWS)), collections.deque()
        with asyncio.Runner() as runner:
            for _ in range(ROWS // BATCH):
                yield runner.run(next_batch(rows, flying))

    return epoch


fingerprint = weighted_sums


def verify(fingerprints, _folder):
    require_rows(fingerprints, weighted_sums(np.arange(ROWS)), "same")


CONTENDERS = [
    Contender("streamds", "500 workers", streamds),
    Contender("torch", "10 workers, asyncio.gather", torch, by_hand=True),
    Contender("tensorflow", "500 threads", tensorflow),
    Contender("grain", "500 threads", grain),
    Contender("grain", "500 threads, over a process per core", grain_processes),
    Contender("spdl", "500 tasks", spdl),
    Contender("loop", "asyncio", loop),
]
ABSENT = {"mindspore": "it has no async ops, and allows an op no more workers than cores"}
