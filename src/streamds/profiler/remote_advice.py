"""The cause and the advice for a slow op whose functions run outside this process."""

from streamds.profiler.advice import (
    Advice,
    Cause,
    call_of,
    doing_less,
    slowest_function,
    with_workers,
    workers_for,
)
from streamds.profiler.profile import OpProfile, PipelineProfile

_MOST_STARTING = 0.3


def judge_remote(op: OpProfile, pipeline: PipelineProfile, cores: int) -> tuple[Cause, Advice]:
    observed = max(pipeline.observed, 1e-9)
    if op.start_seconds > _MOST_STARTING * op.steady.work and op.starts >= op.workers:
        return "cpu", _for_restarts(op)
    if op.role != "loader" and _is_mostly_travel(op):
        share = min(op.away_seconds / max(op.steady.work, 1e-9), 1)
        return "cpu", Advice(
            f"Its workers have the rows only {share:.0%} of the time. The rest goes on sending "
            "them there and back, so more workers cannot help.",
            f'{call_of(op)}(..., executor="thread")  # Or send and return fewer bytes.',
        )
    workers_cpu = op.away_cpu if op.executor == "process" else 0
    used = pipeline.process_cpu + max(pipeline.children_cpu, workers_cpu)
    cores_are_busy = op.executor != "ray" and cores - used / observed < 0.5
    # With every core busy, workers that seem to wait are waiting for one.
    is_short = cores_are_busy and max(op.away_cpu, pipeline.children_cpu) > 0.3 * used
    if op.away_cpu < 0.5 * op.away_seconds and not is_short:
        return "io", _for_waiting(op, workers_for(op, "io", cores))
    if cores_are_busy or (op.executor == "process" and op.workers >= cores):
        reason = f"Its workers are short of CPU, and have all {cores} usable core(s)."
        with_ray = "" if op.role == "loader" else ', as with executor="ray"'
        return "cpu", doing_less(op, reason, f"run on more cores{with_ray}")
    reason = "Its workers are short of CPU."
    if op.executor == "ray" and _queues_for_workers(op):
        code = f"# Add nodes to the cluster, or make {slowest_function(op)} cheaper."
        return "cpu", Advice(f"{reason} Its tasks queue for a place in the cluster.", code)
    workers = 2 * op.workers if op.executor == "ray" else workers_for(op, "cpu", cores)
    return "cpu", _more_workers(op, reason, workers)


def _for_restarts(op: OpProfile) -> Advice:
    share = min(op.start_seconds / op.steady.work, 1)
    reason = (
        f"Its workers restart: {op.starts} more have begun, which takes {share:.0%} of their time."
    )
    if op.role == "loader":
        return Advice(reason, "DataLoader(..., persistent_workers=True)")
    return Advice(
        f"{reason} They last if the dataset is built once and no iterator is closed or cut short.",
        "iterator = dataset.create_dict_iterator()  # One for all epochs.",
    )


def _is_mostly_travel(op: OpProfile) -> bool:
    if op.executor == "process":  # Each thread has a worker of its own, so no job queues.
        return op.away_seconds < 0.4 * op.work_on_rows
    # A job that queues looks like one that travels, but then some worker is always busy.
    is_idle_or_fed_slowly = op.away_seconds < 0.7 * op.steady.busy or (
        op.cpu_here > 0.5 * op.steady.busy
    )
    return op.away_seconds < 0.25 * op.steady.work and is_idle_or_fed_slowly


def _queues_for_workers(op: OpProfile) -> bool:
    return op.away_seconds < 0.7 * op.steady.work


def _for_waiting(op: OpProfile, workers: int) -> Advice:
    reason = "Its workers spend their time waiting, as on I/O."
    if op.executor == "process" and op.role != "loader":
        reason += " Threads do that more cheaply, if the code is safe to call concurrently."
        return Advice(reason, with_workers(op, workers, ', executor="thread"'), workers)
    if op.executor == "ray" and _queues_for_workers(op):
        reason += " If they wait for a GPU, add GPUs. If not, let more tasks share a core."
        options = 'executor_options={"num_cpus": 0.25}'
        return Advice(reason, f"{call_of(op)}(..., {options})  # Or a quarter of what it has.")
    return _more_workers(op, reason, workers)


def _more_workers(op: OpProfile, reason: str, workers: int) -> Advice:
    return Advice(reason, with_workers(op, workers), workers)
