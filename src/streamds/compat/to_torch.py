"""A dataset as one of torch's."""

from typing import Any

from streamds.core.lazy import extra
from streamds.dataset import Dataset, checked_dataset


def to_torch(dataset: Dataset) -> Any:
    """A torch ``IterableDataset`` of the rows: dicts of CPU tensors, text and other objects.

    Each loop over it is the next epoch, or the one that its ``set_epoch`` names. It has
    ``state_dict`` and ``load_state_dict``, which a stateful DataLoader uses. The pipeline has its
    own workers, so under a DataLoader's the first gives every row, and the others give none.

    Example:
        >>> data = ds.NumpySlicesDataset({"x": [1, 2]}, shuffle=False)
        >>> next(iter(ds.to_torch(data)))  # doctest: +SKIP
        {'x': tensor(1)}
    """
    extra("torch", "torch", "to_torch")
    from streamds.compat.torch_loader.rows import Rows

    return Rows(checked_dataset("dataset", dataset))
