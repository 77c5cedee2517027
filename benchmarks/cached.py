"""As photos, from the second epoch on, with every decoded image kept in memory."""

import random
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import photos
from contest import BATCH, CORES, Contender, Target, cut_into_epochs, in_batches, tuple_epochs
from photo_steps import MEAN, SIDE, STD, augment, decode

ROWS = photos.ROWS
COLUMNS = photos.COLUMNS
TARGETS = [Target(0.7, peer="loop")]


def streamds(folder, on_disk=False):
    import streamds as ds

    vision = ds.vision
    steps = [vision.RandomResizedCrop(SIDE), vision.RandomHorizontalFlip()]
    steps += [vision.Normalize(MEAN, STD), vision.HWC2CHW()]
    data = ds.ImageFolderDataset(str(folder)).map(vision.Decode(), "image")
    data = data.cache(f"{folder}-cache" if on_disk else None)
    return tuple_epochs(data.map(steps, "image").batch(BATCH))


def tensorflow(folder):
    import tensorflow as tf

    def decoded(path, label):
        return tf.image.decode_jpeg(tf.io.read_file(path), channels=3), label

    def crop(image, label):
        start, size, _ = tf.image.sample_distorted_bounding_box(
            tf.shape(image),
            tf.zeros([1, 0, 4]),
            min_object_covered=0,
            area_range=(0.08, 1),
            max_attempts=10,
            use_image_if_no_bounding_boxes=True,
        )
        image = tf.image.random_flip_left_right(tf.slice(image, start, size))
        return (tf.transpose(tf.image.resize(image, (SIDE, SIDE)), (2, 0, 1)) - mean) * scale, label

    mean, scale = (np.float32(each).reshape(3, 1, 1) for each in (MEAN, np.reciprocal(STD)))
    data = tf.data.Dataset.from_tensor_slices(photos.stack_columns(photos.list_files(folder)))
    data = data.map(decoded, tf.data.AUTOTUNE).cache().shuffle(ROWS).repeat()
    data = data.map(crop, tf.data.AUTOTUNE)
    return cut_into_epochs(data.batch(BATCH, True).prefetch(tf.data.AUTOTUNE), ROWS)


class Decoded:
    """What the loaders that have no cache are given: every image, decoded beforehand."""

    def __init__(self, folder):
        self.rows = [(decode(path), label) for path, label in photos.list_files(folder)]

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        image, label = self.rows[index]
        return augment(image), label

    def batch(self, indices):
        images = np.empty((len(indices), 3, SIDE, SIDE), np.float32)
        for slot, index in zip(images, indices, strict=True):
            augment(self.rows[index][0], slot)
        return images, np.array([self.rows[index][1] for index in indices])


def torch(folder):
    from torch.utils.data import DataLoader

    def endless():
        while True:
            yield from random.sample(range(ROWS), ROWS)

    loader = DataLoader(Decoded(folder), BATCH, sampler=endless(), num_workers=CORES)
    return cut_into_epochs(loader, ROWS)


def grain(folder):
    import grain

    data = grain.MapDataset.source(Decoded(folder)).shuffle(0).repeat().batch(BATCH)
    return cut_into_epochs(data.to_iter_dataset(grain.ReadOptions(CORES, 2 * CORES)), ROWS)


def loop(folder):
    images, pool = Decoded(folder), ThreadPoolExecutor(CORES)
    return lambda: pool.map(images.batch, in_batches(random.sample(range(len(images)), ROWS)))


fingerprint, verify = photos.fingerprint, photos.verify

CONTENDERS = [
    Contender("streamds", "in memory", streamds),
    Contender("streamds", "on disk", partial(streamds, on_disk=True)),
    Contender("tensorflow", "cache()", tensorflow),
    Contender("torch", "decoded beforehand, OpenCV", torch),
    Contender("grain", "decoded beforehand, OpenCV", grain),
    Contender("loop", "decoded beforehand, OpenCV, threads", loop),
]
ABSENT = {
    "mindspore": "its cache needs a server of its own",
    "spdl": "it has no cache, and would only carry the loop's batches",
}
