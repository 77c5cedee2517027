"""What decides the order of a sampler like torch's, which has no state of its own to save."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from streamds.core.json_values import from_json, to_json
from streamds.core.memos import memo_for
from streamds.graph.parts import OnDemand


class _StandIn:
    states: tuple[Any, Any] | None = None
    """The global state as it was found, and the saved one that stands in while it stays so."""


class SamplerSetup(OnDemand):
    """A sampler's epoch, if it has ``set_epoch``, and the state of its torch ``generator``.

    Where that is None the sampler draws from torch's global generator, which is the user's. It is
    only borrowed: a saved state is put in for the sampler's draws, and then taken out again.
    """

    def __init__(self, sampler: Any) -> None:
        self._sampler = sampler
        self._epoch_at_start: int | None = None
        self._has_drawn = False
        self._loaded: dict[str, Any] | None = None
        self._stand_in = memo_for(sampler, _StandIn)

    @contextmanager
    def restored(self, saved: Any, epoch: int, sets_epoch: bool) -> Iterator[dict[str, Any]]:
        """For a pass's first draws. Gives what to save, for the same draws to be made again."""
        generator, saved = self._generator(), saved or {}
        if sets_epoch:
            self._sampler.set_epoch(saved.get("epoch", epoch))
        self._epoch_at_start, self._has_drawn = self._epoch(), True
        found = {} if self._epoch_at_start is None else {"epoch": self._epoch_at_start}
        if generator is None:
            yield found
            return
        users = generator.get_state()
        state = from_json(saved["generator"]) if "generator" in saved else self._next_state()
        generator.set_state(state)
        yield found | {"generator": to_json(state)}
        if self._sampler.generator is None and not state.equal(users):
            if "generator" not in saved:
                self._stand_in.states = users, generator.get_state()
            generator.set_state(users)

    def save(self, epoch: int) -> Any:
        if not self._has_drawn:
            return self._loaded
        saved = {}
        if self._generator() is not None:
            saved["generator"] = to_json(self._next_state())
        if self._epoch() != self._epoch_at_start:
            saved["epoch"] = self._epoch()
        return saved or None

    def load(self, epoch: int, saved: Any, *, is_in_pass: bool) -> None:
        if (generator := self._generator()) is not None and "generator" in saved:
            if self._sampler.generator is None:
                self._stand_in.states = generator.get_state(), from_json(saved["generator"])
            else:
                generator.set_state(from_json(saved["generator"]))
        if "epoch" in saved and not is_in_pass:
            self._sampler.set_epoch(saved["epoch"])
        self._loaded = saved

    def _next_state(self) -> Any:
        state, pair = self._generator().get_state(), self._stand_in.states
        return pair[1] if pair is not None and state.equal(pair[0]) else state

    def _generator(self) -> Any:
        torch = sys.modules.get("torch")
        if torch is None or not hasattr(self._sampler, "generator"):
            return None
        generator = self._sampler.generator
        if generator is None:
            return torch.default_generator
        return generator if isinstance(generator, torch.Generator) else None

    def _epoch(self) -> int | None:
        found = (getattr(self._sampler, name, None) for name in ("epoch", "_epoch"))
        epoch = next((each for each in found if type(each) is int), None)
        return epoch if hasattr(self._sampler, "set_epoch") else None
