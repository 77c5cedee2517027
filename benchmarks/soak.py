"""Kill this script's own worker processes at random, and check that nothing is lost or left."""

import argparse
import contextlib
import os
import random
import sys
import threading
import time
import warnings

import numpy as np
import psutil

import streamds as ds

ROWS = 2_000
MOST_SECONDS = 600


def enlarge(x):
    """Slow enough to be killed in, and large enough for shared memory."""
    time.sleep(0.001)
    return np.full(8192, x), ds.row_rng().integers(2**62)


def epochs(executor):
    ds.config.set_seed(0)
    data = ds.NumpySlicesDataset(np.arange(ROWS))
    data = data.map(enlarge, None, ["x", "draw"], num_parallel_workers=3, executor=executor)
    return data.batch(20).create_tuple_iterator(output_numpy=True)


def resources():
    me = psutil.Process()
    with open("/proc/self/maps") as maps:
        segments = sum("memfd:" in line or "/dev/shm/" in line for line in maps)
    return {
        "processes": len(me.children(recursive=True)),
        "threads": threading.active_count(),
        "descriptors": me.num_fds(),
        "shared segments": segments,
    }


def kill_a_worker():
    """True if there was one to kill."""
    with contextlib.suppress(IndexError, psutil.Error):
        living = [c for c in psutil.Process().children() if c.status() != psutil.STATUS_ZOMBIE]
        random.choice(living).kill()
        return True
    return False


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    wanted = parser.parse_args().kills
    warnings.filterwarnings("ignore", ".*worker process")
    before, deadline = resources(), time.monotonic() + MOST_SECONDS
    kills = rows = 0
    with epochs("process") as attacked, epochs("thread") as calm:
        while kills < wanted:
            for got, expected in zip(attacked, calm, strict=True):
                if not all(map(np.array_equal, got, expected)):
                    sys.exit(f"the batch at row {rows} differs, after {kills} kills")
                if time.monotonic() > deadline:
                    sys.exit(f"only {kills} kills in {MOST_SECONDS} s")
                rows += len(got[0])
                if kills < wanted and random.random() < 0.1:
                    kills += kill_a_worker()
    if (after := resources()) != before:
        sys.exit(f"there were {before}, and now there are {after}")
    print(f"{kills} kills in {rows:,} rows: none lost, repeated or changed, and nothing left over")


if __name__ == "__main__":
    if not os.path.exists("/proc/self/maps"):
        sys.exit("this script needs Linux")
    main()
