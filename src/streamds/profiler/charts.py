"""A pipeline's graph and timelines as inline SVG, which needs no script and no network."""

from collections.abc import Mapping, Sequence
from html import escape

from streamds.profiler.profile import OpProfile, PipelineProfile, bare_name

_COLOURS = ("#2563eb", "#d97706", "#059669", "#7c3aed", "#db2777", "#0891b2", "#65a30d", "#64748b")
_WIDTH, _HEIGHT, _LEFT, _TOP = 460, 150, 46, 8
_BOX_WIDTH, _BOX_HEIGHT, _GAP = 168, 48, 30
_ROW_HEIGHT = _BOX_HEIGHT + 14
_LONGEST_LABEL = 25


def graph(pipeline: PipelineProfile, slow_op: int | None, consumer_is_slow: bool) -> str:
    """Sources on the left, the consumer on the right."""

    def height(op: OpProfile) -> int:
        return 1 + max((height(pipeline.op(child)) for child in op.children), default=0)

    shapes: list[str] = []
    columns = height(pipeline.ops[0])

    def draw(op: OpProfile, column: int, row: int) -> int:
        """Gives the number of rows that its branch takes."""
        detail = ", ".join(map(bare_name, op.functions))
        shapes.append(_box(column, row, op.label, detail, op.id == slow_op))
        used = 0
        for child in op.children:
            shapes.append(_arrow(column - 1, row + used, row))
            used += draw(pipeline.op(child), column - 1, row + used)
        return max(used, 1)

    rows = draw(pipeline.ops[0], columns - 1, 0)
    shapes += [_arrow(columns - 1, 0, 0), _box(columns, 0, "Consumer", "", consumer_is_slow)]
    width, tall = (columns + 1) * (_BOX_WIDTH + _GAP) - _GAP + 4, rows * _ROW_HEIGHT
    return (
        f'<div class="graph"><svg viewBox="-2 -2 {width} {tall}" role="img" aria-label="Pipeline" '
        f'style="max-width:{width}px;min-width:{width * 0.6:.0f}px">{"".join(shapes)}</svg></div>'
    )


def _corner(column: int, row: int) -> tuple[int, int]:
    return column * (_BOX_WIDTH + _GAP), row * _ROW_HEIGHT


def _box(column: int, row: int, title: str, detail: str, is_slow: bool) -> str:
    x, y = _corner(column, row)
    short = detail if len(detail) <= _LONGEST_LABEL else detail[: _LONGEST_LABEL - 1] + "…"
    middle = x + _BOX_WIDTH / 2
    return (
        f'<g class="op{" slow" if is_slow else ""}"><title>{escape(detail or title)}</title>'
        f'<rect x="{x}" y="{y}" width="{_BOX_WIDTH}" height="{_BOX_HEIGHT}" rx="7"/>'
        f'<text x="{middle}" y="{y + (21 if detail else 29)}">{escape(title)}</text>'
        f'<text class="detail" x="{middle}" y="{y + 37}">{escape(short)}</text></g>'
    )


def _arrow(column: int, from_row: int, to_row: int) -> str:
    (x, y), (end_x, end_y) = _corner(column, from_row), _corner(column + 1, to_row)
    y, end_y = y + _BOX_HEIGHT // 2, end_y + _BOX_HEIGHT // 2
    path = f"M{x + _BOX_WIDTH} {y}h{_GAP // 3}V{end_y}H{end_x - 2}m-5 -4l5 4l-5 4"
    return f'<path class="arrow" d="{path}"/>'


def timeline(
    title: str, times: Sequence[float], series: Mapping[str, Sequence[float]], top: float = 0
) -> str:
    """Lines over time. The vertical axis reaches at least `top`."""
    top = max(top, *(max(values) for values in series.values())) or 1
    start, span = times[0], (times[-1] - times[0]) or 1
    right, bottom = _WIDTH - 14, _HEIGHT - 20
    shapes, legend = [], []
    for share in (0, 0.5, 1):
        x, y = _LEFT + share * (right - _LEFT), bottom - share * (bottom - _TOP)
        shapes.append(
            f'<path class="grid" d="M{_LEFT} {y}H{right}"/>'
            f'<text class="y" x="{_LEFT - 6}" y="{y + 4}">{_short(share * top)}</text>'
            f'<text class="x" x="{x}" y="{_HEIGHT - 4}">{start + share * span:.1f} s</text>'
        )
    for index, (name, values) in enumerate(series.items()):
        colour = _COLOURS[index % len(_COLOURS)]
        points = " ".join(
            f"{_LEFT + (time - start) / span * (right - _LEFT):.1f},"
            f"{bottom - max(value, 0) / top * (bottom - _TOP):.1f}"
            for time, value in zip(times, values, strict=True)
        )
        shapes.append(f'<polyline points="{points}" stroke="{colour}"/>')
        legend.append(f'<span><i style="background:{colour}"></i>{escape(name)}</span>')
    return (
        f'<figure><figcaption>{escape(title)}</figcaption><svg viewBox="0 0 {_WIDTH} {_HEIGHT}" '
        f'role="img" aria-label="{escape(title)}">{"".join(shapes)}</svg>'
        f'<div class="legend">{"".join(legend)}</div></figure>'
    )


def _short(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
