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

    def __init__(self, error: PipelineError, origin: Origin, op_id: int) -> None:
        self.op_id = op_id
        self.error = error
        self.origin = origin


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
    message += f"{place_in_data(row, origin)}: {describe(cause)}"
    error = PipelineError(message, op, row, origin.file)
    error.__cause__ = cause
    return Failed(error, origin, op_id)


def place_in_data(row: int | None, origin: Origin) -> str:
    """Words to follow a verb, as in "failed on row 3, file 'a.jpg'"."""
    words = "" if row is None else f" on row {row}"
    if origin.file is not None:
        return f"{words}, file {origin.file!r}"
    if origin.item is not None and origin.item != row:
        return f"{words}, item {origin.item} of the source"
    return words


class StepError(Exception):
    """Wraps what one of an op's functions raised, so that the message can name the function."""

    def __init__(self, step: str | None, cause: BaseException) -> None:
        self.step = step
        self.cause = cause


def unwrap_step(error: BaseException) -> tuple[BaseException, str | None]:
    return (error.cause, error.step) if isinstance(error, StepError) else (error, None)


def is_fault_of_row(cause: BaseException) -> bool:
    """Another op's failure is not, nor one of the workers', nor a call to exit."""
    return isinstance(cause, Exception) and not isinstance(cause, Failed)
