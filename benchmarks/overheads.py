"""What streamds costs apart from throughput: start-up, growth with size, and a loop's lateness."""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import environments
import inputs
import numpy as np
import records

PROBES = Path(__file__).with_name("probes.py")
MANY_FILES = 200_000


def probe(*arguments, python=sys.executable):
    def run():
        return json.loads(subprocess.check_output([python, PROBES, *map(str, arguments)]))

    return run


def medians(repeats, *probes):
    """For each probe, the median of each of its numbers, over interleaved processes."""
    return np.median([[each() for each in probes] for _ in range(repeats)], axis=0)


def show(what, value, limit, unit, basis=""):
    met = "yes" if value <= limit else "no"
    print(f"| {what} | {value:.2f}{unit} | {limit:g}{unit} | {met} | {basis} |", flush=True)


def startup(_scratch, options):
    probes = probe("importing", "streamds"), probe("importing", "numpy", "asyncio")
    ours, floor, row = medians(5 * options.repeats, *probes, probe("first_row"))[:, 0] * 1e3
    basis = f"{ours:.0f} ms against {floor:.0f} ms"
    show("`import streamds`, to NumPy and asyncio", ours / floor, 1.5, "x", basis)
    show("A small pipeline's first row", row, 20, " ms", "In a fresh process, after the import")


def scaling(scratch, options):
    inputs.write_records(scratch)
    files = records.paths(scratch, 10 * records.FILES)
    for file, link in zip(files, files[records.FILES :], strict=False):
        os.link(file, link)
    folder = link_many(scratch, 10_000)
    sources = [("generator", "", 100_000), ("records", scratch, records.ROWS)]
    for source, where, rows in [*sources, ("photos", folder, 1000)]:
        probes = [probe("one_pass", source, where, count) for count in (rows, 10 * rows)]
        seconds, memory = np.divide(*medians(options.repeats, *probes)[::-1])
        basis = f"{10 * rows:,} rows against {rows:,}"
        show(f"Time at ten times the rows: {source}", seconds, 11, "x", basis)
        show(f"Peak memory at ten times the rows: {source}", memory, 1.2, "x", basis)


def listing(scratch, options):
    folder, python = link_many(scratch, MANY_FILES), environments.python_for("torch", options.envs)
    probes = (
        probe("first_batch_streamds", folder),
        probe("first_batch_torch", folder, python=python),
    )
    medians(1, *probes)  # So that both find the folders, and their own bytecode, cached.
    ours, theirs = medians(options.repeats, *probes)[:, 0]
    basis = f"{ours:.2f} s against {theirs:.2f} s, after imports"
    show(f"First batch of {MANY_FILES:,} files, to ImageFolder", ours / theirs, 1, "x", basis)


def heartbeat(scratch, options):
    folder = inputs.link_photos(options.photos, scratch)
    idle, busy = medians(options.repeats, probe("heartbeat", folder))[0] * 1e3
    basis = f"{busy / idle:.1f}x that of an idle loop"
    show("A heartbeat's lateness during photos, 99th percentile", busy, 10, " ms", basis)


def link_many(scratch, count):
    """Class folders of 1,000 hard links to drawn photos, which list as plain files do."""
    drawn = itertools.cycle(sorted(inputs.draw_photos(scratch / "drawn").glob("*/*")))
    for label in range(count // 1000):
        (folder := scratch / "many" / str(label)).mkdir(parents=True)
        for number in range(1000):
            os.link(next(drawn), f"{folder}/{number}.jpg")
    return scratch / "many"


PARTS = {part.__name__: part for part in (startup, scaling, listing, heartbeat)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)} (default: all)")
    parser.add_argument("-r", "--repeats", type=int, default=3)
    parser.add_argument("--photos", type=Path, help="class folders of JPEGs, for the heartbeat")
    environments.add_option(parser)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"unknown parts {sorted(unknown)}: choose from {list(PARTS)}")
    if options.repeats < 1:
        parser.error("--repeats must be positive")

    with tempfile.TemporaryDirectory() as bytecode:
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = bytecode
        folder = inputs.draw_photos(Path(bytecode, "drawn"))
        probe("first_row")(), probe("first_batch_streamds", folder)()  # These fill the cache.
        print("| What | Result | Limit | Met | Basis |\n|---|--:|--:|---|---|")
        for name in options.parts or PARTS:
            with tempfile.TemporaryDirectory() as scratch:
                PARTS[name](Path(scratch), options)


if __name__ == "__main__":
    main()
