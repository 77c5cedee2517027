"""How far the consumer has come in an epoch, and that as a saved state."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from streamds.compat.torch_loader.node import Position
from streamds.compat.torch_loader.random_states import States
from streamds.core.errors import InputError
from streamds.core.json_values import from_json, to_json

FORMAT_KEY = "streamds_loader_state"
FORMAT = 1
_AS_IS = "streamds_as_is"


@dataclass
class Progress:
    """Batches that are only prefetched do not count.

    Attributes:
        base_seed: That of the workers, or None before any has been drawn.
        epoch: How many epochs have had that seed before, as with persistent workers.
        drawn: How many batches' indices the sampler has given.
        is_last_drawn: Whether a short batch has shown that there are no more.
        digests: Those of the first, second, fourth and so on.
        pending: The indices of the batches that have been drawn but not delivered, by number.
        turn: The worker whose batch comes next.
        before_iter, before_first: The generators' states when the sampler, or with no workers an
            iterable dataset, was asked for an iterator, and for its first item.
        epochs: What the samplers had as their epoch at the first of those moments.
    """

    base_seed: int | None = None
    epoch: int = 0
    is_running: bool = False
    delivered: int = 0
    drawn: int = 0
    is_exhausted: bool = False
    is_last_drawn: bool = False
    digests: list[int] = field(default_factory=list)
    pending: dict[int, Any] = field(default_factory=dict)
    turn: int = 0
    positions: list[Position] = field(default_factory=list)
    before_iter: States | None = None
    before_first: States | None = None
    epochs: list[list[Any]] = field(default_factory=list)


@dataclass
class Saved:
    """A state: an epoch's progress, and what the sampler and the generators were at that moment.

    Attributes:
        loader: What must be the same for a loader to take it.
    """

    loader: dict[str, Any]
    progress: Progress
    random: States
    epochs: list[list[Any]]
    sampler_states: dict[str, Any]

    def to_dict(self) -> dict[str, Any]:
        """JSON data, except for what a user's own states and indices may hold."""
        progress = vars(self.progress) | {
            "positions": [each._asdict() for each in self.progress.positions]
        }
        parts = vars(self) | {"progress": _packed(progress)}
        return {FORMAT_KEY: FORMAT, **_packed(parts, but="progress")}

    @classmethod
    def from_dict(cls, state: Any) -> "Saved":
        if not isinstance(state, Mapping) or FORMAT_KEY not in state:
            raise InputError("this is not a state of streamds.torch.DataLoader")
        if state[FORMAT_KEY] != FORMAT:
            raise InputError(
                f"the state has format {state[FORMAT_KEY]!r}, and this version of streamds reads "
                f"format {FORMAT}; upgrade streamds"
            )
        try:
            parts = _unpacked({k: v for k, v in state.items() if k not in (FORMAT_KEY, "progress")})
            progress = Progress(**_unpacked(state["progress"]))
            progress.positions = [Position(**each) for each in progress.positions]  # type: ignore[arg-type]
            return cls(progress=progress, **parts)
        except (TypeError, ValueError, LookupError, AttributeError) as error:
            raise InputError(f"the state is damaged: {error!r}") from None


def _packed(parts: dict[str, Any], but: str = "") -> dict[str, Any]:
    return {name: value if name == but else _one_packed(value) for name, value in parts.items()}


def _one_packed(value: Any) -> Any:
    try:
        return to_json(value)
    except (TypeError, RuntimeError):
        return {_AS_IS: copy.deepcopy(value)}


def _unpacked(parts: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: copy.deepcopy(value[_AS_IS]) if _is_as_is(value) else from_json(value)
        for name, value in parts.items()
    }


def _is_as_is(value: Any) -> bool:
    return isinstance(value, Mapping) and _AS_IS in value
