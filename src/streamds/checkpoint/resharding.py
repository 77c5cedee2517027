"""Taking up a state that another rank saved, perhaps in a run with another number of ranks.

Ranks take turns at the items of one order. So when each has had equally many, the epoch has used
a prefix of that order, and any number of ranks can take turns at the rest.
"""

import math
from dataclasses import replace

from streamds.checkpoint.state import IteratorPosition, Json, Share
from streamds.core.error_policy import ErrorSamplesMode
from streamds.core.errors import InputError
from streamds.runtime.pass_log import PassLog
from streamds.runtime.stage import Stage
from streamds.samplers.chain import SamplerChain

# A bad row gives way to the good one before it, which is sought among so many.
_ROWS_REDONE = 16
ALL = "pass the list of all ranks' states"


def share_of(graph: Stage) -> Share:
    if _obstacle(graph) is not None:
        return Share(graph.info.shards)
    *ops, source = graph.walk()
    items = math.prod(op.info.row_map.inputs_per_row or 1 for op in ops)
    return Share(graph.info.shards, items, source.state.shuffles_last)


def _obstacle(graph: Stage) -> str | None:
    """What keeps other ranks from carrying on, in words."""
    for stage in graph.walk():
        if stage.error_policy is not None and stage.error_policy.mode is ErrorSamplesMode.SKIP:
            return "it skips bad rows, which sets ranks apart; use REPLACE"
        if stage.inputs:
            if stage.info.row_map.inputs_per_row is None:
                return f"it has a {stage.node.name} that reorders rows or varies their number"
        elif not isinstance(stage.state, SamplerChain):
            return "its source has no random access"
        elif not stage.state.can_be_dealt:
            return "its sampler does not deal out every item"
    return None


def is_needed(then: Share, now: Share) -> bool:
    # With another batch size, the rank that saved must do what the others do.
    sizes = {then.items_per_row, now.items_per_row} - {None}
    return then.shards != now.shards or (now.ranks > 1 and len(sizes) > 1)


def require_possible(then: Share, graph: Stage) -> None:
    obstacle = _obstacle(graph)
    if obstacle is not None or then.items_per_row is None:
        raise InputError(
            "the state was saved with another num_shards or shard_id, and this pipeline can only "
            f"resume its own: {obstacle or 'the one that was saved could not change ranks'}. "
            f"To change ranks, {ALL}"
        )


def common_part(pipeline: list[Json], share: Share) -> list[Json]:
    """A fingerprint without what may differ between ranks: batch sizes and the last sampler."""
    *ops, source = pipeline
    sampler = {
        "shuffle": share.is_shuffled,
        "child_sampler": source["sampler"].get("child_sampler"),
    }
    return [*(op | {"batch_size": None} for op in ops), source | {"sampler": sampler}]


def is_rerun(position: IteratorPosition, share: Share) -> bool:
    """Whether the pass has each rank's rows in an order that follows the rank's own seed."""
    epoch = position.epoch
    return bool(share.shards) and share.is_shuffled and epoch.number != epoch.agreed_number


def moved_position(position: IteratorPosition, then: Share, now: Share) -> IteratorPosition:
    """The position for this rank."""
    epoch = position.epoch
    is_alike = then._replace(shards=then.shards[:1]) == now._replace(shards=now.shards[:1])
    if not position.has_begun:
        return position
    if is_rerun(position, then) and not (is_alike and epoch.seed == epoch.agreed_seed):
        raise InputError(
            "this state can be loaded only by the rank that saved it, since each rank had "
            "reshuffled its own rows; call set_epoch before each epoch, or use one iterator for all"
        )
    if is_alike:
        return position
    if not (then.shards or position.dealt):
        epoch = replace(epoch, agreed_seed=epoch.seed, agreed_number=epoch.number)
    assert then.items_per_row is not None
    dealt = position.dealt + position.rows * then.items_per_row * then.ranks
    return IteratorPosition(epoch, position.epochs_done, 0, dealt)


def moved_log(theirs: PassLog, rows: int, stage: Stage) -> PassLog:
    """The log for a rank that has delivered `rows`. Another's bad rows say nothing of its own."""
    log = PassLog(False, max(rows - _ROWS_REDONE, 0), theirs.marks, theirs.own)
    for source in stage.inputs:
        rows *= stage.info.row_map.inputs_per_row or 1
        log.below[0, 0] = moved_log(theirs.of((0, 0)), rows, source)
    return log
