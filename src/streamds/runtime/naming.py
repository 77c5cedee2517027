"""For an op whose rows come as dicts, so that their keys say what its columns are."""

from streamds.core import checks
from streamds.core.cells import Boxed
from streamds.core.chunk import Chunk
from streamds.core.columns import stack_if_alike
from streamds.core.errors import InputError
from streamds.graph.node import Chunks
from streamds.runtime.passes import Pass

WHOLE_ROW = ""
"""The name of a column whose cells are whole rows, as dicts. No real column can have it."""


class OtherKeys(InputError):
    """A row's keys are not those of the first."""


def into_columns(current: Pass, chunks: Chunks) -> Chunks:
    """Take a `WHOLE_ROW` column apart. The first row names the columns, and the rest must agree."""
    chunks = current.closing(chunks)
    if current.request.hints.whole_rows:
        return chunks
    return current.closing(_into_columns(current, chunks))


async def _into_columns(current: Pass, chunks: Chunks) -> Chunks:
    stage = current.stage
    async for chunk in chunks:
        rows = chunk.columns[WHOLE_ROW]
        try:
            # A resumed run begins at another row, whose keys may have another order.
            keys = stage.columns or current.log.own.get("columns") or list(rows[0])
            stage.columns = checks.column_names("a row's keys", keys)
        except (TypeError, ValueError) as error:
            raise current.row_failure(error, chunk, 0) from None
        names, current.log.own["columns"] = set(stage.columns), list(stage.columns)
        start = 0
        for odd in [index for index, row in enumerate(rows) if row.keys() != names]:
            if start < odd:
                yield _taken_apart(chunk[start:odd], stage.columns)
            problem = OtherKeys(
                f"this row has the keys {list(rows[odd])}, but the first had "
                f"{list(stage.columns)}; give every row the same keys, with None for what it lacks"
            )
            # It is no bad row to skip: after a resume, the odd one out might be the first.
            if current.request.callers is None:
                raise current.row_failure(problem, chunk, odd)
            current.request.callers.fail(current.row_failure(problem, chunk, odd))
            start = odd + 1
        if start < len(rows):
            yield _taken_apart(chunk[start:], stage.columns)
        del chunk, rows


def _taken_apart(chunk: Chunk, names: tuple[str, ...]) -> Chunk:
    rows = chunk.columns[WHOLE_ROW]
    cells = ([Boxed(None) if row[name] is None else row[name] for row in rows] for name in names)
    return chunk.with_columns(dict(zip(names, map(stack_if_alike, cells), strict=True)))
