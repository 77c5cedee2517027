"""Draw the figures that `run.py` saved as an SVG: `python chart.py figures.json chart.svg`."""

import json
import sys
from html import escape
from pathlib import Path

import report

WIDTH, MARGIN, PANEL, LABELS, BARS, LINE = 900, 20, 440, 185, 170, 19
# The chart has its own background, so it is readable even where a page's theme is not the system's.
STYLE = """
svg { --paper: #fff; --ink: #1f2328; --faint: #59636e; --ours: #2f7fe0; --peer: #a9b1ba }
@media (prefers-color-scheme: dark) {
  svg { --paper: #0d1117; --ink: #e6edf3; --faint: #9198a1; --ours: #4493f8; --peer: #59636e }
}
text { font: 12px system-ui, sans-serif; fill: var(--ink, #1f2328) }
.heading { font-size: 14px; font-weight: 600 }
.strong { font-weight: 600 }
.note { fill: var(--faint, #59636e) }
.paper { fill: var(--paper, #fff) }
.streamds { fill: var(--ours, #2f7fe0) }
.peer { fill: var(--peer, #a9b1ba) }
.loop { fill: none; stroke: var(--faint, #59636e) }
.range { stroke: var(--ink, #1f2328) }
"""


def draw(results):
    setting, parts, top = results["setting"], [], 72
    panels = [(name, report.best_of_each(w["entries"])) for name, w in results["workloads"].items()]
    panels = [(name, entries) for name, entries in panels if entries]
    for pair in (panels[start : start + 2] for start in range(0, len(panels), 2)):
        for column, (name, entries) in enumerate(pair):
            parts += _panel(name, entries, MARGIN + column * PANEL, top)
        top += LINE * max(len(entries) for _, entries in pair) + 42
    machine = f"{setting['cores']} cores of {setting['processor']}, Python {setting['python']}"
    notes = [
        "† Hand-written code makes each whole batch, and the library carries it.",
        "Each peer is at its best set-up. Each panel has its own scale, from zero.",
    ]
    parts += [_text(MARGIN, top - 6 + LINE * n, note, "note") for n, note in enumerate(notes)]
    heading, height = "Rows per second: longer is better", top + 2 * LINE - 8
    method = f"Bars are medians and lines are ranges. Repeats: {setting['repeats']}. {machine}."
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" '
            f'width="{WIDTH}" height="{height}" role="img">',
            f"<title>{heading}</title><style>{STYLE}</style>",
            '<rect class="paper" width="100%" height="100%" rx="6"/>',
            _text(MARGIN, 24, heading, "heading"),
            _text(MARGIN, 42, method, "note"),
            *parts,
            "</svg>\n",
        ]
    )


def _panel(name, entries, left, top):
    parts, zero = [_text(left, top, name, "heading")], left + LABELS
    scale = BARS / max(report.spread(entry)[1] for entry in entries)
    has_variants = sum(entry["library"] == "streamds" for entry in entries) > 1
    for number, entry in enumerate(entries, 1):
        middle, rate = top + LINE * number - 2, report.rate(entry)
        low, high = (zero + scale * each for each in report.spread(entry))
        kind = entry["library"] if entry["library"] in ("streamds", "loop") else "peer"
        label, weight = report.title(entry) + " †" * entry["by_hand"], ""
        if kind == "streamds":
            weight = "strong"
            if has_variants:
                label += f", {entry['setup']}"
        parts += [
            _text(zero - 8, middle + 4, label, weight, "end"),
            f'<rect class="{kind}" x="{zero}" y="{middle - 6}" width="{scale * rate:.1f}" '
            'height="12"/>',
            f'<path class="range" d="M{low:.1f} {middle}H{high:.1f}"/>',
            _text(round(high + 6), middle + 4, f"{float(f'{rate:.3g}'):,.0f}", weight),
        ]
    return parts


def _text(x, y, words, style, anchor="start"):
    return f'<text x="{x}" y="{y}" class="{style}" text-anchor="{anchor}">{escape(words)}</text>'


if __name__ == "__main__":
    source, destination = map(Path, sys.argv[1:])
    destination.write_text(draw(json.loads(source.read_text())), encoding="utf-8")
