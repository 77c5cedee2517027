"""What executor="ray" costs the driver: for each task, for each row, and for each megabyte.

It needs streamds[ray]. The driver's node has no CPU for tasks, so rows cross to a second node as
they would to another machine, but over loopback. The cost is the CPU time of the driver's process,
which does not include that of its node's object store.
"""

import argparse
import statistics
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np

import streamds as ds
from streamds.workers.remote.on_ray import OnRay

sys.path.append(str(Path(__file__).parents[1]))
from tests.integration import ray_cluster

MEGABYTE = 10**6


def seconds_per_row(rows, sent, returned, rows_per_task=None):
    """The driver's CPU time and the time on the clock, in the second of two epochs."""
    data = ds.NumpySlicesDataset(np.zeros((rows, sent), np.uint8), shuffle=False)
    data = data.map(lambda _: np.ones(returned, np.uint8), executor="ray")
    fixed = mock.patch.object(OnRay, "most_rows", lambda *_: rows_per_task)
    with fixed, data.create_tuple_iterator(num_epochs=2, output_numpy=True) as iterator:
        for _ in range(2):
            cpu, clock = time.process_time(), time.perf_counter()
            assert sum(len(cell) for (cell,) in iterator) == rows * returned
        return np.array([time.process_time() - cpu, time.perf_counter() - clock]) / rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    repeats = parser.parse_args().repeats
    cases = {
        "A task": (500, 1, 1, 1),
        "A small row, in tasks of the usual size": (50_000, 1, 1),
        "A megabyte sent, in rows of that size": (300, MEGABYTE, 1),
        "A megabyte returned, in rows of that size": (300, 1, MEGABYTE),
    }
    store = {"object_store_memory": 1000 * MEGABYTE}
    with ray_cluster.local_cluster(num_cpus=0, **store) as cluster:
        ray_cluster.add_node(cluster, num_cpus=2, **store)
        print("| Unit | Driver's CPU, measured | A second, measured | Limit a second, estimated |")
        print("|---|--:|--:|--:|")
        for name, case in cases.items():
            runs = [seconds_per_row(*case) for _ in range(repeats)]
            cpu, clock = map(statistics.median, zip(*runs, strict=True))
            print(
                f"| {name} | {1000 * cpu:.2g} ms | {1 / clock:,.0f} | {1 / cpu:,.0f} |", flush=True
            )


if __name__ == "__main__":
    main()
