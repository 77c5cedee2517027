"""The time to the first batch on resuming at row 900,000 of 1,000,000, against reading up to it."""

import json
import statistics
import time

import numpy as np

import streamds as ds

ROWS, CONSUMED, BATCH = 1_000_000, 900_000, 50


class Source:
    def __len__(self):
        return ROWS

    def __getitem__(self, index):
        return np.full(8, index)


PIPELINES = {
    "shuffled source": lambda: ds.GeneratorDataset(Source(), "x"),
    "then shuffle(10000)": lambda: ds.GeneratorDataset(Source(), "x").shuffle(10_000),
}


def batches(build):
    return build().map(lambda x: x + 1).batch(BATCH).create_tuple_iterator(output_numpy=True)


def resumed(build, state, expected):
    began = time.perf_counter()
    with batches(build) as iterator:
        iterator.load_state_dict(json.loads(state))
        (first,) = next(iterator)
        seconds = time.perf_counter() - began
    assert np.array_equal(first, expected)
    return seconds


def main():
    print("| Pipeline | Reading up to it | Resuming, median of 5 | Ratio | State |")
    print("|---|--:|--:|--:|--:|")
    for name, build in PIPELINES.items():
        began = time.perf_counter()
        with batches(build) as iterator:
            for _ in range(CONSUMED // BATCH):
                next(iterator)
            reading, state = time.perf_counter() - began, json.dumps(iterator.state_dict())
            (expected,) = next(iterator)
        seconds = statistics.median(resumed(build, state, expected) for _ in range(5))
        print(
            f"| {name} | {reading:.1f} s | {seconds:.3f} s | {reading / seconds:.0f}x "
            f"| {len(state)} bytes |"
        )


if __name__ == "__main__":
    main()
