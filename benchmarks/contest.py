"""What the workloads share. It runs in every peer's environment, so it needs only NumPy.

A workload is a module with:

    ROWS         the rows of one epoch
    COLUMNS      the shape and type of one row's value in each column, with None for any size
    CONTENDERS   every set-up to measure
    ABSENT       for each peer that has none, the reason
    TARGETS      what streamds should reach
    fingerprint  reduces a batch to a few numbers a row, in the contender's process
    verify       raises WrongOutput unless an epoch's fingerprints are right, in the harness's
"""

import itertools
import os
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

BATCH = 50
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


@dataclass(frozen=True)
class Contender:
    """One way to run a workload.

    Attributes:
        library: "streamds", "loop", or a key of `environments.PEERS`.
        build: Takes the folder of inputs, and returns a function that gives one epoch of batches.
            A batch is a sequence of arrays, or of the library's own tensors.
        by_hand: Whether hand-written code makes each whole batch, and the library only carries
            it. These count towards the targets, and the ratio without them is shown too.
        imports: Further modules to load before the clock for the first batch starts.
    """

    library: str
    setup: str
    build: Callable
    by_hand: bool = False
    imports: tuple[str, ...] = ()


@dataclass(frozen=True)
class Target:
    """A ratio to the fastest peer, or else to one `peer` or to a theoretical `rate`."""

    ratio: float
    peer: str | None = None
    rate: float | None = None


class WrongOutput(Exception):
    """A contender did not do the workload's work."""


def require(condition, problem):
    if not condition:
        raise WrongOutput(problem)


def require_rows(found, expected, order):
    """Compare one number a row. `order` is "same", "shuffled" or "any"."""
    require(np.allclose(np.sort(found), np.sort(expected), 0, 0.01), "the values are wrong")
    in_order = np.allclose(found, expected, 0, 0.01)
    require(in_order or order != "same", "the rows are out of order")
    require(not in_order or order != "shuffled", "the rows are not shuffled")


def weighted_sums(*columns):
    """One number a row, which changes if a value is wrong or in the wrong place."""
    flat = np.hstack([np.reshape(column, (len(column), -1)) for column in columns])
    return (flat * (2 + np.sin(np.arange(flat.shape[1])))).sum(axis=1)


def in_batches(rows):
    rows = iter(rows)
    while batch := list(itertools.islice(rows, BATCH)):
        yield batch


def cut_into_epochs(endless, rows):
    """For pipelines that repeat for ever, which keeps their workers busy between epochs."""
    batches = iter(endless)
    return lambda: itertools.islice(batches, rows // BATCH)


def tuple_epochs(data, persistent=True):
    """For streamds and MindSpore: one iterator for all epochs, or else a new one for each."""
    if not persistent:
        return lambda: data.create_tuple_iterator(num_epochs=1, output_numpy=True)
    iterator = data.create_tuple_iterator(num_epochs=-1, output_numpy=True, do_copy=False)
    return lambda: iterator


def spdl_epochs(builder, rows, threads=1, buffer=64):
    """For SPDL, without the per-task statistics that it keeps by default."""
    builder.add_sink(buffer)
    pipeline = builder.build(num_threads=threads, max_failures=0, task_hook_factory=lambda _: [])
    return cut_into_epochs(pipeline, rows)


async def spdl_source(epoch):
    """Endless, and async because SPDL would fetch each item of a plain source on a thread."""
    while True:
        for item in epoch():
            yield item


def stack_columns(rows):
    return tuple(np.array(column) for column in zip(*rows, strict=True))
