"""How long a consumer with a 10 ms step waits for a device that takes 5 ms for each transfer.

The device is simulated, so this needs no framework. The very first row is left out; epoch ends
are not.
"""

import argparse
import time

import numpy as np

import streamds as ds

STEP_SECONDS = 0.010
TRANSFER_SECONDS = 0.005
BATCH = 32


class Simulated(ds.Device):
    def put(self, array):
        return array

    def wait(self, values):
        time.sleep(TRANSFER_SECONDS)


def sources(steps):
    rows = np.zeros((steps * BATCH, 256), np.float32)
    yield "built-in", ds.NumpySlicesDataset({"x": rows}).batch(BATCH)
    yield "generator", ds.GeneratorDataset(lambda: iter(rows), "x").batch(BATCH)


def with_queue(data, epochs):
    with ds.DatasetHelper(data, epoch_num=epochs, device=Simulated()) as helper:
        for _ in range(epochs):
            yield from helper


def without_prefetch(data, epochs):
    device = Simulated()
    with data.create_tuple_iterator(num_epochs=epochs, output_numpy=True) as rows:
        for _ in range(epochs):
            for row in rows:
                device.wait(row)
                yield row


def measure(batches, steps):
    """The share of time spent waiting, and the mean wait in an epoch and across an epoch's end."""
    asked, received = [], []
    for _ in batches:
        received.append(time.perf_counter())
        time.sleep(STEP_SECONDS)
        asked.append(time.perf_counter())
    waits = np.subtract(received[1:], asked[:-1])
    at_end = np.arange(1, len(received)) % steps == 0
    return waits.sum() / (asked[-1] - received[0]), waits[~at_end].mean(), waits[at_end].mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100, help="steps in an epoch")
    parser.add_argument("--epochs", type=int, default=5)
    options = parser.parse_args()
    if min(options.steps, options.epochs) < 2:
        parser.error("--steps and --epochs must be at least 2")
    print(f"{options.epochs} epochs of {options.steps} steps")
    print(f"{'Source':<11}{'Feeding':<14}{'Waiting':>8}{'In an epoch':>14}{'At its end':>13}")
    for name, data in sources(options.steps):
        for label, feeding in [("device queue", with_queue), ("no prefetch", without_prefetch)]:
            share, inside, at_end = measure(feeding(data, options.epochs), options.steps)
            waits = f"{inside * 1000:>11.2f} ms{at_end * 1000:>10.2f} ms"
            print(f"{name:<11}{label:<14}{share:>8.1%}{waits}")


if __name__ == "__main__":
    main()
