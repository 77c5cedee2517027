"""An asyncio streaming data loader with the API of ``mindspore.dataset``.

What ``__all__`` lists is public, here and in the modules that it names.
Every other module is private.
"""

from typing import TYPE_CHECKING

from streamds import config, dtype
from streamds.core.absent import explain_absence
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
    from streamds import audio, testing, text, transforms, vision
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
    "TFRecordDataset": "sources.tfrecord",
    "TarDataset": "sources.tar",
    "TextFileDataset": "sources.text",
    "audio": "audio",
    "compare": "saved_pipelines",
    "connect_network_with_dataset": "devices.network",
    "deserialize": "saved_pipelines",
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
    _absent = explain_absence(
        __name__,
        """AGNewsDataset AmazonReviewDataset CLUEDataset CMUArcticDataset Caltech101Dataset
        Caltech256Dataset CelebADataset CityscapesDataset CoNLL2000Dataset CocoDataset
        DBpediaDataset DIV2KDataset EMnistDataset EnWik9Dataset
        FakeImageDataset FlickrDataset Flowers102Dataset Food101Dataset GTZANDataset IMDBDataset
        IWSLT2016Dataset IWSLT2017Dataset KITTIDataset KMnistDataset LFWDataset LJSpeechDataset
        LSUNDataset LibriTTSDataset ManifestDataset Multi30kDataset OBSMindDataset OmniglotDataset
        PennTreebankDataset PhotoTourDataset Places365Dataset QMnistDataset RandomDataset
        RenderedSST2Dataset SBDataset SBUDataset SQuADDataset SST2Dataset STL10Dataset
        SUN397Dataset SVHNDataset SemeionDataset SogouNewsDataset SpeechCommandsDataset
        TedliumDataset UDPOSDataset USPSDataset VOCDataset WIDERFaceDataset WikiTextDataset
        YahooAnswersDataset YelpReviewDataset YesNoDataset debug sync_wait_for_dataset
        utils""",
    )
    __getattr__, __dir__ = exports_on_use(__name__, _HOMES, _absent)
