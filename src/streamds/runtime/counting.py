"""How many rows a graph gives: by arithmetic where possible, else by reading the least."""

from collections.abc import Generator
from contextlib import aclosing
from dataclasses import replace
from weakref import WeakKeyDictionary

from streamds.core import settings
from streamds.core.error_policy import ErrorSamplesMode
from streamds.graph import facts
from streamds.graph.node import Node
from streamds.graph.request import Epoch
from streamds.graph.row_maps import Size
from streamds.graph.source import Source
from streamds.runtime import queries
from streamds.runtime.plan import plan
from streamds.runtime.queries import as_pipeline_error, asking
from streamds.runtime.stage import Stage

_Steps = Generator[Node, int, Size]

# Sizes that were found by reading every row, each with what it holds for.
_counted: WeakKeyDictionary[Node, tuple[object, Size]] = WeakKeyDictionary()


def known_size(stage: Stage) -> Size | None:
    """The size if it can be told without reading rows. It may block, to list files for one."""
    inputs = [known_size(each) for each in stage.inputs]
    known = [size for size in inputs if size is not None]
    size = asking(stage, stage.info.row_map.size, known) if len(known) == len(inputs) else None
    return replace(size, exact=False) if size is not None and skips(stage) else size


def may_skip(root: Node) -> bool:
    """Whether its size is only an upper bound, since bad rows are left out."""
    return any(map(skips, plan(root, settings.current()).walk()))


def share_varies(root: Node) -> bool:
    """Whether each epoch may deal this rank another number of rows, as with whole files."""
    sources = (stage for stage in plan(root, settings.current()).walk() if not stage.inputs)
    with as_pipeline_error():
        return any(each.info.row_map.shard and known_size(each) is None for each in sources)


def skips(stage: Stage) -> bool:
    return stage.error_policy is not None and stage.error_policy.mode is ErrorSamplesMode.SKIP


def certain_rows(stage: Stage) -> int | None:
    """The row count, if it is certain enough to seek by. It may block."""
    size = known_size(stage)
    return size.rows if size is not None and size.exact and not size.endless else None


def length(root: Node) -> int:
    """The answer to ``len()``."""
    with as_pipeline_error():
        size = known_size(plan(root, settings.current()))
    if size is None:
        raise TypeError("the length is unknown without reading; get_dataset_size() counts the rows")
    if size.endless:
        raise TypeError("an endless dataset has no length")
    return size.rows


def count(root: Node, epoch: Epoch) -> int:
    """The number of rows, read if need be. It blocks."""
    with as_pipeline_error():
        steps = _measure(plan(root, settings.current()), epoch)
        step = _advance(steps, None)
        while isinstance(step, Node):
            step = _advance(steps, sum(map(len, queries.read(step, epoch))))
    return step.rows


def count_delivered(root: Node, epoch: Epoch) -> int:
    """As `count`, less the rows that are skipped as bad."""
    return sum(map(len, queries.read(root, epoch))) if may_skip(root) else count(root, epoch)


async def acount(root: Node, epoch: Epoch) -> int:
    """As `count`, with any async source or function running on the caller's loop."""
    stage = plan(root, settings.current())
    try:
        with as_pipeline_error():
            steps = _measure(stage, epoch)
            step = await stage.workers.call(_advance, steps, None)
            while isinstance(step, Node):
                async with aclosing(queries.aread(step, epoch)) as chunks:
                    rows = sum([len(chunk) async for chunk in chunks])
                step = await stage.workers.call(_advance, steps, rows)
    finally:
        stage.resources.close()
    return step.rows


def _measure(stage: Stage, epoch: Epoch) -> _Steps:
    """Work out a size. It yields each node that must be read, and is sent that node's count."""
    node = stage.node
    size = known_size(stage)
    if size is None and node.inputs and not facts.counts_by_reading(node):
        inputs = []
        for each in stage.inputs:
            inputs.append((yield from _measure(each, epoch)))
        size = asking(stage, stage.info.row_map.size, inputs)
    if size is None and isinstance(node, Source):
        size = asking(stage, node.scan_size, epoch)
    if size is None:
        # A generator's count holds for good. An op's may follow the epoch, as a batch size can.
        holds_for: object = (facts.revisions(node), epoch.agreed_seed, epoch.agreed_number)
        holds_for = holds_for if node.inputs else None
        if facts.size_follows_chance(node):
            holds_for = facts.revisions(node), epoch
        if node not in _counted or _counted[node][0] != holds_for:
            rows = yield node
            _counted[node] = holds_for, Size(rows, endless=facts.is_endless(node) and rows > 0)
        size = _counted[node][1]
    return size


def _advance(steps: _Steps, rows: int | None) -> Node | Size:
    try:
        return next(steps) if rows is None else steps.send(rows)
    except StopIteration as finished:
        return finished.value
