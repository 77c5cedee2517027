"""The Report: verdicts on a profile, and its views."""

import os

from streamds.core.files import write_atomically
from streamds.profiler.chrome_trace import render_trace
from streamds.profiler.page import framed, render_page
from streamds.profiler.profile import Profile
from streamds.profiler.table import render_table
from streamds.profiler.verdict import Bottleneck, judge

SUBFOLDER = "profiler"  # Of an output folder.


class Report:
    """What `Profiler.analyse` found. Print it for a table; a notebook shows the HTML page.

    Attributes:
        bottleneck: The `Bottleneck` of the pipeline that the consumer spent longest on.
        bottlenecks: One for each pipeline, in the order in which they were first iterated.
        latency: For a `Service`, the seconds that its callers waited, as ``"p50"``, ``"p90"``,
            ``"p95"``, ``"p99"`` and ``"max"``. Otherwise it is empty.
        html_path, trace_path: Where the page and the trace for Perfetto are.

    Example:
        >>> report = ds.Profiler("out").analyse()
        >>> print(report)
        No pipeline ran.
        >>> Path(report.html_path).name
        'streamds_report_0.html'
    """

    def __init__(self, profile: Profile, folder: str) -> None:
        self._profile = profile
        self.bottlenecks = [judge(pipeline, profile.cores) for pipeline in profile.pipelines]
        ranked = zip(profile.pipelines, self.bottlenecks, strict=True)
        longest = max(ranked, key=lambda pair: pair[0].seconds, default=None)
        self.bottleneck = longest[1] if longest else Bottleneck("unknown", "No pipeline ran.")
        services = [pipeline for pipeline in profile.pipelines if pipeline.latency]
        self.latency = max(services, key=lambda each: each.steps).latency if services else {}
        self.html_path = os.path.join(folder, f"streamds_report_{profile.rank}.html")
        self.trace_path = os.path.join(folder, f"streamds_trace_{profile.rank}.json")

    def __str__(self) -> str:
        tables = map(render_table, self._profile.pipelines, self.bottlenecks)
        numbered = (f"Pipeline {number}: {table}" for number, table in enumerate(tables, 1))
        return "\n\n".join(numbered) or self.bottleneck.explanation

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return framed(self._page())

    def _page(self) -> str:
        return render_page(self._profile.pipelines, self.bottlenecks)


def write_report(profile: Profile, folder: str) -> Report:
    report = Report(profile, folder)
    for path, text in [
        (report.html_path, report._page()),
        (report.trace_path, render_trace(profile)),
        (os.path.join(folder, f"streamds_profile_{profile.rank}.json"), profile.to_json()),
    ]:
        write_text(path, text)
    return report


def write_text(path: str, text: str) -> None:
    with write_atomically(path) as file:
        file.write(text.encode(errors="backslashreplace"))  # A name may not be valid Unicode.
