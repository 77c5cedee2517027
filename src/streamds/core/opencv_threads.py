"""Keeping OpenCV's own thread pool out of the way while a map's threads call it.

Both pools would compete for the same cores, which costs about a tenth of the throughput. The
setting is process-wide, so it is changed only while such a map runs.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from streamds.core.lazy import cv2

_lock = threading.RLock()
_users = 0
_original = 0


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


# A forked child has the lock, perhaps taken, but not the thread that would free it.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


def load_opencv() -> None:
    """Import OpenCV, which takes too long to do on an event loop."""
    cv2.getNumThreads()


@contextmanager
def single_threaded_opencv() -> Iterator[None]:
    global _users, _original
    with _lock:
        if not _users:
            _original = cv2.getNumThreads()
            cv2.setNumThreads(1)
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users and cv2.getNumThreads() == 1:  # Else the user has chosen meanwhile.
                cv2.setNumThreads(_original)
