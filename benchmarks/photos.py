"""1,000 JPEGs, shuffled: random resized crop to 224, flip, normalize, CHW float32.

Each function takes the photo folder and returns a function that gives one epoch of batches.
"""

import math
import os
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

ROWS = 1000
BATCH = 50
SIDE = 224
MEAN = (123.675, 116.28, 103.53)
STD = (58.395, 57.12, 57.375)
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def streamds(folder):
    from streamds import vision

    return _streamds(folder, [vision.RandomCropDecodeResize(SIDE)])


def streamds_decode_then_crop(folder):
    from streamds import vision

    return _streamds(folder, [vision.Decode(), vision.RandomResizedCrop(SIDE)])


def _streamds(folder, first_steps):
    import streamds as ds
    from streamds import vision

    steps = [vision.RandomHorizontalFlip(), vision.Normalize(MEAN, STD), vision.HWC2CHW()]
    data = ds.ImageFolderDataset(folder, shuffle=True).map(first_steps + steps, "image")
    # A new iterator for each epoch, so that no work of one epoch is timed in the one before.
    return lambda: data.batch(BATCH).create_tuple_iterator(num_epochs=1, output_numpy=True)


def opencv_loop(folder):
    """No framework and no checks: a thread per core, each filling whole batches in place."""
    import cv2

    cv2.setNumThreads(1)
    folders = sorted(Path(folder).iterdir())
    files = [(path, label) for label, each in enumerate(folders) for path in each.iterdir()]
    pool = ThreadPoolExecutor(CORES)

    def load(batch):
        images = np.empty((len(batch), 3, SIDE, SIDE), np.float32)
        for slot, (path, _) in zip(images, batch, strict=True):
            flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
            image = cv2.imdecode(np.frombuffer(path.read_bytes(), np.uint8), flags)
            image = cv2.resize(image[_random_box(*image.shape[:2])], (SIDE, SIDE))
            if random.random() < 0.5:
                image = cv2.flip(image, 1)
            for out, plane, mean, std in zip(slot, cv2.split(image), MEAN, STD, strict=True):
                cv2.addWeighted(plane, 1 / std, plane, 0, -mean / std, out, cv2.CV_32F)
        return images, np.array([label for _, label in batch], np.int32)

    def epoch():
        random.shuffle(files)
        return pool.map(load, [files[i : i + BATCH] for i in range(0, len(files), BATCH)])

    return epoch


def _random_box(height, width):
    for _ in range(10):
        area = height * width * random.uniform(0.08, 1)
        ratio = math.exp(random.uniform(math.log(3 / 4), math.log(4 / 3)))
        rows, columns = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
        if 0 < rows <= height and 0 < columns <= width:
            top, left = random.randint(0, height - rows), random.randint(0, width - columns)
            return slice(top, top + rows), slice(left, left + columns)
    return slice(None), slice(None)


def dataloader_pil(folder):
    """torchvision as its ImageNet example uses it."""
    from torchvision import datasets, transforms

    steps = [
        transforms.RandomResizedCrop(SIDE),
        transforms.RandomHorizontalFlip(),
        transforms.ToTensor(),
        transforms.Normalize([m / 255 for m in MEAN], [s / 255 for s in STD]),
    ]
    return _dataloader(datasets.ImageFolder(folder, transforms.Compose(steps)))


def dataloader_v2(folder):
    """torchvision as its guide advises for speed: its own decoder, v2 transforms on uint8."""
    import torch
    from torchvision import datasets, io
    from torchvision.transforms import v2

    steps = [
        v2.RandomResizedCrop(SIDE, antialias=True),
        v2.RandomHorizontalFlip(),
        v2.ToDtype(torch.float32),
        v2.Normalize(MEAN, STD, inplace=True),
    ]
    images = datasets.ImageFolder(
        folder, v2.Compose(steps), loader=lambda path: io.decode_image(path, mode="RGB")
    )
    return _dataloader(images)


def _dataloader(images):
    from torch.utils.data import DataLoader

    loader = DataLoader(images, BATCH, shuffle=True, num_workers=CORES, persistent_workers=True)
    return lambda: loader


CONTENDERS = [streamds, streamds_decode_then_crop, opencv_loop, dataloader_pil, dataloader_v2]
