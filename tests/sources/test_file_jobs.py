"""Blocks leave a file source's thread a few at a time."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest

from streamds.core.chunk import Chunk
from streamds.sources.shared import file_stream
from streamds.sources.shared.file_stream import in_jobs


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(file_stream, "time", clock)
    return clock


def blocks(count, fault=None):
    for start in range(count):
        yield Chunk.starting_at(start, {"x": np.zeros((1, 100), np.uint8)})
    if fault:
        raise fault


def test_jobs_grow_from_one_block_and_keep_the_order():
    jobs = list(in_jobs(blocks(50), 10**6))
    assert list(map(len, jobs)) == [1, 2, 3, 4, 5, 6, 7, 8, 8, 6]
    assert [block.start for job in jobs for block in job] == list(range(50))


@pytest.mark.parametrize(("max_bytes", "sizes"), [(0, [1] * 7), (200, [1, 2, 2, 2])])
def test_a_job_ends_at_its_limit_of_bytes(max_bytes, sizes):
    assert list(map(len, in_jobs(blocks(7), max_bytes))) == sizes


def test_slow_blocks_come_one_by_one(clock):
    clock.monotonic = itertools.count().__next__
    assert list(map(len, in_jobs(blocks(5), 10**6))) == [1] * 5


def test_blocks_before_a_fault_come_before_it():
    jobs = in_jobs(blocks(2, OSError("unreadable")), 10**6)
    assert [len(next(jobs)), len(next(jobs))] == [1, 1]
    with pytest.raises(OSError, match="unreadable"):
        next(jobs)


def test_closing_the_jobs_closes_the_blocks():
    jobs = in_jobs(source := blocks(5), 10**6)
    next(jobs)
    jobs.close()
    assert next(source, None) is None
