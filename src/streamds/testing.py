"""For testing your own sources, samplers and stages."""

import itertools
import json
import reprlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from streamds.core import checks
from streamds.dataset import Dataset, checked_dataset
from streamds.iterators.iterator import DatasetIterator

__all__ = ["check_resume"]

_END = "the end of the epoch"
_NOTHING = "nothing"


def check_resume(
    build: Callable[[], Dataset], *, num_epochs: int = 2, max_rows: int = 1000
) -> None:
    """Raise an AssertionError unless a pipeline resumes with exactly the rows that were left.

    It reads the pipeline once, saving states early, late and around the ends of epochs. It then
    loads each state, by way of JSON, into a new pipeline, and compares the rest.

    Args:
        build: Makes the dataset. It must make any source or stage that has a state anew too.
        num_epochs: How many to read.
        max_rows: Stop after so many rows in all, as an endless dataset needs.

    Example:
        >>> from streamds.testing import check_resume
        >>> check_resume(lambda: ds.NumpySlicesDataset(list(range(9))).shuffle(4).batch(2))
    """
    checks.function("build", build)
    num_epochs = checks.integer("num_epochs", num_epochs, 1)
    max_rows = checks.integer("max_rows", max_rows, 1)

    def start() -> DatasetIterator[dict[str, Any]]:
        data = checked_dataset("the result of build", build())
        return data.create_dict_iterator(num_epochs, output_numpy=True)

    with start() as iterator:
        expected, states = _first_run(iterator, num_epochs, max_rows)
    for cut, state in states.items():
        ended = [index for index, step in enumerate(expected[:cut]) if step is _END]
        with start() as iterator:
            iterator.load_state_dict(json.loads(state))
            found = _steps(iterator, num_epochs - len(ended))
            for ahead, wanted in enumerate(expected[cut:]):
                if difference := _difference(wanted, next(found, _NOTHING)):
                    rows = cut - (ended[-1] + 1 if ended else 0)
                    raise AssertionError(
                        f"a state saved after {rows} row(s) of epoch {len(ended)} does not resume: "
                        f"{ahead} row(s) later, {difference}"
                    )


def _steps(iterator: Iterator[Any], num_epochs: int) -> Iterator[Any]:
    for _ in range(num_epochs):
        yield from iter(lambda: next(iterator, None), None)
        yield _END


def _first_run(
    iterator: DatasetIterator[Any], num_epochs: int, max_rows: int
) -> tuple[list[Any], dict[int, str]]:
    """Each row and each end of an epoch, and some states by how many of those had come."""
    steps: list[Any] = []
    states = {0: (latest := json.dumps(iterator.state_dict()))}
    began = due = 0
    for step in itertools.islice(_steps(iterator, num_epochs), max_rows):
        if step is _END:
            states[len(steps)], began, due = latest, len(steps), 0
        steps.append(step)
        latest = json.dumps(iterator.state_dict())
        if len(steps) >= due:  # Each of an epoch's first rows, and then ever fewer.
            states[len(steps)], due = latest, len(steps) + 1 + (len(steps) - began) // 8
    states.pop(len(steps), None)
    return steps, states


def _difference(expected: Any, found: Any) -> str | None:
    if _are_equal(expected, found):
        return None
    if isinstance(expected, dict) and isinstance(found, dict) and expected.keys() == found.keys():
        name = next(name for name in expected if not _are_equal(expected[name], found[name]))
        return f"column {name!r} should be {_shown(expected[name])}, and is {_shown(found[name])}"
    return f"there should be {_shown(expected)}, and there is {_shown(found)}"


def _shown(value: Any) -> str:
    if value is _END or value is _NOTHING:
        return str(value)
    return reprlib.repr(value.tolist() if isinstance(value, np.ndarray) else value)


def _are_equal(one: Any, other: Any) -> bool:
    if type(one) is not type(other):
        return False
    if isinstance(one, Mapping):
        return one.keys() == other.keys() and all(_are_equal(one[k], other[k]) for k in one)
    if isinstance(one, list | tuple):
        return len(one) == len(other) and all(map(_are_equal, one, other))
    if isinstance(one, np.ndarray) and one.dtype.kind in "biuf" and other.dtype == one.dtype:
        return np.array_equal(one, other, equal_nan=True)
    if hasattr(one, "tolist"):
        return _are_equal(one.tolist(), other.tolist())
    if hasattr(one, "__dict__") and one.__eq__(other) is NotImplemented:  # It equals only itself.
        return one is other or _are_equal(vars(one), vars(other))
    return bool(one == other or (one != one and other != other))
