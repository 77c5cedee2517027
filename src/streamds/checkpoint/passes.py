"""The notes of a run's stages, on their way into and out of a state."""

from collections.abc import Iterator

from streamds.checkpoint.state import State
from streamds.graph.row_maps import Laps, Parts, Reordering
from streamds.runtime.counting import certain_rows
from streamds.runtime.pass_log import Passes, PassLog
from streamds.runtime.stage import Stage


def stages_with_lengths(graph: Stage) -> set[Stage]:
    """Those whose lengths and bad rows tell a resumed run more than arithmetic does."""
    stages = graph.walk()
    sought = (
        each
        for stage in stages
        if isinstance(stage.info.row_map, Laps | Parts | Reordering)
        for each in stage.inputs
    )
    tolerant = (stage for stage in stages if stage.error_policy is not None)
    return {*tolerant, *(stage for stage in sought if certain_rows(stage) is None)}


def saved_passes(graph: Stage, with_lengths: set[Stage], epoch: int) -> Passes:
    """The run may be going on. Read root first, no note claims more than those below it."""
    passes: Passes = {}
    for number, stage in enumerate(graph.walk()):
        for laps, note in stage.notes.epochs.get(epoch, {}).copy().items():
            kept = note.snapshot()
            if stage not in with_lengths:
                kept.ended, kept.reached = False, 0
            if kept != PassLog():
                passes[number, *laps] = kept
    return passes


def restore_passes(graph: Stage, state: State) -> None:
    stages, epoch = graph.walk(), state.position.epoch.number
    for stage in stages:
        stage.notes.epochs.clear()
    for key, note in state.passes.items():
        stages[key[0]].notes.epochs.setdefault(epoch, {})[key[1:]] = note
    # A source that is replayed can then tell if it has fewer rows than were delivered from it.
    for source, rows in _fewest_rows(graph, state.position.rows):
        if source.error_policy is None:
            note = source.notes.epochs.setdefault(epoch, {}).setdefault((), PassLog())
            note.reached = max(note.reached, rows)


def _fewest_rows(stage: Stage, rows: int) -> Iterator[tuple[Stage, int]]:
    if not stage.inputs:
        yield stage, rows
    count = stage.info.row_map.inputs_per_row
    for each in stage.inputs:
        yield from _fewest_rows(each, max((rows - 1) * count + 1, 0) if count else 0)
