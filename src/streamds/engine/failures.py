"""How an error travels from the row that caused it to the consumer."""

from streamds.core.chunk import Origin
from streamds.core.errors import PipelineError, describe


class Fault(Exception):
    """An error with its place in the data, from code that has no stage at hand to raise it."""

    def __init__(self, cause: BaseException, row: int | None, origin: Origin) -> None:
        self.cause = cause
        self.row = row
        self.origin = origin


class Failed(Exception):
    """Carries an op's failure to the consumer, past the handlers of the ops in between."""

    def __init__(self, error: PipelineError) -> None:
        self.error = error


def failure_of(
    op: str, op_id: int, cause: BaseException, row: int | None, origin: Origin, during: str | None
) -> Failed:
    if isinstance(cause, Failed):
        return cause
    if isinstance(cause, Fault):
        row = row if cause.row is None else cause.row
        origin, cause = cause.origin, cause.cause
    message = f"{op}(id={op_id}) failed"
    if during is not None:
        message += f" in {during}"
    if row is not None:
        message += f" on row {row}"
    if origin.file is not None:
        message += f", file {origin.file!r}"
    elif origin.item is not None and origin.item != row:
        message += f", item {origin.item} of the source"
    error = PipelineError(f"{message}: {describe(cause)}", op, row, origin.file)
    error.__cause__ = cause
    return Failed(error)
