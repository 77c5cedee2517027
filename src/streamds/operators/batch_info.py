"""BatchInfo."""


class BatchInfo:
    """What a callable ``batch_size`` and a ``per_batch_map`` are told about their batch.

    Example:
        >>> data = ds.NumpySlicesDataset([1, 2, 3], shuffle=False)
        >>> [x.tolist() for (x,) in data.batch(lambda info: info.get_batch_num() + 1)]
        [[1], [2, 3]]
    """

    def __init__(self, epoch_num: int, batch_num: int) -> None:
        self._epoch_num = epoch_num
        self._batch_num = batch_num

    def get_epoch_num(self) -> int:
        """The iterator's epoch, from 0 or from what `Dataset.set_epoch` was given."""
        return self._epoch_num

    def get_batch_num(self) -> int:
        """The batch's number, from 0. It starts again with each epoch, and each later repeat."""
        return self._batch_num
