"""Locks that stop neither a copy of their owner nor a forked child.

A child inherits a lock as it was, but not the thread that would have freed it.
"""

import contextlib
import functools
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

_Value = TypeVar("_Value")


class CopyableLock:
    """A deep or pickled copy is a new, free lock, and so is the one in a forked child."""

    def __init__(self) -> None:
        self._renew()
        _locks.add(self)

    def __enter__(self) -> None:
        self._lock.acquire()
        self._holder: int | None = threading.get_ident()

    def __exit__(self, *_: object) -> None:
        if self._holder == threading.get_ident():  # Not so after a fork inside the block.
            self._holder = None
            self._lock.release()

    def __reduce__(self) -> Any:
        return type(self), ()

    def _renew(self) -> None:
        self._lock, self._holder = threading.Lock(), None


class unlocked_cached_property(functools.cached_property[_Value]):
    """As from Python 3.12. Before that, all instances of a class share one lock."""

    def __init__(self, function: Callable[[Any], _Value]) -> None:
        super().__init__(function)
        self.lock = contextlib.nullcontext()


_locks: weakref.WeakSet[CopyableLock] = weakref.WeakSet()


def _renew_all() -> None:
    for lock in _locks:
        lock._renew()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_all)
