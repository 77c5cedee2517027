"""Writing and reading MindRecord files a row at a time, as ``mindspore.mindrecord`` does.

To train on the files, use `MindDataset`. To write a whole dataset, use `Dataset.save`.
"""

from typing import TYPE_CHECKING

from streamds.core.absent import explain_absence
from streamds.mindrecord.errors import (
    MindRecordException,
    MRMAddSchemaError,
    MRMBuildSchemaError,
    MRMDefineIndexError,
    MRMGetMetaError,
    MRMInvalidSchemaError,
    ParamTypeError,
    ParamValueError,
)
from streamds.mindrecord.file_reader import FileReader
from streamds.mindrecord.file_writer import FileWriter

__all__ = [
    "FileReader",
    "FileWriter",
    "MRMAddSchemaError",
    "MRMBuildSchemaError",
    "MRMDefineIndexError",
    "MRMGetMetaError",
    "MRMInvalidSchemaError",
    "MindRecordException",
    "ParamTypeError",
    "ParamValueError",
]

if not TYPE_CHECKING:
    __getattr__ = explain_absence(
        __name__,
        """Cifar100ToMR Cifar10ToMR CsvToMR FAILED ImageNetToMR MindPage MnistToMR SUCCESS
        TFRecordToMR set_dec_mode set_enc_key set_enc_mode""",
    )
