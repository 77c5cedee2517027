"""Reading a graph only to learn about it. Queries use up no epoch and fire no callback."""

import asyncio
import concurrent.futures
import inspect
import itertools
from collections.abc import AsyncGenerator, Callable, Generator, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from streamds.core import settings
from streamds.core.cells import Cell
from streamds.core.chunk import Chunk
from streamds.core.columns import first_cell
from streamds.core.failures import Failed
from streamds.graph.node import Names, Node
from streamds.graph.request import Epoch, Request
from streamds.graph.selection import Selection
from streamds.graph.source import Source
from streamds.runtime.plan import plan, resolve_columns
from streamds.runtime.run import Run
from streamds.runtime.stage import Stage

_Answer = TypeVar("_Answer")


def column_names(root: Node, epoch: Epoch) -> Names:
    """A row is read only if they depend on one."""
    stage = plan(root, settings.current())
    with as_pipeline_error():
        resolve_columns(stage)
    return stage.columns or tuple(first_row(root, epoch) or ())


def first_row(root: Node, epoch: Epoch) -> dict[str, Cell] | None:
    """Its cells, in the order of the columns."""
    run = _query_run(root)
    chunks = list(_rows_of(run, Request(epoch, Selection(stop=1), is_query=True)))
    return {name: first_cell(chunks[0].columns[name]) for name in run.columns} if chunks else None


def ask(root: Node, question: Callable[[], _Answer]) -> _Answer:
    """An answer from a node, with any failure as a PipelineError that names its first source."""
    source = next(stage for stage in plan(root, settings.current()).walk() if not stage.inputs)
    with as_pipeline_error():
        return asking(source, question)


def read(
    root: Node, epoch: Epoch, limit: int | None = None, frozen_seed: int | None = None
) -> Generator[Chunk, None, None]:
    """The first `limit` rows, or those of one epoch, with an endless repeat making one lap."""
    run = _query_run(root)
    request = Request(epoch, Selection(stop=limit), is_query=True, one_lap=limit is None)
    yield from _rows_of(
        run, request if frozen_seed is None else request.with_frozen_order(frozen_seed)
    )


def _rows_of(run: Run, request: Request) -> Generator[Chunk, None, None]:
    epoch = request.epoch
    run.start_on_thread(request)
    try:
        for had in itertools.count():
            while (delivery := run.output.after(had)) is None:
                run.output.wait()
            if delivery.chunk is None:
                return
            run.trim_logs(epoch.number, delivery.chunk.start)
            yield delivery.chunk
    finally:
        run.stop()
        run.join()


async def aread(root: Node, epoch: Epoch) -> AsyncGenerator[Chunk, None]:
    """As `read`, on the caller's loop."""
    run = _query_run(root)
    run.start_here(Request(epoch, is_query=True, one_lap=True))
    try:
        for had in itertools.count():
            while (delivery := run.output.after(had)) is None:
                await run.output.until_ready()
            if delivery.chunk is None:
                return
            run.trim_logs(epoch.number, delivery.chunk.start)
            yield delivery.chunk
    finally:
        run.stop()
        await run.ajoin()


def result_of(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a plain or async function and wait for it, even from inside a running loop."""
    result = function(*arguments)
    if not inspect.iscoroutine(result):
        return result
    with concurrent.futures.ThreadPoolExecutor(1) as elsewhere:
        return elsewhere.submit(asyncio.run, result).result()


def _query_run(root: Node) -> Run:
    run = Run(root, settings.current(), epochs=1)
    with as_pipeline_error():
        for stage in run.stages:
            if isinstance(stage.node, Source):
                asking(stage, stage.node.check_rereadable)
    return run


def asking(stage: Stage, question: Callable[..., _Answer], *arguments: Any) -> _Answer:
    try:
        return question(*arguments)
    except Exception as error:
        raise stage.failure(error) from None


@contextmanager
def as_pipeline_error() -> Iterator[None]:
    try:
        yield
    except Failed as failed:
        raise failed.error from failed.error.__cause__
