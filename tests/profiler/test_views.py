import html
import json
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest

import streamds as ds

SCRIPT = "<script>document.title='hacked'</script>"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    def hostile(x):
        time.sleep(0.02)
        return x

    hostile.__name__ = SCRIPT + "\x1b[2J"
    data = ds.GeneratorDataset(range(30), [SCRIPT]).map([hostile, abs], num_parallel_workers=1)
    with ds.Profiler(tmp_path_factory.mktemp("profile")) as profiler:
        list(data.batch(2))
    return profiler.analyse()


def test_the_table_marks_the_slow_op_and_carries_no_escape_code(report):
    assert re.findall(r"^> (\S+)", str(report), re.MULTILINE) == ["Map(id=1)"]
    assert "\x1b" not in str(report)


def test_the_page_needs_nothing_else_and_is_what_a_notebook_shows(report):
    page = Path(report.html_path).read_text()
    assert not re.search(r"<script|src=|href=|url\(|https?:", page)
    assert html.unescape(re.search(r'srcdoc="([^"]*)"', report._repr_html_())[1]) == page


def test_the_trace_has_jobs_waits_and_queues(report):
    events = json.loads(Path(report.trace_path).read_text())["traceEvents"]
    names = {(event["ph"], event["name"]) for event in events}
    assert names >= {("X", "Map(id=1)"), ("X", "waiting for a row"), ("C", "Map(id=1) queue")}
    assert all(event["ts"] >= 0 and event.get("dur", 0) >= 0 for event in events if "ts" in event)


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not on PATH")
def test_chromium_shows_the_graph_the_charts_and_a_script_tag_as_text(report, tmp_path):
    flags = """--headless --disable-gpu --disable-quic --no-first-run --disable-sync --dump-dom
        --disable-background-networking --disable-component-update""".split()  # noqa: SIM905
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    command = ["chromium", *flags, f"--user-data-dir={tmp_path}", Path(report.html_path).as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=90).stdout
    assert "<title>streamds profile</title>" in dom
    assert "<script" not in dom
    assert html.escape(SCRIPT, quote=False) in dom
    assert "Map(id=1)" in re.search(r'<g class="op slow">.*?</g>', dom)[0]
    assert dom.count("<figure>") == 4
