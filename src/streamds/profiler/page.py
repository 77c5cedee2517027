"""A profile as one self-contained HTML page."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from html import escape
from pathlib import Path

from streamds.profiler import charts
from streamds.profiler.profile import Moment, OpProfile, PipelineProfile
from streamds.profiler.table import HEADINGS, cells, function_lines, summary
from streamds.profiler.verdict import Bottleneck

_HEAD = """<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; style-src 'unsafe-inline'">
<title>streamds profile</title>
<style>{style}</style></head><body><h1>streamds profile</h1>
"""


def render_page(pipelines: Sequence[PipelineProfile], verdicts: Sequence[Bottleneck]) -> str:
    titles = (f"Pipeline {number}" for number in itertools.count(1))
    return document("".join(map(section, titles, pipelines, verdicts)) or "<p>No pipeline ran.</p>")


def document(body: str) -> str:
    head = _HEAD.format(style=Path(__file__).with_name("page.css").read_text())
    return f"{head}{body}</body></html>\n"


def framed(page: str) -> str:
    """For a notebook, so that its styles and the page's leave each other alone."""
    style = "border:0;height:900px;width:100%"
    return f'<iframe sandbox srcdoc="{escape(page)}" style="{style}"></iframe>'


def table(headings: Iterable[str], rows: str) -> str:
    return f"<table><tr>{''.join(f'<th>{each}</th>' for each in headings)}</tr>{rows}</table>"


def table_row(escaped_cells: Iterable[str], is_slow: bool) -> str:
    row = "".join(f"<td>{cell}</td>" for cell in escaped_cells)
    return f'<tr class="slow">{row}</tr>' if is_slow else f"<tr>{row}</tr>"


def section(title: str, pipeline: PipelineProfile, verdict: Bottleneck) -> str:
    advice = "" if verdict.advice is None else f"<pre>{escape(verdict.advice)}</pre>"
    rows = "".join(_row(pipeline, op, op.id == verdict.op_id) for op in pipeline.ops)
    return (
        f'<section><h2>{title}</h2><p class="summary">{escape(summary(pipeline))}</p>'
        f'<div class="verdict {verdict.kind}">{escape(verdict.explanation)}{advice}</div>'
        f"{charts.graph(pipeline, verdict.op_id, verdict.kind == 'consumer')}"
        f"{table(HEADINGS, rows)}"
        f'<div class="charts">{_timelines(pipeline)}</div></section>\n'
    )


def _row(pipeline: PipelineProfile, op: OpProfile, is_slow: bool) -> str:
    first, *rest = map(escape, cells(pipeline, op))
    first += "".join(f'<p class="functions">{escape(line)}</p>' for line in function_lines(op))
    return table_row([first, *rest], is_slow)


def _timelines(pipeline: PipelineProfile) -> str:
    pairs = list(itertools.pairwise(pipeline.timeline))
    if len(pairs) < 2:
        return '<p class="summary">The run was too short for timelines.</p>'
    moments = pipeline.timeline[1:]
    times = [moment.time for moment in moments]
    staged = {op.label: index for index, op in enumerate(pipeline.ops) if not op.inline}

    def rate(total: Callable[[Moment], float]) -> list[float]:
        return [(total(b) - total(a)) / max(b.time - a.time, 1e-3) for a, b in pairs]

    def cores(index: int) -> list[float]:
        return rate(lambda moment: moment.cpu[index])

    fullness = {
        label: [100 * moment.fullness(index) for moment in moments]
        for label, index in staged.items()
    }
    waits = {
        "mean": [1000 * (b.waited - a.waited) / max(b.steps - a.steps, 1) for a, b in pairs],
        "longest": [1000 * moment.worst_wait for moment in moments],
    }
    cpu = {label: cores(index) for label, index in staged.items()}
    memory = {"process": [moment.resident_megabytes for moment in moments]}
    return (
        charts.timeline("Queue occupancy, %", times, fullness, 100)
        + charts.timeline("Wait per step, ms", times, waits)
        + charts.timeline("CPU, cores", times, cpu | {"process": rate(lambda m: m.process_cpu)}, 1)
        + charts.timeline("Memory, MB", times, memory)
    )
