"""The value type of rows when ``output_numpy`` is False."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from streamds.core.cells import Array, DType, to_dtype


class Tensor(NDArrayOperatorsMixin):
    """A host array that NumPy and torch can take without a copy.

    It supports the array protocol and DLPack. Arithmetic and comparisons give NumPy results.

    Example:
        >>> tensor = ds.Tensor([1, 2], ds.dtype.float32)
        >>> tensor.asnumpy()
        array([1., 2.], dtype=float32)
        >>> np.from_dlpack(tensor).shape
        (2,)
    """

    __slots__ = ("_array",)

    def __init__(self, input_data: Any, dtype: Any = None) -> None:
        self._array = np.asarray(input_data, None if dtype is None else to_dtype("dtype", dtype))

    def asnumpy(self) -> Array:
        """The values as a NumPy array that shares this tensor's memory."""
        return self._array

    def numpy(self) -> Array:
        """The same as `asnumpy`."""
        return self._array

    def item(self) -> Any:
        """The only value, as a Python scalar."""
        return self._array.item()

    def tolist(self) -> Any:
        """The values as nested Python lists."""
        return self._array.tolist()

    def astype(self, dtype: Any) -> "Tensor":
        """A copy with another element type."""
        return Tensor(self._array.astype(to_dtype("dtype", dtype)))

    @property
    def shape(self) -> tuple[int, ...]:
        return self._array.shape

    @property
    def dtype(self) -> DType:
        return self._array.dtype

    @property
    def ndim(self) -> int:
        return self._array.ndim

    @property
    def size(self) -> int:
        return self._array.size

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is None:  # NumPy 1 has no copy=None.
            return np.asarray(self._array, dtype)
        return np.array(self._array, dtype, copy=copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        given = options.get("out", ())
        if given:
            options["out"] = tuple(map(_unwrap, given))
        result = getattr(ufunc, method)(*map(_unwrap, inputs), **options)
        return given[0] if len(given) == 1 else result

    def __dlpack__(self, **options: Any) -> Any:
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._array.__dlpack_device__()

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name in ("to", "cuda", "cpu", "device", "float", "long"):
                raise AttributeError(
                    f"a streamds Tensor has no {name!r}; for torch tensors, use "
                    'create_tuple_iterator(device="cpu") or device="cuda"'
                )
            return object.__getattribute__(self, name)

    def __len__(self) -> int:
        return len(self._array)

    def __getitem__(self, index: Any) -> "Tensor":
        return Tensor(self._array[_unwrap(index)])

    def __iter__(self) -> Iterator["Tensor"]:
        return map(Tensor, self._array)

    def __bool__(self) -> bool:
        return bool(self._array)

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __index__(self) -> int:
        return self._array.__index__()

    def __format__(self, spec: str) -> str:
        return format(self._array, spec)

    def __str__(self) -> str:
        return str(self._array)

    def __repr__(self) -> str:
        values = np.array2string(self._array, separator=", ")
        return f"Tensor(shape={self.shape}, dtype={self.dtype}, value={values})"


def _unwrap(value: Any) -> Any:
    return value.asnumpy() if isinstance(value, Tensor) else value
