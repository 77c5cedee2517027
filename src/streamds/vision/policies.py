"""RandomSelectSubpolicy, which draws which other transforms to apply."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from streamds.core import checks
from streamds.core.callables import is_async
from streamds.core.randomness import draws
from streamds.transforms.base import Step, as_arguments, as_result
from streamds.transforms.compose import checked_steps
from streamds.vision import arguments
from streamds.vision.base import MultiImageTransform
from streamds.vision.image import contiguous, is_pil


class RandomSelectSubpolicy(MultiImageTransform):
    """Draw one list from `policy`, and apply each of its (transform, probability) pairs in order.

    A PIL image becomes an array first.

    Example:
        >>> policy = [[(vision.Invert(), 1.0), (vision.Equalize(), 0.0)], [(vision.Invert(), 1.0)]]
        >>> vision.RandomSelectSubpolicy(policy)(np.uint8([[0, 55]])).tolist()
        [[255, 200]]
    """

    is_random = True

    def __init__(self, policy: Sequence[Sequence[tuple[Step, float]]]) -> None:
        self.policy = [
            [_weighted_step(pair) for pair in _not_empty("each list in policy", subpolicy)]
            for subpolicy in _not_empty("policy", policy)
        ]

    def __call__(self, *values: Any) -> Any:
        values = tuple(np.array(value) if is_pil(value) else contiguous(value) for value in values)
        for step in self.draw_steps():
            values = as_arguments(step(*values))
        return as_result(values)

    def draw_steps(self) -> Iterator[Step]:
        """The steps for the row in hand. Each is drawn once the one before it has run."""
        random = draws()
        for step, probability in self.policy[random.below(len(self.policy))]:
            if random.chance(probability):
                yield step


def _not_empty(name: str, value: Any) -> list[Any]:
    if not checks.sequence(name, value):
        raise checks.wrong_value(name, "a list of one or more items", value)
    return list(value)


def _weighted_step(pair: Any) -> tuple[Step, float]:
    step, probability = arguments.items("each step in policy", pair, "(transform, probability)", 2)
    checked_steps("policy", [step])
    if is_async(step):
        raise checks.wrong_type("policy", "free of async functions", step)
    return step, checks.number("each probability in policy", probability, 0, 1)
