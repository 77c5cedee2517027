"""Where the documents of packed rows begin and end."""

from typing import Any

import numpy as np

from streamds.core import checks
from streamds.core.lazy import loaded_class


def cumulative_lengths(segment_ids: Any) -> Any:
    """The boundaries of the documents in a packed row or batch, as flash attention's cu_seqlens.

    They are int32 offsets into the flattened batch, from 0 to its number of places. A row's padding
    is a segment of its own. A torch tensor gives a tensor on the same device, and anything else
    gives a NumPy array.

    Args:
        segment_ids: That column of ``pack``, with the shape (length,) or (rows, length).

    Example:
        >>> ds.text.cumulative_lengths(np.array([[1, 1, 2, 2], [1, 1, 1, 0]]))
        array([0, 2, 4, 7, 8], dtype=int32)
    """
    is_torch = isinstance(segment_ids, loaded_class("torch", "Tensor"))
    ids: Any = segment_ids if is_torch else np.asarray(segment_ids)
    if "int" not in str(ids.dtype):
        raise checks.wrong_type("segment_ids", "an array of integers", segment_ids)
    if ids.ndim not in (1, 2):
        raise checks.wrong_value("segment_ids' shape", "(length,) or (rows, length)", ids.shape)
    places = ids.numel() if is_torch else ids.size
    checks.integer("the number of places", places, 0)
    # One more than the places, for the end of the last segment.
    starts: Any = ids.new_ones(places + 1).bool() if is_torch else np.ones(places + 1, bool)
    starts[:-1].reshape(ids.shape)[..., 1:] = ids[..., 1:] != ids[..., :-1]
    return starts.nonzero()[:, 0].int() if is_torch else np.flatnonzero(starts).astype(np.int32)
