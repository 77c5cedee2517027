"""Saving and checking the states of one iterator."""

import itertools
from typing import Any

from streamds.core.errors import InputError
from streamds.engine.queries import as_pipeline_error, asking
from streamds.engine.stage import Stage
from streamds.resume import resharding
from streamds.resume.fingerprint import differences, fingerprint
from streamds.resume.passes import saved_passes, stages_with_lengths
from streamds.resume.state import Json, Position, State

_MOST_DIFFERENCES = 5


class Bookmark:
    """Takes the fingerprint once, so that saving at every step is cheap.

    Args:
        graph: The stage of the dataset's last op, below any that the iterator adds.
    """

    def __init__(self, graph: Stage) -> None:
        self._graph = graph
        with as_pipeline_error():
            self._pipeline = fingerprint(graph)
            self._with_lengths = stages_with_lengths(graph)
        self._summarized_in: int | None = None

    def save(self, position: Position) -> Json:
        if self._summarized_in not in (None, position.epoch.number):
            self._summarize_again()
        self._summarized_in = position.epoch.number
        passes = saved_passes(self._graph, self._with_lengths, position.epoch.number)
        return State(position, self._pipeline, passes).to_json()

    def accept(self, saved: Any) -> State:
        """The state as it applies to this pipeline, or an error that says why it does not."""
        state = State.from_json(saved)
        if self._summarized_in is not None:
            self._summarize_again()
        try:
            return self._adapted(state)
        except (AttributeError, KeyError, TypeError) as error:
            raise InputError(f"the state is damaged: {error!r}") from None

    def _summarize_again(self) -> None:
        """A user's source may have another length in each epoch."""
        with as_pipeline_error():
            for entry, stage in zip(self._pipeline, self._graph.planned(), strict=True):
                entry |= asking(stage, stage.node.data_summary)

    def _adapted(self, state: State) -> State:
        if not resharding.is_needed(state.pipeline, self._pipeline):
            self._require_same(state.pipeline, self._pipeline)
            return state
        now, then = resharding.share_of(self._pipeline), resharding.share_of(state.pipeline)
        self._require_same(then.common, now.common)
        return State(resharding.moved(state, then, now), self._pipeline, {})

    def _require_same(self, saved: list[Json], current: list[Json]) -> None:
        found = list(itertools.islice(differences(saved, current, self._graph), _MOST_DIFFERENCES))
        if found:
            raise InputError(f"the state was saved from another pipeline: {'; '.join(found)}")
