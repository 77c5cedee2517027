"""PaddedDataset: a few rows written out by hand."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from streamds.core import checks
from streamds.core.arguments import Supplied
from streamds.dataset import Dataset
from streamds.graph.node import Names
from streamds.samplers.arguments import Sampling
from streamds.sources.numpy_slices import Slices


class PaddedDataset(Dataset):
    """Rows given as dicts, in order. Add them to a dataset to make it divide evenly into shards.

    Example:
        >>> data = ds.NumpySlicesDataset({"x": [1, 2, 3]}, shuffle=False)
        >>> data += ds.PaddedDataset([{"x": -1}])
        >>> data.use_sampler(ds.DistributedSampler(2, 1, shuffle=False))
        >>> [int(x) for (x,) in data]
        [2, -1]
    """

    def __init__(self, padded_samples: Sequence[Mapping[str, Any]]) -> None:
        samples = checks.sequence("padded_samples", padded_samples)
        if not all(isinstance(sample, Mapping) for sample in samples):
            raise checks.wrong_type("padded_samples", "a list of dicts", padded_samples)
        if not samples or any(sample.keys() != samples[0].keys() for sample in samples):
            allowed = "one or more dicts, all with the same keys"
            raise checks.wrong_value("padded_samples", allowed, padded_samples)
        names = checks.column_names("the keys of padded_samples", list(samples[0]))
        super().__init__(Padded(names, samples))

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        """That row's values."""
        return cast(Slices, self._node).row_at(index, self._next_epoch())


class Padded(Slices):
    name = "Padded"

    def __init__(self, names: Names, samples: list[Mapping[str, Any]]) -> None:
        columns: list[Any] = [[sample[name] for sample in samples] for name in names]
        super().__init__(names, columns, Sampling(False, None, None, None), 1)
        self.padded_samples = list(map(dict, samples))

    def own_arguments(self) -> dict[str, Any]:
        return {"padded_samples": Supplied(self.padded_samples)}
