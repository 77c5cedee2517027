"""Which op, if any, limits a pipeline, and why."""

from dataclasses import dataclass
from typing import Literal

from streamds.profiler.advice import Advice, Cause, advise, slowest_function
from streamds.profiler.profile import OpProfile, PipelineProfile
from streamds.profiler.remote_advice import judge_remote

_SHORT_START_SECONDS = 0.05
_DECODERS = ("Decode", "RandomCropDecodeResize")
_FEWEST_PROBES = 3
_NEGLIGIBLE_WAIT = 0.1
_PACED_SHARE = 0.25


@dataclass(frozen=True)
class Bottleneck:
    """A verdict on one pipeline.

    Attributes:
        kind: ``"op"``, ``"consumer"``, or ``"unknown"`` when the evidence is too thin.
        op_id: The slow op's id, as in error messages and MindSpore's files, or else None.
        op: That op's name, such as ``"Map"``.
        cause: ``"io"`` if it is waiting, ``"cpu"`` if it needs more CPU, and ``"gil"`` if it is
            Python code that threads cannot share.
        explanation: The verdict in words.
        advice: The one change to make, as code.
        workers: The ``num_parallel_workers`` that the advice names, if it names one.

    Example:
        >>> with ds.Profiler("out") as profiler:
        ...     rows = list(ds.NumpySlicesDataset([1]))
        >>> profiler.analyse().bottleneck.kind
        'unknown'
    """

    kind: Literal["op", "consumer", "unknown"]
    explanation: str
    op_id: int | None = None
    op: str | None = None
    cause: Cause | None = None
    advice: str | None = None
    workers: int | None = None


def judge(pipeline: PipelineProfile, cores: int) -> Bottleneck:
    if pipeline.is_too_short:
        return Bottleneck(
            "unknown",
            f"{pipeline.steps} step(s) in {pipeline.seconds:.3f} s after start-up are too few to "
            "tell. Profile a longer run.",
        )
    waiting = pipeline.waited / pipeline.seconds
    if waiting < _NEGLIGIBLE_WAIT:
        if pipeline.startup > max(pipeline.seconds, _SHORT_START_SECONDS):
            return Bottleneck(
                "unknown",
                f"Most of the time, {pipeline.startup:.2f} s, passed before the first row, and "
                "the rest ran on rows prepared by then. Profile a longer run.",
            )
        return Bottleneck(
            "consumer",
            f"The consumer sets the pace: it waits for rows {waiting:.0%} of the time, "
            "which is the most that a faster pipeline could save.",
        )
    observed = max(pipeline.observed, 1e-9)
    blame = _shares_of_waiting(pipeline)
    op = max(pipeline.ops, key=lambda each: blame[each.id])
    # Whoever holds the GIL slows every other op, which may then look like the slow one.
    if _gil_share(pipeline) > 0.5 and 0.8 < pipeline.process_cpu / observed < 1.35:
        hungriest = max(pipeline.ops, key=lambda each: each.cpu_here)
        ops_cpu = sum(each.cpu_here for each in pipeline.ops)
        if hungriest.cpu_here > 0.6 * pipeline.process_cpu:
            op = hungriest
        elif ops_cpu < 0.3 * pipeline.process_cpu and waiting < 0.5:
            return Bottleneck(
                "consumer",
                "The consumer sets the pace: its own Python code holds the GIL, which leaves "
                f"the pipeline little of it. It waits {waiting:.0%} of the time.",
                cause="gil",
            )
    if pipeline.latency and op.steady.work + op.paced_seconds < 0.5 * op.workers * observed:
        return Bottleneck(
            "consumer",
            f"The callers set the pace. They wait most for {op.label}, whose workers are idle more "
            "than half of the time, so only quicker calls would answer them sooner.",
        )
    cause: Cause
    if op.paced_seconds > _PACED_SHARE * op.total.work > 0:
        reason = "Its calls wait for its rate_limit, or for pauses that retry_on asks for."
        cause, advice = "io", Advice(reason, "# Raise rate_limit, if the server allows more.")
    elif op.is_remote:
        cause, advice = judge_remote(op, pipeline, cores)
    else:
        cause = _cause(op, pipeline, cores)
        cores_free = cores - (pipeline.process_cpu + pipeline.children_cpu) / observed
        advice = advise(op, cause, cores, cores_free)
    calling = f", which runs {', '.join(op.functions)}," if op.functions else ""
    explanation = (
        f"{op.label}{calling} sets the pace, and the consumer waits {waiting:.0%} of the time. "
        + advice.reason
    )
    return Bottleneck("op", explanation, op.id, op.name, cause, advice.code, advice.workers)


def _shares_of_waiting(pipeline: PipelineProfile) -> dict[int, float]:
    """Each op's part of the consumer's waiting, in seconds.

    An op that keeps its consumer waiting passes on as much of that as it waited for its inputs.
    """
    blame: dict[int, float] = {}

    def awaited(op: OpProfile) -> float:
        return sum(awaited(pipeline.op(i)) for i in op.children) if op.inline else op.steady.awaited

    def trace(op: OpProfile, seconds: float) -> None:
        inputs = [pipeline.op(child) for child in op.children]
        waited = sum(map(awaited, inputs))
        passed = min(seconds, waited)
        blame[op.id] = seconds - passed
        for each in inputs:
            trace(each, passed * awaited(each) / waited if waited else 0.0)

    trace(pipeline.ops[0], pipeline.waited)
    # Files that a map's workers read are the source's time, although nobody waited on the source.
    borrowed = sum(op.steady.borrowed for op in pipeline.ops)
    for lender in pipeline.ops:
        if lender.steady.lent > 0 and borrowed > 0:
            done = lender.steady
            moved = blame[lender.id] * done.lent / (done.lent + done.work)
            blame[lender.id] -= moved
            for source in pipeline.ops:
                blame[source.id] += moved * source.steady.borrowed / borrowed
    return blame


def _gil_share(pipeline: PipelineProfile) -> float:
    return pipeline.gil_held / pipeline.gil_probes if pipeline.gil_probes >= _FEWEST_PROBES else 0.0


def _cause(op: OpProfile, pipeline: PipelineProfile, cores: int) -> Cause:
    done, observed = op.steady, max(pipeline.observed, 1e-9)
    active = min(max(done.busy, done.work, 1e-9), observed)
    own_cores = done.cpu / active
    # Most of the time that it was active, the GIL was taken, and mostly by this op.
    holds_gil = _gil_share(pipeline) * observed > 0.5 * active and own_cores > 0.45
    if holds_gil and own_cores < 1.3:
        return "gil"
    # It may share the GIL with ops that are filling their queues, or its core with other programs.
    is_one_core = _gil_share(pipeline) > 0.85 and pipeline.process_cpu < 1.15 * observed
    if is_one_core and done.cpu > 0.3 * pipeline.process_cpu > 0:
        return "gil"
    # Native code waits to take the GIL back, so less of its time is CPU when others hold that.
    computing = max(0.5 * (1 - _gil_share(pipeline)), 0.15)
    if done.cpu > computing * max(done.work, done.on_loop) or (done.on_loop and own_cores > 0.7):
        return "cpu"
    # With every core busy, a waiting op is waiting for one, here or in its child processes.
    used = pipeline.process_cpu + pipeline.children_cpu
    is_short = used > 0.8 * cores * observed and done.cpu + pipeline.children_cpu > 0.3 * used
    # Our decoders wait for nothing but a core, which another program may have.
    only_decodes = slowest_function(op).split(" + ")[0] in _DECODERS and op.role == "map"
    return "cpu" if is_short or only_decodes else "io"
