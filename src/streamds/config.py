"""Process-wide defaults. An iterator keeps the ones in force when it was created.

Example:
    >>> ds.config.set_seed(7)
    >>> ds.config.get_seed()
    7
"""

import random

import numpy as np

from streamds.core import checks, settings

__all__ = [
    "get_memory_budget",
    "get_num_parallel_workers",
    "get_prefetch_size",
    "get_seed",
    "set_memory_budget",
    "set_num_parallel_workers",
    "set_prefetch_size",
    "set_seed",
]

_REPORTED_WHEN_UNSEEDED = 5489


def set_seed(seed: int) -> None:
    """Make every order and random transform reproducible. Also seeds ``random`` and NumPy."""
    seed = checks.integer("seed", seed, 0, 2**32 - 1)
    settings.update(seed=seed, seed_version=settings.current().seed_version + 1)
    random.seed(seed)
    np.random.seed(seed)


def get_seed() -> int:
    """The seed, or 5489 if none was set, in which case each iterator draws its own."""
    seed = settings.current().seed
    return _REPORTED_WHEN_UNSEEDED if seed is None else seed


def set_prefetch_size(size: int) -> None:
    """Set how many chunks of rows each queue may hold."""
    settings.update(prefetch_size=checks.integer("size", size, 1))


def get_prefetch_size() -> int:
    """How many chunks of rows each queue may hold."""
    return settings.current().prefetch_size


def set_num_parallel_workers(num: int) -> None:
    """Set the threads, or async calls in flight, of each op that names no number of its own."""
    settings.update(workers=checks.integer("num", num, 1))


def get_num_parallel_workers() -> int:
    """The threads of each op that names no number of its own."""
    return settings.current().threads


def set_memory_budget(num_bytes: int) -> None:
    """Set how many bytes of rows one iterator may prepare ahead. A larger row still passes."""
    settings.update(memory_budget=checks.integer("num_bytes", num_bytes, 1, checks.INT64_MAX))


def get_memory_budget() -> int:
    """How many bytes of rows one iterator may prepare ahead."""
    return settings.current().memory_budget
