"""Connecting a network to a device queue, so that it takes its own inputs."""

import sys
from collections.abc import Callable
from typing import Any, NoReturn

from streamds.core import checks
from streamds.core.tensor import Tensor
from streamds.devices.device_iterator import DeviceIterator
from streamds.devices.device_queue import DeviceQueue
from streamds.devices.helper import DatasetHelper
from streamds.devices.nested import map_nested
from streamds.devices.numbers import is_array_of_numbers

_NEEDS_DEVICE = (
    "With no device, the network gets streamds Tensors. For torch tensors or JAX arrays, give "
    'DatasetHelper or device_que a device, such as "cpu" or jax.devices()[0].'
)


def connect_network_with_dataset(
    network: Callable[..., Any], dataset_helper: DatasetHelper | DeviceQueue
) -> Any:
    """Wrap any callable, so that each call takes a row from the device queue for its arguments.

    Arguments of your own go before the row's, as a JAX function's state does. Attributes, such as
    ``train`` and ``parameters``, are the network's. A helper feeds one network. With no device,
    a MindSpore ``Cell`` gets MindSpore's tensors.

    Args:
        dataset_helper: A `DatasetHelper` in sink mode, or what `Dataset.device_que` gives.

    Example:
        >>> helper = ds.DatasetHelper(ds.NumpySlicesDataset([1, 2], shuffle=False))
        >>> network = ds.connect_network_with_dataset(lambda x: 10 * int(x), helper)
        >>> [network(*inputs) for inputs in helper]
        [10, 20]
    """
    checks.function("network", network)
    if isinstance(dataset_helper, DatasetHelper):
        feed = dataset_helper._sink("connect_network_with_dataset")
        connected = ConnectedNetwork(network, lambda: feed, dataset_helper._steps_per_call)
    elif isinstance(dataset_helper, DeviceQueue):
        connected = ConnectedNetwork(network, dataset_helper._sending, 1)
    else:
        allowed = "a DatasetHelper or what device_que gives"
        raise checks.wrong_type("dataset_helper", allowed, dataset_helper)
    if isinstance(network, ConnectedNetwork):
        raise ValueError("network is connected already; connect the one that it wraps")
    if dataset_helper._network not in (None, network):
        raise ValueError(
            "dataset_helper feeds another network, and two would each get a part of the rows; "
            "create one for each network"
        )
    dataset_helper._network = network
    return connected


class ConnectedNetwork:
    """It has no public name of its own, which could hide one of the network's."""

    __slots__ = ("__feed", "__steps", "__weakref__", "__wrapped__")
    __wrapped__: Callable[..., Any]

    def __init__(
        self, network: Callable[..., Any], feed: Callable[[], DeviceIterator], steps: int
    ) -> None:
        self.__wrapped__ = network
        self.__feed = feed
        self.__steps = steps

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        if self.__steps > 1 and (arguments or options):
            raise TypeError(
                "with a __loop_size__ above 1 the network takes no arguments, since state that is "
                "passed in would not carry from one step to the next"
            )
        if _is_jax_compiling():
            raise RuntimeError(
                "JAX is compiling a call of a connected network, which would then get the same "
                "row for good; connect the function after jax.jit, and call it from Python"
            )
        for _ in range(self.__steps):
            inputs = _inputs_for(self.__wrapped__, self.__feed().take())
            try:
                result = self.__wrapped__(*arguments, *inputs, **options)
            except TypeError as error:  # torch's says "must be Tensor, not Tensor".
                if any(isinstance(each, Tensor) for each in inputs):
                    error.add_note(_NEEDS_DEVICE)
                raise
        return result

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "__wrapped__"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(ConnectedNetwork):
            object.__setattr__(self, name, value)
        else:
            setattr(self.__wrapped__, name, value)

    def __dir__(self) -> list[str]:
        return dir(self.__wrapped__)

    def __reduce__(self, *_: object) -> NoReturn:
        raise TypeError(
            "a connected network cannot be pickled or copied, since the copy would take rows from "
            "the same queue; use the plain network, which is its __wrapped__"
        )

    __deepcopy__ = __reduce__  # Or the network's own would be found.

    def __repr__(self) -> str:
        return f"<connected {self.__wrapped__!r}>"


def _is_jax_compiling() -> bool:
    if sys.modules.get("jax") is None:
        return False
    from jax import ad_checkpoint, core

    # It is traced under jit and scan, though not under grad, and otherwise runs nothing.
    return isinstance(ad_checkpoint.checkpoint_name(0, "probe"), core.Tracer)


def _inputs_for(network: Any, row: list[Any]) -> list[Any]:
    """The row as it is, except that a Cell takes no Tensors but MindSpore's."""
    mindspore: Any = sys.modules.get("mindspore")
    if mindspore is None or not isinstance(network, mindspore.nn.Cell):
        return row

    def convert(value: Any) -> Any:
        array = value.asnumpy() if isinstance(value, Tensor) else value
        if not is_array_of_numbers(array):
            return value
        return mindspore.Tensor(array.astype(array.dtype.newbyteorder("="), "C", copy=False))

    return map_nested(convert, row)
