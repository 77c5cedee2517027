"""What profiling costs in time and memory, and how close the tuner comes to a hand-set count."""

import argparse
import itertools
import statistics
import tempfile
import time
from pathlib import Path

import photos
import psutil
import rows
from run import link_photos

import streamds as ds

HAND_SET = [8, 16, 32, 64, 128, 256, 512]


def epoch_seconds(epoch):
    began = time.perf_counter()
    sum(1 for _ in epoch())
    return time.perf_counter() - began


def overhead(workload, folder, scratch, pairs):
    """The median ratio of back-to-back epochs, taking turns at going first."""
    epoch = workload.streamds(folder)

    def profiled():
        profiler = ds.Profiler(scratch)
        seconds = epoch_seconds(epoch)
        profiler.stop()
        return seconds

    profiled()
    ratios = [
        profiled() / epoch_seconds(epoch) if turn % 2 else 1 / (epoch_seconds(epoch) / profiled())
        for turn in range(pairs)
    ]
    low, middle, high = (100 * (ratio - 1) for ratio in statistics.quantiles(ratios))
    print(
        f"Profiling {workload.__name__}: {middle:+.1f}% time (quartiles {low:+.1f} to {high:+.1f})"
    )


def memory(scratch):
    def megabytes_after(steps):
        sum(1 for _ in itertools.islice(read, steps))
        return psutil.Process().memory_info().rss / 2**20

    with ds.Profiler(scratch), iter(ds.GeneratorDataset(itertools.count, "x")) as read:
        early, late = megabytes_after(100_000), megabytes_after(900_000)
    print(f"Memory while profiling: {late / early:.2f}x from step 100,000 to step 1,000,000")


def blocking_map_rate(workers, after):
    """Rows per second during the second that starts `after` seconds in."""
    data = ds.GeneratorDataset(range(10**9), "x", shuffle=False)
    data = data.map(lambda x: time.sleep(0.02) or x, num_parallel_workers=workers)
    began = time.perf_counter()
    with data.create_tuple_iterator(output_numpy=True) as read:
        times = itertools.takewhile(
            lambda t: t < after + 1, (time.perf_counter() - began for _ in read)
        )
        return sum(t >= after for t in times)


def tuner():
    best, workers = max((blocking_map_rate(count, after=1), count) for count in HAND_SET)
    share = blocking_map_rate(None, after=4) / best
    print(f"Tuner, in its fifth second: {share:.0%} of the best hand-set count ({workers})")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=Path, help="class folders of JPEGs (default: drawn ones)")
    with tempfile.TemporaryDirectory() as scratch:
        folder = link_photos(parser.parse_args().photos, Path(scratch))
        overhead(photos, folder, scratch, pairs=30)
        overhead(rows, folder, scratch, pairs=60)
        memory(scratch)
        tuner()


if __name__ == "__main__":
    main()
