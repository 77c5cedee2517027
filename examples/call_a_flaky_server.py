"""Send 5,000 texts to a flaky, rate-limited server, and write its answers as Parquet.

Kill it whenever you like. Run again, it carries on, and the folder ends with each row once.

    pip install ".[http,parquet]"
    python examples/call_a_flaky_server.py answers
"""

import argparse
import asyncio
import contextlib
import random
import time
from collections import deque

import aiohttp
from aiohttp import web

import streamds as ds

CALLS_A_SECOND = 500
IN_FLIGHT = 64
ROWS_PER_FILE = 100


def when_to_retry(error):
    """A refusal pauses every call for as long as the server says. Other faults back off."""
    if not isinstance(error, aiohttp.ClientResponseError):
        return isinstance(error, aiohttp.ClientError | TimeoutError)
    if error.status == 429:
        return float(error.headers.get("Retry-After", 1))
    return error.status >= 500


async def annotate(url, folder, count):
    async with aiohttp.ClientSession(raise_for_status=True) as session:

        async def ask(row):
            async with session.post(url, json=row) as response:
                return row | await response.json()

        texts = [{"id": number, "text": "word " * (number % 9)} for number in range(count)]
        answers = ds.GeneratorDataset(texts, shuffle=False).map_rows(
            ask,
            num_parallel_workers=IN_FLIGHT,
            ordered=False,
            rate_limit=0.95 * CALLS_A_SECOND,
            timeout=10,
            retries=10,
            retry_on=when_to_retry,
        )
        return await answers.awrite(folder, format="parquet", rows_per_file=ROWS_PER_FILE)


@contextlib.asynccontextmanager
async def stand_in_server(on_call=lambda row: None):
    """Gives the URL of a server that counts words: slowly at times, and not always."""
    admitted = deque(maxlen=CALLS_A_SECOND)

    async def count_words(request):
        try:
            on_call(row := await request.json())
        except ConnectionError:  # The client was killed.
            raise web.HTTPBadRequest from None
        if len(admitted) == CALLS_A_SECOND and time.monotonic() - admitted[0] < 1:
            raise web.HTTPTooManyRequests(headers={"Retry-After": "1"})
        admitted.append(time.monotonic())
        await asyncio.sleep(min(0.01 * random.paretovariate(1.2), 1))
        if random.random() < 0.05:
            raise web.HTTPServiceUnavailable
        return web.json_response({"words": len(row["text"].split())})

    app = web.Application()
    app.router.add_post("/", count_words)
    runner = web.AppRunner(app)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/"
    finally:
        await runner.cleanup()


async def main(options):
    async with contextlib.nullcontext(options.url) if options.url else stand_in_server() as url:
        files = await annotate(url, options.folder, options.count)
    print(f"{len(files)} files in {options.folder}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder")
    parser.add_argument("--url", help="a running server (default: start a stand-in on loopback)")
    parser.add_argument("--count", type=int, default=5000)
    asyncio.run(main(parser.parse_args()))
