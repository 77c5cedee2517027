"""Run the workloads on streamds and its peers. Print tables, and save the figures and a chart."""

import argparse
import importlib
import importlib.metadata
import json
import platform
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

import chart
import environments
import inputs
import report
import watch
from contest import CORES, WrongOutput
from environments import LIBRARIES, PEERS
from inputs import link_photos

__all__ = ["link_photos", "main"]

WORKLOADS = ["photos", "cached", "large", "mnist", "rows", "records", "python", "latency", "padded"]
WORKLOADS += ["speech"]
# After the first round, a peer's set-up stays in only if it is this close to that peer's best.
CLOSE = 0.9


def main(arguments=None):
    options = parse(arguments)
    pythons = {name: environments.python_for(name, options.envs) for name in options.contenders}
    results = {"setting": describe_setting(options), "workloads": {}}
    for name in options.workloads or WORKLOADS:
        workload = importlib.import_module(name)
        with tempfile.TemporaryDirectory() as scratch:
            folder = inputs.prepare(workload, Path(scratch), options.photos)
            entries = compete(workload, pythons, folder, options)
        results["workloads"][name] = {
            "entries": entries,
            "absent": {peer: why for peer, why in workload.ABSENT.items() if peer in pythons},
            "targets": [asdict(target) for target in workload.TARGETS],
        }
        print(report.table(name, results["workloads"][name]), flush=True)
        save(results, options.output)
    print(report.verdicts(results))
    everyone = [entry for each in results["workloads"].values() for entry in each["entries"]]
    return int(any(entry["error"] for entry in everyone))


def parse(arguments):
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", help=f"any of {', '.join(WORKLOADS)} (default: all)")
    add("-c", "--contenders", nargs="+", choices=LIBRARIES, default=list(LIBRARIES))
    add("-r", "--repeats", type=int, default=3, help="processes for each set-up (default: 3)")
    add("--seconds", type=float, default=2, help="the shortest timed window (default: 2)")
    add("--photos", type=Path, help="class folders of JPEGs (default: drawn ones)")
    add("--output", type=Path, help="a JSON file for the figures; the chart goes beside it")
    environments.add_option(parser)
    options = parser.parse_args(arguments)
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"unknown workloads {sorted(unknown)}: choose from {WORKLOADS}")
    if options.repeats < 1 or options.seconds <= 0:
        parser.error("--repeats and --seconds must be positive")
    if options.photos and not options.photos.is_dir():
        parser.error(f"--photos: {options.photos} is not a folder")
    return options


def compete(workload, pythons, folder, options):
    """Every set-up's runs. They are interleaved, so that a noisy minute hits everyone."""
    entries = {
        each: {"library": each.library, "setup": each.setup, "by_hand": each.by_hand}
        | {"runs": [], "error": None}
        for each in workload.CONTENDERS
        if each.library in pythons
    }
    field = list(entries)
    for _ in range(options.repeats):
        for contender in field:
            entry, python, began = entries[contender], pythons[contender.library], time.monotonic()
            try:
                entry["runs"].append(
                    watch.run(python, workload, contender, folder, options.seconds)
                )
                outcome = f"{entry['runs'][-1]['rows_per_second']:,.0f} rows/s"
            except (watch.Failed, WrongOutput) as error:
                entry["error"] = str(error).splitlines()[-1]
                outcome = f"failed: {error}"
            name = f"{workload.__name__}, {report.title(entry)}, {contender.setup}"
            print(f"[{time.monotonic() - began:4.1f} s] {name}: {outcome}", file=sys.stderr)
        # Reversed, so that nobody always follows the same neighbour or always goes first.
        field = [each for each in reversed(field) if stays_in(entries[each], entries.values())]
    return list(entries.values())


def stays_in(entry, entries):
    if entry["error"]:
        return False
    rivals = [
        each for each in report.finishers(entries) if report.group(each) == report.group(entry)
    ]
    return report.rate(entry) >= CLOSE * report.rate(rivals[0])


def describe_setting(options):
    ours = ["streamds", "numpy", "opencv-python-headless"]
    versions = {name: list(PEERS[name].pins) for name in options.contenders if name in PEERS}
    versions["streamds"] = [f"{name}=={importlib.metadata.version(name)}" for name in ours]
    return {
        "processor": processor(),
        "cores": CORES,
        "python": platform.python_version(),
        "versions": versions,
        "photos": "given" if options.photos else "drawn",
        "repeats": options.repeats,
        "seconds": options.seconds,
    }


def processor():
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


def save(results, path):
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(results, indent=1) + "\n")
        path.with_suffix(".svg").write_text(chart.draw(results), encoding="utf-8")


if __name__ == "__main__":
    sys.exit(main())
