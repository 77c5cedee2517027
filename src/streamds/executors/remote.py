"""A stage's thread having a runner compute its rows, whatever happens to the workers."""

from collections.abc import Callable
from dataclasses import replace

from streamds.core.columns import Column, cells_of
from streamds.engine.row_buffer import RowBuffer
from streamds.executors.jobs import Job, Result
from streamds.executors.runner import Runner, Unavailable, WorkerDied

# A job that kills its worker is sent again in this many parts, and so on down to single rows.
_PARTS = 8
_MOST_DEATHS_ON_A_ROW = 4


def work_remotely(
    runner: Runner, whole: Job, arguments: Callable[[slice], list[Column]], rows: RowBuffer
) -> float:
    """Append results from row ``rows.count`` of the job on. Gives the seconds that they took."""
    stage, total = runner.stage, len(whole.positions)
    size, deaths, seconds = runner.most_rows(whole.timeout) or total, 0, 0.0
    is_searching = False
    while True:
        part = slice(rows.count, min(rows.count + size, total))
        job = replace(whole, positions=whole.positions[part], arguments=arguments(part))
        try:
            with runner.run(job) as result:
                error, cost = result.error, result.cost
                stage.counters.charge_steps(result.step_seconds)
                took_all = _append(result, rows)
                del result  # It may hold shared memory, which a traceback should not keep open.
        except Unavailable as unavailable:
            raise stage.failure(unavailable.__cause__ or unavailable) from None
        except WorkerDied as died:
            if runner.is_closed:
                raise stage.failure(died) from None
            deaths = deaths + 1 if len(job.positions) == 1 else 0
            if deaths == _MOST_DEATHS_ON_A_ROW:
                raise WorkerDied(
                    f"{died}, in each of {deaths} tries at this row"
                ) from died.__cause__
            stage.warn_once("death", f"{died}; its rows are being redone, and none is lost")
            size, is_searching = max(len(job.positions) // _PARTS, 1), True
            continue
        runner.charge(cost)
        seconds, deaths = seconds + cost.seconds / runner.stretch, 0
        if error is not None and took_all:
            raise error.unpack()
        # Rows given back would come round as one large job, and the search would start again.
        if rows.count == total or not rows.has_room or (rows.full and not is_searching):
            return seconds


def _append(result: Result, rows: RowBuffer) -> bool:
    """False if there is no room for some of the rows, or for the one after them."""
    for row in zip(*map(cells_of, result.columns), strict=True):
        if not rows.has_room:
            return False
        rows.append(row)
    return rows.has_room
