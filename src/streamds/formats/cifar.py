"""The binary versions of CIFAR: each record is its label bytes, then three planes of pixels."""

import logging
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from streamds import storage
from streamds.core.cells import Array
from streamds.core.errors import InputError
from streamds.formats.downloads import describe_folder, visible_files
from streamds.formats.errors import FormatError
from streamds.formats.fixed_records import RecordFile, load

_SIDE = 32
_CHANNELS = 3
_PICKLE_MAGIC = b"\x80\x02"  # No label is as high as 0x80.


@dataclass(frozen=True)
class Cifar:
    """One of the two datasets.

    Attributes:
        patterns: What the names of each usage's files begin with.
        counts: How many records each usage's files have in the download.
    """

    download: str
    labels: tuple[str, ...]
    patterns: Mapping[str, str]
    counts: Mapping[str, int]

    def find_files(self, folder: str, usage: str) -> list[str]:
        usages = self.patterns if usage == "all" else [usage]
        names = [name for name in visible_files(folder) if self._usage_of(name) in usages]
        paths = [storage.join(folder, name) for name in names if name.endswith(".bin")]
        if paths:
            return paths
        if any("." not in name for name in names):
            raise InputError(f"{folder!r} holds {self._python_version()}")
        raise InputError(
            f"{folder!r} has none of the .bin files of {self.download} for usage {usage!r}: "
            + describe_folder(folder)
        )

    def open(self, path: str) -> RecordFile:
        (content, stamp), size = load(path), len(self.labels) + _CHANNELS * _SIDE**2
        if content[:2] == _PICKLE_MAGIC:
            raise FormatError(f"the file is from {self._python_version()}", offset=0)
        expected = self.counts[self._usage_of(os.path.basename(path))]
        count, left_over = divmod(len(content), size)
        if left_over or not count:
            # The records that are lost still count, so that every order and shard meets the cut.
            count = max(count + 1, expected)
        elif count < expected:
            message = "%s has %d records, where the file in %s has %d"
            logging.getLogger("streamds").warning(message, path, count, self.download, expected)
        return RecordFile(path, content, 0, size, count, stamp)

    def _usage_of(self, name: str) -> str:
        return next((usage for usage, p in self.patterns.items() if re.match(p, name)), "")

    def _python_version(self) -> str:
        return f"the Python version, which is pickled and so unsafe to load; use {self.download}"


CIFAR_10 = Cifar(
    "cifar-10-binary.tar.gz",
    ("label",),
    {"train": ".*data_batch", "test": ".*test_batch"},
    {"train": 10_000, "test": 10_000},
)
CIFAR_100 = Cifar(
    "cifar-100-binary.tar.gz",
    ("coarse_label", "fine_label"),
    {"train": ".*train", "test": ".*test(?!_batch)"},
    {"train": 50_000, "test": 10_000},
)


def interleave(planes: Array) -> Array:
    """(N, 32, 32, 3) images from rows of pixel bytes."""
    by_channel = planes.reshape(-1, _CHANNELS, _SIDE, _SIDE)
    images = np.empty((len(planes), _SIDE, _SIDE, _CHANNELS), np.uint8)
    for channel in range(_CHANNELS):  # Several times faster than copying a transposed view.
        images[..., channel] = by_channel[:, channel]
    return images
