"""Process-wide defaults. An iterator keeps the ones in force when it was created.

Example:
    >>> ds.config.set_seed(7)
    >>> ds.config.get_seed()
    7
"""

import itertools
import math
import os
import random
from typing import TYPE_CHECKING

import numpy as np

from streamds.core import checks, settings
from streamds.core.absent import explain_absence
from streamds.core.error_policy import ErrorSamplesMode
from streamds.core.inert_settings import (
    get_auto_num_workers,
    get_autotune_interval,
    get_debug_mode,
    get_enable_autotune,
    get_fast_recovery,
    get_iterator_mode,
    get_numa_enable,
    set_auto_num_workers,
    set_autotune_interval,
    set_debug_mode,
    set_enable_autotune,
    set_fast_recovery,
    set_iterator_mode,
    set_numa_enable,
)

__all__ = [
    "ErrorSamplesMode",
    "get_auto_num_workers",
    "get_auto_offload",
    "get_autotune_interval",
    "get_callback_timeout",
    "get_debug_mode",
    "get_download_cache",
    "get_enable_autotune",
    "get_enable_shared_mem",
    "get_enable_watchdog",
    "get_error_samples_mode",
    "get_fast_recovery",
    "get_iterator_mode",
    "get_memory_budget",
    "get_monitor_sampling_interval",
    "get_multiprocessing_start_method",
    "get_multiprocessing_timeout_interval",
    "get_num_parallel_workers",
    "get_numa_enable",
    "get_prefetch_size",
    "get_seed",
    "get_stall_timeout",
    "set_auto_num_workers",
    "set_auto_offload",
    "set_autotune_interval",
    "set_callback_timeout",
    "set_debug_mode",
    "set_download_cache",
    "set_enable_autotune",
    "set_enable_shared_mem",
    "set_enable_watchdog",
    "set_error_samples_mode",
    "set_fast_recovery",
    "set_iterator_mode",
    "set_memory_budget",
    "set_monitor_sampling_interval",
    "set_multiprocessing_start_method",
    "set_multiprocessing_timeout_interval",
    "set_num_parallel_workers",
    "set_numa_enable",
    "set_prefetch_size",
    "set_seed",
    "set_stall_timeout",
]

_REPORTED_WHEN_UNSEEDED = 5489
_seed_versions = itertools.count(1)
_download_cache: tuple[str, int | None] | None = None


def set_seed(seed: int) -> None:
    """Make every order and random transform reproducible. Also seeds ``random`` and NumPy."""
    seed = checks.integer("seed", seed, 0, 2**32 - 1)
    settings.update(seed=seed, seed_version=next(_seed_versions))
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
    """Fix the threads, processes or async calls of ops that name none, in place of tuning them."""
    settings.update(workers=checks.integer("num", num, 1))


def get_num_parallel_workers() -> int:
    """The threads that an op starts with if it names no number of its own."""
    return settings.current().threads


def set_memory_budget(num_bytes: int) -> None:
    """Set how many bytes of rows one iterator may prepare ahead. A larger row still passes."""
    settings.update(memory_budget=checks.integer("num_bytes", num_bytes, 1, checks.INT64_MAX))


def get_memory_budget() -> int:
    """How many bytes of rows one iterator may prepare ahead."""
    return settings.current().memory_budget


def set_download_cache(folder: str | os.PathLike[str] | None, max_bytes: int | None = None) -> None:
    """Keep remote files on local disk, for later epochs, later runs and other ranks.

    It applies at once, also to iterators that are running.

    Args:
        folder: Where to keep them. It is created if need be. None turns the cache off.
        max_bytes: The most that they may take. By default, half of the disk's free space.
    """
    global _download_cache
    max_bytes = checks.optional_integer("max_bytes", max_bytes, 1, checks.INT64_MAX)
    if folder is None:
        if max_bytes is not None:
            raise ValueError("max_bytes needs a folder; without one the download cache is off")
        _download_cache = None
        return
    path = checks.output_folder("folder", folder)
    os.makedirs(path, exist_ok=True)
    _download_cache = path, max_bytes


def get_download_cache() -> tuple[str, int | None] | None:
    """The folder and the `max_bytes` of the download cache, or None if it is off."""
    return _download_cache


def set_callback_timeout(timeout: int) -> None:
    """Set how many seconds a `WaitedDSCallback` waits for the trainer."""
    settings.update(callback_timeout=checks.integer("timeout", timeout, 1))


def get_callback_timeout() -> int:
    """How many seconds a `WaitedDSCallback` waits for the trainer."""
    return settings.current().callback_timeout


def set_monitor_sampling_interval(interval: int) -> None:
    """Set the milliseconds between a profiler's samples of CPU, memory and queues."""
    settings.update(sampling_interval=checks.integer("interval", interval, 1))


def get_monitor_sampling_interval() -> int:
    """The milliseconds between a profiler's samples."""
    return settings.current().sampling_interval


def set_error_samples_mode(
    error_samples_mode: ErrorSamplesMode, *, error_budget: int | None = None
) -> None:
    """Set what maps, file sources and indexable sources do about a row that fails.

    Args:
        error_budget: How many bad rows each op may have in one pass. The next one is an error.
    """
    settings.update(
        error_samples_mode=checks.member(
            "error_samples_mode", error_samples_mode, ErrorSamplesMode
        ),
        error_budget=checks.optional_integer("error_budget", error_budget, 0),
    )


def get_error_samples_mode() -> ErrorSamplesMode:
    """What is done about a row that fails."""
    return settings.current().error_samples_mode


def set_stall_timeout(seconds: float) -> None:
    """Set how long one call may last before a warning names its op, its row and its line."""
    settings.update(stall_timeout=checks.positive("seconds", seconds, checks.INT32_MAX))


def get_stall_timeout() -> float:
    """How long one call may last before it is reported."""
    return settings.current().stall_timeout


def set_multiprocessing_timeout_interval(interval: int) -> None:
    """MindSpore's name for `set_stall_timeout`."""
    set_stall_timeout(checks.integer("interval", interval, 1))


def get_multiprocessing_timeout_interval() -> int:
    """`get_stall_timeout`, in whole seconds."""
    return math.ceil(get_stall_timeout())


def set_enable_watchdog(enable: bool) -> None:
    """Set whether stalls are reported."""
    settings.update(has_watchdog=checks.flag("enable", enable))


def get_enable_watchdog() -> bool:
    """Whether stalls are reported."""
    return settings.current().has_watchdog


def set_multiprocessing_start_method(start_method: str = "fork") -> None:
    """Set how worker processes start: as fresh interpreters for ``"spawn"``, which is the default.

    With ``"fork"`` they have the script's globals and open handles, and share its memory.
    """
    if not isinstance(start_method, str):
        raise checks.wrong_type("start_method", '"fork" or "spawn"', start_method)
    if start_method not in ("fork", "spawn"):
        raise checks.wrong_value("start_method", '"fork" or "spawn"', start_method)
    settings.update(start_method=start_method)


def get_multiprocessing_start_method() -> str:
    """How worker processes start."""
    return settings.current().start_method


def set_auto_offload(offload: bool) -> None:
    """Set whether maps with no ``offload`` of their own leave their last steps to a device."""
    settings.update(auto_offload=checks.flag("offload", offload))


def get_auto_offload() -> bool:
    """Whether maps with no ``offload`` of their own leave their last steps to a device."""
    return settings.current().auto_offload


def set_enable_shared_mem(enable: bool) -> None:
    """Set whether large arrays travel to and from worker processes in shared memory."""
    settings.update(shares_memory=checks.flag("enable", enable))


def get_enable_shared_mem() -> bool:
    """Whether large arrays travel in shared memory."""
    return settings.current().shares_memory


if not TYPE_CHECKING:
    __getattr__ = explain_absence(
        __name__,
        """get_dynamic_shape get_video_backend load set_dynamic_shape set_sending_batches
        set_video_backend""",
    )
