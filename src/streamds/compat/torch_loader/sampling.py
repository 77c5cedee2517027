"""Drawing from a loader's sampler, on the consumer's thread and at the moments that torch does."""

import copy
import warnings
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils.data import BatchSampler

from streamds.compat.torch_loader import random_states
from streamds.compat.torch_loader.progress import Progress
from streamds.core.digests import deep_digest
from streamds.core.errors import InputError
from streamds.runtime.user_state import has_state

_OTHER_ORDER = (
    "the sampler gives another order than when the state was saved, so samples would be repeated "
    "and lost; make its order follow a seed and the epoch, or give it a state_dict"
)
_EPOCH_NAMES = ("epoch", "_epoch")
_MOST_NESTED = 8
END: Any = object()


def index_sampler(loader: Any) -> Any:
    return loader.sampler if loader.batch_sampler is None else loader.batch_sampler


def samplers_of(loader: Any) -> list[Any]:
    """The one that is drawn from, and those that it wraps."""
    chain = [index_sampler(loader)]
    while len(chain) < _MOST_NESTED:
        inner = (getattr(chain[-1], name, None) for name in ("batch_sampler", "sampler"))
        if (found := next((each for each in inner if each is not None), None)) is None:
            break
        chain.append(found)
    return chain


def process_rank() -> int:
    is_distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
    return int(torch.distributed.get_rank()) if is_distributed else 0


def sampler_rank(loader: Any) -> int | None:
    """The rank whose share the sampler says that it gives."""
    ranks = (getattr(sampler, "rank", None) for sampler in samplers_of(loader))
    return next((rank for rank in ranks if type(rank) is int), None)


def epochs_of(loader: Any) -> list[list[Any]]:
    """Each sampler that counts epochs: its place among `samplers_of`, the name and the number."""
    return [
        [place, name, number]
        for place, sampler in enumerate(samplers_of(loader))
        for name in _EPOCH_NAMES
        if type(number := getattr(sampler, "__dict__", {}).get(name)) is int
    ]


def set_epochs(loader: Any, epochs: list[list[Any]]) -> None:
    samplers, current = samplers_of(loader), epochs_of(loader)
    for place, name, number in epochs:
        if [place, name, number] not in current and [place, name] in [each[:2] for each in current]:
            if hasattr(samplers[place], "set_epoch"):
                samplers[place].set_epoch(number)
            setattr(samplers[place], name, number)


def load_own_states(loader: Any, states: dict[str, Any]) -> None:
    for place, sampler in enumerate(samplers_of(loader)):
        if str(place) in states:
            sampler.load_state_dict(copy.deepcopy(states[str(place)]))


def generator_owners(loader: Any) -> list[Any]:
    """The objects whose generators are used in this process."""
    local = [] if loader.num_workers else [loader.dataset, loader.collate_fn]
    return [loader.generator, index_sampler(loader), *local]


def own_states(samplers: list[Any]) -> dict[str, Any]:
    """Those of the samplers that have ``state_dict``, by their places."""
    states = {str(n): each.state_dict() for n, each in enumerate(samplers) if has_state(each)}
    return copy.deepcopy(states)


class Cursor:
    """One epoch's pass over the sampler, which it records in `progress`.

    Args:
        was_restored: Whether the samplers have been given a saved state. One from the end of an
            epoch leaves some with nothing for their next iterator, so they get a second.
    """

    def __init__(self, loader: Any, progress: Progress, *, was_restored: bool) -> None:
        self._loader, self._progress, self._was_restored = loader, progress, was_restored
        self._samplers = samplers_of(loader)
        self._indices: Iterator[Any] = iter(())
        self._loaded: dict[str, Any] = {}

    def open(self) -> None:
        self._indices = iter(self._samplers[0])

    def draw(self) -> Any:
        """The next batch's indices, or `END`."""
        progress, sampler = self._progress, self._samplers[0]
        if progress.is_exhausted:
            return END
        self._loaded = {}
        index = _draw(self._indices, progress)
        if index is END and not progress.drawn and self._was_restored:
            self.open()
            index = _draw(self._indices, progress)
        progress.is_exhausted = index is END
        if index is not END and type(sampler) is BatchSampler:
            progress.is_last_drawn = len(index) < sampler.batch_size
        return index

    def states(self) -> dict[str, Any]:
        """The own states that tell where it is. With none, it is resumed by drawing again."""
        if self._loaded:  # Many samplers do not report a loaded state until they are drawn from.
            return self._loaded
        # Any other sampler may hold back indices that it has taken from the one that it wraps.
        is_plain = type(self._samplers[0]) is BatchSampler
        outermost = own_states(self._samplers[: 2 if is_plain else 1])
        if has_state(self._indices):
            return own_states(self._samplers) | {
                "iterator": copy.deepcopy(self._indices.state_dict())  # type: ignore[attr-defined]
            }
        return outermost and own_states(self._samplers)

    def resume(self, states: dict[str, Any], *, is_another_ranks: bool) -> None:
        """Go to where the progress says that it was, or as far in this rank's own share."""
        loader, progress = self._loader, self._progress
        self._loaded = states
        load_own_states(loader, states)
        # A sampler that has ended for the sake of a short batch may be back at its start.
        progress.is_exhausted |= bool(states) and progress.is_last_drawn
        if progress.is_exhausted and not is_another_ranks:
            return
        if states:
            self.open()
            if "iterator" in states:
                self._indices.load_state_dict(copy.deepcopy(states["iterator"]))  # type: ignore[attr-defined]
            return
        set_epochs(loader, progress.epochs)
        random_states.restore(progress.before_iter, generator_owners(loader))
        self.open()
        random_states.restore(progress.before_first, generator_owners(loader))
        (_draw_own_share if is_another_ranks else _draw_again)(self._indices, progress)


def _draw(indices: Iterator[Any], progress: Progress) -> Any:
    if (index := next(indices, END)) is not END:
        progress.drawn += 1
        if progress.drawn.bit_count() == 1:  # Ever more rarely, to cost nothing.
            progress.digests.append(deep_digest(index))
    return index


def _draw_own_share(indices: Iterator[Any], saved: Progress) -> None:
    """Draw as many batches as another rank had, and put ours in the place of its pending ones."""
    count, pending = saved.drawn, saved.pending
    saved.drawn, saved.digests, saved.pending, saved.is_exhausted = 0, [], {}, False
    while saved.drawn < count and (index := _draw(indices, saved)) is not END:
        if saved.drawn - 1 in pending:
            saved.pending[saved.drawn - 1] = index


def _draw_again(indices: Iterator[Any], saved: Progress) -> None:
    """Bring a new iterator to where the saved one was."""
    again = Progress(saved.base_seed)
    while again.drawn < saved.drawn and _draw(indices, again) is not END:
        if again.drawn == 1 and again.digests != saved.digests[:1]:
            break
    if again.drawn < saved.drawn or again.digests[:1] != saved.digests[:1]:
        raise InputError(_OTHER_ORDER)
    if again.digests != saved.digests:
        warnings.warn(
            "DataLoader: the sampler draws from a generator that other code uses too, so what it "
            "remembers from before the state was saved may differ; give it a generator of its own",
            RuntimeWarning,
            stacklevel=2,
        )
