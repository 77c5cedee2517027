"""An iterator's state, and its form as JSON data."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeAlias

from streamds.core import checks
from streamds.core.errors import InputError
from streamds.engine.notes import PassNote
from streamds.engine.request import Epoch

FORMAT = 1
FORMAT_KEY = "streamds_state_format"

Json: TypeAlias = dict[str, Any]
Passes: TypeAlias = dict[tuple[int, tuple[int, ...]], PassNote]
"""Notes by the op's number, root first, and the laps of the repeats above it."""


@dataclass(frozen=True)
class Position:
    """Where a consumer stands.

    Attributes:
        epochs_done: How many epochs the iterator has ended.
        rows: How many rows of this one it has delivered.
        dealt: See `Request`.
    """

    epoch: Epoch
    epochs_done: int = 0
    rows: int = 0
    dealt: int = 0

    def next_epoch(self) -> Self:
        return type(self)(self.epoch.next(), self.epochs_done + 1)


class State(NamedTuple):
    position: Position
    pipeline: list[Json]
    passes: Passes

    def to_json(self) -> Json:
        position, epoch = self.position, self.position.epoch
        return {
            FORMAT_KEY: FORMAT,
            # As text, since many readers of JSON would round a number of 64 bits.
            "seed": str(epoch.seed),
            "agreed_seed": str(epoch.agreed_seed),
            "epoch": epoch.number,
            "agreed_epoch": epoch.agreed_number,
            "epochs_done": position.epochs_done,
            "rows": position.rows,
            "dealt": position.dealt,
            "passes": [
                [op, list(laps), note.ended, note.reached, note.skipped, note.replaced, note.marks]
                for (op, laps), note in sorted(self.passes.items())
            ],
            "pipeline": copy.deepcopy(self.pipeline),
        }

    @classmethod
    def from_json(cls, saved: Any) -> Self:
        if not isinstance(saved, Mapping):
            raise checks.wrong_type("state", "the dict that state_dict gave", saved)
        if FORMAT_KEY not in saved:
            raise InputError(f"this is not an iterator's state: it has no {FORMAT_KEY!r}")
        if not checks.is_integer(saved[FORMAT_KEY]) or saved[FORMAT_KEY] != FORMAT:
            raise InputError(
                f"the state has format {saved[FORMAT_KEY]!r}, and this version of streamds reads "
                f"format {FORMAT}; upgrade streamds"
            )
        try:
            ops = _pipeline(saved)
            passes = dict(_pass(each, len(ops)) for each in saved["passes"])
            return cls(_position(saved), ops, passes)
        except KeyError as error:
            raise InputError(f"the state is damaged: it has no {error}") from None
        except (TypeError, ValueError) as error:
            raise InputError(f"the state is damaged: {error}") from None


def _position(saved: Mapping[str, Any]) -> Position:
    def seed(name: str) -> int:
        text = saved[name]
        if not isinstance(text, str) or not text.isdecimal() or len(text) > 20:
            raise checks.wrong_value(name, "a whole number as text", text)
        return int(text)

    epoch, agreed, *counts = (
        _count(name, saved[name])
        for name in ("epoch", "agreed_epoch", "epochs_done", "rows", "dealt")
    )
    return Position(Epoch(seed("seed"), epoch, seed("agreed_seed"), agreed), *counts)


def _pipeline(saved: Mapping[str, Any]) -> list[Json]:
    ops = checks.sequence("pipeline", saved["pipeline"])
    if not ops or not all(isinstance(op, Mapping) and isinstance(op.get("op"), str) for op in ops):
        raise checks.wrong_value("pipeline", "a list of ops", ops)
    return list(map(dict, ops))


def _pass(saved: Any, ops: int) -> tuple[tuple[int, tuple[int, ...]], PassNote]:
    op, laps, ended, reached, *lists = checks.sequence("each pass", saved)
    skipped, replaced, marks = ([_count("a pass's list", n) for n in each] for each in lists)
    if any(rows != sorted(set(rows)) for rows in (skipped, replaced)):
        raise ValueError("its bad rows are out of order")
    note = PassNote(
        checks.flag("a pass's end", ended), _count("a pass", reached), skipped, replaced, marks
    )
    return (
        checks.integer("an op", op, 0, ops - 1),
        tuple(_count("a lap", lap) for lap in laps),
    ), note


def _count(name: str, value: Any) -> int:
    return checks.integer(name, value, 0, 2**60)
