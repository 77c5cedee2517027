import asyncio
import math
import threading
import time

import numpy as np
import pytest

import streamds as ds
from streamds.core.machine import cgroup_quota, share_of, usable_cores
from streamds.profiler.profile import NOTHING
from streamds.runtime.tuner import MOST_WORKERS, Climber, Period
from tests.support import numbers

CORES = 8


def settled(rate_and_cpu, affordable=10**6, blocked=0.0):
    """The worker count that the tuner spends most of its time at, against a model of an op."""
    climber, history = Climber(CORES, CORES, is_async=False), []
    for _ in range(200):
        rate, cpu = rate_and_cpu(climber.workers)
        done = NOTHING._replace(rows=rate, work=climber.workers, cpu=cpu, blocked=blocked)
        climber.observe(Period(1.0, done, cpu), affordable)
        history.append(climber.workers)
    return max(history, key=history.count)


def waiting(workers):
    return 50 * workers, 0.001 * workers


@pytest.mark.parametrize(
    ("model", "options", "expected"),
    [
        (waiting, {}, MOST_WORKERS),
        (waiting, {"affordable": 20}, 20),
        (waiting, {"blocked": 0.5}, CORES),
        (lambda workers: (50 * min(workers, 32), 0.01), {}, 32),
        (lambda workers: (100 * min(workers, CORES), min(workers, CORES)), {}, CORES),
        (lambda workers: (1000 - 10 * workers, 1.0), {}, 1),
    ],
    ids=["waits", "memory", "slow consumer", "a limited service", "native code", "the GIL"],
)
def test_where_it_settles(model, options, expected):
    assert settled(model, **options) == expected


class Gauge:
    """A slow function that notes the most calls it has had at once."""

    def __init__(self):
        self.now, self.peak, self.lock = 0, 0, threading.Lock()

    def count(self, change):
        with self.lock:
            self.now += change
            self.peak = max(self.peak, self.now)

    def blocking(self, x):
        self.count(1)
        time.sleep(0.02)
        self.count(-1)
        return x + ds.row_rng().random()

    async def awaiting(self, x):
        self.count(1)
        await asyncio.sleep(0.02)
        self.count(-1)
        return x + ds.row_rng().random()


@pytest.mark.parametrize("kind", ["blocking", "awaiting"])
def test_a_waiting_map_grows_and_gives_the_same_rows(kind):
    ds.config.set_seed(0)
    gauge, read = Gauge(), []
    for (x,) in numbers(10**9).map(getattr(gauge, kind)):
        read.append(float(x))
        if gauge.peak > 16:
            break
    plain = numbers(len(read)).map(lambda x: x + ds.row_rng().random(), num_parallel_workers=1)
    assert read == [float(x) for (x,) in plain]


def test_a_users_source_and_a_given_count_are_left_alone():
    source, fixed = Gauge(), Gauge()
    items = type("Items", (), {"__len__": lambda _: 30, "__getitem__": source.blocking})()
    list(ds.GeneratorDataset(items, "x"))
    list(numbers(60).map(fixed.blocking, num_parallel_workers=2))
    assert (source.peak, fixed.peak) == (1, 2)


@pytest.mark.parametrize(
    ("allowed", "quota", "ranks", "expected"),
    [
        (64, math.inf, 1, 64),
        (64, 2.5, 1, 3),
        (64, math.inf, 8, 8),
        (8, math.inf, 8, 8),
        (64, 16, 8, 2),
        (64, 1, 8, 1),
    ],
)
def test_cores_follow_affinity_quota_and_ranks(allowed, quota, ranks, expected):
    assert share_of(64, allowed, quota, ranks) == expected


def test_ranks_come_from_the_launcher(monkeypatch):
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "100000")
    assert usable_cores() == ds.config.get_num_parallel_workers() == 1


def test_the_tightest_quota_of_either_cgroup_version_holds(tmp_path):
    files = {
        "job/cpu.max": "400000 100000",
        "job/step/cpu.max": "max 100000",
        "cpu,cpuacct/cpu.cfs_quota_us": "150000",
        "cpu,cpuacct/cpu.cfs_period_us": "100000",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cgroup_quota(tmp_path, "0::/job/step") == 4
    assert cgroup_quota(tmp_path, "3:memory:/\n2:cpu,cpuacct:/docker/abc") == 1.5
    assert cgroup_quota(tmp_path, "0::/") == math.inf


def test_the_next_iterator_starts_where_the_last_left_off():
    gauge, default = Gauge(), ds.config.get_num_parallel_workers()
    data = numbers(10**9).map(gauge.blocking)
    with iter(data) as rows:
        while gauge.peak <= 4 * default:  # More than one step, since the last may yet be undone.
            next(rows)
    with iter(data) as rows:
        next(rows)
        assert rows._run.root.workers.concurrency > default


@pytest.mark.parametrize("kind", ["blocking", "awaiting"])
def test_a_rows_input_counts_against_the_memory_that_workers_may_hold(kind):
    data = numbers(3).map(lambda _: np.zeros(2**20, np.uint8))
    rows = iter(data.map([getattr(Gauge(), kind), len]))
    list(rows)
    assert rows._run.root.workers.sizer.row_bytes >= 2**20
