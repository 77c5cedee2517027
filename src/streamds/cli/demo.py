"""``streamds demo``: a folder of photos to augmented training batches."""

import argparse
import contextlib
import math
import os
import tempfile
import time
from pathlib import Path
from typing import Any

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
    parser.add_argument("--epochs", type=positive_int, default=3, help="default: %(default)s")
    parser.add_argument(
        "--output",
        type=picture_path,
        default="streamds-demo.png",
        metavar="PNG",
        help="where to save the picture, with the profile beside it (default: %(default)s)",
    )
    parser.set_defaults(run=run)


def training_pipeline(folder: str) -> ds.Dataset:
    augment = [
        vision.RandomCropDecodeResize(224),
        vision.RandomHorizontalFlip(),
        vision.Normalize(MEAN, STD),
        vision.HWC2CHW(),
    ]
    return ds.ImageFolderDataset(folder, shuffle=True).map(augment, "image").batch(BATCH_SIZE)


def run(options: argparse.Namespace) -> int:
    with contextlib.ExitStack() as cleanup:
        folder = options.folder
        if folder is None:
            print("No folder given, so drawing a small set of images.")
            folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="streamds-demo-"))
            draw_image_folder(folder)
        beside_picture = _profile_folder(options.output, folder)
        profiler = cleanup.enter_context(ds.Profiler(beside_picture))
        began = time.perf_counter()
        count, first_batch = _consume(training_pipeline(folder), options.epochs)
        seconds = time.perf_counter() - began
    print(f"{count:,} images in {seconds:.2f} s: {count / seconds:,.0f} images/s")
    _save_picture(first_batch, options.output)
    print(f"Saved a batch of shape {first_batch.shape} as {options.output}")
    profile.show(profiler.analyse())
    return 0


def _profile_folder(picture: str, photos: str) -> str:
    """Beside the picture. Among the photos it is hidden, or it would pass for a class."""
    parent = os.path.dirname(picture) or "."
    hidden = "." if Path(parent).resolve().is_relative_to(Path(photos).resolve()) else ""
    return os.path.join(parent, hidden + profile.DEFAULT_FOLDER)


def _consume(data: ds.Dataset, epochs: int) -> tuple[int, Array]:
    """Read every batch as a training loop would. Gives the image count and the first batch."""
    from tqdm import tqdm

    count = 0
    kept: list[Array] = []
    with (
        data.create_tuple_iterator(num_epochs=epochs, output_numpy=True) as batches,
        tqdm(total=epochs * len(batches), unit="batch") as progress,
    ):
        for _ in range(epochs):
            for images, _labels in batches:
                kept = kept or [images]
                count += len(images)
                progress.update()
    return count, kept[0]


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
