"""Ending every rank's loop at the same step."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

_Batch = TypeVar("_Batch")
_END: Any = object()


def equal_steps(batches: Iterable[_Batch], group: Any = None) -> Iterator[_Batch]:
    """The batches, for as long as every rank has one, so that no all-reduce waits for ever.

    The ranks of a ``torch.distributed`` group agree before each step. What a rank has left at the
    end is dropped: an iterator is read to the end of its epoch, so that its next loop is the next
    epoch. Without a process group, it gives every batch.

    Use it as ``for batch in equal_steps(batches)``, on every rank.
    """
    import torch

    iterator = iter(batches)
    if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
        # Not `yield from`, which would close the iterator when the loop is left early.
        for batch in iterator:
            yield batch
        return
    device = "cuda" if torch.distributed.get_backend(group) == "nccl" else "cpu"
    while True:
        batch = next(iterator, _END)
        all_have_one = torch.tensor(int(batch is not _END), device=device)
        torch.distributed.all_reduce(all_have_one, torch.distributed.ReduceOp.MIN, group)
        if not all_have_one.item():
            break
        yield batch
    if batch is not _END and iterator is batches:
        deque(iterator, maxlen=0)
