"""Which rank, if any, holds up the others.

In synchronous training every rank has the same time per step: the quick ones spend the difference
in the all-reduce, where it counts as the consumer's. So ranks are told apart by their waits.
"""

from collections.abc import Mapping
from typing import NamedTuple

from streamds.profiler.profile import PipelineProfile
from streamds.profiler.verdict import Bottleneck

_NOTABLE = 0.1
_OUT_OF_STEP = 1.2


class Finding(NamedTuple):
    straggler: int | None
    explanation: str


def step_seconds(pipeline: PipelineProfile) -> float:
    return pipeline.seconds / max(pipeline.steps - 1, 1)


def wait_seconds(pipeline: PipelineProfile) -> float:
    return pipeline.waited / max(pipeline.steps - 1, 1)


def find_straggler(
    pipelines: Mapping[int, PipelineProfile], verdicts: Mapping[int, Bottleneck]
) -> Finding:
    """Both are by rank, for the same pipeline."""
    if len(pipelines) < 2:
        return Finding(None, "There is no other rank to compare with.")
    if thin := [rank for rank, pipeline in pipelines.items() if pipeline.is_too_short]:
        return Finding(None, f"{named(thin)} ran too few steps to tell. Profile a longer run.")
    steps = {rank: step_seconds(pipeline) for rank, pipeline in pipelines.items()}
    waits = {rank: wait_seconds(pipeline) for rank, pipeline in pipelines.items()}
    if not _are_in_step(list(pipelines.values())):
        slowest, quickest = max(steps, key=steps.__getitem__), min(steps.values())
        return Finding(
            slowest,
            f"Rank {slowest} is the straggler: its steps take {_ms(steps[slowest])}, against "
            f"{_ms(quickest)} on the quickest rank. The ranks do not wait for each other.",
        )
    least, step = min(waits.values()), min(steps.values())
    late = [rank for rank in waits if waits[rank] - least > _NOTABLE * step]
    if late:
        worst = max(late, key=waits.__getitem__)
        others = [rank for rank in late if rank != worst]
        return Finding(
            worst,
            f"Rank {worst} is the straggler: it waits {_ms(waits[worst])} for rows in each step of "
            f"{_ms(steps[worst])}, against {_ms(least)} on the best-fed rank. The others wait for "
            "it in the all-reduce, which shows as their consumers' time."
            + (f" {named(others)} would be next." if others else ""),
        )
    if all(verdict.kind == "op" for verdict in verdicts.values()):
        alike = f"Every rank waits about as long for rows, {_ms(least)} a step or more."
        return Finding(None, f"There is no straggler. {alike}")
    return Finding(
        None,
        "There is no straggler: no rank waits notably longer for rows than another. A rank that "
        "computes slowly cannot be seen here, since the others wait for it within their own steps.",
    )


def named(ranks: list[int]) -> str:
    shown = ", ".join(map(str, ranks[:8])) + (f" and {len(ranks) - 8} more" if ranks[8:] else "")
    return f"Rank {shown}" if len(ranks) == 1 else f"Ranks {shown}"


def _are_in_step(pipelines: list[PipelineProfile]) -> bool:
    steady = list(map(step_seconds, pipelines))
    # A rank that is first to have a row spends its first step waiting for the others' start-up.
    whole = [(each.startup + each.seconds) / each.steps for each in pipelines]
    return any(max(times) <= _OUT_OF_STEP * min(times) for times in (steady, whole))


def _ms(seconds: float) -> str:
    return f"{1000 * seconds:,.1f} ms"
