"""An iterator's state, and its form as JSON data."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeAlias

from streamds.core import checks
from streamds.core.errors import InputError
from streamds.graph.request import Epoch
from streamds.runtime.pass_log import Passes, PassLog

FORMAT = 1
FORMAT_KEY = "streamds_state_format"

Json: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class IteratorPosition:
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

    @property
    def has_begun(self) -> bool:
        return bool(self.rows or self.dealt)

    def next_epoch(self) -> Self:
        return type(self)(self.epoch.next(), self.epochs_done + 1)


class Share(NamedTuple):
    """How one rank takes its rows.

    Attributes:
        shards: The num_shards and shard_id of each op that has them, end to end.
        items_per_row: The source's items in each row, or None if other ranks could not carry on.
    """

    shards: tuple[int, ...]
    items_per_row: int | None = None
    is_shuffled: bool = False

    @property
    def ranks(self) -> int:
        return self.shards[0] if self.shards else 1


class State(NamedTuple):
    position: IteratorPosition
    share: Share
    pipeline: list[Json]
    passes: Passes  # By the op's number, root first, and then the laps of the repeats above it.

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
            "share": self.share._asdict() | {"shards": list(self.share.shards)},
            "passes": _notes_to_json(self.passes),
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
            ops, passes = _pipeline(saved), _notes(saved["passes"])
            for key in passes:
                checks.integer("an op", key[0], 0, len(ops) - 1)
            return cls(_position(saved), _share(saved["share"]), ops, passes)
        except KeyError as error:
            raise InputError(f"the state is damaged: it has no {error}") from None
        except (IndexError, RecursionError, TypeError, ValueError) as error:
            raise InputError(f"the state is damaged: {error}") from None


def _position(saved: Mapping[str, Any]) -> IteratorPosition:
    def seed(name: str) -> int:
        text = saved[name]
        if not isinstance(text, str) or not text.isdecimal() or len(text) > 20:
            raise checks.wrong_value(name, "a whole number as text", text)
        return checks.integer(name, int(text), 0, 2**64 - 1)

    epoch, agreed, *counts = (
        _count(name, saved[name])
        for name in ("epoch", "agreed_epoch", "epochs_done", "rows", "dealt")
    )
    return IteratorPosition(Epoch(seed("seed"), epoch, seed("agreed_seed"), agreed), *counts)


def _pipeline(saved: Mapping[str, Any]) -> list[Json]:
    ops = checks.sequence("pipeline", saved["pipeline"])
    if not ops or not all(isinstance(op, Mapping) and isinstance(op.get("op"), str) for op in ops):
        raise checks.wrong_value("pipeline", "a list of ops", ops)
    return list(map(dict, ops))


def _share(saved: Mapping[str, Any]) -> Share:
    share = Share(
        tuple(_counts("shards", saved["shards"])),
        checks.optional_integer("items_per_row", saved["items_per_row"], 1, 2**60),
        checks.flag("is_shuffled", saved["is_shuffled"]),
    )
    checks.integer("the number of ranks", share.ranks, 1)
    return share


def _notes_to_json(passes: Passes) -> list[Any]:
    return [
        [list(key), n.ended, n.reached, n.skipped, n.replaced, n.marks, _notes_to_json(n.guests)]
        for key, n in sorted(passes.items())
    ]


def _notes(saved: Any) -> Passes:
    passes: Passes = {}
    for each in checks.sequence("passes", saved):
        key, ended, reached, *lists, guests = checks.sequence("each pass", each)
        skipped, replaced, marks = (_counts("a pass's list", numbers) for numbers in lists)
        if any(rows != sorted(set(rows)) for rows in (skipped, replaced)):
            raise ValueError("its bad rows are out of order")
        extent = checks.flag("a pass's end", ended), _count("a pass", reached)
        note = PassLog(*extent, skipped, replaced, marks, _notes(guests))
        passes[tuple(_counts("a pass's place", key))] = note
    return passes


def _counts(name: str, values: Any) -> list[int]:
    return [_count(name, value) for value in checks.sequence(name, values)]


def _count(name: str, value: Any) -> int:
    return checks.integer(name, value, 0, 2**60)
