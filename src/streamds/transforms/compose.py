"""Several transforms as one."""

import warnings
from collections.abc import Sequence
from typing import Any

from streamds.core import checks
from streamds.core.callables import is_async
from streamds.core.errors import InputError
from streamds.transforms.base import (
    MultiColumnTransform,
    Step,
    Transform,
    any_uses_opencv,
    as_arguments,
    as_result,
    is_builtin,
)


class Compose(MultiColumnTransform):
    """Apply transforms or functions in order. In a map, it is the same as passing their list.

    Example:
        >>> transforms.Compose([lambda x: x + 1, transforms.TypeCast("float32")])(np.array([1]))
        array([2.], dtype=float32)
    """

    def __init__(self, transforms: Sequence[Step]) -> None:
        self.transforms = checked_steps("transforms", checks.sequence("transforms", transforms))
        if not self.transforms:
            raise checks.wrong_value("transforms", "one or more transforms", transforms)
        self._steps = fused(self.transforms)
        self.uses_opencv = any_uses_opencv(self._steps)
        self.is_random = any(isinstance(s, Transform) and s.is_random for s in self._steps)
        self._is_async = any(map(is_async, self._steps))

    def __call__(self, *values: Any) -> Any:
        if self._is_async:
            raise InputError("a Compose with async functions works only as an operation of map")
        for step in self._steps:
            values = as_arguments(step(*values))
        return as_result(values)


def checked_steps(name: str, operations: Any) -> list[Step]:
    steps = list(operations) if isinstance(operations, list | tuple) else [operations]
    for step in steps:
        if isinstance(step, type) and issubclass(step, Transform):
            raise NotCallable(f"{name} has the class {step.__name__}; write {step.__name__}(...)")
        if not callable(step):
            raise NotCallable(str(checks.wrong_type(name, "callables", step)))
    return steps


class NotCallable(TypeError, ValueError):
    """Also a ValueError, because ported code catches that for the same fault."""


def warn_of_wrong_layout(steps: Sequence[Step]) -> None:
    """torchvision's transforms take channels first, so ported code often has this order."""
    mover = None
    for step in opened(steps):
        if mover is not None and is_builtin(step) and step.is_geometric:
            name = type(step).__name__
            message = f"{name} takes images with channels last, so put it before {mover}"
            warnings.warn(message, RuntimeWarning, stacklevel=4)
        if not is_builtin(step) or not step.keeps_layout:
            mover = None
        elif step.moves_channels_first:
            mover = type(step).__name__


def fused(steps: Sequence[Step]) -> list[Step]:
    """The steps with every Compose opened up, and neighbours merged where they can be."""
    merged: list[Step] = []
    for step in opened(steps):
        merged.append(step)
        _merge_last(merged)
    for step in merged:
        if is_builtin(step):
            step.check_unfused()
    return merged


def _merge_last(steps: list[Step]) -> None:
    """Put one step in place of the last two or three, if there is one that does their work."""
    if len(steps) < 2 or not is_builtin(before := steps[-2]) or not is_builtin(last := steps[-1]):
        return
    if both := before.fused_with(last):
        steps[-2:] = [both]
    elif (
        len(steps) > 2
        and is_builtin(first := steps[-3])
        and (all_three := first.fused_with_both(before, last))
    ):
        steps[-3:] = [all_three]


def opened(steps: Sequence[Step]) -> list[Step]:
    """The steps, with those of each Compose in its place."""
    groups = (opened(step.transforms) if type(step) is Compose else [step] for step in steps)
    return [step for group in groups for step in group]
