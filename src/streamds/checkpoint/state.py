"""An iterator's state, and its form as JSON data."""

import json
import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeAlias

from streamds.core import checks
from streamds.core.errors import InputError
from streamds.graph.request import Epoch
from streamds.graph.restart_points import RestartPoint
from streamds.runtime.pass_log import BadRowLog, PassLog

FORMAT = 2
FORMAT_KEY = "streamds_state_format"
TAKEN_OVER = "taken_over"  # The key of a `shares.Deal`.

Json: TypeAlias = dict[str, Any]

_WHOLE_FLOAT = re.compile(r"\.0\b")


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
    """Where an iterator stands, and what it must be loaded into.

    Attributes:
        log: That of the pass which the consumer is in.
        run_states: What ops keep from one pass to the next, by the op's number, root first.
    """

    position: IteratorPosition
    share: Share
    pipeline: list[Json]
    log: PassLog
    run_states: dict[str, Any]
    format: int = FORMAT

    def to_json(self) -> Json:
        position, epoch = self.position, self.position.epoch
        passes, run_states = _copied([_log_to_json(self.log), self.run_states])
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
            **({"began_in_format_1": True} if epoch.is_format_1 else {}),
            "share": self.share._asdict() | {"shards": list(self.share.shards)},
            "passes": passes,
            "run_states": run_states,
            "checksum": _checksum(passes, run_states),
            "pipeline": _copied(self.pipeline),
        }

    @classmethod
    def from_json(cls, saved: Any) -> Self:
        if not isinstance(saved, Mapping):
            raise checks.wrong_type("state", "the dict that state_dict gave", saved)
        if FORMAT_KEY not in saved:
            raise InputError(f"this is not an iterator's state: it has no {FORMAT_KEY!r}")
        if not checks.is_integer(version := saved[FORMAT_KEY]) or not 1 <= version <= FORMAT:
            raise InputError(
                f"the state has format {version!r}, and this version of streamds reads "
                f"formats 1 to {FORMAT}; upgrade streamds"
            )
        try:
            ops = _pipeline(saved)
            log, run_states = _format_1(saved, len(ops)) if version == 1 else _progress(saved)
            return cls(_position(saved), _share(saved["share"]), ops, log, run_states, version)
        except KeyError as error:
            raise InputError(f"the state is damaged: it has no {error}") from None
        except (AttributeError, IndexError, RecursionError, TypeError, ValueError) as error:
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
    is_old = checks.flag(
        "began_in_format_1", saved.get("began_in_format_1", saved[FORMAT_KEY] == 1)
    )
    return IteratorPosition(
        Epoch(seed("seed"), epoch, seed("agreed_seed"), agreed, is_old), *counts
    )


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


def _copied(data: Any) -> Any:
    return json.loads(json.dumps(data))


def _progress(saved: Mapping[str, Any]) -> tuple[PassLog, dict[str, Any]]:
    passes, run_states = _copied([saved["passes"], saved["run_states"]])
    # Ops take their restart points on trust, so damage must be found here.
    if _checksum(passes, run_states) != saved["checksum"]:
        raise ValueError("its passes do not match its checksum")
    return _log(passes), dict(run_states)


def _checksum(passes: Any, run_states: Any) -> int:
    """Blind to what a trip through another program may change: the order of keys, and 1.0 to 1."""
    text = json.dumps([passes, run_states], sort_keys=True, separators=(",", ":"))
    return zlib.crc32(_WHOLE_FLOAT.sub("", text).encode())


def _log_to_json(log: PassLog) -> Json:
    bad = log.bad_rows
    below = ([*key, _log_to_json(each)] for key, each in sorted(log.below.items()))
    described = {
        "ended": log.ended,
        "reached": log.reached,
        "marks": log.marks,
        "own": log.own,
        "points": [log.points[output][:4] for output in sorted(log.points)],
        "choices": sorted(log.choices.items()),
        "skipped": bad.skipped,
        "replaced": bad.replaced,
        "forgotten": any(bad.forgotten) and bad.forgotten,
        "below": [each for each in below if each[-1]],
        "unplaced": [[key, _log_to_json(each)] for key, each in sorted(log.unplaced.items())],
    }
    settled = {} if log.settled is None else {"settled": log.settled}
    return {name: value for name, value in described.items() if value} | settled


def _log(saved: Json) -> PassLog:
    get = saved.get
    return PassLog(
        get("ended", False),
        get("reached", 0),
        get("marks", []),
        get("own", {}),
        {point[0]: RestartPoint(*point[:4]) for point in get("points", ())},
        BadRowLog(get("skipped", []), get("replaced", []), tuple(get("forgotten", (0, 0, 0)))),
        {(index, lap): _log(each) for index, lap, each in get("below", ())},
        {tuple(key): _log(each) for key, each in get("unplaced", ())},
        dict(get("choices", ())),
        settled=get("settled"),
    )


def _format_1(saved: Mapping[str, Any], ops: int) -> tuple[PassLog, dict[str, Any]]:
    """It has no restart points, and lists its logs by each op's number and the laps above it."""
    logs = _format_1_logs(saved["passes"])
    for key in logs:
        checks.integer("an op", key[0], 0, ops - 1)
    return PassLog(unplaced=logs), {}


def _format_1_logs(saved: Any) -> dict[tuple[int, ...], PassLog]:
    logs = {}
    for each in checks.sequence("passes", saved):
        key, ended, reached, *lists, subpipelines = checks.sequence("each pass", each)
        skipped, replaced, marks = (_counts("a pass's list", numbers) for numbers in lists)
        if any(rows != sorted(set(rows)) for rows in (skipped, replaced)):
            raise ValueError("its bad rows are out of order")
        log = PassLog(checks.flag("a pass's end", ended), _count("a pass", reached), marks)
        log.bad_rows = BadRowLog(skipped, replaced)
        for (row, *within), found in _format_1_logs(subpipelines).items():
            log.of((1, row)).unplaced[tuple(within)] = found
        logs[tuple(_counts("a pass's place", key))] = log
    return logs


def _counts(name: str, values: Any) -> list[int]:
    return [_count(name, value) for value in checks.sequence(name, values)]


def _count(name: str, value: Any) -> int:
    return checks.integer(name, value, 0, 2**60)
