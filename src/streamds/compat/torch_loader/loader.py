"""DataLoader: torch's class, with our iterator and a state."""

from collections.abc import Callable, Iterable, Mapping
from types import GenericAlias
from typing import Any

import torch.utils.data

from streamds.compat.torch_loader.epoch import Epoch
from streamds.compat.torch_loader.loader_state import LoaderState
from streamds.core import checks
from streamds.devices.choosing import device_for

_STATE = "_streamds_state"


class DataLoader(torch.utils.data.DataLoader):  # type: ignore[misc]
    """torch's DataLoader, with the same arguments, indices and batches.

    It also resumes exactly, replaces a worker that dies, reports stalls, shows up in profiles, and
    works with ``async for``.

    Args:
        device: Where to put each batch's tensors ahead of their use, as for
            `Dataset.create_dict_iterator`.
        snapshot_every_n_steps: How often a worker takes the state of an iterable dataset that has
            ``state_dict``. Resuming reads again the batches since the latest.

    Example:
        >>> from streamds.torch import DataLoader
        >>> loader = DataLoader(range(6), batch_size=2)
        >>> first, state = next(iter(loader)), loader.state_dict()
        >>> resumed = DataLoader(range(6), batch_size=2)
        >>> resumed.load_state_dict(state)
        >>> [batch.tolist() for batch in resumed]
        [[2, 3], [4, 5]]
    """

    device: Any = None  # Many subclasses set their own, some before they call __init__.

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: Any = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
        device: Any = None,
        snapshot_every_n_steps: int | None = 1,
    ) -> None:
        if isinstance(dataset, torch.utils.data.IterDataPipe):
            raise TypeError(
                "an IterDataPipe is not supported, since it would not be sharded; use an "
                "IterableDataset, or torch's own DataLoader"
            )
        super().__init__(
            dataset,
            batch_size,
            shuffle,
            sampler,
            batch_sampler,
            num_workers,
            collate_fn,
            pin_memory,
            drop_last,
            timeout,
            worker_init_fn,
            multiprocessing_context,
            generator,
            prefetch_factor=prefetch_factor,
            persistent_workers=persistent_workers,
            pin_memory_device=pin_memory_device,
        )
        self.in_order = in_order  # Older releases of torch do not take it.
        if device is not None:
            device_for(device)
            self.device = device
        self.snapshot_every_n_steps = checks.optional_integer(
            "snapshot_every_n_steps", snapshot_every_n_steps, 0
        )

    __class_getitem__ = classmethod(GenericAlias)  # type: ignore[var-annotated]

    def __iter__(self) -> Epoch:
        return Epoch.next_of(self, self._loader_state(), is_async=False)

    def __aiter__(self) -> Epoch:
        return Epoch.next_of(self, self._loader_state(), is_async=True)

    def state_dict(self) -> dict[str, Any]:
        """Where the latest iterator stands. Batches that are only prefetched do not count."""
        return self._loader_state().save(self)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Have the next iterator carry on from there. An empty dict changes nothing.

        That iterator also puts the global generators of torch, NumPy and ``random`` back as they
        were, since samplers and datasets draw from them. A state that does not fit is a ValueError.
        """
        if state_dict != {}:
            self._loader_state().load(self, state_dict)

    def _loader_state(self) -> LoaderState:
        state: LoaderState = self.__dict__.get(_STATE) or self.__dict__.setdefault(
            _STATE, LoaderState()
        )
        return state

    def __getstate__(self) -> dict[str, Any]:
        """A copy has no workers and no position."""
        return {name: value for name, value in vars(self).items() if name != _STATE}
