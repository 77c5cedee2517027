"""Run one contender in this process, and tell `watch.py` on stdout how it goes.

The first epoch warms up and is checked. Checking is slow, so queues fill meanwhile. The consumer
then only counts for a while, which empties them, and the clock starts with no pause in between.
The rate is that of one unbroken window, never of its best part. The window spans a whole number
of epochs, so the work in flight at its start, which it gets free, is matched by that at its end.
Only a contender too slow to get there in twice the time is stopped partway through an epoch.
"""

import importlib
import json
import sys
import time

import numpy as np
from contest import BATCH, require
from environments import LIBRARIES

PREFIX = "measure: "
SETTLING_SECONDS = 0.4


def check_epoch(workload, batches):
    """The fingerprints of an epoch that has the right count, shapes and types."""
    fingerprints = []
    for batch in batches:
        columns = [np.asarray(column) for column in batch]
        require(len(columns) == len(workload.COLUMNS), f"a batch has {len(columns)} columns")
        for column, (shape, kind) in zip(columns, workload.COLUMNS, strict=True):
            is_kind = column.dtype.kind in "iu" if kind is np.integer else column.dtype == kind
            sizes = zip((BATCH, *shape), column.shape, strict=False)
            fits = column.ndim == 1 + len(shape) and all(a in (None, b) for a, b in sizes)
            require(
                is_kind and fits,
                f"got {column.dtype} {column.shape}, not {kind.__name__} {(BATCH, *shape)}",
            )
        fingerprints.extend(workload.fingerprint(*columns).tolist())
    require(len(fingerprints) == workload.ROWS, f"an epoch has {len(fingerprints)} rows")
    return fingerprints


def batch_sizes(epoch, rows):
    """Endless, epoch after epoch."""
    while True:
        count = 0
        for batch in epoch():
            count += (size := len(batch[0]))
            yield size
        require(count == rows, f"an epoch has {count} rows")


def count_for(sizes, seconds, multiple=1):
    """Rows and time, up to the first `multiple` of rows after `seconds`, or twice as long."""
    rows, began = 0, time.perf_counter()
    while True:
        rows += next(sizes)
        elapsed = time.perf_counter() - began
        if elapsed >= seconds and (rows % multiple == 0 or elapsed >= 2 * seconds):
            return rows, elapsed


def tell(event, **facts):
    print(f"\n{PREFIX}{json.dumps([event, facts])}", flush=True)


def main(workload_name, number, folder, seconds):
    workload = importlib.import_module(workload_name)
    contender = workload.CONTENDERS[int(number)]
    began = time.perf_counter()
    for module in (LIBRARIES[contender.library].module, *contender.imports):
        importlib.import_module(module)
    imported = time.perf_counter()
    epoch = contender.build(folder)

    def first_epoch():
        for count, batch in enumerate(epoch()):
            if count == 0:
                waited = time.perf_counter() - imported
                tell("began", import_seconds=imported - began, first_batch_seconds=waited)
            yield batch

    tell("checked", fingerprints=check_epoch(workload, first_epoch()))
    sizes = batch_sizes(epoch, workload.ROWS)
    count_for(sizes, SETTLING_SECONDS)
    tell("timing")
    rows, elapsed = count_for(sizes, float(seconds), workload.ROWS)
    tell("timed", rows=rows, seconds=elapsed)
    sys.stdin.read()  # Workers must stay alive until their CPU time has been read.


if __name__ == "__main__":
    main(*sys.argv[1:])
