"""1,000 JPEGs, shuffled: random resized crop to 224, flip, normalize, CHW float32."""

import functools
import random
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from contest import (
    BATCH,
    CORES,
    Contender,
    Target,
    cut_into_epochs,
    in_batches,
    require,
    require_rows,
    spdl_epochs,
    spdl_source,
    stack_columns,
    tuple_epochs,
)
from photo_steps import (
    MEAN,
    SIDE,
    STD,
    load,
    load_batch,
    load_row,
    load_row_with_ffmpeg,
    random_box,
)

ROWS = 1000
COLUMNS = [((3, SIDE, SIDE), np.float32), ((), np.integer)]
TARGETS = [Target(1.15, peer="tensorflow")]


def streamds(folder, decode_first=False, persistent=False, **decoding):
    import streamds as ds

    return tuple_epochs(pipeline(ds, folder, decode_first, **decoding), persistent)


def mindspore(folder, readers):
    import mindspore.dataset as ds

    return tuple_epochs(pipeline(ds, folder, readers=readers, workers=CORES))


def pipeline(ds, folder, decode_first=False, readers=None, workers=None, **decoding):
    vision = ds.vision
    steps = [vision.RandomCropDecodeResize(SIDE, **decoding)]
    if decode_first:
        steps = [vision.Decode(**decoding), vision.RandomResizedCrop(SIDE)]
    steps += [vision.RandomHorizontalFlip(), vision.Normalize(MEAN, STD), vision.HWC2CHW()]
    data = ds.ImageFolderDataset(str(folder), shuffle=True, num_parallel_workers=readers)
    data = data.map(steps, "image", num_parallel_workers=workers)
    return data.batch(BATCH, num_parallel_workers=readers)


def torch_vision(folder):
    return _dataloader(torchvision_images(folder))


def torchvision_images(folder):
    """As torchvision's guide advises for speed: its own decoder, and v2 transforms on uint8."""
    import torch
    from torchvision import datasets, io
    from torchvision.transforms import v2

    steps = [
        v2.RandomResizedCrop(SIDE, antialias=True),
        v2.RandomHorizontalFlip(),
        v2.ToDtype(torch.float32),
        v2.Normalize(MEAN, STD, inplace=True),
    ]
    decode = partial(io.decode_image, mode="RGB")
    return datasets.ImageFolder(folder, v2.Compose(steps), loader=decode)


def torch_opencv(folder, scaled=False):
    from torchvision import datasets

    return _dataloader(datasets.ImageFolder(folder, loader=partial(load, scaled=scaled)))


def _dataloader(images):
    from torch.utils.data import DataLoader

    rows = len(images)

    def endless():
        while True:
            yield from random.sample(range(rows), rows)

    return cut_into_epochs(DataLoader(images, BATCH, sampler=endless(), num_workers=CORES), rows)


def tensorflow(folder, scaled=False):
    """As TensorFlow's ResNet does it, decoding only the crop."""
    import tensorflow as tf

    def decode(jpeg, window, ratio=1):
        window = window // ratio if ratio > 1 else window
        return tf.image.decode_and_crop_jpeg(jpeg, window, channels=3, ratio=ratio)

    def decode_scaled(jpeg, window):
        """The ratio must be a constant, so each has a branch of its own."""
        fits = tf.reduce_min(window[2:]) // [2, 4, 8] >= SIDE
        branches = [partial(decode, jpeg, window, ratio) for ratio in (1, 2, 4, 8)]
        return tf.switch_case(tf.reduce_sum(tf.cast(fits, tf.int32)), branches)

    def crop(path, label):
        jpeg = tf.io.read_file(path)
        start, size, _ = tf.image.sample_distorted_bounding_box(
            tf.image.extract_jpeg_shape(jpeg),
            tf.zeros([1, 0, 4]),
            min_object_covered=0,
            area_range=(0.08, 1),
            max_attempts=10,
            use_image_if_no_bounding_boxes=True,
        )
        image = (decode_scaled if scaled else decode)(jpeg, tf.concat([start[:2], size[:2]], 0))
        image = tf.image.resize(tf.image.random_flip_left_right(image), (SIDE, SIDE))
        return (tf.transpose(image, (2, 0, 1)) - mean) * scale, label

    mean, scale = (np.float32(each).reshape(3, 1, 1) for each in (MEAN, np.reciprocal(STD)))
    files = list_files(folder)
    data = tf.data.Dataset.from_tensor_slices(stack_columns(files))
    data = data.shuffle(len(files)).repeat().map(crop, tf.data.AUTOTUNE)
    return cut_into_epochs(data.batch(BATCH, True).prefetch(tf.data.AUTOTUNE), len(files))


def grain_rows(folder, scaled=False):
    import grain

    files = list_files(folder)
    data = _grain_images(files, scaled).to_iter_dataset(grain.ReadOptions(CORES, 2 * BATCH))
    return cut_into_epochs(data.batch(BATCH), len(files))


def grain_batches(folder, processes=0, scaled=False):
    """Batched before the workers, so that they share the stacking too."""
    import grain

    files = list_files(folder)
    options = grain.ReadOptions(0, 0) if processes else grain.ReadOptions(CORES, 2 * CORES)
    data = _grain_images(files, scaled).batch(BATCH).to_iter_dataset(options)
    return cut_into_epochs(data.mp_prefetch(grain.MultiprocessingOptions(processes, 2)), len(files))


def _grain_images(files, scaled):
    import grain

    return grain.MapDataset.source(files).shuffle(0).repeat().map(partial(load_row, scaled=scaled))


def spdl_rows(folder, load_one):
    files = list_files(folder)
    rows = _spdl_files(files).pipe(load_one, concurrency=CORES, output_order="input")
    return spdl_epochs(rows.aggregate(BATCH).pipe(stack_columns), len(files), CORES + 1, buffer=4)


def spdl_batches(folder):
    files = list_files(folder)
    batches = _spdl_files(files).aggregate(BATCH)
    batches.pipe(load_batch, concurrency=CORES, output_order="input")
    return spdl_epochs(batches, len(files), CORES, buffer=4)


def _spdl_files(files):
    from spdl.pipeline import PipelineBuilder

    return PipelineBuilder().add_source(spdl_source(partial(random.sample, files, len(files))))


def loop(folder, scaled=False):
    """No framework and no checks: a thread per core, each filling whole batches in place."""
    files, pool = list_files(folder), ThreadPoolExecutor(CORES)
    load_one = partial(load_batch, scaled=scaled)
    return lambda: pool.map(load_one, in_batches(random.sample(files, len(files))))


def list_files(folder):
    classes = enumerate(sorted(Path(folder).iterdir()))
    return [(str(path), label) for label, each in classes for path in sorted(each.iterdir())]


def fingerprint(images, labels):
    return np.column_stack([labels, images[:, :, 4::8, 4::8].mean(axis=(2, 3))])


def verify(fingerprints, folder):
    """Crops are random, so pixels are checked by each channel's mean over the epoch."""
    require_rows(fingerprints[:, 0], [label for _, label in list_files(folder)], "any")
    is_sorted = (np.diff(fingerprints[:, 0]) >= 0).all() and fingerprints[:, 0].any()
    require(not is_sorted, "the rows are not shuffled")
    found, expected = fingerprints[:, 1:].mean(axis=0), _channel_means(folder)
    require(np.allclose(found, expected, 0, 0.1), f"the channel means are {found}, not {expected}")


@functools.cache
def _channel_means(folder):
    from PIL import Image

    @functools.cache
    def thumbnail(path):
        with Image.open(path) as image:
            image.draft("RGB", (32, 32))
            return np.asarray(image.convert("RGB"))

    thumbnails = [thumbnail(Path(path).resolve()) for path, _ in list_files(folder)]
    means = [each[random_box(*each.shape[:2])].mean(axis=(0, 1)) for each in thumbnails]
    return (np.mean(means, axis=0) - MEAN) / STD


CONTENDERS = [
    Contender("streamds", "one op", partial(streamds, persistent=True)),
    Contender("streamds", "Decode + crop", partial(streamds, decode_first=True, persistent=True)),
    Contender("mindspore", "a worker per core in each op", partial(mindspore, readers=CORES)),
    Contender("mindspore", "a worker per core in the map", partial(mindspore, readers=1)),
    Contender("torch", "torchvision v2", torch_vision, imports=("torchvision",)),
    Contender("torch", "OpenCV", torch_opencv, imports=("torchvision",)),
    Contender("tensorflow", "decode_and_crop_jpeg", tensorflow),
    Contender("grain", "OpenCV, threads", grain_rows),
    Contender("grain", "OpenCV, threads that batch", grain_batches),
    Contender("grain", "OpenCV, processes", partial(grain_batches, processes=CORES)),
    Contender("spdl", "OpenCV", partial(spdl_rows, load_one=load_row)),
    Contender("spdl", "FFmpeg", partial(spdl_rows, load_one=load_row_with_ffmpeg)),
    Contender("spdl", "OpenCV, a batch per task", spdl_batches, by_hand=True),
    Contender("loop", "OpenCV, threads", loop),
]
ABSENT = {}
