"""The states of the generators that a sampler or a dataset may draw from."""

import random
from typing import Any

import numpy as np
import torch

from streamds.workers.remote.seeding import generators_in, global_generator

States = dict[str, list[Any]]


def capture(owners: Any = None) -> States:
    """Those of the global generators, and of any that `owners` hold."""
    return {
        "global": list(map(_state_of, _globals())),
        "held": [[type(each).__name__, _state_of(each)] for each in generators_in(owners)],
    }


def restore(states: States | None, owners: Any = None, *, with_global: bool = True) -> None:
    if states is None:
        return
    for generator, state in zip(_globals(), states["global"], strict=True) if with_global else ():
        _set_state(generator, state)
    held = generators_in(owners)
    # One that is made on first use may be missing here, and then no other can be told for sure.
    if [type(each).__name__ for each in held] == [name for name, _ in states["held"]]:
        for generator, (_, state) in zip(held, states["held"], strict=True):
            _set_state(generator, state)


def seed_globals(seed: int) -> None:
    random.seed(seed)
    torch.manual_seed(seed)
    np.random.seed(np.random.SeedSequence(seed).generate_state(4))


def _globals() -> list[Any]:
    return [global_generator(module) for module in ("random", "numpy.random", "torch")]


def _state_of(generator: Any) -> Any:
    if isinstance(generator, random.SystemRandom):
        return None
    if isinstance(generator, random.Random):
        version, words, gaussian = generator.getstate()
        return [version, np.array(words, np.uint32), gaussian]
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    if isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    return generator.get_state().numpy()


def _set_state(generator: Any, state: Any) -> None:
    if state is None:
        return
    if isinstance(generator, random.Random):
        generator.setstate((state[0], tuple(state[1].tolist()), state[2]))
    elif isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    else:
        generator.set_state(state if isinstance(state, dict) else torch.from_numpy(state.copy()))
