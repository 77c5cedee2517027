"""The exceptions that streamds raises."""


class PipelineError(RuntimeError):
    """A failure in a running pipeline. The original exception is its ``__cause__``.

    Attributes:
        op: The op that failed, such as ``"Map"``.
        row: The row's position in that op's input, from 0, or None if no one row is at fault.
        file: The file that the row came from, or None.

    Example:
        >>> data = ds.NumpySlicesDataset([1, 0], shuffle=False).map(lambda x: 1 // int(x))
        >>> try:
        ...     list(data)
        ... except ds.PipelineError as error:
        ...     print(error.op, error.row, type(error.__cause__).__name__)
        Map 1 ZeroDivisionError
    """

    def __init__(
        self, message: str, op: str | None = None, row: int | None = None, file: str | None = None
    ) -> None:
        super().__init__(message)
        self.op = op
        self.row = row
        self.file = file


class InputError(ValueError, RuntimeError):
    """A bad value. Also a RuntimeError, because ported code catches that for the same fault."""


def describe(error: BaseException) -> str:
    """One line for an exception, whatever its ``__str__`` does."""
    try:
        text = str(error)
    except Exception:
        text = ""
    if isinstance(error, InputError):
        return text
    return f"{type(error).__name__}: {text}" if text else type(error).__name__
