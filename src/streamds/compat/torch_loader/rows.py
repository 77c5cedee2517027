"""The IterableDataset that `to_torch` gives."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

import cloudpickle
import numpy as np
import torch

from streamds.core import checks, settings
from streamds.core.cells import holds_text
from streamds.dataset import Dataset
from streamds.devices.choosing import device_for
from streamds.devices.nested import map_nested
from streamds.devices.numbers import is_array_of_numbers
from streamds.iterators.iterator import DatasetIterator

_FIRST, _USED = range(2)


class Rows(torch.utils.data.IterableDataset):  # type: ignore[misc]
    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        # Workers may be new for each epoch, so the count of epochs must outlive them.
        self._epochs = torch.tensor([-1, 0]).share_memory_()
        self._iterator: DatasetIterator[Any] | None = None
        self._loaded: Mapping[str, Any] | None = None

    def __len__(self) -> int:
        return len(self._dataset)

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[dict[str, Any]]:
        worker = torch.utils.data.get_worker_info()
        if worker is not None and worker.id:
            return iter(())
        first, used = self._epochs.tolist()
        if first >= 0:
            self._dataset.set_epoch(first)
        tally = self._dataset._clock.tally(settings.current())
        tally.used = max(tally.used, used)
        rows = self._dataset.create_dict_iterator(num_epochs=1, output_numpy=True)
        loaded, self._loaded = self._loaded, None
        if loaded is not None:
            rows.load_state_dict(loaded)
        self._epochs[_USED] = tally.used + 1
        self._iterator = rows
        return self._as_tensors(rows)

    def set_epoch(self, epoch: int) -> None:
        self._epochs[_FIRST], self._epochs[_USED] = checks.integer("epoch", epoch, 0), 0

    def state_dict(self) -> dict[str, Any]:
        inside = self._loaded or (None if self._iterator is None else self._iterator.state_dict())
        return {"epochs": self._epochs.tolist(), "iterator": inside}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        worker = torch.utils.data.get_worker_info()
        if worker is None or not worker.id:
            self._loaded = state["iterator"]
            self._epochs[:] = torch.tensor(state["epochs"])

    def __getstate__(self) -> dict[str, Any]:
        """For a worker that is not forked, which has neither the script's lambdas nor its seed."""
        pickled = cloudpickle.dumps((self._dataset, settings.current()))
        return {
            "pickled": pickled,
            "pid": os.getpid(),
            "epochs": self._epochs,
            "loaded": self._loaded,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._dataset, config = cloudpickle.loads(state["pickled"])
        self._epochs, self._loaded, self._iterator = state["epochs"], state["loaded"], None
        self._epochs.share_memory_()  # A copy's is not shared yet.
        if state["pid"] != os.getpid():
            settings.update(**vars(config))

    def _as_tensors(self, rows: DatasetIterator[Any]) -> Iterator[dict[str, Any]]:
        put = device_for("cpu").put

        def converted(value: Any) -> Any:
            if isinstance(value, np.ndarray) and (holds_text(value.dtype) or value.dtype == object):
                return value.tolist()
            return put(np.asarray(value)) if is_array_of_numbers(value) else value

        try:
            for row in rows:
                yield map_nested(converted, row)
        except GeneratorExit:
            rows.close()  # Its state stays readable.
            raise
        if self._iterator is rows:
            self._iterator = None
