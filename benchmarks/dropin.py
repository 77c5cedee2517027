"""streamds.torch.DataLoader against torch's, where only the import differs.

The dataset is torchvision's ImageFolder with v2 transforms: 300 photos an epoch, with 2 workers
that start anew for each. It runs in the environment of the peer torch, which it adds streamds to.
"""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import environments
import numpy as np
import photos
import psutil
from contest import BATCH

ROWS = 300
WORKERS = 2
ARRAY_BYTES = 500 * 2**20


def loaders(dataset):
    import torch.utils.data

    import streamds.torch

    kinds = {"torch": torch.utils.data.DataLoader, "streamds": streamds.torch.DataLoader}
    return {name: kind(dataset, BATCH, True, num_workers=WORKERS) for name, kind in kinds.items()}


def epoch(loader):
    """Its seconds, and those of CPU in all processes. The consumer reads every page."""
    began, cpu = time.perf_counter(), sum(os.times()[:4])
    rows = sum(len(images) * bool(images.view(-1)[::1024].isfinite().all()) for images, _ in loader)
    if rows != ROWS:
        sys.exit(f"an epoch has {rows} good rows")
    return time.perf_counter() - began, sum(os.times()[:4]) - cpu


def speed(folder, turns):
    both, found = loaders(photos.torchvision_images(folder)), {"torch": [], "streamds": []}
    for turn in range(turns + 1):
        for name in sorted(both, reverse=turn % 2):
            found[name] += [epoch(both[name])] * bool(turn)
    return found


def peak_memory(folder, name):
    """The proportional size of all processes, so that a page which they share counts once.

    It is read as batches arrive. A sum that is taken while a process starts or ends is too high.
    """
    dataset, sizes = photos.torchvision_images(folder), []
    dataset.table, transform = np.ones(ARRAY_BYTES, np.uint8), dataset.transform
    dataset.transform = lambda image: transform(image) * float(dataset.table[::4096].max())
    loader = loaders(dataset)[name]
    for _ in range(3):
        for _ in itertools.islice(loader, len(loader) - WORKERS):
            family = [psutil.Process(), *psutil.Process().children(recursive=True)]
            sizes.append(sum(each.memory_full_info().pss for each in family))
    return max(sizes)


def report(ask):
    times = ask("speed")
    memory = {name: ask(name) for name in times}
    print(
        "| Loader | Photos/s | CPU, s an epoch | Peak MB with a 500 MB array |\n|---|--:|--:|--:|"
    )
    for name, epochs in times.items():
        seconds, cpu = map(statistics.median, zip(*epochs, strict=True))
        print(f"| {name} | {ROWS / seconds:,.0f} | {cpu:.2f} | {memory[name] / 2**20:,.0f} |")
    ratios = [a[0] / b[0] for a, b in zip(times["torch"], times["streamds"], strict=True)]
    low, middle, high = statistics.quantiles(ratios)
    print(f"\nSpeed over torch's: {middle:.2f}, with quartiles {low:.2f} and {high:.2f}")
    print(f"Memory over torch's: {memory['streamds'] / memory['torch']:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=Path, help="class folders of JPEGs (default: drawn ones)")
    parser.add_argument("--turns", type=int, default=21, help="epochs of each (default: 21)")
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    environments.add_option(parser)
    options = parser.parse_args()
    if options.measure == "speed":
        return print(json.dumps(speed(options.photos, options.turns)))
    if options.measure:
        return print(peak_memory(options.photos, options.measure))

    import inputs

    python, project = environments.python_for("torch", options.envs), Path(__file__).parents[1]
    if subprocess.run([python, "-c", "import streamds"], capture_output=True).returncode:
        subprocess.run([python, "-m", "pip", "install", "-q", "-e", project], check=True)
    with tempfile.TemporaryDirectory() as scratch:
        folder = inputs.link_photos(options.photos, Path(scratch), ROWS)
        command = [python, __file__, "--photos", folder, "--turns", str(options.turns), "--measure"]
        variables = environments.variables()
        return report(
            lambda what: json.loads(subprocess.check_output([*command, what], env=variables))
        )


if __name__ == "__main__":
    main()
