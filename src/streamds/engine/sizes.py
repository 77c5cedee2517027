"""How many rows a graph gives: by arithmetic where possible, else by reading the least."""

from collections.abc import Callable, Generator
from contextlib import contextmanager
from typing import Any, TypeVar

from streamds.core import settings
from streamds.core.chunk import Chunk
from streamds.engine.node import Node, Size
from streamds.engine.plan import plan
from streamds.engine.request import Epoch
from streamds.engine.run import Run
from streamds.engine.stage import Failed, Stage

_Answer = TypeVar("_Answer")
_Steps = Generator[Node, int, Size]


def known_size(stage: Stage) -> Size | None:
    """The size if it can be told without reading rows. It may block, to list files for one."""
    inputs = [known_size(each) for each in stage.inputs]
    known = [size for size in inputs if size is not None]
    return _asking(stage, stage.node.size, known) if len(known) == len(inputs) else None


async def exact_input_rows(stage: Stage, index: int = 0) -> int | None:
    """An input's row count, if it is certain enough to seek by."""
    size = await stage.call(known_size, stage.inputs[index])
    return size.rows if size is not None and size.exact and not size.endless else None


def length(root: Node) -> int:
    """The answer to ``len()``."""
    with _as_pipeline_error():
        size = known_size(plan(root, settings.current()))
    if size is None:
        raise TypeError("the length is unknown without reading; get_dataset_size() counts the rows")
    if size.endless:
        raise TypeError("an endless dataset has no length")
    return size.rows


def count(root: Node, epoch: Epoch) -> int:
    """The number of rows, read if need be. It blocks."""
    with _as_pipeline_error():
        steps = _measure(plan(root, settings.current()))
        request = _advance(steps, None)
        while isinstance(request, Node):
            request = _advance(steps, _read(request, epoch))
    return request.rows


async def acount(root: Node, epoch: Epoch) -> int:
    """As `count`, with any async source or function running on the caller's loop."""
    stage = plan(root, settings.current())
    try:
        with _as_pipeline_error():
            steps = _measure(stage)
            request = await stage.call(_advance, steps, None)
            while isinstance(request, Node):
                request = await stage.call(_advance, steps, await _aread(request, epoch))
    finally:
        stage.workers.close()
    return request.rows


def _measure(stage: Stage) -> _Steps:
    """Work out a size. It yields each node that must be read, and is sent that node's count."""
    node = stage.node
    size = known_size(stage)
    if size is None and node.inputs and not node.counts_by_reading:
        inputs = []
        for each in stage.inputs:
            inputs.append((yield from _measure(each)))
        size = _asking(stage, node.size, inputs)
    if size is None:
        size = _asking(stage, node.scan_size)
    if size is None:
        if node.counted is None:
            node.counted = Size((yield node))
        size = node.counted
    return size


def _advance(steps: _Steps, rows: int | None) -> Node | Size:
    try:
        return next(steps) if rows is None else steps.send(rows)
    except StopIteration as finished:
        return finished.value


def _read(node: Node, epoch: Epoch) -> int:
    run, rows = _counting_run(node, epoch), 0
    run.start_on_thread()
    try:
        while isinstance(chunk := run.outlet.get(), Chunk):
            rows += len(chunk)
    finally:
        run.stop()
        run.join()
    return rows


async def _aread(node: Node, epoch: Epoch) -> int:
    run, rows = _counting_run(node, epoch), 0
    run.start_here()
    try:
        while isinstance(chunk := await run.outlet.aget(), Chunk):
            rows += len(chunk)
    finally:
        run.stop()
        await run.ajoin()
    return rows


def _counting_run(node: Node, epoch: Epoch) -> Run:
    run = Run(node, settings.current(), epoch, epochs=1)
    for stage in run.stages:
        _asking(stage, stage.node.check_rereadable)
    return run


def _asking(stage: Stage, question: Callable[..., _Answer], *arguments: Any) -> _Answer:
    try:
        return question(*arguments)
    except Exception as error:
        raise stage.failure(error) from None


@contextmanager
def _as_pipeline_error() -> Generator[None, None, None]:
    try:
        yield
    except Failed as failed:
        raise failed.error from failed.error.__cause__
