"""3,000 async calls with Pareto waits from 20 ms to 1.5 s, 100 in flight, against a plain pool.

All contenders get the same waits. They take turns, and each ratio is the median over the turns.
"""

import argparse
import asyncio
import functools
import statistics
import time

import numpy as np
from contest import require

import streamds as ds

ROWS = 3000
IN_FLIGHT = 100


async def pool(call):
    rows, results = iter(range(ROWS)), []

    async def work():
        for row in rows:
            results.append(await call(row))

    await asyncio.gather(*(work() for _ in range(IN_FLIGHT)))
    return results


async def streamds(call, ordered):
    data = ds.NumpySlicesDataset(np.arange(ROWS), "x", shuffle=False)
    data = data.map(call, num_parallel_workers=IN_FLIGHT, ordered=ordered)
    return [int(x) async for (x,) in data]


CONTENDERS = {
    "An asyncio pool": pool,
    "streamds, ordered=False": functools.partial(streamds, ordered=False),
    "streamds, in order": functools.partial(streamds, ordered=True),
}


async def rate_of(contender, seed):
    waits = np.minimum(0.02 * (1 + np.random.default_rng(seed).pareto(1.2, ROWS)), 1.5).tolist()

    async def call(row):
        await asyncio.sleep(waits[row])
        return row

    began = time.perf_counter()
    results = await contender(call)
    seconds = time.perf_counter() - began
    require(sorted(results) == list(range(ROWS)), "the rows are wrong")
    return ROWS / seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-r", "--repeats", type=int, default=3)
    turns = [
        {name: asyncio.run(rate_of(contender, seed)) for name, contender in CONTENDERS.items()}
        for seed in range(parser.parse_args().repeats)
    ]
    print("| Contender | Rows a second | Against the pool |\n|---|---|---|")
    for name in CONTENDERS:
        rate = statistics.median(turn[name] for turn in turns)
        ratio = statistics.median(turn[name] / turn["An asyncio pool"] for turn in turns)
        print(f"| {name} | {rate:,.0f} | {ratio:.2f} |")


if __name__ == "__main__":
    main()
