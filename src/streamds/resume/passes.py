"""The notes of a run's stages, on their way into and out of a state."""

from collections.abc import Iterator

from streamds.engine.notes import PassNote
from streamds.engine.sizes import certain_rows
from streamds.engine.stage import Stage
from streamds.resume.state import Passes, State


def worth_saving(graph: Stage) -> list[tuple[int, Stage]]:
    """The stages whose notes tell a resumed run more than arithmetic does, root first."""
    stages = graph.planned()
    sought = {each for stage in stages if stage.node.seeks_by_length for each in stage.inputs}
    return [
        (number, stage)
        for number, stage in enumerate(stages)
        if stage.tolerance is not None or (stage in sought and certain_rows(stage) is None)
    ]


def saved_passes(stages: list[tuple[int, Stage]], epoch: int) -> Passes:
    """The run may be going on. Read root first, no note claims more than those below it."""
    return {
        (number, laps): PassNote(note.ended, note.reached, [*note.skipped], [*note.replaced])
        for number, stage in stages
        for laps, note in list(stage.notes.epochs.get(epoch, {}).items())
        if note != PassNote()
    }


def restore_passes(graph: Stage, state: State) -> None:
    stages, epoch = graph.planned(), state.position.epoch.number
    for stage in stages:
        stage.notes.epochs.clear()
    for (number, laps), note in state.passes.items():
        stages[number].notes.epochs.setdefault(epoch, {})[laps] = note
    # A source that is replayed can then tell if it has fewer rows than were delivered from it.
    for source, rows in _fewest_rows(graph, state.position.rows):
        if source.tolerance is None:
            source.notes.epochs.setdefault(epoch, {}).setdefault((), PassNote(reached=rows))


def _fewest_rows(stage: Stage, rows: int) -> Iterator[tuple[Stage, int]]:
    if not stage.inputs:
        yield stage, rows
    for each in stage.inputs:
        yield from _fewest_rows(each, stage.node.fewest_inputs(rows))
