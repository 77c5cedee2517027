"""Time one contender on one workload in this process, and print its best rows per second."""

import importlib
import sys
import time

FEWEST_EPOCHS = 3
# Short epochs would otherwise all fall into one slow moment of a shared machine.
FEWEST_SECONDS = 3


def main(workload_name, contender, folder):
    workload = importlib.import_module(workload_name)
    epoch = getattr(workload, contender)(folder)
    seconds = []
    while len(seconds) <= FEWEST_EPOCHS or sum(seconds[1:]) < FEWEST_SECONDS:
        began = time.perf_counter()
        rows = sum(len(batch[0]) for batch in epoch())
        seconds.append(time.perf_counter() - began)
        if rows != workload.ROWS:
            sys.exit(f"{contender} gave {rows} rows, not {workload.ROWS}")
    print(workload.ROWS / min(seconds[1:]))  # The first epoch is the warm-up.


if __name__ == "__main__":
    main(*sys.argv[1:])
