"""Drawing from a loader's sampler, on the consumer's thread and at the moments that torch does."""

import copy
import warnings
from collections.abc import Iterator
from typing import Any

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


def own_states(loader: Any, indices: Any) -> dict[str, Any]:
    """Those of the samplers, and of the iterator in use, that have ``state_dict``."""
    owners = {str(place): each for place, each in enumerate(samplers_of(loader))}
    owners["iterator"] = indices
    states = {name: each.state_dict() for name, each in owners.items() if has_state(each)}
    return copy.deepcopy(states)


def load_own_states(loader: Any, states: dict[str, Any]) -> None:
    for place, sampler in enumerate(samplers_of(loader)):
        if str(place) in states:
            sampler.load_state_dict(copy.deepcopy(states[str(place)]))


def draw(indices: Iterator[Any], progress: Progress) -> Any:
    """The next batch's indices, or `END`."""
    index = END if progress.is_exhausted else next(indices, END)
    if index is END:
        progress.is_exhausted = True
        return END
    progress.drawn += 1
    if progress.drawn.bit_count() == 1:  # Ever more rarely, to cost nothing.
        progress.digests.append(deep_digest(index))
    return index


def draw_again(indices: Iterator[Any], saved: Progress) -> None:
    """Bring a new iterator to where the saved one was."""
    again = Progress(saved.base_seed)
    while again.drawn < saved.drawn and draw(indices, again) is not END:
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
