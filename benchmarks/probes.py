"""The measurements of `overheads.py`. Each needs a fresh process, and prints a list of numbers.

Imports are inside the functions, since some of them are what is timed.
"""

import sys
import time


def importing(*modules):
    began = time.perf_counter()
    for module in modules:
        __import__(module)
    return [time.perf_counter() - began]


def first_row():
    import streamds as ds

    began = time.perf_counter()
    next(iter(ds.GeneratorDataset(range(100), "x").map(lambda x: x + 1).batch(10)))
    return [time.perf_counter() - began]


def one_pass(source, folder, count):
    """Seconds and peak memory for `count` rows."""
    import photos
    import records

    import streamds as ds

    count = int(count)
    if source == "generator":
        data = ds.GeneratorDataset(lambda: iter(range(count)), "x").map(lambda x: x + 1)
        data = data.shuffle(1000).batch(50)
    elif source == "records":
        data = ds.TFRecordDataset(records.paths(folder, count // records.ROWS * records.FILES))
        data = data.batch(50)
    else:
        data = photos.pipeline(ds, folder).take(count // 50)
    with iter(data) as warm_up:  # Imports on first use would pad the shorter pass.
        next(warm_up)
    began = time.perf_counter()
    rows = sum(len(batch[0]) for batch in data.create_tuple_iterator(None, 1, output_numpy=True))
    seconds = time.perf_counter() - began
    if rows != count:
        sys.exit(f"{source} gave {rows} rows, not {count}")
    return [seconds, _peak_memory()]


def _peak_memory():
    if sys.platform == "linux":  # There, getrusage starts from the parent's peak.
        with open("/proc/self/status") as status:
            return next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def first_batch_streamds(folder):
    import photos

    import streamds as ds

    began = time.perf_counter()
    next(iter(photos.pipeline(ds, folder)))
    return [time.perf_counter() - began]


def first_batch_torch(folder):
    """With no workers, which would only delay the first batch."""
    import photos
    import torchvision.transforms.v2  # noqa: F401
    from torch.utils.data import DataLoader

    began = time.perf_counter()
    next(iter(DataLoader(photos.torchvision_images(folder), photos.BATCH, shuffle=True)))
    return [time.perf_counter() - began]


def heartbeat(folder):
    """The 99th percentile of a 5 ms sleep's lateness: on an idle loop, and during 4 epochs."""
    import asyncio

    import numpy as np
    import photos

    import streamds as ds

    async def lateness_during(work):
        task, lateness = asyncio.create_task(work), []
        while not task.done():
            due = time.perf_counter() + 0.005
            await asyncio.sleep(0.005)
            lateness.append(time.perf_counter() - due)
        await task
        return float(np.percentile(lateness, 99))

    async def consume():
        async with data.create_tuple_iterator(num_epochs=4, output_numpy=True) as batches:
            for _ in range(4):
                async for _ in batches:
                    pass

    data = photos.pipeline(ds, folder)
    return [asyncio.run(lateness_during(work)) for work in (asyncio.sleep(1), consume())]


if __name__ == "__main__":
    print(globals()[sys.argv[1]](*sys.argv[2:]))
