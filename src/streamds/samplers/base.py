"""The base classes of samplers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sized
from dataclasses import dataclass
from typing import Any, Protocol

from streamds.core import checks
from streamds.core.cells import Array
from streamds.core.order import Order
from streamds.runtime.passes import Pass


@dataclass(frozen=True)
class Keys:
    """What one pass's order may depend on.

    Attributes:
        own: This rank's key.
        agreed: The key that every rank has.
        is_rerun: Whether this rank has used `agreed` before, for an earlier iterator.
        labels: Gives each item's value in a label column.
        dealt: How many items of the order were used before this pass, by ranks that have gone.
        current: The pass, or None if the order is made only to learn about it.
    """

    own: int
    agreed: int
    is_rerun: bool
    labels: Callable[[str], Array]
    dealt: int = 0
    current: Pass | None = None


class Picker(Protocol):
    """One link of a chain: it picks from the `count` items that the link before it gives."""

    @property
    def shard(self) -> tuple[int, ...]: ...

    def order(self, count: int, keys: Keys) -> Order: ...

    def size(self, count: int) -> int | None:
        """The order's length, or None if only making it tells."""


def checked_num_samples(value: Any) -> int | None:
    """None for all rows, which 0 also means."""
    return checks.optional_integer("num_samples", value, 0, checks.INT64_MAX) or None


class Sampler:
    """The base of your own samplers: define ``__iter__`` to yield indices.

    It is called for each pass, once the consumer asks for that epoch, with `dataset_size` set to
    the number of items to choose from. Define ``__len__`` too, and the size is known without it;
    a pass then ends at that length, unless `num_samples` is given.

    Attributes:
        dataset_size: How many items there are to choose from.
        num_samples: The most indices that are used, or None for all.
        child_sampler: What `add_child` was given, or None.

    Example:
        >>> class Backwards(ds.Sampler):
        ...     def __iter__(self):
        ...         return reversed(range(self.dataset_size))
        >>> [int(x) for (x,) in ds.NumpySlicesDataset([5, 6, 7], sampler=Backwards())]
        [7, 6, 5]
    """

    # On the class, since many subclasses never call __init__.
    num_samples: int | None = None
    dataset_size = 0
    child_sampler: "Sampler | None" = None

    def __init__(self, num_samples: int | None = None) -> None:
        self.num_samples = checked_num_samples(num_samples)

    def add_child(self, sampler: "Sampler") -> None:
        """Choose among the items that `sampler` gives, not among all."""
        if not isinstance(sampler, Sampler):
            raise checks.wrong_type("sampler", "a Sampler", sampler)
        if self.child_sampler is not None:
            raise RuntimeError("this sampler has a child already; add to that child instead")
        if any(each is self for each in chain_of(sampler)):
            raise ValueError("a sampler cannot be its own descendant")
        self.child_sampler = sampler

    def get_child(self) -> "Sampler | None":
        """The sampler given to `add_child`."""
        return self.child_sampler

    def get_num_samples(self) -> int | None:
        """The smallest `num_samples`, or else ``len``, of this sampler and its children, if any."""
        limits = (s.num_samples or (len(s) if isinstance(s, Sized) else 0) for s in chain_of(self))
        return min(filter(None, limits), default=None)

    def reset(self) -> None:
        """Called after each complete pass over your own sampler."""


class BuiltinSampler(Sampler, ABC):
    """A sampler whose order follows the seed and the epoch, and that can seek."""

    @property
    def shard(self) -> tuple[int, ...]:
        return ()

    @abstractmethod
    def order(self, count: int, keys: Keys) -> Order: ...

    def size(self, count: int) -> int | None:
        return min(count, self.num_samples or count)


def chain_of(sampler: Sampler) -> list[Sampler]:
    """A sampler and its descendants, the one that picks first coming first."""
    child = sampler.child_sampler
    return [sampler] if child is None else [*chain_of(child), sampler]
