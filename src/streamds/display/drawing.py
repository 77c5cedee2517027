"""The boxes, arrows and column names of a graph's picture."""

import functools
from html import escape

from streamds.core.errors import InputError
from streamds.display.labels import MOST_CHARACTERS, abridged, argument_lines, clipped
from streamds.graph.node import Names, Node
from streamds.graph.source import Source

MOST_BRANCHES = 4
MOST_OPS_IN_LINE = 12
MOST_COLUMNS = 24

# Styles are inline, to leave the notebook's own alone. Colours are inherited or translucent, to
# suit any theme.
_LINE = "1px solid #8889"
_PAGE = "display:inline-block;font:13px/1.45 system-ui,sans-serif;margin:4px 0;text-align:center"
_BOX = "border-radius:6px;box-sizing:border-box;margin:auto;max-width:40em;padding:4px 12px"
_SOURCE = f"{_BOX};background:#3b82f622;border:1px solid #3b82f6"
_OP = f"{_BOX};background:#8881;border:{_LINE}"
_GAP = f"{_BOX};border:1px dashed #8889;opacity:.75"
_CODE = "background:none;color:inherit;font:12px ui-monospace,monospace;overflow-wrap:anywhere"
_CHIP = "background:#10b98130;border-radius:9px;display:inline-block;margin:2px;padding:0 8px"
_CELL = "border:0;padding:0 5px;text-align:center;vertical-align:bottom"
_ARROW = '<div style="line-height:1.2;opacity:.6">↓</div>'


def render_graph(root: Node) -> str | None:
    """None, which has a notebook show the repr, if the graph cannot be described."""
    try:
        page = _Drawing().line(root, MOST_BRANCHES) + _ARROW + _columns(root)
    except Exception:
        return None
    # The classes keep MathJax from typesetting what lies between two dollar signs.
    page = f'<div class="tex2jax_ignore mathjax_ignore" style="{_PAGE}">{page}</div>'
    return page.encode(errors="backslashreplace").decode()


class _Drawing:
    """Rows flow down the page. Its size is bounded, however large the graph."""

    def __init__(self) -> None:
        self._widths: dict[Node, int] = {}

    def line(self, last: Node, width: int) -> str:
        """The ops that lead to `last`, with at most `width` branches side by side."""
        nodes = [last]
        while len(nodes[0].inputs) == 1:
            nodes.insert(0, nodes[0].inputs[0])
        if (left_out := len(nodes) - MOST_OPS_IN_LINE) > 1:
            half = MOST_OPS_IN_LINE // 2
            boxes = [*map(_op, nodes[:half]), _gap(left_out, "ops"), *map(_op, nodes[-half:])]
        else:
            boxes = list(map(_op, nodes))
        return self._branches(nodes[0].inputs, width) + _ARROW.join(boxes)

    def _branches(self, inputs: tuple[Node, ...], width: int) -> str:
        if not inputs:
            return ""
        if width == 1:
            return _gap(len(inputs), "datasets", "") + _ARROW
        shown = inputs if len(inputs) <= width else inputs[: width - 1]
        spare, cells = max(width - len(inputs), 0), []
        for node in shown:
            extra = min(self._width(node) - 1, spare)
            cells.append(self.line(node, 1 + extra))
            spare -= extra
        if len(shown) < len(inputs):
            cells.append(_gap(len(inputs) - len(shown), "datasets"))
        # A table, so that branches stay side by side on a code host that strips styles.
        row = "".join(f'<td style="{_CELL}">{cell}{_ARROW}</td>' for cell in cells)
        table = "border:0;border-collapse:collapse;color:inherit;font:inherit;margin:0 auto"
        return f'<table style="{table}"><tr style="background:none;border:0">{row}</tr></table>'

    def _width(self, node: Node) -> int:
        if node not in self._widths:
            self._widths[node] = sum(map(self._width, node.inputs)) or 1
        return self._widths[node]


def _op(node: Node) -> str:
    name = node.op_type if isinstance(node, Source) else node.name
    lines = "".join(f"<div>{_code(line)}</div>" for line in argument_lines(node))
    style = _OP if node.inputs else _SOURCE
    if len(node.inputs) > 1:
        style += ";max-width:none"  # It spans its branches.
    return f'<div style="{style}"><b>{escape(name)}</b>{lines}</div>'


def _gap(count: int, things: str, more: str = "more ") -> str:
    return f'<div style="{_GAP}">{count:,} {more}{things}</div>'


def _code(text: str) -> str:
    return f'<code style="{_CODE}">{escape(text)}</code>'


def _columns(root: Node) -> str:
    @functools.cache
    def known(node: Node) -> Names:
        """Empty if only the files, or a row, can tell."""
        if isinstance(node, Source):
            return node.names
        inputs = list(map(known, node.inputs))
        return node.columns(inputs) if all(inputs) else ()

    try:
        names = known(root)
    except InputError as error:
        return f"<div><b>⚠</b> {_code(clipped(str(error), 5 * MOST_CHARACTERS))}</div>"
    if not names:
        return f"<div>{_code('get_col_names()')} finds the columns in the data</div>"
    shown = abridged(map(clipped, names), len(names), MOST_COLUMNS)
    chips = " ".join(f'<span style="{_CHIP}">{_code(name)}</span>' for name in shown)
    return f'<div style="margin:auto;max-width:40em">columns {chips}</div>'
