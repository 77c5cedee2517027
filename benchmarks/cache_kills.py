"""Kill processes at random while they fill one cache on disk, and check every row that any gets."""

import argparse
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import streamds as ds

ROWS = 1500
AT_ONCE = 3
KINDS = ("items", "file", "generator")


def made_from(number):
    """Of many sizes, so that a kill can fall anywhere in a write."""
    number = int(number.item())
    return number, np.random.default_rng(number).integers(
        0, 256, 1 + number * 97 % 60_000, np.uint8
    )


def counted(number):
    os.write(1, b".")
    return made_from(number)


def pipeline(kind, folder):
    if kind == "items":
        data = ds.NumpySlicesDataset(np.arange(ROWS))
    elif kind == "file":
        data = ds.TextFileDataset(folder / "numbers.txt")
    else:
        data = ds.GeneratorDataset(lambda: iter(range(ROWS)), "x")
    return data.map(counted, None, ["number", "data"]).cache(folder / "cache")


def read(kind, folder):
    """One epoch. It writes a dot for each row that it makes, and fails on a wrong one."""
    seen = []
    for number, data in pipeline(kind, folder).create_tuple_iterator(None, 1, True):
        if not np.array_equal(data, made_from(number)[1]):
            sys.exit(f"row {number} is wrong")
        seen.append(int(number))
    if sorted(seen) != list(range(ROWS)):
        sys.exit("rows are missing or repeated")


def start(kind, folder):
    command = [sys.executable, __file__, "--read", kind, "--folder", folder]
    return subprocess.Popen(command, stdout=subprocess.PIPE)


def finish(process):
    """How many more rows it made."""
    output, _ = process.communicate()
    if process.returncode > 0:
        sys.exit("a reader failed")
    return len(output)


def kill_while_filling(folder):
    """Gives the number of processes that were killed after they had begun to make rows."""
    processes = [start(random.choice(KINDS), folder) for _ in range(AT_ONCE)]
    kills = 0
    for process in processes:
        if process.stdout.read(1):
            time.sleep(random.uniform(0, 0.15))
            process.kill()
        finish(process)
        kills += process.returncode < 0
    return kills


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--read", choices=KINDS, help=argparse.SUPPRESS)
    parser.add_argument("--folder", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.read:
        return read(options.read, options.folder)
    kills = hits = checks = 0
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "numbers.txt").write_text("".join(f"{number}\n" for number in range(ROWS)))
        while kills < options.kills:
            kills += kill_while_filling(folder) + kill_while_filling(folder)
            for kind in KINDS:
                hits, checks = hits + ROWS - finish(start(kind, folder)), checks + ROWS
            shutil.rmtree(folder / "cache")  # Or there would be nothing left to fill.
    print(f"{kills} kills: no wrong row among {checks:,} read after them, {hits:,} from the cache")
    return None


if __name__ == "__main__":
    main()
