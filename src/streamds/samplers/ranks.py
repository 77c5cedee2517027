"""Which rank of a data-parallel run this process is."""

import os
import sys
from typing import NamedTuple, TypedDict

from streamds.core.errors import InputError

# Innermost first: a process that torchrun starts under srun has the variables of both.
_LAUNCHERS = (
    ("WORLD_SIZE", "RANK"),  # torchrun
    ("RANK_SIZE", "RANK_ID"),  # MindSpore
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"),
    ("PMI_SIZE", "PMI_RANK"),  # MPICH and Intel MPI
)
_SRUN = ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID")
# Slurm numbers the shells of sbatch and salloc as steps from here up.
_FIRST_SPECIAL_STEP = 0xFFFFFFF0


class Shard(TypedDict):
    num_shards: int
    shard_id: int


class _Rank(NamedTuple):
    ranks: int
    number: int


def this_shard() -> Shard:
    """This process's `num_shards` and `shard_id`, to pass to a source or a `DistributedSampler`.

    They come from torch.distributed or JAX, if you have initialised one. Otherwise they come from
    the environment of torchrun, MindSpore, Open MPI, MPICH or srun, in that order. With none of
    these there is one shard. Values that contradict each other are a ValueError.

    Example:
        >>> ds.this_shard()
        {'num_shards': 1, 'shard_id': 0}
        >>> len(ds.ImageFolderDataset(photos, **ds.this_shard()))
        12
    """
    torch, jax = _from_torch(), _from_jax()
    if torch and jax and torch.ranks != jax.ranks:
        raise _contradiction(f"torch.distributed has {torch.ranks} ranks, and JAX has {jax.ranks}")
    rank = torch or jax or _from_launcher()
    return {"num_shards": rank.ranks, "shard_id": rank.number}


def whole_number(variable: str) -> int | None:
    """An environment variable's value. An empty one counts as unset."""
    if not (text := os.environ.get(variable, "").strip()):
        return None
    if not text.isdecimal() or len(text) > 10:
        raise InputError(f"{variable} must be a whole number, got {text!r}")
    return int(text)


def _from_torch() -> _Rank | None:
    torch = sys.modules.get("torch.distributed")
    if torch is None or not (torch.is_available() and torch.is_initialized()):
        return None
    return _Rank(torch.get_world_size(), torch.get_rank())


def _from_jax() -> _Rank | None:
    # jax.process_count would start a backend, after which jax.distributed cannot be initialised.
    state = getattr(sys.modules.get("jax._src.distributed"), "global_state", None)
    if state is not None and state.client is not None:
        return _Rank(state.num_processes, state.process_id)
    bridge = sys.modules.get("jax._src.xla_bridge")
    if bridge is not None and bridge.backends_are_initialized() and bridge.process_count() > 1:
        return _Rank(bridge.process_count(), bridge.process_index())  # A TPU pod needs no set-up.
    return None


def _from_launcher() -> _Rank:
    launchers = [*_LAUNCHERS, *([_SRUN] if _is_under_srun() else [])]
    for index, names in enumerate(launchers):
        ranks, number = map(whole_number, names)
        if ranks is None or number is None:
            continue
        if number >= ranks:
            raise _contradiction(f"{names[1]} must be below {names[0]}, got {_shown(*names)}")
        # Scripts set the first two pairs by hand. MPI and Slurm may be outer launchers, and differ.
        for others in launchers[: max(index, 2)]:
            for name, value in zip(others, (ranks, number), strict=True):
                if whole_number(name) not in (None, value):
                    raise _contradiction(f"{_shown(name)} does not fit {_shown(*names)}")
        return _Rank(ranks, number)
    for count_name, rank_name in launchers:
        if whole_number(rank_name) is not None:
            raise _contradiction(f"{_shown(rank_name)}, but {count_name} is not set")
        if whole_number(count_name) not in (None, 1):
            raise _contradiction(f"{_shown(count_name)}, but {rank_name} is not set")
    return _Rank(1, 0)


def _is_under_srun() -> bool:
    """A batch script has SLURM_NTASKS and SLURM_PROCID too, although it runs only once."""
    step = os.environ.get("SLURM_STEP_ID", "")
    return step.isdecimal() and int(step) < _FIRST_SPECIAL_STEP and _SRUN[0] in os.environ


def _shown(*variables: str) -> str:
    return " and ".join(f"{name}={whole_number(name)}" for name in variables)


def _contradiction(problem: str) -> InputError:
    return InputError(f"cannot tell which rank this is: {problem}")
