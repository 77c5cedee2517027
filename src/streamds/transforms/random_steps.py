"""Transforms that decide, for each row, which of several steps to run."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from streamds.core import checks
from streamds.core.callables import is_async, name_of
from streamds.core.randomness import draws
from streamds.transforms.base import (
    MultiColumnTransform,
    Step,
    any_uses_opencv,
    as_arguments,
    as_result,
)
from streamds.transforms.compose import Compose, fused


class RandomSteps(MultiColumnTransform):
    is_random = True

    def __init__(self, transforms: Sequence[Step]) -> None:
        self.transforms = Compose(transforms).transforms
        self._fused = fused(self.transforms)
        self.uses_opencv = any_uses_opencv(self._fused)
        if async_steps := list(filter(is_async, self._fused)):
            raise TypeError(
                f"transforms must be plain callables, and {name_of(async_steps[0])} is async; "
                "give it to map itself, and draw from ds.row_rng() inside it"
            )

    @abstractmethod
    def draw_steps(self) -> Sequence[Step]:
        """The steps for the row in hand."""

    def __call__(self, *values: Any) -> Any:
        for step in self.draw_steps():
            values = as_arguments(step(*values))
        return as_result(values)


class RandomApply(RandomSteps):
    """With probability `prob`, apply all of the transforms or functions in order; else none.

    Example:
        >>> transforms.RandomApply([transforms.Fill(0)], prob=1)(np.array([1, 2]))
        array([0, 0])
    """

    def __init__(self, transforms: Sequence[Step], prob: float = 0.5) -> None:
        super().__init__(transforms)
        self.prob = checks.number("prob", prob, 0, 1)

    def draw_steps(self) -> Sequence[Step]:
        return self._fused if draws().chance(self.prob) else ()


class RandomChoice(RandomSteps):
    """Apply one of the transforms or functions, each as likely as the others.

    Example:
        >>> either = transforms.RandomChoice([transforms.Fill(1), transforms.Fill(2)])
        >>> int(either(0)) in (1, 2)
        True
    """

    def draw_steps(self) -> Sequence[Step]:
        return [self.transforms[draws().below(len(self.transforms))]]


class RandomOrder(RandomSteps):
    """Apply all of the transforms or functions, in a random order.

    Example:
        >>> transforms.RandomOrder([lambda x: x + 1, lambda x: x * 10])(1) in (11, 20)
        True
    """

    def draw_steps(self) -> Sequence[Step]:
        left, random = list(self.transforms), draws()
        return [left.pop(random.below(len(left))) for _ in self.transforms]
