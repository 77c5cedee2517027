"""An asyncio streaming data loader with the API of ``mindspore.dataset``.

What ``__all__`` lists is public, here and in the modules that it names.
Every other module is private.
"""

from typing import TYPE_CHECKING

from streamds import config, dtype
from streamds.compat import import_paths
from streamds.core.aliases import register
from streamds.core.error_policy import ErrorSamplesMode
from streamds.core.errors import PipelineError
from streamds.core.lazy import exports_on_use
from streamds.core.randomness import row_rng
from streamds.core.tensor import Tensor
from streamds.dataset import Dataset, mix
from streamds.dataset import zip_datasets as zip
from streamds.devices.base import Device
from streamds.operators.custom_batch import BatchInfo
from streamds.operators.shared.callbacks import DSCallback, WaitedDSCallback
from streamds.samplers.balancing import PKSampler, WeightedRandomSampler
from streamds.samplers.base import Sampler
from streamds.samplers.shuffle_mode import Shuffle
from streamds.samplers.subset import SubsetRandomSampler, SubsetSampler
from streamds.samplers.uniform import DistributedSampler, RandomSampler, SequentialSampler
from streamds.sources.generator.dataset import GeneratorDataset
from streamds.sources.numpy_slices import NumpySlicesDataset

if TYPE_CHECKING:
    from streamds import audio, mindrecord, testing, text, transforms, vision
    from streamds.caching.dataset_cache import DatasetCache
    from streamds.compat.to_mindspore import to_mindspore
    from streamds.compat.to_torch import to_torch
    from streamds.devices.helper import DatasetHelper
    from streamds.devices.network import connect_network_with_dataset
    from streamds.formats.schema import Schema
    from streamds.profiler.manager import ProfilingManager
    from streamds.profiler.profiler import Profiler
    from streamds.samplers.ranks import this_shard
    from streamds.saved_pipelines import compare, deserialize, serialize, show
    from streamds.service import Service
    from streamds.sources.cifar import Cifar10Dataset, Cifar100Dataset
    from streamds.sources.csv import CSVDataset
    from streamds.sources.file import FileDataset
    from streamds.sources.image_folder import ImageFolderDataset
    from streamds.sources.json_lines import JsonLinesDataset
    from streamds.sources.mindrecord import MindDataset
    from streamds.sources.mnist import FashionMnistDataset, MnistDataset
    from streamds.sources.padded import PaddedDataset
    from streamds.sources.parquet import ParquetDataset
    from streamds.sources.tar import TarDataset
    from streamds.sources.text import TextFileDataset
    from streamds.sources.tfrecord import TFRecordDataset

__version__ = "0.1.0"

__all__ = [
    "BatchInfo",
    "CSVDataset",
    "Cifar10Dataset",
    "Cifar100Dataset",
    "DSCallback",
    "Dataset",
    "DatasetCache",
    "DatasetHelper",
    "Device",
    "DistributedSampler",
    "ErrorSamplesMode",
    "FashionMnistDataset",
    "FileDataset",
    "GeneratorDataset",
    "ImageFolderDataset",
    "JsonLinesDataset",
    "MindDataset",
    "MnistDataset",
    "NumpySlicesDataset",
    "PKSampler",
    "PaddedDataset",
    "ParquetDataset",
    "PipelineError",
    "Profiler",
    "ProfilingManager",
    "RandomSampler",
    "Sampler",
    "Schema",
    "SequentialSampler",
    "Service",
    "Shuffle",
    "SubsetRandomSampler",
    "SubsetSampler",
    "TFRecordDataset",
    "TarDataset",
    "Tensor",
    "TextFileDataset",
    "WaitedDSCallback",
    "WeightedRandomSampler",
    "audio",
    "compare",
    "config",
    "connect_network_with_dataset",
    "deserialize",
    "dtype",
    "mindrecord",
    "mix",
    "row_rng",
    "serialize",
    "show",
    "testing",
    "text",
    "this_shard",
    "to_mindspore",
    "to_torch",
    "transforms",
    "vision",
    "zip",
]

# The modules of the names that are imported on first use.
_HOMES = {
    "CSVDataset": "sources.csv",
    "Cifar100Dataset": "sources.cifar",
    "Cifar10Dataset": "sources.cifar",
    "DatasetCache": "caching.dataset_cache",
    "DatasetHelper": "devices.helper",
    "FashionMnistDataset": "sources.mnist",
    "FileDataset": "sources.file",
    "ImageFolderDataset": "sources.image_folder",
    "JsonLinesDataset": "sources.json_lines",
    "MindDataset": "sources.mindrecord",
    "MnistDataset": "sources.mnist",
    "PaddedDataset": "sources.padded",
    "ParquetDataset": "sources.parquet",
    "Profiler": "profiler.profiler",
    "ProfilingManager": "profiler.manager",
    "Schema": "formats.schema",
    "Service": "service",
    "TFRecordDataset": "sources.tfrecord",
    "TarDataset": "sources.tar",
    "TextFileDataset": "sources.text",
    "audio": "audio",
    "compare": "saved_pipelines",
    "connect_network_with_dataset": "devices.network",
    "deserialize": "saved_pipelines",
    "mindrecord": "mindrecord",
    "serialize": "saved_pipelines",
    "show": "saved_pipelines",
    "testing": "testing",
    "text": "text",
    "this_shard": "samplers.ranks",
    "to_mindspore": "compat.to_mindspore",
    "to_torch": "compat.to_torch",
    "transforms": "transforms",
    "vision": "vision",
}

if not TYPE_CHECKING:
    register(import_paths.MODULES)
    __getattr__, __dir__ = exports_on_use(__name__, _HOMES, import_paths.TOP_LEVEL.getter(__name__))
