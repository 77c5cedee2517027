"""An image, audio or video file's bytes, in whichever form a column holds them."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from streamds.core.cells import Array, kind_of
from streamds.core.errors import InputError


class NotFileBytes(TypeError, InputError):
    """Ported code catches one or another, depending on the transform."""


def file_bytes(value: Any, medium: str) -> Array:
    """As a contiguous vector of uint8. `medium` is a word for errors, such as ``"image"``."""
    if isinstance(value, Mapping) and "bytes" in value:  # As Hugging Face stores a file.
        if value["bytes"] is None:
            raise InputError(
                f"the {medium}'s 'bytes' is None, and its 'path' is {value.get('path')}; "
                "read that file in a map first"
            )
        value = value["bytes"]
    if (given := value) is None:
        raise InputError(f"the {medium} is None; filter such rows out first")
    if not isinstance(value, bytes | bytearray | memoryview | str | os.PathLike | Mapping):
        value = np.asarray(value)
        if value.size == 1 and value.dtype.kind in "SVUO":
            value = value.tobytes() if value.dtype.kind in "SV" else value.item()
    if isinstance(value, bytes | bytearray | memoryview):
        value = np.frombuffer(value, np.uint8)
    is_array = isinstance(value, np.ndarray)
    if not is_array or value.ndim != 1 or value.dtype != np.uint8:
        hint = "is it decoded already?" if is_array else "read the file first, as FileDataset does"
        got = kind_of(given if is_array else value)
        raise NotFileBytes(f"expected the {medium} file's bytes, got {got}; {hint}")
    if not value.size:
        raise InputError(f"the {medium} file is empty")
    return np.ascontiguousarray(value)
