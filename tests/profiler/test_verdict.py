"""Verdicts on made-up counters, so that no test depends on this machine's speed."""

import dataclasses

import pytest

from streamds.profiler.profile import NOTHING, OpProfile, PipelineProfile
from streamds.profiler.verdict import judge


def op(op_id, name, children, workers=1, is_async=False, is_parallel=True, **seconds):
    done = NOTHING._replace(rows=1000, **seconds)
    inline = name == "Concat"
    return OpProfile(
        op_id,
        name,
        ["f (a.py:1)"],
        children,
        inline,
        is_parallel,
        is_async,
        False,
        workers,
        done,
        done,
    )


def ten_seconds(*ops, waited=9.0, gil=0, steps=1000, other_cpu=0.0):
    cpu = sum(each.steady.cpu for each in ops) + other_cpu
    return PipelineProfile(
        list(ops), 1, steps, 0, waited, 10 - waited, 10, cpu, gil_probes=100, gil_held=gil
    )


def slow_map(gil=0, cores=4, **options):
    map_op = op(1, "Map", [2], awaited=9.5, busy=10, **options)
    return judge(ten_seconds(op(0, "Batch", [1]), map_op, op(2, "Generator", []), gil=gil), cores)


@pytest.mark.parametrize(
    ("options", "cause", "advice"),
    [
        ({"work": 40, "cpu": 0.2, "workers": 4}, "io", "num_parallel_workers=16"),
        ({"work": 10, "cpu": 10}, "cpu", "num_parallel_workers=4"),
        ({"work": 10, "cpu": 4, "gil": 60}, "cpu", "num_parallel_workers=4"),
        ({"work": 40, "cpu": 39, "workers": 4}, "cpu", "Make f cheaper"),
        ({"work": 160, "cpu": 39, "workers": 16}, "cpu", "Make f cheaper"),
        ({"work": 40, "cpu": 10, "workers": 4, "gil": 99}, "gil", 'executor="process"'),
        ({"work": 10, "on_loop": 9.9, "is_async": True}, "io", "Not async def"),
    ],
)
def test_the_cause_decides_the_advice(options, cause, advice):
    verdict = slow_map(**options)
    assert (verdict.kind, verdict.op_id, verdict.cause) == ("op", 1, cause)
    assert advice in verdict.advice


@pytest.mark.parametrize(("is_async", "mentions_draws"), [(False, True), (True, False)])
def test_advice_of_threads_says_which_draws_they_cannot_repeat(is_async, mentions_draws):
    assert ("ds.row_rng()" in str(slow_map(work=10, is_async=is_async))) == mentions_draws


def test_a_busy_op_that_waits_for_its_input_passes_the_blame_on():
    busy = op(0, "Map", [1], workers=16, busy=10, work=30)
    source = op(1, "Generator", [], is_parallel=False, awaited=9.8, busy=10, work=10)
    verdict = judge(ten_seconds(busy, source), 4)
    assert verdict.op_id == 1
    assert ".map(load" in verdict.advice


def test_the_slower_branch_of_a_concat_is_named():
    branches = op(1, "Map", [], awaited=2, busy=2), op(2, "Map", [], awaited=7, busy=7)
    assert judge(ten_seconds(op(0, "Concat", [1, 2]), *branches), 4).op_id == 2


def test_a_consumer_that_seldom_waits_or_that_holds_the_gil_is_the_bottleneck():
    only = op(0, "Generator", [], busy=10, cpu=0.5)
    assert judge(ten_seconds(only, waited=0.3), 4).kind == "consumer"
    assert judge(ten_seconds(only, waited=3, gil=95, other_cpu=9), 4).kind == "consumer"
    assert judge(ten_seconds(only, waited=3), 4).kind == "op"


def test_a_few_steps_are_too_thin():
    verdict = judge(ten_seconds(op(0, "Generator", [], busy=10), steps=3), 4)
    assert (verdict.kind, verdict.op_id, verdict.advice) == ("unknown", None, None)


def test_an_op_that_waits_for_busy_child_processes_is_short_of_cpu():
    pipeline = ten_seconds(op(0, "Map", [], workers=16, is_async=True, busy=10, work=160, cpu=0.1))
    pipeline.children_cpu = 38
    assert judge(pipeline, 4).cause == "cpu"


def test_an_op_that_shares_the_gil_with_others_is_still_bound_by_it():
    slow = op(0, "Map", [1], busy=10, work=10, cpu=4)
    pipeline = ten_seconds(slow, op(1, "Generator", [], busy=6, work=6, cpu=5.5), gil=95)
    assert judge(pipeline, 4).cause == "gil"


def test_the_holder_of_the_gil_is_named_not_the_op_that_it_slows():
    slowed = op(0, "Shuffle", [1], is_parallel=False, busy=8, work=8, cpu=0.7)
    holder = op(1, "Map", [], awaited=2, busy=10, work=20, cpu=9)
    verdict = judge(ten_seconds(slowed, holder, gil=65), 4)
    assert (verdict.op, verdict.cause) == ("Map", "gil")


def remote(name, work, away, **more):
    slow = op(0, name, [], workers=2, busy=10, work=work, cpu=away)
    return dataclasses.replace(slow, executor="process", away_seconds=away, away_cpu=away, **more)


@pytest.mark.parametrize(
    ("name", "advice"), [("Map", "One for all epochs"), ("DataLoader", "persistent_workers=True")]
)
def test_workers_that_restart_are_named_and_not_the_sending_of_rows(name, advice):
    verdict = judge(ten_seconds(remote(name, 20, 4, starts=8, start_seconds=15)), 4)
    assert "restart: 8 more" in verdict.explanation and advice in verdict.advice


@pytest.mark.parametrize(
    ("slow", "cores", "advice"),
    [
        (op(0, "DataLoader", [], busy=10, work=10, cpu=10), 4, "DataLoader(..., num_workers=4)"),
        (op(0, "DataLoader", [], busy=10, work=10), 4, "DataLoader(..., num_workers=8)"),
        (remote("DataLoader", 20, 19), 8, "DataLoader(..., num_workers=8)"),
        (remote("DataLoader", 20, 19), 2, "# Make f cheaper, or run on more cores."),
    ],
)
def test_a_dataloader_is_advised_in_its_own_arguments(slow, cores, advice):
    assert judge(ten_seconds(slow), cores).advice == advice
