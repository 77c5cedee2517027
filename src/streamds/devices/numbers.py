"""Which values a device takes, and how they pass between NumPy and torch."""

import importlib
import sys
from typing import Any

import numpy as np

from streamds.core.cells import NUMERIC_KINDS, Array, DType
from streamds.core.errors import InputError
from streamds.core.lazy import loaded_class

# The names of the types that NumPy lacks, and that torch and ml_dtypes store in the same way.
_SHARED_TYPES = ("bfloat16", "float8_")


def is_torch_tensor(value: Any) -> bool:
    return isinstance(value, loaded_class("torch", "Tensor"))


def is_extension(dtype: DType) -> bool:
    """Whether it is one of ml_dtypes' numbers, such as bfloat16."""
    return dtype.type.__module__.startswith("ml_dtypes")


def is_array_of_numbers(value: Any) -> bool:
    """A masked array is not, nor is any subclass that may mean more than its numbers."""
    return type(value) in (np.ndarray, np.memmap) and (
        value.dtype.kind in NUMERIC_KINDS + "c" or is_extension(value.dtype)
    )


def array_of(tensor: Any) -> Array:
    """A torch tensor's values, in the same memory if it is on the CPU."""
    torch, name = sys.modules["torch"], str(tensor.dtype).removeprefix("torch.")
    tensor = tensor.detach().cpu().resolve_conj().resolve_neg()
    if not name.startswith(_SHARED_TYPES):
        return tensor.numpy()
    try:
        dtype = np.dtype(getattr(importlib.import_module("ml_dtypes"), name))
    except ImportError:
        raise InputError(f"NumPy has no {name}; install ml_dtypes, or cast the tensor") from None
    return tensor.view(getattr(torch, f"int{8 * dtype.itemsize}")).numpy().view(dtype)


def tensor_of(torch: Any, array: Array) -> Any:
    """A torch tensor in an array's memory."""
    if not is_extension(array.dtype):
        return torch.from_numpy(array)
    name = array.dtype.name
    if not name.startswith(_SHARED_TYPES) or not hasattr(torch, name):
        raise InputError(f"torch has no {name} tensors; cast the column in a map")
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, name))
