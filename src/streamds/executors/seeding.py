"""Seeding, for each row, the generators that a worker process has to itself."""

import importlib.util
import random
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import numpy as np

from streamds.core.randomness import bits, draws


def is_generator(value: Any) -> bool:
    torchs = getattr(sys.modules.get("torch"), "Generator", ())
    return isinstance(value, (random.Random, np.random.RandomState, np.random.Generator, torchs))


def global_generators() -> list[Any]:
    """Those behind the functions of ``random`` and ``np.random``."""
    return [random.random.__self__, np.random.rand.__self__]  # type: ignore[attr-defined]


class Seeder:
    """`copies` are the generators that came with the user's code, alike in every worker."""

    def __init__(self, copies: Sequence[Any]) -> None:
        self._generators = [*global_generators(), *copies]

    def seed(self, row_key: int) -> None:
        # Each has a seed of its own, since `random` and NumPy make the same stream from one.
        for number, generator in enumerate(self._generators, 3):
            _seed(generator, bits(row_key, -number))
        _seed_torch(row_key)


def _seed(generator: Any, seed: int) -> None:
    if isinstance(generator, random.Random):
        generator.seed(seed)
    elif isinstance(generator, np.random.RandomState):
        try:
            generator.seed(divmod(seed, 2**32))
        except TypeError:  # It was built on another bit generator than its own.
            _seed(np.random.Generator(generator._bit_generator), seed)
    elif isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)(seed).state
    else:
        generator.manual_seed(seed)


def _seed_torch(row_key: int) -> None:
    if (generator := getattr(sys.modules.get("torch"), "default_generator", None)) is not None:
        generator.manual_seed(bits(row_key, -2))


class SeedTorchOnImport:
    """A finder for ``sys.meta_path``, since a function may import torch in the middle of a row."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name != "torch":
            return None
        sys.meta_path.remove(self)
        spec: Any = importlib.util.find_spec(name)
        sys.meta_path.insert(0, self)
        if spec is not None and spec.loader is not None:
            load = spec.loader.exec_module

            def load_and_seed(module: ModuleType) -> None:
                load(module)
                _seed_torch(draws().row_key)

            spec.loader.exec_module = load_and_seed
        return spec
