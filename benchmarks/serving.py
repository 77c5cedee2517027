"""The service of examples/serve_embeddings.py, against direct calls and a hand-written batcher.

All use one model, batch size and timeout. They take turns, and the figures are medians.
"""

import argparse
import asyncio
import contextlib
import random
import runpy
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import aiohttp
import numpy as np
from aiohttp import web
from contest import require

EXAMPLE = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "serve_embeddings.py"))
SIZE, TIMEOUT = EXAMPLE["BATCH_SIZE"], EXAMPLE["BATCH_TIMEOUT"]
CALLERS = 64
LONE_REQUESTS = 50


class Batcher:
    """What one writes by hand: a queue, and a task that empties it into one thread."""

    def __init__(self, encoder):
        self._encoder, self._queue, self._thread = encoder, asyncio.Queue(), ThreadPoolExecutor(1)

    async def __aenter__(self):
        self._task = asyncio.create_task(self._serve())
        return self

    async def __aexit__(self, *_):
        self._task.cancel()
        self._thread.shutdown()

    async def __call__(self, row):
        self._queue.put_nowait((row, answer := asyncio.Future()))
        return await answer

    async def _serve(self):
        while True:
            batch = [await self._queue.get()]
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(TIMEOUT):
                    while len(batch) < SIZE:
                        batch.append(await self._queue.get())
            texts = {"text": [row["text"] for row, _ in batch]}
            made = await asyncio.wrap_future(self._thread.submit(self._encoder, texts))
            for (_, answer), embedding in zip(batch, made["embedding"], strict=True):
                answer.set_result({"embedding": embedding})


@contextlib.asynccontextmanager
async def over_http(service):
    runner = web.AppRunner(EXAMPLE["application"](service))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    async with aiohttp.ClientSession(f"http://127.0.0.1:{runner.addresses[0][1]}") as session:

        async def ask(row):
            async with session.post("/embed", json=row) as response:
                return await response.json()

        yield ask
    await runner.cleanup()


def sentences(count):
    words = ["the", "model", "answers", "each", "caller", "quickly", "with", "a", "vector"]
    draw = random.Random(0)
    return [" ".join(draw.choices(words, k=draw.randint(5, 20))) for _ in range(count)]


async def added_wait(opened, encoder):
    """How much longer a lone request takes than a direct call that is made just before it."""
    added = []
    async with opened as ask:
        for text in sentences(LONE_REQUESTS):
            began = time.perf_counter()
            encoder({"text": [text]})
            between = time.perf_counter()
            await ask({"text": text})
            added.append(time.perf_counter() - between - (between - began))
    return statistics.median(added)


async def rate(opened, encoder, count):
    texts, answers = sentences(count), {}
    waiting = iter(texts)
    async with opened as ask:

        async def keep_asking():
            for text in waiting:
                answers[text] = (await ask({"text": text}))["embedding"]

        await ask({"text": "warm"})
        began = time.perf_counter()
        await asyncio.gather(*(keep_asking() for _ in range(CALLERS)))
        seconds = time.perf_counter() - began
    expected = encoder({"text": texts[:SIZE]})["embedding"]
    require(np.allclose([answers[t] for t in texts[:SIZE]], expected, atol=1e-4), "wrong answers")
    return count / seconds


async def compare(options):
    encoder = EXAMPLE["Encoder"]()
    services = [Batcher, EXAMPLE["service_for"]]
    print(f"Batches of {SIZE}, a timeout of {1000 * TIMEOUT:g} ms, {CALLERS} callers.\n")
    print("| | By hand | streamds | Ratio |\n|---|---|---|---|")
    waits = [1000 * await added_wait(make(encoder), encoder) for make in services]
    print(f"| A lone request's added wait, ms | {waits[0]:.1f} | {waits[1]:.1f} | |")
    for name, reach in ("in one process", lambda service: service), ("over HTTP", over_http):
        turns = [
            [await rate(reach(make(encoder)), encoder, options.count) for make in services]
            for _ in range(options.repeats)
        ]
        theirs, ours = map(statistics.median, zip(*turns, strict=True))
        ratio = statistics.median(second / first for first, second in turns)
        print(f"| Answers a second, {name} | {theirs:,.0f} | {ours:,.0f} | {ratio:.2f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-r", "--repeats", type=int, default=9)
    parser.add_argument("--count", type=int, default=640, help="requests in each turn")
    asyncio.run(compare(parser.parse_args()))
