"""An asyncio streaming data loader with the API of ``mindspore.dataset``.

What ``__all__`` lists, here and in `config`, `dtype`, `transforms` and `vision`, is public.
Every other module is private.
"""

from streamds import config, dtype, transforms, vision
from streamds.core.errors import PipelineError
from streamds.core.randomness import row_rng
from streamds.core.tensor import Tensor
from streamds.dataset import Dataset
from streamds.sources.generator import GeneratorDataset
from streamds.sources.image_folder import ImageFolderDataset
from streamds.sources.numpy_slices import NumpySlicesDataset

__version__ = "0.1.0"

__all__ = [
    "Dataset",
    "GeneratorDataset",
    "ImageFolderDataset",
    "NumpySlicesDataset",
    "PipelineError",
    "Tensor",
    "config",
    "dtype",
    "row_rng",
    "transforms",
    "vision",
]
