"""Turns a graph of nodes into a tree of stages. A node used twice gets two stages."""

import itertools
from collections import Counter

from streamds.core.settings import Settings
from streamds.engine.node import Node
from streamds.engine.stage import Place, Stage


def plan(root: Node, settings: Settings) -> Stage:
    # An equal, fixed share for each queue means that no stage can starve another of memory.
    memory = settings.memory_budget // (_queues_at_once(root) + root.inline)
    ids = itertools.count()
    streams: dict[Node, int] = {}

    def build(node: Node, uses: Counter[Node], below_shard: bool) -> Stage:
        stage_id = next(ids)
        below = below_shard or bool(node.shard)
        if node.reads_inputs_in_turn:
            inputs = [build(each, uses, below) for each in node.inputs]
        else:
            # Inputs read side by side stay in step: a node that they share gives each one order.
            branches = [uses.copy() for _ in node.inputs]
            inputs = [build(n, b, below) for n, b in zip(node.inputs, branches, strict=True)]
            for branch in branches:
                uses |= branch
        shards = (*node.shard, *(number for each in inputs for number in each.place.shards))
        stream = streams.setdefault(node, len(streams))
        place = Place(stage_id, stream, uses[node], shards, below_shard)
        uses[node] += 1
        return Stage(node, inputs, place, settings, memory)

    return build(root, Counter(), False)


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
    return (not node.inline) + (max(below) if node.reads_inputs_in_turn else sum(below))
