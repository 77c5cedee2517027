"""The device that gives JAX arrays."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamds.core.cells import Array
from streamds.core.errors import InputError
from streamds.devices.base import Device
from streamds.devices.casting import Caster

_NARROWED = {"i8": "i4", "u8": "u4", "f8": "f4", "c16": "c8"}
_EVEN_BATCHES = "use a batch size that divides, with drop_remainder=True"


class JaxDevice(Device):
    """Puts arrays on a ``jax.Device``, or spreads them as a sharding says."""

    def __init__(self, target: Any) -> None:
        import jax

        self._jax = jax
        self._target = target
        self._spans_processes = not getattr(target, "is_fully_addressable", True)
        # It can be set for one thread, so the sending thread must be told what the consumer has.
        self._x64 = jax.dtypes.canonicalize_dtype(np.int64) == np.int64
        remedy = "cast the column in a map" + ("" if self._x64 else ", or set jax_enable_x64")
        self._caster = Caster({} if self._x64 else _NARROWED, "JAX", remedy)
        self._has_warned = False

    def put(self, array: Array) -> Any:
        # On the CPU the result may share the array's memory. JAX then keeps the array alive, and
        # the pipeline does not write to that memory again.
        array, target = self._caster.cast(array), self._target_for(array.shape)
        with self._jax.enable_x64(self._x64):
            if self._spans_processes:
                return self._jax.make_array_from_process_local_data(target, array)
            return self._jax.device_put(array, target)

    def wait(self, values: Sequence[Any]) -> None:
        self._jax.block_until_ready(values)

    def __str__(self) -> str:
        if isinstance(self._target, self._jax.Device):
            return f"JAX's {self._target}"
        return f"{len(self._target.device_set)} JAX device(s)"

    def _target_for(self, shape: tuple[int, ...]) -> Any:
        """The sharding, less the axes that this shape lacks or cannot split evenly."""
        kinds, target = self._jax.sharding, self._target
        if not isinstance(target, kinds.NamedSharding):
            return target
        wanted = list(target.spec)
        if self._spans_processes and any(self._crosses_processes(n) for n in wanted[len(shape) :]):
            raise InputError(
                f"the shape {shape} lacks an axis of {target.spec} that joins the processes' "
                "rows; give the column that axis, or leave it out"
            )
        spec = [self._split(size, names, shape) for size, names in zip(shape, wanted, strict=False)]
        if spec == wanted:
            return target
        spec = kinds.PartitionSpec(*spec)
        return kinds.NamedSharding(target.mesh, spec, memory_kind=target.memory_kind)

    def _split(self, size: int, names: Any, shape: tuple[int, ...]) -> Any:
        """The mesh axes to split an axis over: `names`, or None if they do not divide it."""
        parts = _devices_along(names, self._target.mesh.local_mesh)
        if size % parts == 0:
            return names
        fault = f"an axis of {size} in the shape {shape} does not divide among {parts} devices"
        if self._spans_processes:
            raise InputError(f"{fault}; {_EVEN_BATCHES}")
        if not self._has_warned:
            self._has_warned = True
            warnings.warn(f"{fault}, so each gets all of it; {_EVEN_BATCHES}", stacklevel=1)
        return None

    def _crosses_processes(self, names: Any) -> bool:
        mesh = self._target.mesh
        return _devices_along(names, mesh) > _devices_along(names, mesh.local_mesh)


def _devices_along(names: Any, mesh: Any) -> int:
    listed = names if isinstance(names, tuple) else () if names is None else (names,)
    return math.prod(mesh.shape[name] for name in listed)
