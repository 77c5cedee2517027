"""Work that an op could be spared: by a cache, or by decoding at a smaller scale."""

from typing import Any

from streamds.caching.entries import entries_of
from streamds.caching.freezing import random_transforms, refuse_what_would_freeze
from streamds.core.callables import name_of, unwrapped
from streamds.core.errors import InputError
from streamds.graph.node import Node
from streamds.profiler.profile import OpProfile, bare_name
from streamds.runtime.stage import Stage
from streamds.transforms.compose import opened
from streamds.vision.partial_decoding import Decoder, latest_side
from streamds.vision.resize import RandomResize, Resize
from streamds.vision.resized_crops import RandomCropDecodeResize, RandomResizedCrop, ResizedCrop

_SIGNS_OF_DRAWING = frozenset({"row_rng", "random", "rand", "randn", "randint"})
# Halving needs twice the result's size, and a crop takes only part of the image.
_FEWEST_TIMES_LARGER = 3


def steps_of(node: Node) -> tuple[list[str], int]:
    """The names of its steps, unfused, and how many of them could be below a cache."""
    steps: list[Any] = []
    for step in opened(getattr(node, "operations", [])):
        steps += ["Decode", step._crop] if type(step) is RandomCropDecodeResize else [step]
    given = (getattr(node, name, None) for name in ("function", "predicate", "source"))
    steps = steps or [next((each for each in given if each is not None), node.name)]
    names = [step if isinstance(step, str) else bare_name(name_of(step)) for step in steps]
    if not node.row_map().keeps_items and node.inputs:
        return names, 0
    try:
        for below in node.inputs:
            refuse_what_would_freeze(below)
        list(entries_of(node))
    except InputError:
        return names, 0
    return names, next((index for index, step in enumerate(steps) if _draws(step)), len(steps))


def _draws(step: Any) -> bool:
    step = unwrapped(step)
    called = (step, getattr(step, "__getitem__", None), getattr(step, "__call__", None))  # noqa: B004
    names = (
        name for each in called for name in getattr(getattr(each, "__code__", 0), "co_names", ())
    )
    return bool(random_transforms(step)) or not _SIGNS_OF_DRAWING.isdisjoint(names)


def has_scalable_image(stage: Stage) -> bool | None:
    """Whether ``scaled_decode`` would shrink its latest image. None if the op cannot use that."""
    first, second, *_ = *opened(getattr(stage.node, "operations", [])), None, None
    shrink = first if isinstance(first, RandomCropDecodeResize) else second
    kinds = RandomCropDecodeResize, RandomResizedCrop, ResizedCrop, Resize, RandomResize
    if not isinstance(first, Decoder) or first.scaled_decode or not isinstance(shrink, kinds):
        return None
    sides = [shrink.size] if isinstance(shrink.size, int) else shrink.size
    return latest_side(first) >= _FEWEST_TIMES_LARGER * max(sides)


def scaling_code(op: OpProfile, slowest: str) -> str | None:
    if "Decode" not in slowest or 2 * op.scalable_samples[1] <= op.scalable_samples[0]:
        return None
    if slowest == "RandomCropDecodeResize":
        return "vision.RandomCropDecodeResize(..., scaled_decode=True)"
    return "vision.Decode(scaled_decode=True)"


def caching_code(op: OpProfile, slowest: str, call: str) -> str | None:
    """The cache goes right after the slow step, since later ones often make rows larger."""
    slow = ["Decode"] if slowest == "RandomCropDecodeResize" else slowest.split(" + ")
    steps = [name.replace("<lambda>", "your_function") for name in op.steps]
    if op.role != "map" or slow[0] not in steps:
        return f"{call}(...).cache()" if op.cacheable_steps == len(steps) > 0 else None
    if (first := steps.index(slow[0])) >= op.cacheable_steps:
        return None
    cut = min(first + len(slow), op.cacheable_steps)
    rest = f".map([{', '.join(steps[cut:])}], ...)" if steps[cut:] else ""
    return f".map([{', '.join(steps[:cut])}], ...).cache(){rest}"
