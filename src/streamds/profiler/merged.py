"""The profiles of several ranks, as one report."""

import os
import re
from collections import Counter
from html import escape

from streamds.core.errors import InputError
from streamds.profiler import page, table
from streamds.profiler.profile import PipelineProfile, Profile, refusing_damage
from streamds.profiler.report import SUBFOLDER, write_text
from streamds.profiler.straggler import find_straggler, named, step_seconds, wait_seconds
from streamds.profiler.verdict import Bottleneck, judge
from streamds.serialization.documents import read_document

_FILE_NAME = re.compile(r"streamds_profile_(\d+)\.json")
_HEADINGS = ("Rank", "Steps", "Start-up s", "Step ms", "Wait ms", "Rest ms", "Limited by")


class MergedReport:
    """What `Profiler.merge` found. Print it for a table; a notebook shows the HTML page.

    It compares the pipeline that the ranks spent longest on, among those that most of them ran.

    Attributes:
        straggler: The rank that holds up the others, or None.
        explanation: That verdict in words.
        bottlenecks: Each rank's own `Bottleneck`, by rank.
        html_path: Where the page is.

    Example:
        >>> with ds.Profiler("out"):
        ...     rows = list(ds.NumpySlicesDataset([1]))
        >>> ds.Profiler.merge("out").explanation
        'There is no other rank to compare with.'
    """

    def __init__(self, profiles: dict[int, Profile], folder: str) -> None:
        self._pipelines = _common_pipeline(profiles)
        self.bottlenecks = {
            rank: judge(pipeline, profiles[rank].cores)
            for rank, pipeline in self._pipelines.items()
        }
        self.straggler, found = find_straggler(self._pipelines, self.bottlenecks)
        expected = max(len(profiles), *(profile.ranks for profile in profiles.values()))
        self.explanation = " ".join([found, *self._cautions(expected)])
        self.html_path = os.path.join(folder, "streamds_report_ranks.html")
        # Failing a straggler, the rank that waits longest shows most.
        waits = {rank: wait_seconds(pipeline) for rank, pipeline in self._pipelines.items()}
        self._shown = max(waits, key=lambda rank: (rank == self.straggler, waits[rank]))

    def __str__(self) -> str:
        heading, *rows = table.aligned([list(_HEADINGS), *map(self._cells, self._pipelines)])
        marked = (
            f"{'>' if rank == self.straggler else ' '} {row}"
            for rank, row in zip(self._pipelines, rows, strict=True)
        )
        lines = [f"  {heading}", *marked, "", *table.wrapped(self.explanation), ""]
        detail = table.render_table(self._pipelines[self._shown], self.bottlenecks[self._shown])
        return "\n".join([*map(table.printable, lines), f"Rank {self._shown}: {detail}"])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return page.framed(self._page())

    def _page(self) -> str:
        rows = "".join(
            page.table_row(map(escape, self._cells(rank)), rank == self.straggler)
            for rank in self._pipelines
        )
        kind, shown = "unknown" if self.straggler is None else "op", self._shown
        return page.document(
            f'<section><h2>Ranks</h2><div class="verdict {kind}">{escape(self.explanation)}</div>'
            f"{page.table(_HEADINGS, rows)}</section>\n"
            + page.section(f"Rank {shown}", self._pipelines[shown], self.bottlenecks[shown])
        )

    def _cells(self, rank: int) -> list[str]:
        pipeline = self._pipelines[rank]
        step, wait = step_seconds(pipeline), wait_seconds(pipeline)
        return [
            str(rank),
            f"{pipeline.steps:,}",
            f"{pipeline.startup:.2f}",
            *(f"{1000 * seconds:,.1f}" for seconds in (step, wait, step - wait)),
            _limit(pipeline, self.bottlenecks[rank], self.straggler not in (None, rank)),
        ]

    def _cautions(self, ranks: int) -> list[str]:
        cautions = []
        if missing := [rank for rank in range(ranks) if rank not in self._pipelines]:
            cautions.append(f"{named(missing)} left no profile of this pipeline.")
        if len({pipeline.steps for pipeline in self._pipelines.values()}) > 1:
            cautions.append("The ranks' step counts differ, which would hang synchronous training.")
        return cautions


def merge_profiles(folder: str, output: str | None = None) -> MergedReport:
    """`folder` is a Profiler's output_path, or the ``profiler`` folder in that."""
    if os.path.isdir(inner := os.path.join(folder, SUBFOLDER)):
        folder = inner
    profiles = _read_profiles(folder)
    with refusing_damage():
        report = MergedReport(profiles, os.path.abspath(output or folder))
        text = report._page()
    os.makedirs(os.path.dirname(report.html_path), exist_ok=True)
    write_text(report.html_path, text)
    return report


def _read_profiles(folder: str) -> dict[int, Profile]:
    if not os.path.isdir(folder):
        raise InputError(f"output_path must be an existing folder, and {folder!r} is not one")
    profiles = {}
    for match in filter(None, map(_FILE_NAME.fullmatch, os.listdir(folder))):
        try:
            profiles[int(match[1])] = Profile.from_dict(read_document(f"{folder}/{match[0]}"))
        except InputError as error:
            raise InputError(f"{match[0]}: {error}") from None
    if not profiles:
        raise InputError(f"there is no streamds_profile_N.json in {folder!r}")
    if len(sizes := {profile.ranks for profile in profiles.values()}) > 1:
        raise InputError(
            f"the profiles in {folder!r} are of different runs, with {sorted(sizes)} ranks; "
            "remove the older ones"
        )
    return dict(sorted(profiles.items()))


def _common_pipeline(profiles: dict[int, Profile]) -> dict[int, PipelineProfile]:
    """Pipelines match by their ops and then by their order, since one rank may run extra ones."""
    matched: dict[object, dict[int, PipelineProfile]] = {}
    for rank, profile in profiles.items():
        seen = Counter[tuple[str, ...]]()
        for pipeline in profile.pipelines:
            ops = tuple(op.label for op in pipeline.ops)
            seen[ops] += 1
            matched.setdefault((ops, seen[ops]), {})[rank] = pipeline
    if not matched:
        raise InputError("no pipeline ran on any rank")
    return max(matched.values(), key=lambda by: (len(by), sum(p.seconds for p in by.values())))


def _limit(pipeline: PipelineProfile, verdict: Bottleneck, another_is_slower: bool) -> str:
    if verdict.op_id is not None:
        return f"{pipeline.op(verdict.op_id).label}, {verdict.cause}"
    if verdict.kind == "consumer" and another_is_slower:
        return "consumer, or other ranks"
    return verdict.kind
