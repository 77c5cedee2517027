"""From a ``device`` argument to a Device."""

import sys
from typing import Any

from streamds.core import checks
from streamds.core.cells import Array
from streamds.core.tensor import Tensor
from streamds.devices.base import Device
from streamds.devices.torch_tensors import torch_device

_ALLOWED = (
    '"cpu", "cuda", "cuda:N" or a torch.device (with the extra streamds[torch]), a JAX device or '
    "sharding (with streamds[jax]), or a streamds.Device"
)


class Host(Device):
    """Rows stay where they are, as Tensors."""

    def put(self, array: Array) -> Tensor:
        return Tensor(array)

    def __str__(self) -> str:
        return "the host"


def device_for(given: Any) -> Device:
    """Call it on the consumer's thread, whose current GPU and JAX settings it takes."""
    # Whoever has an object of a framework's has imported that framework.
    torch, jax = sys.modules.get("torch"), sys.modules.get("jax")
    if isinstance(given, Device):
        return given
    if isinstance(given, str) or (torch is not None and isinstance(given, torch.device)):
        return torch_device(given, _ALLOWED)
    if jax is not None and isinstance(given, (jax.Device, jax.sharding.Sharding)):
        from streamds.devices.jax_arrays import JaxDevice

        return JaxDevice(given)
    raise checks.wrong_type("device", _ALLOWED, given)


def name_of(device: Device) -> str:
    """For reports. It is the same for each iterator, so that their profiles add up."""
    is_ours = type(device).__module__.startswith("streamds.")
    return str(device) if is_ours else type(device).__name__
