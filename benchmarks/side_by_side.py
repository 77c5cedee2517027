"""This checkout's speed on each workload, as a ratio to that of another checkout.

Each side has one process for a set-up. They take short turns, so that both meet the same noise.
A turn should span several epochs, so raise --seconds for a slow workload such as python.
"""

import argparse
import importlib
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import environments
import inputs
from run import WORKLOADS

OURS = Path(__file__).parent.parent


def serve(workload, index, folder):
    """Time whole epochs for each line that comes in."""
    epoch = importlib.import_module(workload).CONTENDERS[int(index)].build(Path(folder))
    for seconds in map(float, sys.stdin):
        for _ in epoch():  # Or what was prefetched during the other's turn would count.
            pass
        began, epochs = time.perf_counter(), 0
        while time.perf_counter() - began < seconds:
            epochs += bool(sum(1 for _ in epoch()))
        rate = epochs / (time.perf_counter() - began)
        time.sleep(0.3)  # Prefetching ends before the other's turn.
        print(rate, flush=True)


def ratios(checkouts, arguments, turns, seconds):
    def turn(side):
        print(seconds, file=side.stdin, flush=True)
        return float(side.stdout.readline())

    with ExitStack() as stack:
        ours, theirs = (
            stack.enter_context(
                subprocess.Popen(
                    [sys.executable, __file__, "--serve", *map(str, arguments)],
                    env=environments.variables() | {"PYTHONPATH": str(checkout / "src")},
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    text=True,
                )
            )
            for checkout in checkouts
        )
        return [turn(ours) / turn(theirs) for _ in range(turns)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the folder of the other checkout")
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(WORKLOADS)}")
    parser.add_argument("--turns", type=int, default=15)
    parser.add_argument("--seconds", type=float, default=0.4, help="the shortest turn")
    parser.add_argument("--photos", type=Path, help="class folders of JPEGs (default: drawn ones)")
    options = parser.parse_args()
    print("| Workload | Set-up | Median ratio | Quartiles |\n|---|---|--:|--:|")
    for name in options.workloads or WORKLOADS:
        workload = importlib.import_module(name)
        with tempfile.TemporaryDirectory() as scratch:
            folder = inputs.prepare(workload, Path(scratch), options.photos)
            for index, each in enumerate(workload.CONTENDERS):
                if each.library == "streamds":
                    sides, arguments = [OURS, options.other.absolute()], [name, index, folder]
                    found = ratios(sides, arguments, options.turns, options.seconds)
                    low, median, high = statistics.quantiles(found)
                    print(f"| {name} | {each.setup} | {median:.2f} | {low:.2f} to {high:.2f} |")


if __name__ == "__main__":
    serve(*sys.argv[2:]) if sys.argv[1:2] == ["--serve"] else main()
