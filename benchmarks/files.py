"""Reading JSON Lines, CSV and Parquet, against Hugging Face's streaming reader on the same files.

Each side has a few set-ups. Their rows are checked, and its fastest competes. Those two take turns,
and the ratio is the median over the turns. Building a dataset is not timed. It runs offline, in
the environment of the peer datasets, which it adds streamds's dependencies to.
"""

import argparse
import csv
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

import environments
import numpy as np
from contest import require

BATCH = 256
FILES = 2
# About one word in a hundred is quoted, one ends a line, and one is not ASCII.
WORDS = ["the", "of", "river", "stone,", "light", "across", "and", "remember"] * 12
WORDS += ['"quoted"', "end.\n", "naïve"]


def sentence(draw, shortest, longest):
    return " ".join(draw.choices(WORDS, k=draw.randint(shortest, longest)))


def table(draw):
    numbers = {f"x{number}": draw.randrange(2**16) / 64 for number in range(5)}
    return numbers | {"label": draw.randrange(10), "city": draw.choice(["Oslo", "Lima", "Köln"])}


def texts(draw):
    return {
        "url": f"https://example.com/{draw.randrange(10**9)}",
        "text": sentence(draw, 100, 1200),
    }


def tokens(draw):
    return {"tokens": draw.choices(range(1, 50_000), k=draw.randint(32, 512))}


def chats(draw):
    roles = ["user", "assistant"] * draw.randint(1, 4)
    return {"turns": [{"role": role, "content": sentence(draw, 5, 80)} for role in roles]}


# How to make a record, the rows in all, and the formats that can hold it.
KINDS = {
    "table": (table, 40_000, ["json", "csv", "parquet"]),
    "texts": (texts, 6000, ["json", "csv", "parquet"]),
    "tokens": (tokens, 6000, ["json", "parquet"]),
    "chats": (chats, 10_000, ["json", "parquet"]),
}
TITLES = {"json": "JSON Lines", "csv": "CSV", "parquet": "Parquet"}


def write(records, form, path):
    import pyarrow.parquet

    if form == "parquet":
        return pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), path)
    with open(path, "w", encoding="utf-8", newline="") as file:
        if form == "json":
            return file.writelines(json.dumps(each, ensure_ascii=False) + "\n" for each in records)
        writer = csv.DictWriter(file, records[0], lineterminator="\n")
        writer.writeheader()
        return writer.writerows(records)


def our_set_ups(form, paths, first, batched):
    """By name, functions that give an epoch of dicts."""
    import streamds as ds

    if form == "csv":
        types = [type(value)() for value in first.values()]
        sources = {"arrays": ds.CSVDataset(paths, column_defaults=types, shuffle=False)}
    else:
        source = ds.JsonLinesDataset if form == "json" else ds.ParquetDataset
        sources = {"arrays": source(paths, shuffle=False)}
        sources["as_is"] = source(paths, shuffle=False, as_is=True)
    if batched:
        # Lists of several lengths make no array unless they are padded, and turns make none.
        if "turns" in first:
            del sources["arrays"]
        sources = {
            name: data.padded_batch(BATCH, pad_info={})
            if name == "arrays" and "tokens" in first
            else data.batch(BATCH)
            for name, data in sources.items()
        }
    return {
        name: lambda data=data: data.create_dict_iterator(num_epochs=1, output_numpy=True)
        for name, data in sources.items()
    }


def their_set_ups(form, paths, batched):
    import datasets

    data = datasets.load_dataset(form, data_files=paths, split="train", streaming=True)
    sources = {"python": data}
    if batched:  # Row by row, an array for each value only costs time.
        sources["numpy"] = data.with_format("numpy")
    return {
        name: lambda data=data: data.iter(BATCH) if batched else iter(data)
        for name, data in sources.items()
    }


def plain(value):
    """As it was written: with no padding, and a list of dicts for a dict of arrays."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict) and isinstance(value["role"], np.ndarray | list):
        value = [dict(zip(value, turn, strict=True)) for turn in zip(*value.values(), strict=True)]
    if isinstance(value, list):
        return [plain(each) for each in value if each != 0]
    return value


def check(epoch, records, batched):
    """Every row's id, and all of every tenth row."""
    rows = epoch()
    if batched:
        rows = (
            dict(zip(batch, row, strict=True))
            for batch in rows
            for row in zip(*batch.values(), strict=True)
        )
    for row, record in zip(rows, records, strict=True):
        require(row["id"] == record["id"], "the rows are out of order")
        if record["id"] % 10 == 0:
            require({key: plain(row[key]) for key in row} == record, "the values are wrong")


def rate(epoch, rows, batched):
    began = time.perf_counter()
    count = sum(len(each["id"]) if batched else 1 for each in epoch())
    require(count == rows, "an epoch has the wrong number of rows")
    return rows / (time.perf_counter() - began)


def fastest(set_ups, records, batched):
    for epoch in set_ups.values():
        check(epoch, records, batched)
    if len(set_ups) == 1:
        return next(iter(set_ups.items()))
    return max(set_ups.items(), key=lambda each: rate(each[1], len(records), batched))


def compare(form, paths, records, batched, turns):
    """The cells of a row of the report."""
    sides = our_set_ups(form, paths, records[0], batched), their_set_ups(form, paths, batched)
    names, epochs = zip(*(fastest(side, records, batched) for side in sides), strict=True)
    rates = [], []
    for turn in range(turns):
        for side in turn % 2, 1 - turn % 2:
            rates[side].append(rate(epochs[side], len(records), batched))
    ratios = [ours / theirs for ours, theirs in zip(*rates, strict=True)]
    cells = [f"{statistics.median(rates[side]):,.0f} ({names[side]})" for side in (0, 1)]
    return [*cells, f"{statistics.median(ratios):.2f}", f"{min(ratios):.2f} to {max(ratios):.2f}"]


def measure(options):
    print("| Data | Format | Read | streamds, rows/s | Hugging Face, rows/s | Ratio | Its range |")
    print("|---|---|---|--:|--:|--:|--:|")
    for kind in options.kinds:
        make, rows, forms = KINDS[kind]
        draw, each = random.Random(0), max(1, int(rows * options.scale / FILES))
        records = [{"id": number, **make(draw)} for number in range(each * FILES)]
        for form in forms:
            paths = [str(options.measure / f"{kind}-{part}.{form}") for part in range(FILES)]
            for part, path in enumerate(paths):
                write(records[part * each : (part + 1) * each], form, path)
            for batched, how in (False, "By row"), (True, f"In batches of {BATCH}"):
                cells = compare(form, paths, records, batched, options.turns)
                print("|", " | ".join([kind, TITLES[form], how, *cells]), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--turns", type=int, default=5, help="epochs of each (default: 5)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of rows")
    parser.add_argument("--measure", type=Path, help=argparse.SUPPRESS)
    environments.add_option(parser)
    options = parser.parse_args()
    if options.measure:
        return measure(options)

    python, project = environments.python_for("datasets", options.envs), Path(__file__).parents[1]
    needs = tomllib.loads((project / "pyproject.toml").read_text())["project"]["dependencies"]
    subprocess.run([python, "-m", "pip", "install", "-q", *needs], check=True)
    with tempfile.TemporaryDirectory() as scratch:
        variables = environments.variables() | {
            "PYTHONPATH": os.path.abspath(project / "src"),
            "HF_HOME": scratch,
            "HF_HUB_OFFLINE": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
        }
        command = [python, __file__, *sys.argv[1:], "--measure", scratch]
        return sys.exit(subprocess.run(command, env=variables).returncode)


if __name__ == "__main__":
    main()
