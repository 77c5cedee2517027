"""Turns a graph of nodes into a tree of stages. A node used twice gets two stages."""

import itertools
from collections import Counter
from dataclasses import dataclass, field, replace

from streamds.core.settings import Settings
from streamds.graph.node import Node
from streamds.graph.row_maps import Parts, Picking, RowMap, SideBySide
from streamds.runtime.stage import Stage
from streamds.runtime.stage_info import StageInfo


def plan(root: Node, settings: Settings, first_id: int = 0, host: Stage | None = None) -> Stage:
    """`host` is a stage that makes this graph while running."""
    # An equal, fixed share for each queue means that no stage can starve another of memory.
    memory = settings.memory_budget // (_queues_at_once(root) + root.inline)
    ids = itertools.count(first_id)

    def build(node: Node, numbering: _Numbering, below_shard: bool, is_paired: bool) -> Stage:
        stage_id = next(ids)
        rows = node.row_map()
        branches = numbering.branches(node, rows)
        below = (below_shard or bool(rows.shard)) and not isinstance(rows, Picking)
        pairs = is_paired or isinstance(rows, SideBySide)
        inputs = [build(n, b, below, pairs) for n, b in zip(node.inputs, branches, strict=True)]
        shards = (*rows.shard, *(number for each in inputs for number in each.info.shards))
        stream, use = numbering.number(node, rows, branches)
        info = StageInfo(
            stage_id, stream, use, shards, numbering.scope, below_shard, is_paired, rows
        )
        return Stage(node, inputs, info, settings, memory, host)

    numbering = _Numbering(scope=() if host is None else host.info.salt)
    return build(root, numbering, host is not None and host.info.below_shard, False)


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
        self.uses[node] += 1
        return self.streams.setdefault(node, len(self.streams)), self.uses[node] - 1


def resolve_columns(stage: Stage) -> None:
    """Set every stage's column names, or fail in the op that names a wrong one. It may block."""
    for each in stage.inputs:
        resolve_columns(each)
    try:
        stage.columns = stage.node.columns([each.columns for each in stage.inputs])
    except Exception as error:
        raise stage.failure(error) from None


def _queues_at_once(node: Node) -> int:
    below = [_queues_at_once(each) for each in node.inputs]
    in_turn = isinstance(rows := node.row_map(), Parts) and not rows.is_mixed
    return (not node.inline) + (max(below) if in_turn else sum(below))
