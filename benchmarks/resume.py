"""What resuming costs early and late in a pass, and what saving costs a run.

Resuming is the time from building the pipeline to its first batch, which is checked. If the cost
does not depend on how far the run has come, the ratio is near 1. Saving is the time in state_dict
and json.dumps, once a second. An iterator's first save, which looks at the files, is shown apart.
"""

import argparse
import gzip
import itertools
import json
import statistics
import struct
import tarfile
import tempfile
import time
from pathlib import Path

import numpy as np
import records
from contest import require

import streamds as ds

BATCH, FILES, REPEATS = 50, 64, 5
TAR_DIVISOR = 10  # A tar member takes a kilobyte, however small it is.
FAR = 100


def json_lines(numbers):
    return "".join(f'{{"x": {n}, "text": "row {n} of many"}}\n' for n in numbers).encode()


def write_json_lines(path, numbers):
    path.write_bytes(json_lines(numbers))


def write_gzipped(path, numbers):
    path.write_bytes(gzip.compress(json_lines(numbers), 1))


def write_tfrecord(path, numbers):
    example, checksum = records.example_type()(), records.checksummer()
    value = example.features.feature["x"].int64_list.value
    value.append(0)
    with open(path, "wb") as file:
        for number in numbers:
            value[0] = number
            payload = example.SerializeToString()
            length = struct.pack("<Q", len(payload))
            file.write(length + checksum(length) + payload + checksum(payload))


def write_tar(path, numbers):
    with open(path, "wb") as file:
        for number in numbers:
            member, content = tarfile.TarInfo(f"{number}.cls"), b"%d" % number
            member.size = len(content)
            file.write(member.tobuf(tarfile.USTAR_FORMAT) + content.ljust(tarfile.BLOCKSIZE, b"\0"))
        file.write(bytes(2 * tarfile.BLOCKSIZE))


def write_parquet(path, numbers):
    import pyarrow as pa
    import pyarrow.parquet as pq

    pq.write_table(pa.table({"x": np.array(numbers)}), path, row_group_size=4096)


def files(folder, write, rows):
    """The pattern of `rows` numbers in many files, which are written on first use."""
    folder /= write.__name__
    if not folder.exists():
        folder.mkdir()
        for part in range(FILES):
            write(folder / f"{part:02}", range(rows * part // FILES, rows * (part + 1) // FILES))
    return f"{folder}/*"


class Numbers:
    def __init__(self, length):
        self.length = length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return index


class Resumable:
    """An iterable with a state of its own."""

    def __init__(self, length):
        self.length, self.start, self.given = length, 0, 0

    def __iter__(self):
        self.given, self.start = self.start, 0
        return self._from(self.given)

    def _from(self, start):
        for number in range(start, self.length):
            self.given = number + 1
            yield number

    def state_dict(self):
        return {"given": self.given}

    def load_state_dict(self, state):
        self.start = self.given = state["given"]


def indexable(rows, shuffle=True):
    return ds.GeneratorDataset(Numbers(rows), "x", shuffle=shuffle)


def lines(folder, rows, write=write_json_lines):
    return ds.JsonLinesDataset(files(folder, write, rows))


def map_then_filter(data):
    return data.map(lambda x: int(x) + 1, "x").filter(lambda x: int(x) % 10 > 0, "x").batch(BATCH)


def buckets(folder, rows):
    """One row in 5,000 is long, so its bucket stays open for 250,000 rows."""

    def tokens(x):
        return np.full(40 if int(x) % 5000 == 0 else 1 + int(x) % 16, x)

    return indexable(rows).map(tokens).bucket_batch_by_length(["x"], [8, 32], [BATCH] * 3)


def batched(source, write, divisor=1):
    return lambda folder, rows: source(files(folder, write, rows // divisor)).batch(BATCH)


PIPELINES = {
    "jsonl": batched(ds.JsonLinesDataset, write_json_lines),
    "jsonl-gzip": batched(ds.JsonLinesDataset, write_gzipped),
    "tfrecord": batched(ds.TFRecordDataset, write_tfrecord),
    "tar": batched(ds.TarDataset, write_tar, TAR_DIVISOR),
    "parquet": batched(ds.ParquetDataset, write_parquet),
    "filter": lambda folder, rows: map_then_filter(indexable(rows)),
    "jsonl-filter": lambda folder, rows: map_then_filter(lines(folder, rows)),
    "buckets": buckets,
    "own-state": lambda folder, rows: ds.GeneratorDataset(Resumable(rows), "x").batch(BATCH),
    "shuffle": lambda folder, rows: indexable(rows).shuffle(10_000).batch(BATCH),
    "shuffle-far": lambda folder, rows: (
        indexable(2 * FAR * rows, shuffle=False).shuffle(10_000).batch(BATCH)
    ),
}


def batches(data):
    return data.create_tuple_iterator(output_numpy=True)


def save(iterator):
    """The state as text, and the seconds that took."""
    began = time.perf_counter()
    return json.dumps(iterator.state_dict()), time.perf_counter() - began


def read_to(build, fractions):
    """The state at each fraction of a pass, with the batch that follows it."""
    count, done = build().get_dataset_size(), 0
    with batches(build()) as iterator:
        for step in (int(count * fraction) for fraction in fractions):
            for _ in range(step - done):
                next(iterator)
            yield save(iterator)[0], next(iterator)
            done = step + 1


def leap_to(build, rows):
    """As `read_to`, for rows that it would take too long to read up to."""
    for row in rows:
        (data := build()).set_init_step(row // BATCH)
        with batches(data) as iterator:
            next(iterator)
            yield save(iterator)[0], next(iterator)


def resuming(build, state, expected):
    began = time.perf_counter()
    with batches(build()) as iterator:
        iterator.load_state_dict(json.loads(state))
        first = next(iterator)
        seconds = time.perf_counter() - began
    pairs = zip(first, expected, strict=True)
    require(all(itertools.starmap(np.array_equal, pairs)), "the first batch is wrong")
    return seconds


def saving(build, count):
    """The seconds of the first save, the median of `count` more, and their share of the run."""
    with batches(build()) as iterator:
        next(iterator)
        first, later, began = save(iterator)[1], [], time.perf_counter()
        while len(later) < count:
            next(iterator, None)  # After an epoch's end comes the next.
            if time.perf_counter() - began >= len(later) + 1:
                later.append(save(iterator)[1])
        return first, statistics.median(later), sum(later) / (time.perf_counter() - began)


def measure(name, folder, options):
    def build():
        return PIPELINES[name](folder, options.rows)

    if name == "shuffle-far":
        rows = options.rows, FAR * options.rows
        label, points = f"{name}, rows {rows[0]:,} and {rows[1]:,}", list(leap_to(build, rows))
    else:
        label, points = name, list(read_to(build, (0.1, 0.9)))
    early, late = (
        statistics.median(resuming(build, *point) for _ in range(REPEATS)) for point in points
    )
    first, each, share = saving(build, options.seconds)
    return (
        f"| {label} | {early:.3f} s | {late:.3f} s | {late / early:.2f} "
        f"| {max(len(state) for state, _ in points):,} bytes "
        f"| {share:.3%} | {each * 1000:.2f} ms | {first * 1000:.1f} ms |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(PIPELINES)} (default: all)")
    parser.add_argument("--rows", type=int, default=1_000_000, help="tar has a tenth as many")
    parser.add_argument("--seconds", type=int, default=5, help="of each run that saves")
    options = parser.parse_args()
    if unknown := set(options.names) - set(PIPELINES):
        parser.error(f"unknown pipelines {sorted(unknown)}: choose from {list(PIPELINES)}")
    if options.rows < 5000 or options.seconds < 1:
        parser.error("--rows must be at least 5000, and --seconds at least 1")

    ds.config.set_seed(0)
    print(
        "| Pipeline | Resuming at 10% | At 90% | Ratio | Larger state "
        "| Saving each second | One save | The first save |\n|---|--:|--:|--:|--:|--:|--:|--:|"
    )
    with tempfile.TemporaryDirectory() as folder:
        for name in options.names or PIPELINES:
            print(measure(name, Path(folder), options), flush=True)


if __name__ == "__main__":
    main()
