"""Finding the line of a user's code that a thread or a task is at."""

import os
import sys
import traceback
from types import FrameType
from typing import Any, TypeAlias

Stack: TypeAlias = list[traceback.FrameSummary]
"""Frames, outermost first."""

_OURS = os.path.join(os.path.dirname(os.path.dirname(__file__)), "")
_PYTHONS = os.path.join(os.path.dirname(os.__file__), "")


def stack_of_thread(ident: int | None) -> Stack:
    frame = sys._current_frames().get(ident or 0)
    return [] if frame is None else list(traceback.extract_stack(frame))


def stack_of_coroutine(coroutine: Any, loop_thread: int) -> Stack:
    """Down its chain of awaits or, if it is holding up its loop, that thread's stack."""
    is_generating = getattr(coroutine, "ag_running", False) and coroutine.ag_await is None
    if is_generating or getattr(coroutine, "cr_running", False):
        return stack_of_thread(loop_thread)
    frames: list[FrameType] = []
    while coroutine is not None:
        frame, coroutine = _unfolded(coroutine)
        frames += [] if frame is None else [frame]
    return list(traceback.StackSummary.extract((frame, frame.f_lineno) for frame in frames))


def _unfolded(awaitable: Any) -> tuple[FrameType | None, Any]:
    """Its frame, and what it is waiting for."""
    if (frame := getattr(awaitable, "gi_frame", None)) is not None:
        # One of ours that drives a coroutine by hand, to time it.
        return frame, awaitable.gi_yieldfrom or frame.f_locals.get("work")
    if hasattr(awaitable, "ag_frame"):
        return awaitable.ag_frame, awaitable.ag_await
    return getattr(awaitable, "cr_frame", None), getattr(awaitable, "cr_await", None)


def stuck_at(stack: Stack) -> str | None:
    """The innermost line that is the user's own or, failing that, a library's."""
    ours = [index for index, frame in enumerate(stack) if frame.filename.startswith(_OURS)]
    called = [f for f in stack[ours[0] if ours else 0 :] if not f.filename.startswith(_OURS)]
    libraries = [frame for frame in called if not _is_pythons(frame.filename)]
    own = [frame for frame in libraries if "-packages" + os.sep not in frame.filename]
    if not (found := own or libraries or called or stack):
        return None
    frame = found[-1]
    code = f": {frame.line}" if frame.line else ""
    return f"at {frame.filename}:{frame.lineno}, in {frame.name}{code}"


def _is_pythons(file: str) -> bool:
    is_standard = file.startswith(_PYTHONS) and "-packages" + os.sep not in file
    return is_standard or file.startswith(("<frozen", "<string>"))
