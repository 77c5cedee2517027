"""Common pipelines beyond the workloads, each against the plain Python that it replaces.

Each epoch has a new iterator. The two take turns, and the ratio is the median over the turns.
"""

import argparse
import random
import statistics
import time

import numpy as np
from contest import BATCH, in_batches, require
from padded import pad, sentences

import streamds as ds
from streamds import vision

ROWS = 20_000
BUFFER = 5000
MEAN, STD = [125.3, 123.0, 113.9], [63.0, 62.1, 66.7]
BOUNDARIES = [32, 64]


def thumbnails():
    images = np.random.default_rng(0).integers(0, 256, (ROWS, 32, 32, 3), np.uint8)
    steps = [vision.RandomCrop(32, 4), vision.RandomHorizontalFlip()]
    steps += [vision.Normalize(MEAN, STD), vision.HWC2CHW()]
    mean, std = (np.float32(each).reshape(3, 1, 1) for each in (MEAN, STD))

    def loop():
        for indices in in_batches(random.sample(range(ROWS), ROWS)):
            crops = np.empty((len(indices), 3, 32, 32), np.float32)
            padded = np.pad(images[indices], [(0, 0), (4, 4), (4, 4), (0, 0)])
            for crop, image in zip(crops, padded.transpose(0, 3, 1, 2), strict=True):
                top, left = random.randint(0, 8), random.randint(0, 8)
                window = image[:, top : top + 32, left : left + 32]
                crop[...] = window[..., ::-1] if random.random() < 0.5 else window
            yield (crops - mean) / std

    return ds.NumpySlicesDataset(images).map(steps).batch(BATCH), loop


def buffer_shuffle():
    rows = np.arange(ROWS * 128).reshape(ROWS, 128)

    def shuffled():
        held = []
        for row in rows:
            held.append(row)
            if len(held) == BUFFER:
                slot = random.randrange(BUFFER)
                held[slot], held[-1] = held[-1], held[slot]
                yield held.pop()
        yield from random.sample(held, len(held))

    data = ds.NumpySlicesDataset(rows, shuffle=False).shuffle(BUFFER).batch(BATCH)
    return data, lambda: map(np.array, in_batches(shuffled()))


def padded_tokens():
    data = ds.GeneratorDataset(sentences, "tokens").padded_batch(BATCH, pad_info={})
    return data, lambda: map(pad, in_batches(sentences()))


def bucketed_tokens():
    def loop():
        buckets = [[] for _ in range(len(BOUNDARIES) + 1)]
        for tokens in sentences():
            bucket = buckets[sum(len(tokens) >= boundary for boundary in BOUNDARIES)]
            bucket.append(tokens)
            if len(bucket) == BATCH:
                yield pad(bucket)
                bucket.clear()
        yield from map(pad, filter(None, buckets))

    data = ds.GeneratorDataset(sentences, "tokens")
    return data.bucket_batch_by_length(["tokens"], BOUNDARIES, [BATCH] * 3), loop


def rate(batches):
    began = time.perf_counter()
    require(sum(map(len, batches)) == ROWS, "an epoch has the wrong number of rows")
    return ROWS / (time.perf_counter() - began)


def epoch(data):
    for (batch,) in data.create_tuple_iterator(num_epochs=1, output_numpy=True):
        yield batch


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=15)
    turns = parser.parse_args().turns
    print(f"{'Pipeline':<18}{'streamds, rows/s':>18}{'Plain loop':>12}{'Ratio':>8}")
    for build in (thumbnails, buffer_shuffle, padded_tokens, bucketed_tokens):
        data, loop = build()
        rates = [(rate(epoch(data)), rate(loop())) for _ in range(turns + 1)][1:]
        ours, plain = map(statistics.median, zip(*rates, strict=True))
        ratio = statistics.median(first / second for first, second in rates)
        print(f"{build.__name__:<18}{ours:>18,.0f}{plain:>12,.0f}{ratio:>8.2f}")


if __name__ == "__main__":
    main()
