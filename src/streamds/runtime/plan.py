"""Turns a graph of nodes into a tree of stages. A node used twice gets two stages."""

import itertools
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from streamds.core.settings import Settings
from streamds.graph.node import Node
from streamds.graph.row_maps import Parts, Picking, RowMap, SideBySide, Unchanged
from streamds.runtime.stage import Resources, Stage
from streamds.runtime.stage_info import StageInfo

# Parts that are read at once share threads only if there are many, since one may hold up another.
_MOST_PARTS_APART = 8
_THREAD_GROUPS = 4


class _Above(NamedTuple):
    """What a stage's place owes to the ops above it. See `StageInfo`."""

    thread_group: tuple[int, ...] = ()
    below_shard: bool = False
    is_paired: bool = False
    may_leave_gaps: bool = False
    has_fixed_order: bool = False

    def then(self, node: Node, rows: RowMap, index: int) -> "_Above":
        """The same for one of the inputs of the op here."""
        group, pairs = (*self.thread_group, index), isinstance(rows, SideBySide)
        if isinstance(rows, Parts) and not rows.is_mixed:
            group = self.thread_group
        elif isinstance(rows, Parts) and len(node.inputs) > _MOST_PARTS_APART:
            group = (*self.thread_group, index % _THREAD_GROUPS)
        picks = bool(rows.shard) or isinstance(rows, Picking)
        return _Above(
            group,
            (self.below_shard or bool(rows.shard)) and not isinstance(rows, Picking),
            self.is_paired or pairs,
            (self.may_leave_gaps and rows.carries_gaps) or pairs,
            self.has_fixed_order or pairs or picks or node.role == "cache",
        )


def plan(root: Node, settings: Settings, first_id: int = 0, host: Stage | None = None) -> Stage:
    """`host` is a stage that makes this graph while running, as its subpipeline."""
    # An equal, fixed share for each queue means that no stage can starve another of memory.
    share = settings.memory_budget // (_queues_at_once(root) + root.inline)
    resources = Resources(share, host.resources.threads if host else {})
    ids = itertools.count(first_id)

    def build(node: Node, numbering: _Numbering, above: _Above) -> Stage:
        stage_id, rows = next(ids), node.row_map()
        branches = numbering.branches(node, rows)
        inputs = [
            build(each, branches[index], above.then(node, rows, index))
            for index, each in enumerate(node.inputs)
        ]
        shards = (*rows.shard, *(number for each in inputs for number in each.info.shards))
        stream, use = numbering.number(node, rows, branches)
        info = StageInfo(stage_id, rows, stream, use, shards, numbering.scope, *above)
        return Stage(node, inputs, info, settings, resources, host)

    if host is None:
        return build(root, _Numbering(), _Above())
    group = (*host.info.thread_group, len(host.inputs))
    above = _Above(group, host.info.below_shard, has_fixed_order=host.info.has_fixed_order)
    return build(root, _Numbering(scope=host.info.salt), above)


@dataclass
class _Numbering:
    """Gives each node its stream, and counts the passes over it."""

    streams: dict[Node, int] = field(default_factory=dict)
    uses: Counter[Node] = field(default_factory=Counter)
    scope: tuple[int, ...] = ()
    isolated: dict[Node, int] = field(default_factory=dict)

    def branches(self, node: Node, rows: RowMap) -> list["_Numbering"]:
        """The numbering for each of a node's inputs."""
        if isinstance(rows, Picking):
            scope = (
                *self.scope,
                self.isolated.setdefault(node, len(self.isolated)),
                self.uses[node],
            )
            return [_Numbering(scope=scope) for _ in node.inputs]
        if isinstance(rows, Parts):  # Each makes a new pass, with new randomness.
            return [self] * len(node.inputs)
        # Inputs read side by side stay in step: a node that they share gives each the same order.
        return [replace(self, uses=self.uses.copy()) for _ in node.inputs]

    def number(self, node: Node, rows: RowMap, branches: list["_Numbering"]) -> tuple[int, int]:
        for branch in branches:
            if branch is not self and not isinstance(rows, Picking):
                self.uses |= branch.uses
        if isinstance(rows, Unchanged):
            return 0, 0
        self.uses[node] += 1
        return self.streams.setdefault(node, len(self.streams)), self.uses[node] - 1


def resolve_columns(stage: Stage) -> None:
    """Name the columns of every stage that can tell without a row. It may block."""
    for each in stage.inputs:
        resolve_columns(each)
    stage.name_columns()


def _queues_at_once(node: Node) -> int:
    below = [_queues_at_once(each) for each in node.inputs]
    in_turn = isinstance(rows := node.row_map(), Parts) and not rows.is_mixed
    return (not node.inline) + (max(below) if in_turn else sum(below))
