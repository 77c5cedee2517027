"""The device that gives JAX arrays."""

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from streamds.core.cells import Array
from streamds.core.errors import InputError
from streamds.devices.casting import Caster
from streamds.devices.lookup import ComputingDevice, Lookup

_NARROWED = {"i8": "i4", "u8": "u4", "f8": "f4", "c16": "c8"}
_EVEN_BATCHES = "use a batch size that divides, with drop_remainder=True"


class JaxDevice(ComputingDevice):
    """Puts arrays on a ``jax.Device``, or spreads them as a sharding says."""

    def __init__(self, target: Any) -> None:
        import jax.experimental

        self._jax = jax
        self._target = target
        self._spans_processes = not getattr(target, "is_fully_addressable", True)
        self._process = jax.process_index() if self._spans_processes else None
        # It can be set for one thread, so the sending thread must be told what the consumer has.
        self._x64 = jax.dtypes.canonicalize_dtype(np.int64) == np.int64
        remedy = "cast the column in a map" + ("" if self._x64 else ", or set jax_enable_x64")
        self._caster = Caster({} if self._x64 else _NARROWED, "JAX", remedy)
        self._has_warned = False
        # Older releases have it only among the experiments, and newer ones only at the top.
        self._enable_x64 = (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64

    def put(self, array: Array) -> Any:
        return self._put(self._caster.cast(array), self._target_for(array.shape))

    def look_up(self, lookup: Lookup) -> Any:
        """Shard by shard, since processes would have to start a joint computation in step."""
        table, target = self._caster.cast(lookup.table), self._target_for(lookup.shape)
        pixels = self._put(lookup.pixels, self._before_transposing(target, lookup.order))
        shape = tuple(pixels.shape[axis] for axis in lookup.order)
        parts, shards = [], pixels.addressable_shards
        for shard in shards:
            rows = table
            if (axis := lookup.channel_axis) is not None:
                rows = table[_local_slice(shard, shards, lookup.order[axis])]
            with self._enable_x64(self._x64):
                parts.append(_look_up()(shard.data, rows, lookup.order, lookup.channel_shape))
        if isinstance(target, self._jax.Device):
            return parts[0]
        with self._enable_x64(self._x64):
            return self._jax.make_array_from_single_device_arrays(shape, target, parts)

    def wait(self, values: Sequence[Any]) -> None:
        self._jax.block_until_ready(values)

    def __str__(self) -> str:
        if isinstance(self._target, self._jax.Device):
            return f"JAX's {self._target}"
        return f"{len(self._target.device_set)} JAX device(s)"

    def _put(self, array: Array, target: Any) -> Any:
        # On the CPU the result may share the array's memory. JAX then keeps the array alive, and
        # the pipeline does not write to that memory again.
        with self._enable_x64(self._x64):
            if self._spans_processes:
                return self._jax.make_array_from_process_local_data(target, array)
            return self._jax.device_put(array, target)

    def _before_transposing(self, target: Any, order: tuple[int, ...]) -> Any:
        """Where pixels must go, for each device to make its own part of the target's array."""
        kinds = self._jax.sharding
        if isinstance(target, self._jax.Device):
            return target
        is_known = isinstance(target, kinds.NamedSharding | kinds.SingleDeviceSharding)
        usual_memory = next(iter(target.addressable_devices)).default_memory().kind
        if not is_known or target.memory_kind not in (None, usual_memory):
            raise InputError("it needs a device, or a NamedSharding in the devices' own memory")
        if not isinstance(target, kinds.NamedSharding):
            return target
        names = dict(zip(order, target.spec, strict=False))
        spec = kinds.PartitionSpec(*map(names.get, range(len(order))))
        return kinds.NamedSharding(target.mesh, spec)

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
        parts = _parts_along(names, self._target.mesh, self._process)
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
        return _parts_along(names, mesh) > _parts_along(names, mesh, self._process)


@functools.cache
def _look_up() -> Callable[..., Any]:
    """One function for all iterators, so that each shape is compiled once."""
    import jax

    def look_up(pixels: Any, table: Any, order: Any, channel_shape: Any) -> Any:
        channels = np.arange(len(table), dtype=np.int32).reshape(channel_shape)
        pixels = pixels.transpose(order).astype(np.int32)
        return table[jax.numpy.broadcast_to(channels, pixels.shape), pixels]

    return jax.jit(look_up, static_argnums=(2, 3))


def _local_slice(shard: Any, shards: Sequence[Any], axis: int) -> slice:
    """Where a shard lay in its process's array, whose parts may lie apart in the global one."""
    starts = sorted({each.index[axis].start or 0 for each in shards})
    size = shard.data.shape[axis]
    start = starts.index(shard.index[axis].start or 0) * size
    return slice(start, start + size)


@functools.lru_cache(maxsize=256)
def _parts_along(names: Any, mesh: Any, process: int | None = None) -> int:
    """How many parts of an axis that is split over `names` a process has, or all have.

    ``mesh.local_mesh`` would tell, but only if the process's devices are next to each other.
    """
    listed = names if isinstance(names, tuple) else () if names is None else (names,)
    axes = [mesh.axis_names.index(name) for name in listed]
    return len(
        {
            tuple(place[axis] for axis in axes)
            for place, device in np.ndenumerate(mesh.devices)
            if process in (None, device.process_index)
        }
    )
