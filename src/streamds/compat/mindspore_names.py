"""Classes that MindSpore programs name, mostly for ``isinstance``, and that we have no use for."""

from collections.abc import Callable, Iterable
from enum import IntEnum
from typing import Any

from streamds.dataset import Dataset, checked_dataset, graph_of, zip_datasets
from streamds.devices.device_queue import DeviceQueue as TransferDataset
from streamds.graph.node import Node
from streamds.graph.parts import Sampled
from streamds.graph.row_maps import Unchanged
from streamds.iterators.iterator import DatasetIterator as Iterator
from streamds.operators.custom_batch import CustomBatch
from streamds.samplers.base import Sampler as BuiltinSampler
from streamds.samplers.user import IterableSampler

__all__ = [
    "AudioBaseDataset",
    "BatchDataset",
    "BucketBatchByLengthDataset",
    "BuiltinSampler",
    "ConcatDataset",
    "FilterDataset",
    "Implementation",
    "IterSampler",
    "Iterator",
    "MapDataset",
    "MappableDataset",
    "PaddedBatchDataset",
    "ProjectDataset",
    "RenameDataset",
    "RepeatDataset",
    "ShuffleDataset",
    "SkipDataset",
    "SourceDataset",
    "TakeDataset",
    "TextBaseDataset",
    "TransferDataset",
    "UnionBaseDataset",
    "VisionBaseDataset",
    "ZipDataset",
]


class Implementation(IntEnum):
    """MindSpore's choice of C++ or Python for a transform. Setting it has no effect here."""

    C = 0
    PY = 1


class IterSampler(IterableSampler):
    """Any iterable of indices, as a `Sampler` that can have a child.

    Example:
        >>> [int(x) for (x,) in ds.NumpySlicesDataset([5, 6, 7], sampler=ds.IterSampler([2, 0]))]
        [7, 5]
    """

    def __init__(self, sampler: Iterable[int], num_samples: int | None = None) -> None:
        super().__init__(sampler, num_samples)


class _Kind(type):
    """Every operator gives a plain `Dataset`, so this kind of class looks at its last op."""

    matches: Callable[[Node], bool]
    build: Callable[..., Dataset] | None

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, Dataset) and cls.matches(_last_op(graph_of(instance)))

    def __call__(cls, *arguments: Any, **options: Any) -> Any:
        if cls.build is None or cls.__module__ != __name__:
            raise TypeError(f"{cls.__name__} cannot be built; use a source and its methods")
        return cls.build(*arguments, **options)


def _last_op(node: Node) -> Node:
    """A ``cache=`` argument is an op of its own here, on top of the one that it was given to."""
    return _last_op(node.inputs[0]) if isinstance(node.row_map(), Unchanged) else node


def _kind(name: str, matches: Callable[[Node], bool], build: Any = None) -> Any:
    return _Kind(name, (Dataset,), {"matches": matches, "build": build, "__module__": __name__})


def _made_by(method: Callable[..., Dataset], op: str) -> Any:
    def build(input_dataset: Dataset, *arguments: Any, **options: Any) -> Dataset:
        return method(checked_dataset("input_dataset", input_dataset), *arguments, **options)

    return _kind(f"{op}Dataset", lambda node: _op_name(node) == op, build)


def _op_name(node: Node) -> str:
    is_padded = isinstance(node, CustomBatch) and node.pad_info is not None
    return "PaddedBatch" if is_padded else node.name


def _concat(datasets: list[Dataset]) -> Dataset:
    first, *rest = datasets
    return checked_dataset("each of datasets", first).concat(rest)


BatchDataset = _made_by(Dataset.batch, "Batch")
BucketBatchByLengthDataset = _made_by(Dataset.bucket_batch_by_length, "BucketBatchByLength")
FilterDataset = _made_by(Dataset.filter, "Filter")
MapDataset = _made_by(Dataset.map, "Map")
PaddedBatchDataset = _made_by(Dataset.padded_batch, "PaddedBatch")
ProjectDataset = _made_by(Dataset.project, "Project")
RenameDataset = _made_by(Dataset.rename, "Rename")
RepeatDataset = _made_by(Dataset.repeat, "Repeat")
ShuffleDataset = _made_by(Dataset.shuffle, "Shuffle")
SkipDataset = _made_by(Dataset.skip, "Skip")
TakeDataset = _made_by(Dataset.take, "Take")
ConcatDataset = _kind("ConcatDataset", lambda node: node.name == "Concat", _concat)
ZipDataset = _kind("ZipDataset", lambda node: node.name == "Zip", zip_datasets)
SourceDataset = _kind("SourceDataset", lambda node: not node.inputs)
MappableDataset = _kind(
    "MappableDataset", lambda node: not node.inputs and isinstance(node, Sampled)
)

# Every other source, and every operator, belongs to all four of these kinds.
_IMAGE_SOURCES = {"Cifar10", "Cifar100", "FashionMnist", "ImageFolder", "Mnist"}
_TEXT_SOURCES = {"TextFile"}
VisionBaseDataset = _kind("VisionBaseDataset", lambda node: node.name not in _TEXT_SOURCES)
TextBaseDataset = _kind("TextBaseDataset", lambda node: node.name not in _IMAGE_SOURCES)
AudioBaseDataset, UnionBaseDataset = (
    _kind(name, lambda node: node.name not in _IMAGE_SOURCES | _TEXT_SOURCES)
    for name in ("AudioBaseDataset", "UnionBaseDataset")
)
