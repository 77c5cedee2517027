"""Run each workload on each contender, a process at a time, and print a Markdown table."""

import argparse
import importlib
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import photos

from streamds.cli.sample_images import draw_image_folder

WORKLOADS = ["photos", "rows"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"any of {WORKLOADS} (default: all)")
    parser.add_argument("--photos", type=Path, help="class folders of JPEGs (default: drawn ones)")
    parser.add_argument("--torch-python", help="a Python with torch (default: skip DataLoader)")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"unknown workloads: {sorted(unknown)}")

    with tempfile.TemporaryDirectory() as scratch:
        folder = link_photos(options.photos, Path(scratch))
        print("| Workload | Contender | Rows/s, median | Range | streamds / this |")
        print("|---|---|--:|--:|--:|")
        for workload in options.workloads or WORKLOADS:
            report(workload, measure(workload, folder, options))


def link_photos(source, scratch):
    """A folder of exactly `photos.ROWS` files, using each photo again if there are fewer."""
    if source is None:
        source = scratch / "drawn"
        draw_image_folder(str(source))
    files = sorted(p for p in source.glob("*/*") if p.suffix.lower() in (".jpg", ".jpeg"))
    if not files:
        sys.exit(f"found no JPEGs in the subfolders of {source}")
    for number, file in zip(range(photos.ROWS), itertools.cycle(files)):
        link = scratch / "photos" / file.parent.name / f"{number}.jpg"
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(file.resolve())
    return scratch / "photos"


def measure(workload, folder, options):
    names = [contender.__name__ for contender in importlib.import_module(workload).CONTENDERS]
    pythons = {n: options.torch_python if "dataloader" in n else sys.executable for n in names}
    rates = {name: [] for name in names if pythons[name]}
    script = os.path.join(os.path.dirname(__file__), "measure.py")
    for _ in range(options.repeats):  # Interleaved, so that a noisy minute hits everyone.
        for name, results in rates.items():
            command = [pythons[name], script, workload, name, str(folder)]
            results.append(float(subprocess.check_output(command)))
    return rates


def report(workload, rates):
    ours = statistics.median(rates["streamds"])
    for name, results in rates.items():
        median = statistics.median(results)
        spread = f"{min(results):,.0f} to {max(results):,.0f}"
        print(
            f"| {workload} | {name} | {median:,.0f} | {spread} | {ours / median:.2f} |", flush=True
        )


if __name__ == "__main__":
    main()
