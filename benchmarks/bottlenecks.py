"""Plant one bottleneck at a time, and check the profiler's verdict and its advice.

Every op is given one worker, so that the tuner does not remove the bottleneck first. To follow the
advice, the pipeline is built again with the change that the advice's code shows.
"""

import asyncio
import hashlib
import re
import tempfile
import time
from pathlib import Path
from unittest import mock

import streamds as ds
from streamds.storage import read_file

SECONDS = 1.5
BATCH = 4
FILES = 3000
BLOCK = bytes(2**20)


def sleeping():
    time.sleep(0.02)


def native():
    for _ in range(20):
        hashlib.sha1(BLOCK)  # Releases the GIL.


def python():
    total = 0
    for number in range(400_000):
        total += number


def awaiting():
    return asyncio.sleep(0.02)


CAUSES = {sleeping: "io", native: "cpu", python: "gil", awaiting: "io"}
# Ids count from the batch, towards the source.
OP_IDS = {
    "batch": 0,
    "filter": 1,
    "map 3": 2,
    "map 2": 3,
    "map 1": 4,
    "concat branch": 7,
    "generator": 8,
    "indexable": 8,
    "file reads": 7,
}


class Slow:
    """Gives back its first argument, or its rows for a batch, after `work`."""

    def __init__(self, work, result=None):
        self.work, self.result, self.__name__ = work, result, work.__name__

    def __call__(self, *row):
        self.work()
        return row[0] if self.result is None else self.result

    async def awaited(self, *row):
        await self.work()
        return row[0] if self.result is None else self.result


class Items:
    def __len__(self):
        return 10**9


def unchanged(*row):
    return row[0]


class Plan:
    """One pipeline, with `work` planted at `place`, and perhaps with a verdict's advice taken."""

    def __init__(self, place, work, folder, verdict=None):
        self.info, self.work, self.folder = place, work, folder
        self.advice = (verdict and verdict.advice) or ""
        workers = re.search(r"num_parallel_workers=(\d+)", self.advice)
        self.workers = int(workers[1]) if workers else 1
        executor = re.search(r'\(.*executor="(\w+)"\)', self.advice, re.DOTALL)
        self.executor = executor[1] if executor else None

    def step(self, place, result=None):
        """The function for a place, and the arguments that say where it runs."""
        if place != self.info:
            return (unchanged if result is None else lambda *_: result), {"num_parallel_workers": 1}
        slow, where = Slow(self.work, result), {"num_parallel_workers": self.workers}
        where |= {"executor": self.executor} if self.executor else {}
        return (slow.awaited if self.work is awaiting else slow), where

    def source(self):
        function, where = self.step(self.info)
        if self.info not in ("generator", "indexable"):
            return ds.GeneratorDataset(range(10**9), "x", shuffle=False)
        if "keys" in self.advice:
            keys = ds.GeneratorDataset(range(10**9), "x", shuffle=False)
            return keys.map(function, **where)
        if self.info == "indexable":
            items = type("SlowItems", (Items,), {"__getitem__": staticmethod(function)})()
            return ds.GeneratorDataset(items, "x", **where)

        def plain():
            yield from map(function, range(10**9))

        async def awaited():
            for number in range(10**9):
                yield await function(number)

        return ds.GeneratorDataset(awaited if self.work is awaiting else plain, "x")

    def build(self):
        def mapped(data, place):
            function, where = self.step(place)
            return data.map(function, **where)

        data = ds.NumpySlicesDataset([0], "x") + mapped(self.source(), "concat branch")
        if self.info == "file reads":
            readers = self.workers if self.advice else None
            files = ds.ImageFolderDataset(self.folder, num_parallel_workers=readers)
            data = files.map(len, num_parallel_workers=1).project("image")
        for place in ("map 1", "map 2", "map 3"):
            data = mapped(data, place)
        predicate, where = self.step("filter", True)
        if '"keep"' in self.advice:
            data = data.map(lambda x: (x, predicate(x)), "x", ["x", "keep"], **where)
            data = data.filter(bool, "keep").project("x")
        else:
            data = data.filter(predicate, **where)
        function, where = self.step("batch")
        return data.batch(BATCH, per_batch_map=function, **where)

    def run(self):
        """Batches per second, after the first."""

        def slow_read(path):
            self.work()
            return read_file(path)

        slow_files = mock.patch("streamds.storage.read_file", slow_read)
        with slow_files, iter(self.build()) as batches:
            next(batches)
            began, count = time.perf_counter(), 0
            while time.perf_counter() - began < SECONDS and next(batches, None):
                count += 1
                if self.info == "consumer":
                    self.work()
            return count / (time.perf_counter() - began)


def cases():
    for place in [*OP_IDS, "consumer"]:
        for work in CAUSES:
            only_blocking = place in ("file reads", "consumer") and work is awaiting
            if not only_blocking and (place != "file reads" or work is sleeping):
                yield place, work


def main():
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        (scratch / "files" / "a").mkdir(parents=True)
        for number in range(FILES):
            (scratch / "files" / "a" / str(number)).write_bytes(b"data")

        print("| Planted in | Kind | Verdict | Cause | Right | Speed-up from the advice |")
        print("|---|---|---|---|---|--:|")
        rights, gains = [], []
        for place, work in cases():
            with ds.Profiler(scratch) as profiler:
                before = Plan(place, work, scratch / "files").run()
            verdict = profiler.analyse().bottleneck
            if place == "consumer":
                right, gain = verdict.kind == "consumer", ""
            else:
                right = (verdict.op_id, verdict.cause) == (OP_IDS[place], CAUSES[work])
                gains.append(Plan(place, work, scratch / "files", verdict).run() / before)
                gain = f"{gains[-1]:.1f}x"
            rights.append(right)
            named = f"{verdict.op} {verdict.op_id}" if verdict.op else verdict.kind
            row = [place, work.__name__, named, verdict.cause or "", "yes" if right else "NO", gain]
            print("|", " | ".join(row), "|", flush=True)
    print(f"\nRight in {sum(rights)} of {len(rights)}.", end=" ")
    print(f"The advice gained over 10% in {sum(g > 1.1 for g in gains)} of {len(gains)}.")


if __name__ == "__main__":
    main()
