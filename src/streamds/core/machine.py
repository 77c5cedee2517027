"""How many cores, and how much memory, this process can really use."""

import functools
import math
import os
from collections.abc import Iterator

# Set by torchrun, Open MPI, MPICH and Slurm to the number of ranks on this host.
_LOCAL_RANKS = (
    "LOCAL_WORLD_SIZE",
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALNRANKS",
    "SLURM_NTASKS_PER_NODE",
)


def usable_cores() -> int:
    """The fewest that affinity, a container's quota and the other ranks on this host allow."""
    machine = os.cpu_count() or 1
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else machine
    return share_of(machine, allowed, _own_quota(), _ranks_on_host())


def share_of(machine: int, allowed: int, quota: float, ranks: int) -> int:
    # A launcher that pins ranks has shared the machine out already; a job's cpuset has not.
    is_pinned = allowed * ranks <= machine and allowed <= quota / ranks
    return max(math.ceil(allowed if is_pinned else min(allowed, quota) / ranks), 1)


def _ranks_on_host() -> int:
    counts = (os.environ.get(name, "") for name in _LOCAL_RANKS)
    return next((int(count) for count in counts if count.isdecimal() and int(count)), 1)


@functools.cache
def _own_quota() -> float:
    return cgroup_quota("/sys/fs/cgroup", _text("/proc/self/cgroup"))


def cgroup_quota(mount: str, membership: str) -> float:
    """The tightest CPU quota, in cores, of a process's cgroups and their ancestors."""
    limits = [math.inf]
    for folder in _cgroup_folders(mount, membership, "cpu"):
        version_1 = [_text(f"{folder}/cpu.cfs_{name}_us") for name in ("quota", "period")]
        words = _text(f"{folder}/cpu.max").split() or version_1
        if len(words) == 2 and all(word.isdecimal() and int(word) for word in words):
            limits.append(int(words[0]) / int(words[1]))
    return min(limits)


def free_memory() -> int:
    """The bytes that could be taken without swapping, or passing a container's limit."""
    import psutil

    in_cgroup = cgroup_free_memory("/sys/fs/cgroup", _text("/proc/self/cgroup"))
    return int(min(psutil.virtual_memory().available, in_cgroup))


def cgroup_free_memory(mount: str, membership: str) -> float:
    """The least room under any of those cgroups' limits. Cached files give way, and so are room."""
    room = [math.inf]
    for folder in _cgroup_folders(mount, membership, "memory"):
        limit = _text(f"{folder}/memory.max") or _text(f"{folder}/memory.limit_in_bytes")
        if limit.isdecimal():
            words = _text(f"{folder}/memory.stat").split()
            counts = dict(zip(words[::2], words[1::2], strict=False))
            kinds = ("anon", "shmem") if "anon" in counts else ("total_rss", "total_shmem")
            room.append(int(limit) - sum(int(counts.get(kind, 0)) for kind in kinds))
    return max(min(room), 0)


def _cgroup_folders(mount: str, membership: str, controller: str) -> Iterator[str]:
    for line in membership.splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            parts = path.strip("/").split("/")
            for depth in range(len(parts) + 1):
                yield os.path.join(mount, controllers, *parts[:depth])


def _text(path: str) -> str:
    try:
        with open(path) as file:
            return file.read().strip()
    except OSError:
        return ""
