"""What a loader keeps from one epoch to the next: its position, and any persistent workers."""

import contextlib
import dataclasses
import weakref
from collections.abc import Callable, Mapping
from typing import Any

import torch.utils.data

from streamds.compat.torch_loader import random_states, sampling
from streamds.compat.torch_loader.fetching import Fetcher, load_dataset_state
from streamds.compat.torch_loader.node import Loading
from streamds.compat.torch_loader.progress import Progress, Saved
from streamds.compat.torch_loader.workers import Processes
from streamds.core.errors import InputError
from streamds.core.json_values import to_json

_waiting: "weakref.WeakSet[LoaderState]" = weakref.WeakSet()


class LoaderState:
    """Its `progress`, `cursor` and `fetcher` are those of the latest iterator.

    Attributes:
        loaded: The state that the next iterator is to carry on from.
        iterator: A weak reference to the latest iterator.
        stop_latest: Stops the latest iterator, and waits for its threads.
    """

    def __init__(self) -> None:
        self.node = Loading()
        self.progress = Progress()
        self.cursor: sampling.Cursor | None = None
        self.iterator: Callable[[], Any] = lambda: None
        self.was_restored = False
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
            progress = dataclasses.replace(progress, positions=[self.fetcher.take_snapshot()])
        if not progress.is_running:
            progress = Progress(progress.base_seed, progress.epoch, positions=progress.positions)
        if progress.is_running and self.cursor is not None:
            states = self.cursor.states()
        else:
            states = sampling.own_states(sampling.samplers_of(loader))
        random = random_states.capture(sampling.generator_owners(loader))
        return Saved(
            _outline(loader), progress, random, sampling.epochs_of(loader), states
        ).to_dict()

    def load(self, loader: Any, state: Mapping[str, Any]) -> None:
        saved = Saved.from_dict(state)
        _check_fits(loader, saved)
        sampling.set_epochs(loader, saved.epochs)
        if not saved.progress.is_running:  # The caller may yet set the epoch.
            sampling.load_own_states(loader, saved.sampler_states)
            if saved.progress.positions and not loader.num_workers:
                load_dataset_state(loader.dataset, saved.progress.positions[0].for_next_epoch())
        self.loaded, self._restores_globals = saved, True
        self.was_restored = True
        _waiting.add(self)

    def restore_random(self, loader: Any, saved: Saved) -> None:
        """Of loaders that were saved together, only the first sets the global generators."""
        if not is_another_ranks(loader, saved):  # Or all ranks would draw alike from now on.
            random_states.restore(
                saved.random, sampling.generator_owners(loader), with_global=self._restores_globals
            )
        _waiting.discard(self)
        for other in _waiting:
            if (theirs := other.loaded) is not None and theirs.loader != saved.loader:
                is_same_moment = to_json(theirs.random["global"]) == to_json(saved.random["global"])
                other._restores_globals = other._restores_globals and not is_same_moment


def is_another_ranks(loader: Any, saved: Saved) -> bool:
    """Some trainers give every rank the state that the first one saved."""
    return saved.loader.get("rank", _rank_of(loader)) != _rank_of(loader)


def _rank_of(loader: Any) -> int:
    return sampling.process_rank() if (rank := sampling.sampler_rank(loader)) is None else rank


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
        if type(count := getattr(sampler, "num_replicas", None)) is int:
            outline["the sampler's num_replicas"] = count
    return outline | {"num_workers": loader.num_workers, "rank": _rank_of(loader)}


def _check_fits(loader: Any, saved: Saved) -> None:
    then, now, progress = dict(saved.loader), _outline(loader), saved.progress
    has_snapshots = any(position.snapshot for position in progress.positions)
    if not (has_snapshots or (progress.is_running and now["whether the dataset is iterable"])):
        then["num_workers"] = loader.num_workers  # Any worker can make any batch.
    if not progress.is_running:  # Between epochs, there is no position that they could change.
        then = now | {"num_workers": then.get("num_workers")}
    is_by_count = sampling.sampler_rank(loader) is not None and not saved.sampler_states
    if not has_snapshots and (is_by_count or now["whether the dataset is iterable"]):
        then["rank"] = now["rank"]  # This rank goes as far in its own share.
    then.setdefault("rank", now["rank"])
    differences = [
        f"{name} was {then.get(name)}, and here it is {now.get(name)}"
        for name in dict.fromkeys([*now, *then])
        if then.get(name) != now.get(name)
    ]
    if differences:
        raise InputError(f"the state is from another loader: {'; '.join(differences)}")
