"""A profile as text."""

import textwrap
from collections.abc import Iterator

from streamds.profiler.profile import OpProfile, PipelineProfile
from streamds.profiler.verdict import Bottleneck

HEADINGS = ("Op", "Workers", "Rows", "Busy", "Starved", "Blocked", "User s", "Sys s", "Queue")
_PLACES = {
    "process": " in processes",
    "ray": " on Ray",
    "executor": " on an Executor",
    "thread pool": " on an Executor",
}


def summary(pipeline: PipelineProfile) -> str:
    text = f"{pipeline.steps:,} step(s) from {pipeline.iterators:,} iterator(s)"
    if pipeline.steps > 1 and pipeline.seconds:
        rate = (pipeline.steps - 1) / pipeline.seconds
        text += f", {rate:,.1f} a second after {pipeline.startup:.2f} s of start-up"
    if pipeline.latency:
        parts = (f"{name} {1000 * seconds:,.1f} ms" for name, seconds in pipeline.latency.items())
        text += f"; latency {', '.join(parts)}"
    if pipeline.timeline:
        text += f"; peak memory {max(m.resident_megabytes for m in pipeline.timeline):,.0f} MB"
    return text


def cells(pipeline: PipelineProfile, op: OpProfile) -> list[str]:
    """An op's line under `HEADINGS`. An inline op has no time or queue of its own."""
    done, index = op.total, pipeline.ops.index(op)
    if op.inline:
        return [op.label, "", f"{done.rows:,}", *[""] * 6]
    # Of the pipeline's time, not the op's: one that finishes early is idle for the rest.
    seconds = max(1e-9, *(o.total.busy + o.total.starved + o.total.blocked for o in pipeline.ops))
    fullness = [moment.fullness(index) for moment in pipeline.timeline]
    return [
        op.label,
        f"{op.workers}{' tuned' if op.is_tuned else _PLACES.get(op.executor, '')}",
        f"{done.rows:,}",
        *(f"{part / seconds:.0%}" for part in (done.busy, done.starved, done.blocked)),
        f"{max(done.cpu - done.system, 0):.2f}",
        f"{max(done.system, 0):.2f}",
        f"{sum(fullness) / len(fullness):.0%}" if fullness else "",
    ]


def function_lines(op: OpProfile) -> Iterator[str]:
    """The time per row in each of an op's functions and files, a cache's hits or a mix's shares."""
    if lookups := op.hits + op.misses:
        return iter([f"hits: {op.hits:,} of {lookups:,} rows ({op.hits / lookups:.0%})"])
    if taken := sum(op.part_rows):
        shares = enumerate(zip(op.children, op.part_rows, strict=False))
        return (f"dataset {n} (id={child}): {rows / taken:.1%}" for n, (child, rows) in shares)
    rows = max(op.total.rows, 1)
    times = op.step_seconds or dict.fromkeys(op.functions[:1], op.total.work)
    if op.is_remote and op.steady.rows:
        scale = rows / op.steady.rows  # Starting the workers is no part of a row's time.
        times = op.step_seconds or dict.fromkeys(op.functions[:1], op.away_seconds * scale)
        times = times | {
            "travelling or queueing": max(op.work_on_rows - op.away_seconds, 0) * scale
        }
    if op.total.borrowed:
        where = (
            "on the source's thread" if op.children else "reading files, on the next op's threads"
        )
        times = {where: op.total.borrowed}
    lines = [f"{name}: {1000 * seconds / rows:.3f} ms a row" for name, seconds in times.items()]
    if op.paced_seconds:
        lines.append(f"waiting for its turn to call: {1000 * op.paced_seconds / rows:.3f} ms a row")
    if op.starts:
        lines.append(
            f"starting workers again: {op.starts:,} times, {op.start_seconds:.2f} s in all"
        )
    return iter(lines)


def aligned(grid: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    padded = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in grid)
    return ["  ".join(row).rstrip() for row in padded]


def render_table(pipeline: PipelineProfile, verdict: Bottleneck) -> str:
    heading, *rows = aligned([list(HEADINGS), *(cells(pipeline, op) for op in pipeline.ops)])
    lines = [summary(pipeline), "", f"  {heading}"]
    for op, row in zip(pipeline.ops, rows, strict=True):
        lines.append(f"{'>' if op.id == verdict.op_id else ' '} {row}")
        lines += (f"      {text}" for text in function_lines(op))
    lines += ["", *wrapped(verdict.explanation)]
    if verdict.advice is not None:
        lines += ["", *textwrap.indent(verdict.advice, "    ").split("\n")]
    return "\n".join(map(printable, lines))


def wrapped(text: str) -> list[str]:
    return textwrap.wrap(text, 96)


def printable(line: str) -> str:
    """A name could otherwise carry escape codes to the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)
