"""What can be told about a user's callable without calling it."""

import functools
import inspect
import os
from collections.abc import Callable, Iterator
from typing import Any

from streamds.core.errors import InputError


def unwrapped(function: Any) -> Any:
    """What a partial calls."""
    while isinstance(function, functools.partial):
        function = function.func
    return function


def is_async(function: Any) -> bool:
    """Whether calling it gives a coroutine."""
    return _is_kind(function, inspect.iscoroutinefunction)


def is_generator(function: Any) -> bool:
    return _is_kind(function, inspect.isgeneratorfunction)


def is_async_generator(function: Any) -> bool:
    return _is_kind(function, inspect.isasyncgenfunction)


def _is_kind(function: Any, test: Callable[[Any], bool]) -> bool:
    """It sees through partials and callable objects."""
    function = unwrapped(function)
    return test(function) or (callable(function) and test(type(function).__call__))


def refuse_coroutine(result: Any) -> None:
    if inspect.iscoroutine(result):
        result.close()
        raise InputError("a plain function returned a coroutine; use `async def` and await it")


def accepts(function: Any, count: int) -> bool:
    """Whether it may be called with `count` positional arguments, as far as can be told."""
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError:
        return False
    except ValueError:  # A built-in with no signature.
        pass
    return True


def name_of(function: Any) -> str:
    """A short name for messages. A function's includes where it is defined, as lambdas need."""
    function = unwrapped(function)
    name = getattr(function, "__name__", type(function).__name__)
    inner = inspect.unwrap(function) if inspect.isroutine(function) else function
    code = getattr(inner, "__code__", None)  # And not a decorator's.
    if code is None:
        return name
    return f"{name} ({os.path.basename(code.co_filename)}:{code.co_firstlineno})"


def subclasses(base: Any) -> Iterator[Any]:
    for kind in base.__subclasses__():
        yield kind
        yield from subclasses(kind)
