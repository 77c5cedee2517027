"""Files wherever they are. This is the only place that tells local paths from URLs."""

import os
from typing import BinaryIO


def open_file(path: str) -> BinaryIO:
    """A binary, seekable file. It blocks, as do its methods."""
    return open(path, "rb")


def file_size(path: str) -> int:
    return os.path.getsize(path)
