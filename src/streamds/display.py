"""A graph and its columns as HTML, for notebooks. It opens no file and calls no user's code."""

import functools
import inspect
import itertools
import os
from collections.abc import Iterable, Iterator
from enum import Enum
from html import escape
from typing import Any

import numpy as np

from streamds.core.errors import InputError
from streamds.engine.node import Names, Node
from streamds.samplers.base import BuiltinSampler
from streamds.serialization.arguments import Source, Supplied, arguments_of
from streamds.transforms.base import is_builtin

MOST_BRANCHES = 4
MOST_OPS_IN_LINE = 12
MOST_COLUMNS = 24
MOST_ITEMS = 8
MOST_CHARACTERS = 60

_SECRET = ("executor_options", "storage_options")
_UNSHOWN = ("column_names", "column_types", "data", "graph_of", "names", "padded_samples", "parts")
_LOCATIONS = ("dataset_dir", "dataset_files")
_STEPS = ("operations", "predicate", "func", "source")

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
    lines = "".join(f"<div>{_code(line)}</div>" for line in _lines(node))
    style = _OP if node.inputs else _SOURCE
    if len(node.inputs) > 1:
        style += ";max-width:none"  # It spans its branches.
    return f'<div style="{style}"><b>{escape(name)}</b>{lines}</div>'


def _gap(count: int, things: str, more: str = "more ") -> str:
    return f'<div style="{_GAP}">{count:,} {more}{things}</div>'


def _code(text: str) -> str:
    return f'<code style="{_CODE}">{escape(text)}</code>'


def _lines(node: Node) -> Iterator[str]:
    """A line for its files and for each of its functions, then one for the other arguments."""
    if isinstance(node, Source):
        arguments = node.saved_arguments()
        for name in "num_parallel_workers", "python_multiprocessing":
            if arguments.get(name) == 1:  # The default of the sources that read Python objects.
                del arguments[name]
    else:
        arguments = _given(node)
    others = []
    for name, value in arguments.items():
        if name in _SECRET or name in _UNSHOWN or _is_unset(value):
            continue
        if name in _LOCATIONS:
            yield _location(value)
        elif name in _STEPS or (name == "sampler" and isinstance(value, tuple)):
            steps = value if isinstance(value, list | tuple) else [value]
            yield from _abridged(map(_text, steps), len(steps), MOST_ITEMS)
        else:
            is_lone_column = "columns" in name and isinstance(value, tuple) and len(value) == 1
            others.append(f"{name}={_text(value[0] if is_lone_column else value)}")
    if others:
        yield ", ".join(others)


def _given(built: object) -> dict[str, Any]:
    """The arguments that differ from their defaults."""
    parameters = inspect.signature(type(built)).parameters
    unkept = [name for name in parameters if not hasattr(built, name)]
    return {
        name: value
        for name, value in arguments_of(built, unkept).items()
        if not _is_default(value, parameters[name].default)
    }


def _is_default(value: Any, default: Any) -> bool:
    if isinstance(value, list | tuple) and isinstance(default, list | tuple):
        return len(value) == len(default) and all(map(_is_default, value, default))
    return value is default or (isinstance(value, int | float | str) and value == default)


def _is_unset(value: Any) -> bool:
    return value is None or value is False or (isinstance(value, list | tuple | dict) and not value)


def _location(value: str | list[str] | Supplied) -> str:
    if isinstance(value, Supplied):
        return "(a URL with credentials)"
    first, *rest = [value] if isinstance(value, str) else value
    if "://" not in first:  # Notebooks get shared, and the rest tells only of one machine.
        first = f"…/{os.path.basename(first.rstrip(os.sep))}"
    return _clipped(first) + (f" and {len(rest):,} more" if rest else "")


def _text(value: Any) -> str:
    """A user's object is only named: its repr might be slow, fail, or hold a secret."""
    match value:
        case Supplied():
            return _name(value.value)
        case Enum():
            return value.name
        case float() | np.floating():
            return f"{value:.4g}"
        case None | int() | np.integer() | np.dtype() | slice():
            return str(value)
        case str():
            return repr(_clipped(value))
        case np.ndarray():
            return _text(value.tolist()) if value.size <= MOST_ITEMS else f"[{value.size:,} values]"
        case list() | tuple():
            return f"[{', '.join(_abridged(map(_text, value), len(value), MOST_ITEMS))}]"
        case dict() if type(value) is dict:
            pairs = (f"{_text(key)}: {_text(item)}" for key, item in value.items())
            return f"{{{', '.join(_abridged(pairs, len(value), MOST_ITEMS))}}}"
    is_own_sampler = isinstance(value, BuiltinSampler) and value.__module__.startswith("streamds.")
    if not (is_own_sampler or is_builtin(value)):
        return _name(value)
    arguments = _given(value) | {"child": getattr(value, "child_sampler", None)}
    given = ", ".join(f"{name}={_text(v)}" for name, v in arguments.items() if v is not None)
    return f"{type(value).__name__}({_clipped(given, 3 * MOST_CHARACTERS)})"


def _name(value: Any) -> str:
    while isinstance(value, functools.partial):
        value = value.func
    is_named = inspect.isroutine(value) and hasattr(value, "__name__")
    return _clipped((value if is_named or isinstance(value, type) else type(value)).__name__)


def _clipped(text: str, most: int = MOST_CHARACTERS) -> str:
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-(most // 2) :]}"


def _abridged(items: Iterable[str], count: int, most: int) -> list[str]:
    rest = [f"… {count - most:,} more"] if count > most else []
    return [*itertools.islice(items, most), *rest]


def _columns(root: Node) -> str:
    @functools.cache
    def known(node: Node) -> Names:
        """Empty if only the files can tell."""
        if not node.inputs:
            return _declared_columns(node)
        inputs = list(map(known, node.inputs))
        return node.columns(inputs) if all(inputs) else ()

    try:
        names = known(root)
    except InputError as error:
        return f"<div><b>⚠</b> {_code(_clipped(str(error), 5 * MOST_CHARACTERS))}</div>"
    if not names:
        return f"<div>{_code('get_col_names()')} finds the columns in the files</div>"
    shown = _abridged(map(_clipped, names), len(names), MOST_COLUMNS)
    chips = " ".join(f'<span style="{_CHIP}">{_code(name)}</span>' for name in shown)
    return f'<div style="margin:auto;max-width:40em">columns {chips}</div>'


def _declared_columns(source: Node) -> Names:
    """`Node.columns` may open a file, so it is asked only of the source whose answer is fixed."""
    if source.name == "TextFile":
        return source.columns([])
    declared = (getattr(source, name, None) for name in ("names", "columns_list", "column_names"))
    return tuple(next(filter(None, declared), ()))
