"""What a loader keeps from one epoch to the next: its position, and any persistent workers."""

import contextlib
import dataclasses
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch.utils.data

from streamds.compat.torch_loader import random_states, sampling
from streamds.compat.torch_loader.fetching import Fetcher
from streamds.compat.torch_loader.node import Loading
from streamds.compat.torch_loader.progress import Progress, Saved
from streamds.compat.torch_loader.workers import Processes
from streamds.core.errors import InputError
from streamds.core.json_values import to_json

_waiting: "weakref.WeakSet[Session]" = weakref.WeakSet()


class Session:
    """Its `progress`, `indices` and `fetcher` are those of the latest iterator.

    Attributes:
        loaded: The state that the next iterator is to carry on from.
        stop_latest: Stops that iterator, and waits for its threads.
    """

    def __init__(self) -> None:
        self.node = Loading()
        self.progress = Progress()
        self.indices: Iterator[Any] | None = None
        self.fetcher: Fetcher | None = None
        self.loaded: Saved | None = None
        self.stop_latest: Callable[[bool], None] = lambda even_if_in_use: None
        self._restores_globals = True
        self._persistent: tuple[Processes, weakref.finalize[Any, Any]] | None = None

    @property
    def persistent_workers(self) -> Processes | None:
        return self._persistent and self._persistent[0]

    def keep_workers(self, processes: Processes | None) -> None:
        """In place of any that it has. They end with the loader."""
        if self._persistent is not None:
            self._persistent[1]()
        self._persistent = None
        if processes is not None:
            self._persistent = processes, weakref.finalize(self, processes.close)

    def save(self, loader: Any) -> dict[str, Any]:
        if self.loaded is not None:
            return self.loaded.to_dict()
        progress = self.progress
        if self.fetcher is not None:
            progress = dataclasses.replace(progress, marks=[self.fetcher.take_snapshot()])
        if not progress.is_running:
            progress = Progress(progress.base_seed, progress.epoch, marks=progress.marks)
        states = sampling.own_states(loader, self.indices if progress.is_running else None)
        random = random_states.capture(drawers(loader))
        return Saved(
            _outline(loader), progress, random, sampling.epochs_of(loader), states
        ).to_dict()

    def load(self, loader: Any, state: Mapping[str, Any]) -> None:
        saved = Saved.from_dict(state)
        _check_fits(loader, saved)
        sampling.set_epochs(loader, saved.epochs)
        if not saved.progress.is_running:  # The caller may yet set the epoch.
            sampling.load_own_states(loader, saved.sampler_states)
        self.loaded, self._restores_globals = saved, True
        _waiting.add(self)

    def restore_random(self, loader: Any, saved: Saved, found: random_states.States) -> None:
        """Loaders that were saved together share the global generators, which only the first sets.

        Args:
            found: The generators as they were before the epoch was replayed.
        """
        random_states.restore(found)
        random_states.restore(saved.random, drawers(loader), with_global=self._restores_globals)
        _waiting.discard(self)
        for other in _waiting:
            if (theirs := other.loaded) is not None and theirs.loader != saved.loader:
                is_same_moment = to_json(theirs.random["global"]) == to_json(saved.random["global"])
                other._restores_globals = other._restores_globals and not is_same_moment


def drawers(loader: Any) -> list[Any]:
    """The objects whose generators are used in this process."""
    local = [] if loader.num_workers else [loader.dataset, loader.collate_fn]
    return [loader.generator, sampling.index_sampler(loader), *local]


def _outline(loader: Any) -> dict[str, Any]:
    is_iterable, length = isinstance(loader.dataset, torch.utils.data.IterableDataset), None
    with contextlib.suppress(TypeError, NotImplementedError):
        length = None if is_iterable else len(loader.dataset)
    outline: dict[str, Any] = {
        "the dataset's length": length,
        "whether the dataset is iterable": is_iterable,
    }
    outline |= {"batch_size": loader.batch_size, "drop_last": bool(loader.drop_last)}
    outline["the sampler"] = [type(each).__name__ for each in sampling.samplers_of(loader)]
    for sampler in sampling.samplers_of(loader):
        # Not its rank: trainers give every rank the state that the first one saved.
        if type(count := getattr(sampler, "num_replicas", None)) is int:
            outline["the sampler's num_replicas"] = count
    return outline | {"num_workers": loader.num_workers}


def _check_fits(loader: Any, saved: Saved) -> None:
    then, now, progress = dict(saved.loader), _outline(loader), saved.progress
    has_snapshots = any(mark.snapshot for mark in progress.marks)
    if not (has_snapshots or (progress.is_running and now["whether the dataset is iterable"])):
        then["num_workers"] = loader.num_workers  # Any worker can make any batch.
    if not progress.is_running:  # Between epochs, there is no position that they could change.
        then = now | {"num_workers": then.get("num_workers")}
    differences = [
        f"{name} was {then.get(name)}, and here it is {now.get(name)}"
        for name in dict.fromkeys([*now, *then])
        if then.get(name) != now.get(name)
    ]
    if differences:
        raise InputError(f"the state is from another loader: {'; '.join(differences)}")
