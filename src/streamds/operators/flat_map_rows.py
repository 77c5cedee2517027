"""flat_map, with a function that gives an iterable of rows in place of a dataset."""

import inspect
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from typing import Any

from streamds.core import checks
from streamds.core.callables import name_of
from streamds.core.cells import unboxed
from streamds.core.chunk import Chunk
from streamds.core.columns import cells_of
from streamds.core.errors import InputError
from streamds.core.settings import Settings
from streamds.graph.node import Chunks, Names, Node
from streamds.graph.parts import OnDemand, RunState, WorkerSpec
from streamds.graph.restart_points import RestartPoint
from streamds.graph.row_maps import ByContent
from streamds.operators.shared.row_stream import InputRows, RowStream
from streamds.runtime.passes import Pass

_ROWS_BETWEEN_POINTS = 32


class FlatMapRows(Node):
    """With `is_async`, `func` is called on the event loop, and its result may be awaited."""

    name = "FlatMapRows"
    role = "pipe"

    def __init__(self, source: Node, func: Callable[..., Any], *, is_async: bool = False) -> None:
        super().__init__(source)
        self.func = checks.function("func", func)
        self.is_async = checks.flag("is_async", is_async)

    def columns(self, inputs: list[Names]) -> Names:
        return ()

    def row_map(self) -> ByContent:
        return ByContent()

    def run_state(self) -> RunState:
        return OnDemand()  # Two epochs at once would each wait for the stage's one thread.

    def workers(self, settings: Settings) -> WorkerSpec:
        return WorkerSpec(functions=[name_of(self.func)])

    def chunks(self, current: Pass) -> Chunks:
        expansion = _Expansion(current, self.func)
        return expansion.over(expansion.async_rows if self.is_async else expansion.rows)


def is_iterable_of_rows(result: Any) -> bool:
    is_iterable = hasattr(result, "__iter__") or hasattr(result, "__aiter__")
    return is_iterable and not isinstance(result, str | bytes | Mapping)


class _Expansion(RowStream):
    def __init__(self, current: Pass, func: Callable[..., Any]) -> None:
        super().__init__(current, name_of(func), self._arguments)
        self._func = func
        self._source = current.stage.inputs[0]
        self._due = 0

    def at_rest(self) -> None:
        if self.made >= self._due:
            self.current.note(RestartPoint(self.made, [self.inputs.position]))
            self._due = self.made + _ROWS_BETWEEN_POINTS

    def rows(self, inputs: InputRows) -> Iterator[Any]:
        for values in inputs:
            yield from map(self._named, _checked(self._func(*values)))

    async def async_rows(self, inputs: InputRows) -> AsyncIterator[Any]:
        async for values in inputs:
            result = self._func(*values)
            rows = _checked(await result if inspect.isawaitable(result) else result)
            if not hasattr(rows, "__aiter__"):
                for row in rows:
                    yield self._named(row)
                continue
            try:
                async for row in rows:
                    yield self._named(row)
            finally:
                if inspect.isasyncgen(rows):
                    await rows.aclose()

    def _arguments(self, chunk: Chunk) -> Iterable[Any]:
        columns = (map(unboxed, cells_of(chunk.columns[name])) for name in self._source.columns)
        return zip(*columns, strict=True)

    def _named(self, row: Any) -> Any:
        """A row that is no mapping has the input's columns."""
        if type(row) is dict or isinstance(row, Mapping):
            return row
        names = self._source.columns
        values = row if isinstance(row, tuple if len(names) == 1 else tuple | list) else (row,)
        if len(values) != len(names):
            raise InputError(
                f"a row has {len(values)} value(s), for the column(s) {list(names)}; "
                "to make other columns, give each row as a dict"
            )
        return dict(zip(names, values, strict=True))


def _checked(result: Any) -> Any:
    if not is_iterable_of_rows(result):
        raise InputError(f"expected an iterable of rows, got a {type(result).__name__}")
    return result
