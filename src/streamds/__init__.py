"""An asyncio streaming data loader with the API of ``mindspore.dataset``.

What ``__all__`` lists, here and in `config`, `dtype`, `transforms` and `vision`, is public.
Every other module is private.
"""

from typing import TYPE_CHECKING

from streamds import config, dtype, transforms, vision
from streamds.core.absent import explain_absence
from streamds.core.errors import PipelineError
from streamds.core.randomness import row_rng
from streamds.core.tensor import Tensor
from streamds.dataset import Dataset
from streamds.dataset import zip_datasets as zip
from streamds.devices.base import Device
from streamds.formats.schema import Schema
from streamds.operators.batch_info import BatchInfo
from streamds.operators.callbacks import DSCallback, WaitedDSCallback
from streamds.persistence.api import compare, deserialize, serialize, show
from streamds.profiler.manager import ProfilingManager
from streamds.profiler.profiler import Profiler
from streamds.samplers.balancing import PKSampler, WeightedRandomSampler
from streamds.samplers.base import Sampler
from streamds.samplers.shuffle_mode import Shuffle
from streamds.samplers.subset import SubsetRandomSampler, SubsetSampler
from streamds.samplers.uniform import DistributedSampler, RandomSampler, SequentialSampler
from streamds.sink.helper import DatasetHelper
from streamds.sink.mindspore_adapter import to_mindspore
from streamds.sink.network import connect_network_with_dataset
from streamds.sources.cifar import Cifar10Dataset, Cifar100Dataset
from streamds.sources.csv import CSVDataset
from streamds.sources.generator import GeneratorDataset
from streamds.sources.image_folder import ImageFolderDataset
from streamds.sources.json_lines import JsonLinesDataset
from streamds.sources.mindrecord import MindDataset
from streamds.sources.mnist import FashionMnistDataset, MnistDataset
from streamds.sources.numpy_slices import NumpySlicesDataset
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
    "DatasetHelper",
    "Device",
    "DistributedSampler",
    "FashionMnistDataset",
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
    "compare",
    "config",
    "connect_network_with_dataset",
    "deserialize",
    "dtype",
    "row_rng",
    "serialize",
    "show",
    "to_mindspore",
    "transforms",
    "vision",
    "zip",
]

if not TYPE_CHECKING:
    __getattr__ = explain_absence(
        __name__,
        """AGNewsDataset AmazonReviewDataset CLUEDataset CMUArcticDataset Caltech101Dataset
        Caltech256Dataset CelebADataset CityscapesDataset CoNLL2000Dataset CocoDataset
        DBpediaDataset DIV2KDataset DatasetCache EMnistDataset EnWik9Dataset ErrorSamplesMode
        FakeImageDataset FlickrDataset Flowers102Dataset Food101Dataset GTZANDataset IMDBDataset
        IWSLT2016Dataset IWSLT2017Dataset KITTIDataset KMnistDataset LFWDataset LJSpeechDataset
        LSUNDataset LibriTTSDataset ManifestDataset Multi30kDataset OBSMindDataset OmniglotDataset
        PennTreebankDataset PhotoTourDataset Places365Dataset QMnistDataset RandomDataset
        RenderedSST2Dataset SBDataset SBUDataset SQuADDataset SST2Dataset STL10Dataset
        SUN397Dataset SVHNDataset SemeionDataset SogouNewsDataset SpeechCommandsDataset
        TedliumDataset UDPOSDataset USPSDataset VOCDataset WIDERFaceDataset WikiTextDataset
        YahooAnswersDataset YelpReviewDataset YesNoDataset audio debug sync_wait_for_dataset text
        utils""",
    )
