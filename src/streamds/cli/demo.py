"""``streamds demo``: a folder of photos to augmented training batches, through a cache."""

import argparse
import contextlib
import math
import os
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import streamds as ds
from streamds import vision
from streamds.cli import profile
from streamds.cli.options import existing_folder, picture_path, positive_int
from streamds.cli.sample_images import draw_image_folder
from streamds.core.cells import Array
from streamds.core.files import write_atomically
from streamds.core.lazy import PIL

MEAN = (123.675, 116.28, 103.53)
STD = (58.395, 57.12, 57.375)
BATCH_SIZE = 32
_PICTURE_COLUMNS = 8


def add_command(commands: Any) -> None:
    summary = "run a training pipeline over photos, and save a picture of one batch"
    parser = commands.add_parser("demo", help=summary, description=summary.capitalize() + ".")
    parser.add_argument(
        "folder",
        nargs="?",
        type=existing_folder,
        metavar="FOLDER",
        help="has one subfolder of images per class (default: a small set drawn on the spot)",
    )
    parser.add_argument(
        "--epochs",
        type=positive_int,
        default=3,
        help="all but the first read from a cache in memory (default: %(default)s)",
    )
    parser.add_argument(
        "--output",
        type=picture_path,
        default="streamds-demo.png",
        metavar="PNG",
        help="where to save the picture, with the profile beside it (default: %(default)s)",
    )
    parser.set_defaults(run=run)


class _Epoch(NamedTuple):
    images: int
    seconds: float


def training_pipeline(photos: ds.Dataset) -> ds.Dataset:
    """What is the same in every epoch comes before the cache, and what is random after it."""
    prepare = [vision.Decode(), vision.Resize(256)]
    augment = [
        vision.RandomResizedCrop(224),
        vision.RandomHorizontalFlip(),
        vision.Normalize(MEAN, STD),
        vision.HWC2CHW(),
    ]
    return photos.map(prepare, "image").cache().map(augment, "image").batch(BATCH_SIZE)


def run(options: argparse.Namespace) -> int:
    with contextlib.ExitStack() as cleanup:
        folder = options.folder
        if folder is None:
            print("No folder given, so drawing a small set of images.")
            folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="streamds-demo-"))
            draw_image_folder(folder)
        photos = ds.ImageFolderDataset(folder, shuffle=True)
        # Loading the image libraries would otherwise slow the first epoch, and flatter the cache.
        list(training_pipeline(photos.take(1)))
        profiler = cleanup.enter_context(ds.Profiler(_profile_folder(options.output, folder)))
        epochs, first_batch = _consume(training_pipeline(photos), options.epochs)
    _print_rates(*epochs)
    _save_picture(first_batch, options.output)
    print(f"Saved a batch of shape {first_batch.shape} as {options.output}")
    profile.show(profiler.analyse())
    return 0


def _profile_folder(picture: str, photos: str) -> str:
    """Beside the picture. Among the photos it is hidden, or it would pass for a class."""
    parent = os.path.dirname(picture) or "."
    hidden = "." if Path(parent).resolve().is_relative_to(Path(photos).resolve()) else ""
    return os.path.join(parent, hidden + profile.DEFAULT_FOLDER)


def _consume(data: ds.Dataset, num_epochs: int) -> tuple[list[_Epoch], Array]:
    """Read every batch as a training loop would. Gives the epochs' timings and the first batch."""
    from tqdm import tqdm

    epochs = []
    kept: list[Array] = []
    with tqdm(total=num_epochs * len(data), unit="batch") as progress:
        for _ in range(num_epochs):
            count, began = 0, time.perf_counter()
            # An iterator for each epoch, so that none is prefetched in the time of the one before.
            with data.create_tuple_iterator(num_epochs=1, output_numpy=True) as batches:
                for images, _labels in batches:
                    kept = kept or [images]
                    count += len(images)
                    progress.update()
            epochs.append(_Epoch(count, time.perf_counter() - began))
    return epochs, kept[0]


def _print_rates(first: _Epoch, *later: _Epoch) -> None:
    print(f"First epoch, decoding and filling the cache: {_rate([first])}")
    if later:
        print(f"Later epochs, reading from the cache:        {_rate(later)}")


def _rate(epochs: Sequence[_Epoch]) -> str:
    images, seconds = map(sum, zip(*epochs, strict=True))
    return f"{images / seconds:6,.0f} images/s ({images:,} in {seconds:.2f} s)"


def _save_picture(batch: Array, path: str) -> None:
    images = (batch.transpose(0, 2, 3, 1) * STD + MEAN).round().clip(0, 255).astype(np.uint8)
    _, height, width, _ = images.shape
    columns = min(len(images), _PICTURE_COLUMNS)
    sheet = PIL.Image.new("RGB", (columns * width, math.ceil(len(images) / columns) * height))
    for index, image in enumerate(images):
        row, column = divmod(index, columns)
        sheet.paste(PIL.Image.fromarray(image), (column * width, row * height))
    with write_atomically(path) as file:
        sheet.save(file, "PNG")
