"""Images per second that reach a device normalized and transposed, with and without offloading.

The images are uint8 in memory, and nothing is trained. It uses the GPU if there is one. The row
with no device drops the steps in place of offloading them, to show the most that can be gained.
"""

import argparse
import importlib.util
import time

import numpy as np

import streamds as ds
from streamds import vision

BATCH = 64
STEPS = [vision.Normalize([124, 116, 104], [58, 57, 57]), vision.HWC2CHW()]


def devices():
    if importlib.util.find_spec("torch"):
        name = "cuda" if importlib.import_module("torch").cuda.is_available() else "cpu"
        yield f"torch's {name}", name
    if importlib.util.find_spec("jax"):
        device = importlib.import_module("jax").devices()[0]
        yield f"JAX's {device.platform}", device


def images_per_second(data, device):
    """The median of five epochs, after one to warm up."""
    rates = []
    with data.batch(BATCH).create_tuple_iterator(num_epochs=6, device=device) as batches:
        for _ in range(6):
            began = time.perf_counter()
            rates.append(sum(len(image) for (image,) in batches) / (time.perf_counter() - began))
    return np.median(rates[1:])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=30, help="batches in an epoch")
    shape = (parser.parse_args().steps * BATCH, 224, 224, 3)
    data = ds.NumpySlicesDataset({"x": np.random.default_rng(0).integers(0, 256, shape, np.uint8)})
    on_host, offloaded = data.map(STEPS), data.map(STEPS, offload=True)
    print(f"{'Images a second':<18}{'On the host':>12}{'Offloaded':>12}")
    rows = [("no device", None, data), *((*each, offloaded) for each in devices())]
    for name, device, shortened in rows:
        rates = [images_per_second(each, device) for each in (on_host, shortened)]
        print(f"{name:<18}{rates[0]:>12,.0f}{rates[1]:>12,.0f}")


if __name__ == "__main__":
    main()
