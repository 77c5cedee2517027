"""A lock that does not stop its owner from being copied."""

import threading
from typing import Any


class CopyableLock:
    """A deep or pickled copy is a new, free lock."""

    def __init__(self) -> None:
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def __reduce__(self) -> Any:
        return type(self), ()
