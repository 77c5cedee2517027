"""Pickling between a worker and its parent, so that classes and tensors arrive as themselves."""

import functools
import io
import pickle
import sys
from collections.abc import Callable
from typing import Any

import cloudpickle
import numpy as np

_is_fork = False


def note_fork() -> None:
    """This process has its parent's classes, at the same addresses."""
    global _is_fork
    _is_fork = True


def dumps(value: Any, buffer_callback: Callable[[pickle.PickleBuffer], Any] | None = None) -> bytes:
    file = io.BytesIO()
    Pickler(file, protocol=5, buffer_callback=buffer_callback).dump(value)
    return file.getvalue()


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if is_plain_tensor(value):
            return _reduced_tensor(value)
        reduced = super().reducer_override(value)
        if _is_fork and isinstance(value, type) and reduced is not NotImplemented:
            # cloudpickle would send a copy of the class, which no `except` or isinstance matches.
            return _inherited, (value.__base__, id(value), value.__qualname__, _copy_of(value))
        return reduced


@functools.cache
def _copy_of(kind: type) -> bytes | None:
    """For a class that was made after the fork. The script's own have no need of one."""
    if getattr(sys.modules["__main__"], kind.__qualname__, None) is kind:
        return None
    try:
        return cloudpickle.dumps(kind)
    except Exception:
        return None


def _inherited(base: type, address: int, name: str, copy: bytes | None) -> Any:
    kinds: list[type] = type.__subclasses__(base)
    for kind in kinds:
        if id(kind) == address and kind.__qualname__ == name:
            return kind
    return getattr(sys.modules["__main__"], name) if copy is None else pickle.loads(copy)


def is_plain_tensor(tensor: Any) -> bool:
    if type(tensor) is not getattr(sys.modules.get("torch"), "Tensor", None):
        return False
    is_dense = tensor.layout == sys.modules["torch"].strided and not tensor.is_nested
    is_special = tensor.requires_grad or tensor.is_quantized or tensor.is_conj() or tensor.is_neg()
    return tensor.is_cpu and is_dense and not is_special and not vars(tensor) and tensor.numel() > 0


def _reduced_tensor(tensor: Any) -> Any:
    """As an array's buffer, which can go through shared memory. torch's own way is far slower."""
    dense = tensor if tensor.is_contiguous() else tensor.clone()
    data = dense.as_strided([dense.numel()], [1]).view(sys.modules["torch"].uint8).numpy()
    dtype = str(tensor.dtype).removeprefix("torch.")
    return _tensor, (pickle.PickleBuffer(data), dtype, tuple(dense.shape), dense.stride())


def _tensor(data: Any, dtype: str, shape: tuple[int, ...], strides: tuple[int, ...]) -> Any:
    import torch

    flat = torch.from_numpy(np.frombuffer(data, np.uint8))
    # Detached, it does not count as a view, on which some operations in place are refused.
    return flat.view(getattr(torch, dtype)).as_strided(shape, strides).detach()
