"""What a stage has learned about its passes, so that a resumed run need not learn it again."""

from dataclasses import dataclass, field
from typing import Self, TypeAlias

from streamds.graph.request import Request

# Later laps of one epoch are not noted, and resuming replays them.
MOST_PASSES = 1000

Passes: TypeAlias = dict[tuple[int, ...], "PassLog"]


@dataclass
class PassLog:
    """Written on the loop and read by a consumer that saves, each field before the one above it.

    Attributes:
        ended: Whether `reached` is the pass's length.
        reached: How many rows the pass is known to have.
        skipped, replaced: The ascending input positions of its bad rows.
        marks: Numbers of the op's own, such as digests that tell whether a replay is faithful.
        guests: The notes of graphs made while running. See `GuestNotes`.
    """

    ended: bool = False
    reached: int = 0
    skipped: list[int] = field(default_factory=list)
    replaced: list[int] = field(default_factory=list)
    marks: list[int] = field(default_factory=list)
    guests: Passes = field(default_factory=dict)

    @property
    def has_bad_rows(self) -> bool:
        return bool(self.skipped or self.replaced or self.guests)

    def snapshot(self) -> Self:
        return type(self)(
            self.ended,
            self.reached,
            [*self.skipped],
            [*self.replaced],
            [*self.marks],
            {key: note.snapshot() for key, note in self.guests.copy().items()},
        )

    def agrees(self, index: int, mark: int) -> bool:
        """Keep a mark, or compare it with the one that a saved state has."""
        if index == len(self.marks):
            self.marks.append(mark)
        return self.marks[index] == mark


class Notes:
    """One stage's notes, by epoch and then by the laps of the repeats above it."""

    is_final = False
    """Whether its passes had all ended when the state was saved, so that no row may move."""

    def __init__(self) -> None:
        self.epochs: dict[int, Passes] = {}

    def of(self, request: Request) -> PassLog:
        passes = self.epochs.setdefault(request.epoch.number, {})
        note = passes.get(request.laps) or PassLog()
        if len(passes) < MOST_PASSES:
            passes[request.laps] = note
        return note


class GuestNotes(Notes):
    """Those of a stage in a graph made while running, kept in its host's note to be saved.

    Args:
        place: What sets this stage apart among the host's guests.
        request: What the graph as a whole is asked for.
    """

    def __init__(
        self, host: PassLog, place: tuple[int, ...], request: Request, *, is_final: bool
    ) -> None:
        super().__init__()
        self.is_final = is_final
        self._guests = host.guests
        self._place = place
        self._request = request
        self._keys: set[tuple[int, ...]] = set()

    def of(self, request: Request) -> PassLog:
        if request.epoch != self._request.epoch:
            return super().of(request)
        self._keys.add(key := (*self._place, *request.laps[len(self._request.laps) :]))
        return self._guests.setdefault(key, PassLog())

    def keep_only_bad_rows(self) -> None:
        """Once the graph has ended, since there may be millions of them."""
        for key in self._keys:
            if not self._guests[key].has_bad_rows:
                del self._guests[key]
