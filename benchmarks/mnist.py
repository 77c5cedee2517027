"""10,000 digits, shuffled: rescale, normalize and CHW on the image, then one-hot on the label."""

from functools import partial
from pathlib import Path

import numpy as np
from contest import (
    BATCH,
    CORES,
    Contender,
    Target,
    cut_into_epochs,
    require_rows,
    spdl_epochs,
    spdl_source,
    tuple_epochs,
    weighted_sums,
)

ROWS = 10_000
MEAN, STD = 0.1307, 0.3081
IMAGES, LABELS = "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"
ONE_HOT = np.eye(10, dtype=np.int32)
COLUMNS = [((1, 28, 28), np.float32), ((10,), np.integer)]
TARGETS = [Target(8, peer="tensorflow")]


def streamds(folder, persistent=True):
    import streamds as ds

    return tuple_epochs(_pipeline(ds, folder), persistent)


def mindspore(folder):
    import mindspore.dataset as ds

    return tuple_epochs(_pipeline(ds, folder, workers=1))


def _pipeline(ds, folder, workers=None):
    steps = [ds.vision.Rescale(1 / 255, 0), ds.vision.Normalize([MEAN], [STD]), ds.vision.HWC2CHW()]
    data = ds.MnistDataset(str(folder), shuffle=True, num_parallel_workers=workers)
    data = data.map(steps, "image", num_parallel_workers=workers)
    data = data.map(ds.transforms.OneHot(10), "label", num_parallel_workers=workers)
    return data.batch(BATCH, num_parallel_workers=workers)


def mindspore_batch_first(folder):
    """Its HWC2CHW refuses a batch, so the consumer takes a transposed view."""
    import mindspore.dataset as ds

    steps = [ds.vision.Rescale(1 / 255, 0), ds.vision.Normalize([MEAN], [STD])]
    data = ds.MnistDataset(folder, shuffle=True, num_parallel_workers=1)
    data = data.batch(BATCH, num_parallel_workers=1).map(steps, "image", num_parallel_workers=CORES)
    epoch = tuple_epochs(data.map(ds.transforms.OneHot(10), "label", num_parallel_workers=1))
    return lambda: ((images.transpose(0, 3, 1, 2), labels) for images, labels in epoch())


def torch_rows(folder):
    """With no workers, since sending a batch costs more than making it."""
    from torch.utils.data import DataLoader

    loader = DataLoader(Digits(folder), BATCH, shuffle=True)
    return lambda: loader


def torch_batches(folder):
    from torch.utils.data import BatchSampler, DataLoader, RandomSampler

    digits = Digits(folder)
    loader = DataLoader(digits, None, sampler=BatchSampler(RandomSampler(digits), BATCH, False))
    return lambda: loader


def tensorflow(folder):
    """Batched first, as its guide advises."""
    import tensorflow as tf

    def convert(images, labels):
        images = tf.cast(images, tf.float32) * (1 / 255 / STD) - MEAN / STD
        return tf.transpose(images, (0, 3, 1, 2)), tf.one_hot(labels, 10, dtype=tf.int32)

    data = tf.data.Dataset.from_tensor_slices(read(folder)).shuffle(ROWS).repeat()
    data = data.batch(BATCH, True).map(convert, tf.data.AUTOTUNE)
    return cut_into_epochs(data.prefetch(tf.data.AUTOTUNE), ROWS)


def grain(folder, by_hand=False):
    """With no threads, as it advises for data in memory."""
    import grain

    digits, data = Digits(folder), grain.MapDataset.range(ROWS).shuffle(0).repeat()
    if by_hand:
        data = data.batch(BATCH, batch_fn=list).map(digits.__getitem__)
    else:
        data = data.map(digits.__getitem__).batch(BATCH)
    return cut_into_epochs(data.to_iter_dataset(grain.ReadOptions(0, 0)), ROWS)


def spdl(folder):
    """It pays for each item, so its items are batches. An async op saves the trip to a thread."""
    from spdl.pipeline import PipelineBuilder

    async def fetch(indices):
        return digits[indices]

    digits = Digits(folder)
    builder = PipelineBuilder().add_source(spdl_source(shuffled_batches))
    return spdl_epochs(builder.pipe(fetch), ROWS)


def loop(folder):
    digits = Digits(folder)
    return lambda: (digits[indices] for indices in shuffled_batches())


class Digits:
    """The NumPy code of the loop and of the peers without transforms: a row or a batch of them."""

    def __init__(self, folder):
        self.images, self.labels = read(folder)

    def __len__(self):
        return ROWS

    def __getitem__(self, index):
        images = self.images[index].astype(np.float32)
        images *= 1 / 255 / STD
        images -= MEAN / STD
        return images.swapaxes(-1, -2).swapaxes(-2, -3), ONE_HOT[self.labels[index]]


def shuffled_batches():
    return np.random.default_rng().permutation(ROWS).reshape(-1, BATCH)


def read(folder):
    images = np.fromfile(Path(folder, IMAGES), np.uint8, offset=16).reshape(-1, 28, 28, 1)
    return images, np.fromfile(Path(folder, LABELS), np.uint8, offset=8)


fingerprint = weighted_sums


def verify(fingerprints, folder):
    images, labels = read(folder)
    expected = weighted_sums((images / 255 - MEAN) / STD, ONE_HOT[labels])
    require_rows(fingerprints, expected, "shuffled")


CONTENDERS = [
    Contender("streamds", "defaults", streamds),
    Contender("streamds", "an iterator for each epoch", partial(streamds, persistent=False)),
    Contender("mindspore", "row by row", mindspore),
    Contender("mindspore", "batched first", mindspore_batch_first),
    Contender("torch", "row by row", torch_rows),
    Contender("torch", "NumPy on whole batches", torch_batches, by_hand=True),
    Contender("tensorflow", "batched first", tensorflow),
    Contender("grain", "row by row", grain),
    Contender("grain", "NumPy on whole batches", partial(grain, by_hand=True), by_hand=True),
    Contender("spdl", "NumPy on whole batches", spdl, by_hand=True),
    Contender("loop", "NumPy on whole batches", loop),
]
ABSENT = {}
