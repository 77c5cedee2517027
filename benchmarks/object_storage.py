"""The photo job over s3://, with and without a delay on each request, and from the download cache.

It needs streamds[s3], and SeaweedFS (`weed` on PATH, or named by STREAMDS_WEED) or else moto.
The server and the proxies run on this machine, and share its cores with the job.
"""

import argparse
import asyncio
import contextlib
import multiprocessing
import os
import socket
import statistics
import sys
import tempfile
import time
from pathlib import Path

import photos
from inputs import link_photos

import streamds as ds
from streamds import vision

sys.path.append(str(Path(__file__).parents[1]))
from tests.integration import s3_servers

TARGET = 0.8
KEPT = "the same, download cache"


def main():
    options = parse()
    for name, value in s3_servers.offline_environment(os.environ).items():
        os.environ.pop(name) if value is None else os.environ.update({name: value})
    kind = "seaweedfs" if s3_servers.find_weed() else "moto"
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder = link_photos(options.photos, scratch)
        (scratch / "server").mkdir()
        bucket = stack.enter_context(s3_servers.running(kind, scratch / "server"))
        files = {path.relative_to(folder).as_posix(): path for path in folder.glob("*/*")}
        url = bucket.put("photos", {name: path.read_bytes() for name, path in files.items()})
        jobs = {"local folder": job(folder), "s3://, direct": job(url, bucket.options())}
        for delay in 0, options.delay:
            port = stack.enter_context(proxy(bucket.port, delay / 1000))
            jobs[f"s3://, proxy adds {delay:g} ms"] = job(url, bucket.options(port))
        jobs[KEPT] = job(url, bucket.options(port))
        rates, cpu = {name: [] for name in jobs}, {name: [] for name in jobs}
        for _ in range(1 + options.rounds):  # Interleaved, so that a noisy minute hits them all.
            for name, data in jobs.items():
                ds.config.set_download_cache(scratch / "kept" if name == KEPT else None)
                began = time.process_time()
                rates[name].append(rows_per_second(data))
                cpu[name].append((time.process_time() - began) / photos.ROWS)
    local, direct, *_, kept = (statistics.median(each[1:]) for each in cpu.values())
    print(f"A request costs this process {(direct - local) * 1000:.1f} ms more CPU than a file.")
    print(f"A file from the download cache costs {(kept - local) * 1000:.1f} ms more.")
    return report(kind, {name: each[1:] for name, each in rates.items()})  # Less the warm-up.


def parse():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--photos", type=Path, help="class folders of JPEGs (default: drawn ones)")
    add("--delay", type=float, default=30, help="milliseconds for each request (default: 30)")
    add("--rounds", type=int, default=7, help="timed epochs of each set-up (default: 7)")
    options = parser.parse_args()
    if options.delay <= 0 or options.rounds < 1:
        parser.error("--delay and --rounds must be positive")
    return options


def job(folder, storage_options=None):
    steps = [
        vision.RandomCropDecodeResize(photos.SIDE),
        vision.RandomHorizontalFlip(),
        vision.Normalize(photos.MEAN, photos.STD),
        vision.HWC2CHW(),
    ]
    data = ds.ImageFolderDataset(folder, shuffle=True, storage_options=storage_options)
    return data.map(steps, "image").batch(photos.BATCH)


def rows_per_second(data):
    """One epoch from a new iterator, so with its connecting and its first wait."""
    began = time.perf_counter()
    batches = data.create_tuple_iterator(num_epochs=1, output_numpy=True)
    rows = sum(len(images) for images, _ in batches)
    if rows != photos.ROWS:
        sys.exit(f"an epoch gave {rows} rows, not {photos.ROWS}")
    return rows / (time.perf_counter() - began)


def report(kind, rates):
    print(f"{photos.ROWS} photos, {kind}, {photos.CORES} cores; median rows/s (least to most)")
    for name, each in rates.items():
        print(f"{name:28}{statistics.median(each):7.0f}  ({min(each):.0f} to {max(each):.0f})")
    _, direct, undelayed, delayed, _ = rates.values()
    kept = median_ratio(delayed, undelayed)
    print(f"With the delay: {kept:.0%} of the rate without it (target: {TARGET:.0%}),")
    print(f"and {median_ratio(delayed, direct):.0%} of the rate with no proxy at all.")
    return int(kept < TARGET)


def median_ratio(ours, theirs):
    return statistics.median(a / b for a, b in zip(ours, theirs, strict=True))


@contextlib.contextmanager
def proxy(target, delay):
    """The port of a proxy that runs in a process of its own, away from the job's GIL."""
    with socket.create_server((s3_servers.HOST, 0), backlog=1024) as listener:
        context = multiprocessing.get_context("spawn")
        process = context.Process(target=serve, args=[listener, target, delay], daemon=True)
        process.start()
        try:
            yield listener.getsockname()[1]
        finally:
            process.kill()
            process.join()


def serve(listener, target, delay):
    async def connected(from_client, to_client):
        to_client.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        from_server, to_server = await asyncio.open_connection(s3_servers.HOST, target)

        async def request():  # A GET has no body, so it ends with its headers.
            head = await from_client.readuntil(b"\r\n\r\n")
            await asyncio.sleep(delay)
            return head

        replies = relay(lambda: from_server.read(2**20), to_client)
        await asyncio.gather(relay(request, to_server), replies)

    async def run():
        server = await asyncio.start_server(connected, sock=listener, backlog=1024)
        await server.serve_forever()

    asyncio.run(run())


async def relay(receive, writer):
    with contextlib.closing(writer), contextlib.suppress(ConnectionError, EOFError):
        while data := await receive():
            writer.write(data)
            await writer.drain()


if __name__ == "__main__":
    sys.exit(main())
