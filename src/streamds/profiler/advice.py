"""The one change to make to a slow op, as code."""

from typing import Literal, NamedTuple, TypeAlias

from streamds.profiler.profile import OpProfile, bare_name
from streamds.profiler.savings import caching_code, scaling_code

Cause: TypeAlias = Literal["io", "cpu", "gil"]

_REASONS = {
    "io": "It spends its time waiting, as on I/O.",
    "cpu": "It is short of CPU.",
    "gil": "It is Python code that holds the GIL, so more threads cannot help.",
}


class Advice(NamedTuple):
    reason: str
    code: str
    workers: int | None = None


def advise(op: OpProfile, cause: Cause, cores: int, cores_free: float) -> Advice:
    if op.role == "transfer":
        return _for_transfer(op)
    reason, function = _REASONS[cause], slowest_function(op)
    if op.role == "loader":
        workers = workers_for(op, cause, cores) if cause == "io" else cores
        reason += " With no workers, it makes each batch while the consumer waits."
        return Advice(reason, with_workers(op, workers), workers)
    has_every_core = cause == "cpu" and not op.is_async and op.workers >= cores
    if cause != "io" and (cores_free < 0.5 or has_every_core):
        busy = f"All {cores} usable core(s) are busy" if cores_free < 0.5 else "It has every core"
        return doing_less(op, f"{reason} {busy}.", "run on more cores")
    if op.role == "cache":
        reason += " It copies each row, and reads any on disk, on one thread."
        return Advice(reason, ".map(...).cache()  # With a map that makes the rows smaller.")
    workers = workers_for(op, cause, cores)
    if op.role == "source" and not op.is_parallel:
        return _move_into_map(reason, cause, workers)
    if op.role == "flat_map":
        reason += " It reads one dataset at a time, so have those give keys, and load in a map."
        return Advice(
            reason, f".flat_map(keys_of).map(load, num_parallel_workers={workers})", workers
        )
    if op.role == "pipe":
        reason += " It takes one row at a time, so leave it only the work that needs their order."
        where = ', executor="process"' if cause == "gil" else ""
        return Advice(
            reason, f".map_rows(slow_part, num_parallel_workers={workers}{where})", workers
        )
    if not op.is_parallel:
        return Advice(reason, _serial_advice(op, cores))
    call = call_of(op)
    if cause == "gil":
        return _in_processes(op, reason, call, function, cores)
    if op.is_async and op.steady.on_loop > 0.5 * op.steady.busy:
        reason += " It does so without awaiting, which holds up the event loop."
        workers = 16 if cause == "io" else cores
        code = _made_plain(function, "threads") + _on_threads(op, workers)
        return Advice(reason, code, workers)
    if op.role == "source":
        reason += " Its __getitem__ must be safe to call concurrently."
    if op.is_async:
        return Advice(reason, f"{call}(..., num_parallel_workers={workers})", workers)
    if op.executor == "thread":
        reason += (
            " On threads, draw from ds.row_rng(): no seed or saved state repeats draws from"
            " random, np.random or torch."
        )
    return Advice(reason, _on_threads(op, workers), workers)


def doing_less(op: OpProfile, reason: str, otherwise: str) -> Advice:
    """For an op that more workers cannot help."""
    function = slowest_function(op)
    scaling, caching = scaling_code(op, function), caching_code(op, function, call_of(op))
    if scaling is not None:
        reason += " Its JPEGs are far larger than what it makes of them, so decode them smaller."
        return Advice(
            reason + (" A cache() would spare later epochs too." if caching else ""), scaling
        )
    if caching is not None:
        reason += f" If {function} gives the same in every epoch, a cache spares all but the first."
        return Advice(reason, f"{caching}  # Or cache(folder), if the rows do not fit in memory.")
    return Advice(reason, f"# Make {function} cheaper, or {otherwise}.")


def workers_for(op: OpProfile, cause: Cause, cores: int) -> int:
    """How many to suggest. Those that only wait need no core."""
    return max(8, 4 * op.workers) if cause == "io" else max(cores, op.workers + 1)


def with_workers(op: OpProfile, workers: int, more_arguments: str = "") -> str:
    if op.role == "loader":
        return f"DataLoader(..., num_workers={workers})"
    is_users_pool = op.executor in ("thread pool", "executor")
    note = "  # With an Executor of that size." if is_users_pool else ""
    return f"{call_of(op)}(..., num_parallel_workers={workers}{more_arguments}){note}"


def _on_threads(op: OpProfile, workers: int) -> str:
    # An indexable's workers are processes unless it is told otherwise.
    where = ', executor="thread"' if op.role == "source" and op.executor == "thread" else ""
    return with_workers(op, workers, where)


def _made_plain(function: str, place: str) -> str:
    return f"def {function}(...):  # Not async def, so that it can run in {place}.\n    ...\n\n"


def _for_transfer(op: OpProfile) -> Advice:
    # Below this, handing a row to the sending thread and back costs as much as copying it.
    if op.steady.work < 0.0003 * op.steady.rows:
        return Advice(
            "Each transfer is short, so the cost is in their number.",
            ".batch(...)  # Larger, so that there are fewer rows to send.",
        )
    return Advice(
        "The transfer itself is slow, so more workers or a deeper queue cannot help.",
        ".map(..., offload=True)  # Send fewer bytes: uint8 images, and only the columns in use.",
    )


def call_of(op: OpProfile) -> str:
    return f"ds.{op.name}Dataset" if op.role in (None, "source") else f".{op.role}"


def slowest_function(op: OpProfile) -> str:
    names = sorted(op.functions, key=lambda name: -op.step_seconds.get(name, 0))
    if not names:
        return "__getitem__" if op.role == "source" and op.is_parallel else op.label
    return bare_name(names[0]).replace("<lambda>", "your_function")


def _move_into_map(reason: str, cause: Cause, workers: int) -> Advice:
    reason += " Have the source yield only keys, and do the slow part in a map."
    source = 'ds.GeneratorDataset(keys, "key")'
    where = ', executor="process"' if cause == "gil" else ""
    code = f'{source}.map(load, "key", columns, num_parallel_workers={workers}{where})'
    return Advice(reason, code, workers)


def _in_processes(op: OpProfile, reason: str, call: str, function: str, cores: int) -> Advice:
    if not op.children and op.role != "source":
        return Advice(
            reason, "# Store the rows in a format that is quicker to parse, such as Parquet."
        )
    # Below this, sending a row to a process and back costs a good part of what it saves.
    if op.steady.cpu < 0.00005 * max(op.steady.rows, 1) and op.role == "map":
        reason += " Each call is short, so make one call for a whole batch."
        return Advice(
            reason, f".batch(...).map({function}, ...)  # With NumPy, over the first axis."
        )
    where = f'num_parallel_workers={cores}, executor="process"'
    code = f"{call}(..., {where})"
    if op.role == "filter":
        reason += " A filter takes no executor, so have a map make its decision."
        code = (
            f'.map(lambda *row: (*row, {function}(*row)), columns, [*columns, "keep"],\n'
            f'     {where})\n.filter(bool, "keep").project(columns)'
        )
    plain = _made_plain(function, "processes") if op.is_async else ""
    return Advice(reason + " Run it in processes.", plain + code, cores)


def _serial_advice(op: OpProfile, cores: int) -> str:
    if not op.children:
        shards = max(cores, 2)
        return (
            f"ds.{op.name}Dataset(..., num_shards={shards}, shard_id=rank)  # A process for each."
        )
    return f".project([...])  # Before {op.label}, so that it has less to copy."
