"""Dealing out what the ranks of a run had left of an epoch, to another number of ranks.

A *share* is the rest of one rank's rows, as it would have given them. Any rank can make those rows,
by resuming the pipeline as that rank. Each new rank takes some shares whole, and of at most two
others every few rows. So nothing depends on what the ops are, and every row comes once.
"""

import copy
import json
import math
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from streamds.checkpoint.state import TAKEN_OVER, Json, State
from streamds.core import checks
from streamds.core.checks import INT64_MAX
from streamds.core.errors import InputError
from streamds.graph.node import Node
from streamds.graph.parts import HoldsState, Shardable
from streamds.graph.restart_points import PassKey
from streamds.runtime.pass_log import PassLog

MOST_AT_ONCE = 8
_ALL = 2**60  # Rows, as a state can hold them.


class Stripe(NamedTuple):
    """The rows before `end` whose positions, modulo `period`, are from `start` up to `stop`."""

    period: int = 1
    start: int = 0
    stop: int = 1
    end: int = _ALL

    def __contains__(self, position: Any) -> bool:
        return self.start <= position % self.period < self.stop and position < self.end


@dataclass
class Holding:
    """One rank's part in a share.

    Attributes:
        state: An ordinary state of the rank that began the share.
        mine: The rows that are this rank's to give.
        given: Those that other ranks gave before the latest deal, from the state's position on.
        group: Shares with the same one are read side by side.
        count: How many rows this rank has given of it since that deal.
        is_fixed: Whether its holders could not be aligned, so that its weights must stay.
    """

    state: Json
    mine: Stripe
    given: list[Stripe]
    group: int = 0
    count: int = 0
    is_fixed: bool = False

    @property
    def is_divided(self) -> bool:
        """Whether other ranks give, or gave, rows that this one has yet to pass."""
        return self.mine.period > 1 or any(each.end > self.state["rows"] for each in self.given)

    def is_mine(self, position: int) -> bool:
        return position in self.mine and not any(position in each for each in self.given)


class Deal(NamedTuple):
    """One rank's shares that have rows left. `digest` is the same on all ranks of one deal."""

    digest: int
    shares: list[Holding]

    def to_json(self) -> Json:
        shares = [
            {
                "state": each.state,
                "mine": list(each.mine),
                "given": [list(stripe) for stripe in each.given if stripe.end > each.state["rows"]],
                "group": each.group,
                "count": each.count,
                "is_fixed": each.is_fixed,
            }
            for each in self.shares
        ]
        return {"digest": self.digest, "shares": copy.deepcopy(shares)}

    @classmethod
    def of(cls, state: Mapping[str, Any]) -> Self | None:
        """The one in a state, if its rank was giving other ranks' rows."""
        if (saved := state.get(TAKEN_OVER)) is None:
            return None
        try:
            shares = [
                Holding(
                    copy.deepcopy(dict(each["state"])),
                    _stripe(each["mine"]),
                    list(map(_stripe, each["given"])),
                    checks.integer("group", each["group"], 0),
                    checks.integer("count", each["count"], 0, _ALL),
                    checks.flag("is_fixed", each["is_fixed"]),
                )
                for each in saved["shares"]
            ]
            for share in shares:
                State.from_json(share.state)
            return cls(checks.integer("digest", saved["digest"], 0, _ALL), shares)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"the state is damaged: {error!r}") from None


def shard_of(shards: Sequence[int]) -> tuple[int, ...]:
    """The one (num_shards, shard_id) that all of a pipeline's sharded ops have, or ()."""
    if len(found := set(zip(shards[::2], shards[1::2], strict=True))) > 1:
        raise InputError(
            "changing ranks needs one num_shards and shard_id for the whole pipeline, and this "
            f"has {sorted(found)}"
        )
    return found.pop() if found else ()


def by_rank(saved: Sequence[Any]) -> list[tuple[Json, State]]:
    """The states in the order of their ranks, each of which must have exactly one."""
    if not saved:
        raise InputError("the list must have a state for every rank, and it is empty")
    states = list(map(State.from_json, saved))
    shards = [shard_of(state.share.shards) or (1, 0) for state in states]
    if len(counts := sorted({count for count, _ in shards})) > 1:
        raise InputError(f"the states are from different runs: their num_shards are {counts}")
    seen = Counter(rank for _, rank in shards)
    if (most := seen.most_common(1)[0])[1] > 1:
        hint = "" if states[0].share.shards else "; the sources need num_shards and shard_id"
        raise InputError(f"the list has {most[1]} states of rank {most[0]} of {counts[0]}{hint}")
    if len(seen) < counts[0]:
        missing = next(rank for rank in range(INT64_MAX) if rank not in seen)
        raise InputError(
            f"the list has {len(seen)} of {counts[0]} ranks' states: rank {missing}'s is missing"
        )
    order = sorted(range(len(states)), key=shards.__getitem__)
    return [(dict(saved[index]), states[index]) for index in order]


def unfinished(ranks: list[tuple[Json, State]]) -> list[tuple[Json, State]]:
    """Those that are in the earliest epoch. Any other must have just ended that one."""
    earliest = min(state.position.epochs_done for _, state in ranks)
    left = [each for each in ranks if each[1].position.epochs_done == earliest]
    epochs = {state.position.epoch.agreed_number for _, state in left}
    is_too_far = (
        state.position.epochs_done > earliest + 1 or _has_begun(saved, state)
        for saved, state in ranks
        if state.position.epochs_done > earliest
    )
    if len(epochs) > 1 or any(is_too_far):
        raise InputError("the states are from different epochs; save them all at the same step")
    return left


def _has_begun(saved: Json, state: State) -> bool:
    return state.position.has_begun or TAKEN_OVER in saved


def align(states: list[Json]) -> bool:
    """Make each share's holders agree on how much of it is settled, so that weights may change.

    False if some cannot, since one has finished or they are in different passes over a mix.
    """
    deals = list(map(Deal.of, states))
    results = list(map(_align, _by_share(deals)))
    for saved, deal in zip(states, deals, strict=True):
        if deal is not None:
            saved[TAKEN_OVER] = deal.to_json()
    return all(results)


def _align(holders: list[Holding]) -> bool:
    states = [State.from_json(holder.state) for holder in holders]
    logs = [dict(_settling(state.log, ())) for state in states]
    is_covered = sum(h.mine.stop - h.mine.start for h in holders) == holders[0].mine.period
    is_fixed = any(holder.is_fixed and holder.is_divided for holder in holders)
    is_fixed = is_fixed or not is_covered or any(each.keys() != logs[0].keys() for each in logs)
    for path in () if is_fixed else logs[0]:
        furthest = max((each[path] for each in logs), key=lambda log: log.settled or 0)
        for each in logs:
            each[path].settled, each[path].own = furthest.settled, furthest.own
    for holder, state in zip(holders, states, strict=True):
        holder.is_fixed, holder.state = is_fixed, state.to_json() if logs[0] else holder.state
    return not is_fixed


def _by_share(deals: Sequence[Deal | None]) -> list[list[Holding]]:
    holders: defaultdict[tuple[int, ...], list[Holding]] = defaultdict(list)
    for holder in (holder for deal in deals if deal for holder in deal.shares):
        holders[tuple(holder.state["share"]["shards"])].append(holder)
    return [holders[shards] for shards in sorted(holders)]


def _settling(log: PassLog, path: tuple[PassKey, ...]) -> Iterator[tuple[Any, PassLog]]:
    if log.settled is not None:
        yield path, log
    for key, below in log.below.items():
        yield from _settling(below, (*path, key))


def dealt(old: list[tuple[Json, State]], shard: tuple[int, ...]) -> Deal | None:
    """One new rank's part of what the old ones have yet to give. None if none has begun."""
    left = unfinished(old)
    if len(left) == len(old) and not any(_has_begun(*each) for each in left):
        return None
    shares, (ranks, rank) = _remaining([saved for saved, _ in left]), shard or (1, 0)
    common = math.gcd(len(shares), ranks)
    period, width = ranks // common, len(shares) // common
    mine: list[Holding] = []
    for number, share in enumerate(shares):
        start, stop = rank * width - number * period, (rank + 1) * width - number * period
        if start < period and stop > 0:
            stripe = Stripe(period, max(start, 0), min(stop, period))
            mine.append(replace(share, mine=stripe, group=len(mine) // MOST_AT_ONCE))
    marks = [ranks, *([share.state["rows"], share.given] for share in shares)]
    return Deal(zlib.crc32(json.dumps(marks).encode()), mine)


def _remaining(states: list[Json]) -> list[Holding]:
    deals = list(map(Deal.of, states))
    if len({deal and deal.digest for deal in deals}) > 1:
        raise InputError("the states are from different runs: they did not take over the same rows")
    if deals[0] is None:
        return [Holding(state, Stripe(), []) for state in states]
    return list(map(_merged, _by_share(deals)))


def _merged(parts: list[Holding]) -> Holding:
    """One share, from the ranks that have not finished their parts of it."""
    parts = sorted(parts, key=lambda part: part.mine)
    earliest, period = min(parts, key=lambda part: part.state["rows"]), parts[0].mine.period
    given = [*earliest.given, *(part.mine._replace(end=part.state["rows"]) for part in parts)]
    edges = [0, *(edge for part in parts for edge in part.mine[1:3]), period]
    given += [Stripe(period, *gap) for gap in zip(edges[::2], edges[1::2], strict=True)]
    rows = earliest.state["rows"]
    given = [each for each in given if each.end > rows and each.start < each.stop]
    return Holding(earliest.state, Stripe(), given, is_fixed=earliest.is_fixed)


def as_rank(root: Node, shard: tuple[int, ...]) -> Node:
    """A copy of a graph as that rank has it, which can run beside the original."""
    is_sharded = any(node.row_map().shard for node in root.walk())
    copies: dict[Node, Node] = {}

    def copied(node: Node) -> Node:
        if node not in copies:
            is_shard_point = bool(node.row_map().shard) if is_sharded else not node.inputs
            other: Node
            if is_shard_point and (is_sharded or shard) and isinstance(node, Shardable):
                other = node.with_shard(shard)
            else:
                other = node.with_own_object() if isinstance(node, HoldsState) else copy.copy(node)
            other.inputs = tuple(map(copied, node.inputs))
            copies[node] = other
        return copies[node]

    return copied(root)


def _stripe(saved: Any) -> Stripe:
    period, *others = (checks.integer("a stripe", number, 0, _ALL) for number in saved)
    return Stripe(checks.integer("a period", period, 1), *others)
