"""What a stage has learned about its passes, so that a resumed run need not learn it again."""

from dataclasses import dataclass, field

from streamds.engine.request import Request

# Later laps of one epoch are not noted, and resuming replays them.
MOST_PASSES = 1000


@dataclass
class PassNote:
    """Written on the loop and read by a consumer that saves, each field before the one above it.

    Attributes:
        ended: Whether `reached` is the pass's length.
        reached: How many rows the pass is known to have.
        skipped, replaced: The ascending input positions of its bad rows.
        marks: Numbers of the op's own, such as digests that tell whether a replay is faithful.
    """

    ended: bool = False
    reached: int = 0
    skipped: list[int] = field(default_factory=list)
    replaced: list[int] = field(default_factory=list)
    marks: list[int] = field(default_factory=list)

    def agrees(self, index: int, mark: int) -> bool:
        """Keep a mark, or compare it with the one that a saved state has."""
        if index == len(self.marks):
            self.marks.append(mark)
        return self.marks[index] == mark


class Notes:
    """One stage's notes, by epoch and then by the laps of the repeats above it."""

    def __init__(self) -> None:
        self.epochs: dict[int, dict[tuple[int, ...], PassNote]] = {}

    def of(self, request: Request) -> PassNote:
        passes = self.epochs.setdefault(request.epoch.number, {})
        note = passes.get(request.laps) or PassNote()
        if len(passes) < MOST_PASSES:
            passes[request.laps] = note
        return note
