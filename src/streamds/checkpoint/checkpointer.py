"""Saving and checking the states of one iterator."""

from collections.abc import Iterator
from typing import Any

from streamds.checkpoint import resharding
from streamds.checkpoint.fingerprint import differences, fingerprint, weights_in
from streamds.checkpoint.state import TAKEN_OVER, IteratorPosition, Json, State
from streamds.core.errors import InputError
from streamds.graph.row_maps import OneToOne
from streamds.graph.selection import Selection
from streamds.graph.source import Source
from streamds.runtime.counting import certain_rows
from streamds.runtime.pass_log import PassLog
from streamds.runtime.queries import as_pipeline_error, asking
from streamds.runtime.stage import Stage
from streamds.serialization.describing import Description
from streamds.workers.global_draws import watch_of


class Checkpointer:
    """Takes the fingerprint once, so that saving at every step is cheap.

    Args:
        graph: The stage of the dataset's last op, below any that the iterator adds.
    """

    def __init__(self, graph: Stage) -> None:
        self._graph = graph
        self._stages = graph.walk()
        description = Description(graph.node, samples=True)
        self._has_samples = description.has_samples
        with as_pipeline_error():
            self._pipeline = fingerprint(graph, description)
        self._share = resharding.share_of(graph)
        self._summarized_in: int | None = None

    def save(self, position: IteratorPosition, log: PassLog) -> Json:
        if self._summarized_in != position.epoch.number:
            self._summarize(self._pipeline)
            # Until the epoch's first row, the source may yet be changed for it.
            self._summarized_in = position.epoch.number if position.rows else None
        # Read before the logs, whose restart points then outrank whatever has changed since.
        run_states = {}
        for number, stage in enumerate(self._stages):
            if (saved := stage.state.save(position.epoch.number)) is not None:
                run_states[str(number)] = saved
            if stage.state.problem is not None:
                with as_pipeline_error():
                    stage.warn_once("state", stage.state.problem)
        _warn_of_global_draws(self._graph)
        kept = log.saved(Selection(position.rows), used=position.rows)
        return State(position, self._share, self._pipeline, kept, run_states).to_json()

    def accept(self, saved: Any) -> State:
        """The state as it applies to this pipeline, or an error that says why it does not."""
        state = State.from_json(saved)
        self._summarize(self._pipeline)
        self._summarized_in = None
        if TAKEN_OVER in saved and resharding.is_needed(state.share, self._share):
            raise InputError(f"the state has rows that only its rank was to give; {resharding.ALL}")
        try:
            return self._adapted(state)
        except (AttributeError, IndexError, KeyError, TypeError) as error:
            raise InputError(f"the state is damaged: {error!r}") from None

    def one_for_all(self, ranks: list[tuple[Json, State]]) -> Json | None:
        """Of every rank's states, one that is enough for this rank, if there is one."""
        for saved, state in ranks:
            if state.share.shards == self._share.shards:
                return saved
        places = {(state.position.epochs_done, state.position.rows) for _, state in ranks}
        shares = [self._share, *(state.share for _, state in ranks)]
        is_plain = len(places) == 1 and not any(TAKEN_OVER in saved for saved, _ in ranks)
        can_move = all(share.items_per_row for share in shares) and not any(
            resharding.is_rerun(state.position, state.share) for _, state in ranks
        )
        return ranks[0][0] if is_plain and can_move else None

    def require_same_weights(self, state: State) -> None:
        if weights_in(state.pipeline) != weights_in(self._pipeline):
            raise InputError(
                "ranks are dividing the rows of an earlier rank, so they must all change a mix's "
                f"weights at the same row: {resharding.ALL}, from a step at which none has come "
                "to the end of those rows or of a repeat"
            )

    def _summarize(self, pipeline: list[Json]) -> None:
        """A user's source may have another length in each epoch."""
        with as_pipeline_error():
            for entry, stage in zip(pipeline, self._stages, strict=True):
                if isinstance(stage.node, Source):
                    entry |= asking(stage, stage.node.data_summary)

    def _adapted(self, state: State) -> State:
        then, now, pipeline = state.share, self._share, self._pipeline
        if state.format == 1 and self._has_samples:
            with as_pipeline_error():
                pipeline = fingerprint(self._graph, Description(self._graph.node))
            self._summarize(pipeline)
        if is_moved := resharding.is_needed(then, now):
            resharding.require_possible(then, self._graph)
            self._require_same(
                resharding.common_part(state.pipeline, then), resharding.common_part(pipeline, now)
            )
        else:
            self._require_same(state.pipeline, pipeline)
            self._require_reachable(state.position)
        if state.format == 1:
            _place_format_1(state, self._graph)
        if not is_moved:
            return state
        position = resharding.moved_position(state.position, then, now)
        log = resharding.moved_log(state.log, position.rows, self._graph)
        return state._replace(position=position, log=log)

    def _require_reachable(self, position: IteratorPosition) -> None:
        with as_pipeline_error():
            rows = certain_rows(self._graph)
        # A shard that is not padded may have taken the position of a longer one.
        if rows is not None and position.rows > rows + bool(self._share.shards):
            raise InputError(f"the state is damaged: it is at row {position.rows} of {rows}")
        if position.dealt and self._share.items_per_row is None:
            raise InputError("the state is damaged: no other ranks can have begun this epoch")

    def _require_same(self, saved: list[Json], current: list[Json]) -> None:
        if found := differences(saved, current, self._graph):
            raise InputError(f"the state was saved from another pipeline: {'; '.join(found)}")


def load_run_states(graph: Stage, state: State) -> None:
    """Give the ops of a run that has not started what they had kept between passes."""
    in_pass = set(_stages_in_pass(graph, state.log))
    for number, stage in enumerate(graph.walk()):
        if (saved := state.run_states.get(str(number))) is not None:
            stage.state.load(state.position.epoch.number, saved, is_in_pass=stage in in_pass)
    _warn_of_global_draws(graph)


def _warn_of_global_draws(graph: Stage) -> None:
    """Now, or as soon as an op is seen to make one."""
    with as_pipeline_error():
        for stage in graph.walk(subpipelines=True):
            watch_of(stage).note_checkpoint(stage)


def _stages_in_pass(stage: Stage, log: PassLog) -> Iterator[Stage]:
    if log.points or log.own:
        yield stage
    for (index, _), below in log.below.items():
        if index < len(stage.inputs):
            yield from _stages_in_pass(stage.inputs[index], below)


def _place_format_1(state: State, graph: Stage) -> None:
    logs = state.log.unplaced
    for number, stage in enumerate(graph.walk()):
        # The marks of a map were its callbacks' counts of earlier epochs and steps.
        if isinstance(stage.info.row_map, OneToOne) and (log := logs.get((number,))) and log.marks:
            state.run_states[str(number)], log.marks = [*log.marks, 0], []
    state.log.place(graph)
    # A source that is replayed can then tell if it has fewer rows than were delivered from it.
    stage, log, rows = graph, state.log, state.position.rows
    while rows and (count := stage.info.row_map.inputs_per_row):
        stage, log, rows = stage.inputs[0], log.of((0, 0)), (rows - 1) * count + 1
    if not stage.inputs and stage.error_policy is None:
        log.reached = max(log.reached, rows)
