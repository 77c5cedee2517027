"""Finding what a cache would freeze, before any row is made."""

import functools
import sys
import warnings
from collections.abc import Iterable, Iterator
from types import FunctionType, MethodType
from typing import Any

from streamds.caching.entries import varying_op
from streamds.caching.uses import Uses, is_users, members_used, uses_in, uses_of_self, variables_of
from streamds.core.callables import name_of
from streamds.core.errors import InputError
from streamds.core.randomness import FROZEN_DRAWS
from streamds.graph.node import Node
from streamds.transforms.base import Transform

_MOST_NESTED = 8
_MOST_LISTED = 256
_USERS_CODE = (
    *("operations", "function", "func", "predicate", "source", "per_batch_map", "collate_fn"),
    *("element_length_function", "stage"),
)
_APPLIED = ("transforms", "transform", "target_transform", "dataset", "datasets", "_modules")
_RANDOM_IN_TORCHVISION = (
    *("Random", "RandAugment", "AutoAugment", "TrivialAugmentWide", "AugMix", "ColorJitter"),
    *("ElasticTransform", "ScaleJitter", "GaussianNoise", "CutMix", "MixUp"),
)


def users_code(node: Node) -> list[Any]:
    """The functions, transforms and objects that it was given to call."""
    given = (getattr(node, name, None) for name in _USERS_CODE)
    return [each for each in given if each is not None]


def refuse_what_would_freeze(source: Node) -> None:
    for node in source.walk():
        if getattr(node, "callbacks", None):
            raise InputError(
                f"the callbacks of {node.name} would have nothing to act on below a cache; "
                "put cache() before that op"
            )
        if names := random_transforms(users_code(node)):
            raise InputError(f"{_listed(names)} in {node.name}: {FROZEN_DRAWS}")


def refuse_to_record(subpipeline: Node) -> None:
    """For a graph that a ``flat_map`` below a cache has just made."""
    refuse_what_would_freeze(subpipeline)
    if (varying := varying_op(subpipeline)) is not None:
        raise InputError(
            f"a cache would freeze the order of {varying.name} in this row's dataset; "
            "leave that unshuffled, and shuffle after the cache"
        )


def warn_of_what_may_freeze(source: Node) -> None:
    """Code that refers to a random transform may never call it, as in a dataset for validation."""
    if "torchvision" not in sys.modules:  # Ours raise an error as they draw.
        return
    for node in source.walk():
        reached = _reached(users_code(node), Uses(), 0)
        if names := [type(each).__name__ for each in reached if _is_random_in_torchvision(each)]:
            message = f"the code in {node.name} refers to {_listed(names)}; if it calls that, "
            warnings.warn(message + FROZEN_DRAWS, RuntimeWarning, stacklevel=4)


def random_transforms(value: Any, depth: int = 0) -> list[str]:
    """Ours and torchvision's, also where a torch Dataset holds them."""
    if inner := [
        name
        for each in (_applied_by(value) if depth < _MOST_NESTED else ())
        for name in random_transforms(each, depth + 1)
    ]:
        return inner
    if isinstance(value, Transform) and value.is_random:
        return [name_of(value)]
    return [type(value).__name__] if _is_random_in_torchvision(value) else []


def _applied_by(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        first = value[:_MOST_LISTED]
        return [each for each in first if hasattr(each, "__dict__") or type(each) in (list, tuple)]
    attributes = getattr(value, "__dict__", {})
    held = (attributes[name] for name in _APPLIED if name in attributes)
    return [list(each.values()) if isinstance(each, dict) else each for each in held]


def _reached(value: Any, uses: Uses, depth: int) -> Iterator[Any]:
    """The value, and those that its code names."""
    yield value
    if depth == _MOST_NESTED:
        return
    named: dict[str, Any] = {}
    held = _applied_by(value)
    if isinstance(value, FunctionType):
        if is_users(str(value.__module__)):
            named, uses = variables_of(value), uses_in(value.__code__)
    elif isinstance(value, MethodType):
        yield from _reached(value.__self__, uses_of_self(value.__func__), depth + 1)
        held = [value.__func__]
    elif isinstance(value, functools.partial):
        held = [value.func, *value.args, *value.keywords.values()]
    elif isinstance(value, dict):
        held = [list(value.values())] if len(value) <= _MOST_LISTED else []
    elif hasattr(value, "__dict__") and is_users(type(value).__module__):
        members, uses = members_used(type(value), uses)
        named = {name: vars(value).get(name) for name in uses.names()}
        held += [member for _, member in members]
    for each, its in [*((e, Uses()) for e in held), *((e, uses.of(n)) for n, e in named.items())]:
        yield from _reached(each, its, depth + 1)


def _is_random_in_torchvision(value: Any) -> bool:
    kind = type(value)
    if not kind.__module__.startswith("torchvision."):
        return False
    if kind.__name__ == "GaussianBlur":  # It draws its sigma from a range.
        return len(set(value.sigma)) > 1
    return kind.__name__.startswith(_RANDOM_IN_TORCHVISION)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(names))
