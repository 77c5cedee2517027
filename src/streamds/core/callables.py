"""What can be told about a user's callable without calling it."""

import functools
import inspect
import os
from typing import Any


def is_async(function: Any) -> bool:
    """Whether calling it gives a coroutine, seeing through partials and callable objects."""
    while isinstance(function, functools.partial):
        function = function.func
    return inspect.iscoroutinefunction(function) or (
        callable(function) and inspect.iscoroutinefunction(type(function).__call__)
    )


def name_of(function: Any) -> str:
    """A short name for messages. A function's includes where it is defined, as lambdas need."""
    while isinstance(function, functools.partial):
        function = function.func
    name = getattr(function, "__name__", type(function).__name__)
    code = getattr(function, "__code__", None)
    if code is None:
        return name
    return f"{name} ({os.path.basename(code.co_filename)}:{code.co_firstlineno})"
