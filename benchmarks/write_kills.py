"""Kill examples/call_a_flaky_server.py at random, again and again, and check what it wrote."""

import argparse
import asyncio
import random
import runpy
import sys
import tempfile
from pathlib import Path

import pyarrow.parquet as pq
from contest import require

EXAMPLE = Path(__file__).parents[1] / "examples" / "call_a_flaky_server.py"


def written(folder):
    files = sorted(Path(folder).glob("part-*"))
    return [row for file in files for row in pq.read_table(file).to_pylist()]


async def with_kills(folder, count, kills):
    """For each kill, how many rows had been sent that no finished shard had."""
    asked, enough, lost = set(), asyncio.Event(), []

    def on_call(row):
        asked.add(row["id"])
        if len(asked) >= most:
            enough.set()

    example = runpy.run_path(str(EXAMPLE))
    for left in range(kills, -1, -1):
        done, most = {row["id"] for row in written(folder)}, count + 1
        if left:
            most = random.randint(1, 2 * (count - len(done)) // (left + 2) + 1)
        asked.clear()
        enough.clear()
        async with example["stand_in_server"](on_call) as url:
            command = [sys.executable, EXAMPLE, folder, "--url", url, "--count", str(count)]
            job = await asyncio.create_subprocess_exec(*command)
            waits = [asyncio.create_task(each.wait()) for each in (enough, job)]
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
            if job.returncode is None:
                job.kill()
            enough.set()
            await asyncio.wait(waits)
        require(job.returncode in (0, -9), "the job failed")
        require(asked.isdisjoint(done), "a row of a finished shard was sent again")
        if job.returncode:
            lost.append(len(asked - {row["id"] for row in written(folder)}))
    rows = sorted((row["id"], row["words"]) for row in written(folder))
    require(rows == [(number, number % 9) for number in range(count)], "a row is missing or twice")
    return lost


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=5000)
    parser.add_argument("--kills", type=int, default=20)
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as folder:
        lost = asyncio.run(with_kills(folder, options.count, options.kills))
    print(f"{len(lost)} kills, and each row once. Rows sent again after each: {lost}")


if __name__ == "__main__":
    main()
