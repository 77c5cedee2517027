"""Saving and checking the states of one iterator."""

import itertools
from typing import Any

from streamds.checkpoint import resharding
from streamds.checkpoint.fingerprint import differences, fingerprint
from streamds.checkpoint.passes import saved_passes, stages_with_lengths
from streamds.checkpoint.state import IteratorPosition, Json, State
from streamds.core.errors import InputError
from streamds.graph.source import Source
from streamds.runtime.counting import certain_rows
from streamds.runtime.queries import as_pipeline_error, asking
from streamds.runtime.stage import Stage

_MOST_DIFFERENCES = 5


class Checkpointer:
    """Takes the fingerprint once, so that saving at every step is cheap.

    Args:
        graph: The stage of the dataset's last op, below any that the iterator adds.
    """

    def __init__(self, graph: Stage) -> None:
        self._graph = graph
        with as_pipeline_error():
            self._pipeline = fingerprint(graph)
            self._with_lengths = stages_with_lengths(graph)
        self._share = resharding.share_of(graph)
        self._summarized_in: int | None = None

    def save(self, position: IteratorPosition) -> Json:
        if self._summarized_in != position.epoch.number:
            self._summarize()
            # Until the epoch's first row, the source may yet be changed for it.
            self._summarized_in = position.epoch.number if position.rows else None
        passes = saved_passes(self._graph, self._with_lengths, position.epoch.number)
        return State(position, self._share, self._pipeline, passes).to_json()

    def accept(self, saved: Any) -> State:
        """The state as it applies to this pipeline, or an error that says why it does not."""
        state = State.from_json(saved)
        self._summarize()
        self._summarized_in = None
        try:
            return self._adapted(state)
        except (AttributeError, KeyError, TypeError) as error:
            raise InputError(f"the state is damaged: {error!r}") from None

    def _summarize(self) -> None:
        """A user's source may have another length in each epoch."""
        with as_pipeline_error():
            for entry, stage in zip(self._pipeline, self._graph.walk(), strict=True):
                if isinstance(stage.node, Source):
                    entry |= asking(stage, stage.node.data_summary)

    def _adapted(self, state: State) -> State:
        then, now = state.share, self._share
        if not resharding.is_needed(then, now):
            self._require_same(state.pipeline, self._pipeline)
            self._require_reachable(state.position)
            return state
        resharding.require_possible(then, self._graph)
        self._require_same(
            resharding.common_part(state.pipeline, then),
            resharding.common_part(self._pipeline, now),
        )
        position = resharding.moved_position(state.position, then, now)
        passes = resharding.moved_passes(state, position.rows, self._graph)
        return State(position, now, self._pipeline, passes)

    def _require_reachable(self, position: IteratorPosition) -> None:
        with as_pipeline_error():
            rows = certain_rows(self._graph)
        # A shard that is not padded may have taken the position of a longer one.
        if rows is not None and position.rows > rows + bool(self._share.shards):
            raise InputError(f"the state is damaged: it is at row {position.rows} of {rows}")
        if position.dealt and self._share.items_per_row is None:
            raise InputError("the state is damaged: no other ranks can have begun this epoch")

    def _require_same(self, saved: list[Json], current: list[Json]) -> None:
        found = list(itertools.islice(differences(saved, current, self._graph), _MOST_DIFFERENCES))
        if found:
            raise InputError(f"the state was saved from another pipeline: {'; '.join(found)}")
