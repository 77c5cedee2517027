"""Taking up a state that another rank saved, perhaps in a run with another number of ranks.

Ranks take turns at the items of one order. So when each has had equally many, the epoch has used
a prefix of that order, and any number of ranks can take turns at the rest.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

from streamds.core.errors import InputError
from streamds.resume.state import Json, Position, State

_KEEP_ORDER = ("Batch", "Map", "Project", "Rename")
_LIMITS = ("num_samples", "replacement", "start_index")


@dataclass(frozen=True)
class Share:
    """How one rank takes its rows. `common` is the fingerprint without what may differ."""

    ranks: int
    is_sharded: bool
    is_shuffled: bool
    batch_sizes: list[int]
    common: list[Json]


def is_needed(saved: list[Json], current: list[Json]) -> bool:
    if (shards := _shards_of(saved)) != _shards_of(current):
        return True
    try:  # With another batch size, the rank that saved must do what the others do.
        is_rebatched = share_of(saved).batch_sizes != share_of(current).batch_sizes
    except InputError:
        return False
    return is_rebatched and any(ranks > 1 for ranks, _ in shards)


def _shards_of(pipeline: list[Json]) -> list[tuple[Any, Any]]:
    """Every (num_shards, shard_id) in a fingerprint."""
    found = []
    part: Any
    for part in pipeline:
        while isinstance(part, dict):
            if "num_shards" in part:
                found.append((part["num_shards"], part.get("shard_id")))
            part = part.get("sampler") or next(iter(part.get("child_sampler", ())), None)
    return found


def share_of(pipeline: list[Json]) -> Share:
    *ops, source = pipeline
    for op in ops:
        if op["op"] not in _KEEP_ORDER:
            raise _refusal(f"it has a {op['op']}")
        if not isinstance(op.get("batch_size", 1), int):
            raise _refusal("it has a Batch of changing size")
    if any(op.get("error_samples_mode") == "SKIP" for op in pipeline):
        raise _refusal("it skips bad rows, which sets ranks apart; use REPLACE")
    if (sampler := source.get("sampler")) is None:
        raise _refusal("its source has no random access")
    name, below = sampler["sampler_name"], sampler.get("child_sampler", [])
    is_plain = name in ("DistributedSampler", "RandomSampler", "SequentialSampler")
    if not is_plain or any(map(sampler.get, _LIMITS)) or _shards_of(below):
        raise _refusal(f"its {name} does not deal out every item")
    is_shuffled = name == "RandomSampler" or sampler.get("shuffle_mode") == "GLOBAL"
    return Share(
        sampler.get("num_shards", 1),
        name == "DistributedSampler",
        is_shuffled,
        [op["batch_size"] for op in ops if op["op"] == "Batch"],
        [
            *({key: value for key, value in op.items() if key != "batch_size"} for op in ops),
            {**source, "sampler": {"shuffle": is_shuffled, "child_sampler": below}},
        ],
    )


def moved(state: State, then: Share, now: Share) -> Position:
    """The position for this rank."""
    position, epoch = state.position, state.position.epoch
    is_alike = then == now
    if not (position.rows or position.dealt):
        return position
    # Such a pass has each rank's share in an order that follows the rank's own seed.
    is_rerun = then.is_sharded and then.is_shuffled and epoch.number != epoch.agreed_number
    if is_rerun and not (is_alike and epoch.seed == epoch.agreed_seed):
        raise InputError(
            "this state can be loaded only by the rank that saved it, since each rank had "
            "reshuffled its own rows; call set_epoch before each epoch, or use one iterator for all"
        )
    if is_alike:
        return position
    if not then.is_sharded:
        epoch = replace(epoch, agreed_seed=epoch.seed, agreed_number=epoch.number)
    elif not now.is_sharded and now.is_shuffled:
        epoch = replace(epoch, seed=epoch.agreed_seed)
    dealt = position.dealt + position.rows * math.prod(then.batch_sizes) * then.ranks
    return Position(epoch, position.epochs_done, 0, dealt)


def _refusal(reason: str) -> InputError:
    return InputError(
        "the state was saved with another num_shards or shard_id, and this pipeline can only "
        f"resume its own: {reason}. Changing ranks needs a source with random access, followed "
        "only by map, project, rename and batch"
    )
