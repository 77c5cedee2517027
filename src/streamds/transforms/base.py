"""What built-in transforms have in common, and the faster forms that one may offer to a map."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias, TypeGuard

import numpy as np

from streamds.core.cells import NUMERIC_KINDS, Array, DType
from streamds.core.columns import Column
from streamds.core.conversion import to_array, type_name
from streamds.core.errors import InputError
from streamds.core.lazy import loaded_class
from streamds.core.randomness import ChunkRandom

Step: TypeAlias = Callable[..., Any]
Slot: TypeAlias = Callable[[tuple[int, ...], DType], Array]


class Transform(ABC):
    """A callable on one row's values. Each faster form gives exactly what calling it would."""

    has_stacked_form = False
    has_column_form = False
    is_random = False  # Whether it draws. A user's function inside it may draw all the same.
    calls_user_code = False
    uses_opencv = False
    moves_channels_first = False
    keeps_layout = False
    is_geometric = False  # Whether it takes the last three axes for height, width and channels.

    def __call__(self, *values: Any) -> Any:
        if len(values) != 1:
            raise InputError(f"{type(self).__name__} takes one column, got {len(values)}")
        return self.apply(values[0])

    @abstractmethod
    def apply(self, value: Any) -> Any:
        """Transform one value, leaving it unchanged."""

    def apply_stacked(self, rows: Array, random: ChunkRandom) -> Array:
        """Transform rows stacked along the first axis. Called only if `has_stacked_form`."""
        raise NotImplementedError

    def apply_column(self, column: Column) -> Column:
        """Transform a column of any form into arrays. Called only if `has_column_form`."""
        raise NotImplementedError

    def identity(self, *, strict: bool) -> dict[str, Any] | None:
        """What decides its results, as JSON, if its arguments do not tell.

        A cache asks for a `strict` one, which may differ even though the results would not.
        """
        return None

    def writing_to(self, slot: Slot) -> Step:
        """A form that may put its result in memory from `slot`, saving the caller a copy."""
        return self

    def fused_with(self, following: "Transform") -> "Transform | None":
        """One transform that does the work of this and the next, if that is faster."""
        return None

    def fused_with_both(self, second: "Transform", third: "Transform") -> "Transform | None":
        """The same for this and the next two, where `fused_with` does not join the first pair."""
        return None

    def check_unfused(self) -> None:  # noqa: B027
        """Raise if it has an argument that only a fused form can honour."""

    def __repr__(self) -> str:
        names = inspect.signature(type(self)).parameters
        given = (f"{name}={getattr(self, name)!r}" for name in names if hasattr(self, name))
        return f"{type(self).__name__}({', '.join(given)})"


class MultiColumnTransform(Transform):
    """One that takes several of a row's values, and so defines ``__call__`` in place of `apply`."""

    @abstractmethod
    def __call__(self, *values: Any) -> Any: ...

    def apply(self, value: Any) -> Any:
        return self(value)


def is_builtin(step: Step) -> TypeGuard[Transform]:
    """False for a user's subclass, whose overrides a faster form would bypass."""
    return isinstance(step, Transform) and type(step).__module__.startswith("streamds.")


def any_uses_opencv(steps: Iterable[Step]) -> bool:
    return any(isinstance(step, Transform) and step.uses_opencv for step in steps)


def as_arguments(result: Any) -> tuple[Any, ...]:
    """One step's result as the next one's arguments: a tuple is several, all else is one."""
    return result if isinstance(result, tuple) else (result,)


def as_result(values: tuple[Any, ...]) -> Any:
    return values[0] if len(values) == 1 else values


def plain_array(value: Any) -> Array:
    """An array of numbers or text. It refuses torchvision's tensors, which mean more."""
    if isinstance(value, loaded_class("torchvision.tv_tensors", "TVTensor")):
        raise InputError(
            f"a tv_tensors.{type(value).__name__} would lose its layout and meaning here; use "
            "torchvision's transforms on it, or convert it to a NumPy array first"
        )
    return to_array(value)


def numeric_array(value: Any) -> Array:
    array = value if type(value) is np.ndarray else plain_array(value)
    if array.dtype.kind not in NUMERIC_KINDS:
        raise InputError(f"expected numbers, got {type_name(array)}")
    return array
