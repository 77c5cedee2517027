"""The pipelines that mnist_torch.py and mnist_jax.py train on."""

from pathlib import Path

import numpy as np

import streamds as ds


def shift(images):
    """Move a whole batch by up to a pixel each way."""
    return np.roll(images, ds.row_rng().integers(-1, 2, size=2), axis=(1, 2))


def training_and_held_out(folder):
    """Batches of uint8 images, which are a quarter as much to send as floats, and their labels."""
    ds.config.set_seed(0)
    if any(Path(folder).glob("train-images*")):
        training, held_out = ds.MnistDataset(folder, "train"), ds.MnistDataset(folder, "test")
    else:  # Only the 10,000 test digits are there.
        training, held_out = ds.MnistDataset(folder, "test").split([0.8, 0.2])
    return training.batch(64, drop_remainder=True).map(shift, "image"), held_out.batch(500)
