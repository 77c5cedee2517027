"""A pipeline to write, and ways to read a folder back. Run, it kills a write at each step."""

import gzip
import itertools
import json
import os
import signal
import sys
import tarfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

import streamds as ds
from streamds.writing.folder import Folder
from tests.support import numbers

FORMATS = ["parquet", "jsonl", "jsonl.gz", "jsonl.zst", "tar", "tfrecord"]
READERS = {"parquet": ds.ParquetDataset, "tar": ds.TarDataset, "tfrecord": ds.TFRecordDataset}


def shuffled(count=8, **sharding):
    """With no seed, so that only the saved state knows the order. Every format holds ``cls``."""
    return ds.NumpySlicesDataset({"cls": np.arange(count)}, shuffle=True, **sharding)


def failing_at(bad, count=10):
    def check(x):
        if x == bad:
            raise OSError("the server is down")
        return x

    return numbers(count, name="cls").map(check)


def dataset_of(rows):
    return ds.GeneratorDataset(rows, shuffle=False, as_is=True)


def read_back(folder, format, **options):
    data = READERS.get(format, ds.JsonLinesDataset)(folder, shuffle=False, **options)
    return list(data.create_dict_iterator(num_epochs=1, output_numpy=True))


def labels(folder, format):
    return [int(row["cls"]) for row in read_back(folder, format)]


def shards(folder):
    return {path.name: path.read_bytes() for path in sorted(Path(folder).glob("part-*"))}


def drafts(folder):
    return [name for name in os.listdir(folder) if "draft" in name]


def manifest(folder, name="_manifest.json"):
    return json.loads((folder / name).read_text())


def json_rows(paths):
    opener = gzip.open if paths[0].endswith(".gz") else open
    rows = []
    for path in paths:
        with opener(path, "rb") as file:
            rows += map(json.loads, file)
    return rows


def arrow_table(folder):
    return pq.read_table(folder, schema=pq.read_schema(Path(folder) / "_common_metadata"))


def tar_files(path):
    with tarfile.open(path) as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}


def before_each_step(patch, action):
    """`patch` is like ``setattr``. The steps are all that change the disk or make it durable."""

    def preceded(function):
        return lambda *arguments: (action(), function(*arguments))[1]

    for owner, name in [(os, "fsync"), (os, "replace"), (Folder, "append"), (Folder, "_create")]:
        patch(owner, name, preceded(getattr(owner, name)))


def write_until_killed(folder, format, step):
    steps = itertools.count()
    before_each_step(setattr, lambda: next(steps) == step and os.kill(os.getpid(), signal.SIGKILL))
    shuffled(5).write(folder, format=format, rows_per_file=3)


if __name__ == "__main__":
    root, format = Path(sys.argv[1]), sys.argv[2]
    shuffled(1).write(root / "warm-up", format=format)  # So that no child has to import.
    for step in itertools.count():
        if not (child := os.fork()):
            write_until_killed(root / f"killed-{step}", format, step)
            os._exit(0)
        if (code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -signal.SIGKILL:
            sys.exit(code)
