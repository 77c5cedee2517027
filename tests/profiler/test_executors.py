"""Verdicts on ops whose functions run in processes, on an Executor or on Ray."""

import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

import streamds as ds
from streamds.profiler.machine import resident_megabytes
from streamds.profiler.verdict import judge
from streamds.profiler.watch import Watch
from tests.profiler.test_verdict import op, ten_seconds
from tests.support import TIMEOUT, eventually, numbers, values
from tests.support import no_collector_pauses as no_collector_pauses
from tests.workers.remote.test_processes import no_worker_is_left  # noqa: F401


def away(executor, workers, seconds, cpu, here=0.2, gil=0):
    """A map that is busy for ten seconds, in which its workers spend `seconds` and `cpu`."""
    busy = op(0, "Map", [], workers, busy=10, work=10 * workers, cpu=cpu + here)
    busy = replace(busy, executor=executor, away_seconds=seconds, away_cpu=cpu)
    pipeline = ten_seconds(busy, gil=gil, other_cpu=-cpu)
    pipeline.children_cpu = 0 if executor == "ray" else cpu
    return pipeline


@pytest.mark.parametrize(
    ("pipeline", "cause", "advice"),
    [
        (away("process", 1, 9.8, 9.7), "cpu", ".map(..., num_parallel_workers=4)"),
        (away("process", 1, 9.8, 9.7, gil=99), "cpu", ".map(..., num_parallel_workers=4)"),
        (away("process", 4, 39, 38), "cpu", 'executor="ray"'),
        (away("process", 16, 158, 38), "cpu", "Make f cheaper"),
        (away("process", 4, 39, 1), "io", 'num_parallel_workers=16, executor="thread"'),
        (away("process", 4, 6, 5, here=9, gil=90), "cpu", "fewer bytes"),
        (away("executor", 2, 19, 19), "cpu", "=4)  # With an Executor of that size"),
        (away("ray", 64, 310, 300), "cpu", "Add nodes"),
        (away("ray", 64, 40, 39), "cpu", "Add nodes"),
        (away("ray", 4, 38, 37), "cpu", "num_parallel_workers=8"),
        (away("ray", 64, 310, 3), "io", '"num_cpus": 0.25'),
        (away("ray", 64, 30, 30, here=8, gil=90), "cpu", "fewer bytes"),
    ],
)
def test_the_workers_own_time_decides(pipeline, cause, advice):
    verdict = judge(pipeline, 4)
    assert (verdict.op, verdict.cause) == ("Map", cause)
    assert advice in verdict.advice


def test_the_holder_of_the_gil_is_not_the_op_whose_workers_use_most_cpu():
    elsewhere = away("process", 4, 30, 30).ops[0]
    holder = op(1, "Map", [], awaited=2, busy=10, work=10, cpu=9)
    pipeline = ten_seconds(replace(elsewhere, children=[1]), holder, gil=90, other_cpu=-30)
    verdict = judge(pipeline, 8)
    assert (verdict.op_id, verdict.cause) == (1, "gil")


@pytest.mark.parametrize(
    ("name", "gil", "options", "advice"),
    [
        ("Generator", 99, {}, 'GeneratorDataset(..., num_parallel_workers=4, executor="process")'),
        ("Generator", 0, {}, 'GeneratorDataset(..., num_parallel_workers=8, executor="thread")'),
        ("Generator", 0, {"is_async": True}, "GeneratorDataset(..., num_parallel_workers=8)"),
        ("Generator", 99, {"is_parallel": False}, 'columns, num_parallel_workers=4, executor="pro'),
        ("Batch", 99, {}, '.batch(..., num_parallel_workers=4, executor="process")'),
        ("Filter", 99, {}, 'executor="process")\n.filter(bool, "keep")'),
        ("Map", 99, {"is_async": True}, "Not async def, so that it can run in processes"),
    ],
)
def test_advice_says_where_an_op_should_run(name, gil, options, advice):
    inputs = [] if name == "Generator" else [op(1, "Generator", [])]
    slow = op(0, name, [1] * len(inputs), busy=10, work=10, cpu=gil / 10, **options)
    assert advice in judge(ten_seconds(slow, *inputs, gil=gil), 4).advice


def spins(x):
    began = time.thread_time()
    while time.thread_time() - began < 0.01:
        pass
    return x


def test_the_cpu_of_worker_processes_is_counted_once_and_apart(tmp_path):
    with ds.Profiler(tmp_path) as profiler:
        values(numbers(40).map(spins, num_parallel_workers=1, executor="process"))
    report = profiler.analyse()
    mapped = report._profile.pipelines[0].ops[0]
    assert 0.4 <= mapped.total.cpu < 0.8
    assert mapped.cpu_here < mapped.away_cpu
    assert (report.bottleneck.op, report.bottleneck.cause != "gil") == ("Map", True)
    for view in (str(report), Path(report.html_path).read_text()):
        assert "1 in processes" in view
        assert "travelling or queueing" in view


def test_a_pool_of_threads_shares_this_process(tmp_path):
    steady = threading.Event()

    def spins_when_steady(x):  # Work before the first row has arrived counts as start-up.
        assert x == 0 or steady.wait(TIMEOUT)
        return spins(x)

    with ThreadPoolExecutor(2) as pool, ds.Profiler(tmp_path) as profiler:
        for _ in numbers(8).map(spins_when_steady, executor=pool):
            steady.set()
    mapped = profiler.analyse()._profile.pipelines[0].ops[0]
    assert mapped.cpu_here == mapped.steady.cpu > 0
    assert "2 on an Executor" in str(profiler.analyse())


def test_restarts_are_counted_and_the_workers_memory_is_in_the_peak(tmp_path):
    def hold(x, held=[]):  # noqa: B006
        held += [] if held else [bytearray(b"x") * 200 * 2**20]
        return x

    data = ds.NumpySlicesDataset([1, 2]).map(hold, num_parallel_workers=1, executor="process")
    with ds.Profiler(tmp_path) as profiler:
        for _ in range(3):
            with data.create_tuple_iterator() as rows:
                next(rows)
                (watch,) = (each for each in rows._run.listeners if isinstance(each, Watch))
                eventually(lambda watch=watch: watch.children_megabytes > 150)
    text = str(profiler.analyse())
    peak = int(re.search(r"peak memory ([\d,]+)", text)[1].replace(",", ""))
    assert "starting workers again: 2 times" in text and peak > resident_megabytes() + 100
