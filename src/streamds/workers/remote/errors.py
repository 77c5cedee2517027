"""An exception as plain data, so that one which cannot be pickled still comes home."""

import contextlib
import linecache
import pickle
import re
import traceback
from dataclasses import dataclass
from typing import Any, Self

from streamds.core.errors import describe
from streamds.core.failures import StepError, unwrap_step
from streamds.workers.remote.pickling import dumps

_BARE_FRAME = re.compile(r'^  File "(.*)", line (\d+), in .*\n(?!    )', re.MULTILINE)


@dataclass(frozen=True)
class PackedError:
    step: str | None
    description: str
    trace: str
    pickled: bytes | None

    @classmethod
    def of(cls, error: BaseException) -> Self:
        cause, step = unwrap_step(error)
        trace = "".join(traceback.format_exception(cause))
        return cls(step, describe(cause), trace, _pickled(cause))

    def unpack(self) -> StepError:
        cause: BaseException = RuntimeError(self.description)
        if self.pickled is not None:
            with contextlib.suppress(Exception):  # Its class may not be importable here.
                cause = pickle.loads(self.pickled)
        cause.add_note(f"\nIn the worker:\n{_BARE_FRAME.sub(_with_line, self.trace).rstrip()}")
        return StepError(self.step, cause)


def _with_line(frame: re.Match[str]) -> str:
    """Only this process has the text of a notebook's cells."""
    line = linecache.getline(frame[1], int(frame[2])).strip()
    return f"{frame[0]}    {line}\n" if line else frame[0]


def _pickled(error: BaseException) -> bytes | None:
    # Plain pickling calls __init__ with the message, which many exceptions do not expect.
    for form in (error, _WithoutInit(error, vars(error)), _WithoutInit(error, {})):
        with contextlib.suppress(Exception):
            pickled = dumps(form)
            if describe(pickle.loads(pickled)) == describe(error):
                return pickled
    return None


@dataclass
class _WithoutInit:
    error: BaseException
    attributes: dict[str, Any]

    def __reduce__(self) -> Any:
        return _rebuilt, (type(self.error), self.error.args), self.attributes


def _rebuilt(kind: type[BaseException], arguments: tuple[Any, ...]) -> BaseException:
    error = kind.__new__(kind)
    error.args = arguments
    return error
