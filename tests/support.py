"""Small helpers that many tests share."""

import asyncio
import functools
import gc
import inspect
import io
import threading
import time

import numpy as np
import pytest
from PIL import Image

import streamds as ds

TIMEOUT = 60  # Only a failing test waits this long.


@pytest.fixture(autouse=True)
def no_collector_pauses():
    """For a module to import if real time matters to it.

    A full collection in this process stops every thread for tenths of a second.
    """
    gc.disable()
    yield
    gc.enable()


def numbers(count, start=0, name="x"):
    """A dataset that can seek."""
    return ds.GeneratorDataset(range(start, start + count), [name], shuffle=False)


def stream(count, start=0, name="x"):
    """A dataset that cannot."""
    return ds.GeneratorDataset(lambda: iter(range(start, start + count)), [name])


class Recorded:
    """An indexable of numbers that lists the ones that were read."""

    def __init__(self, length):
        self.length, self.read = length, []

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        self.read.append(index)
        return index


def rows(data):
    """One epoch, as dicts of arrays."""
    return list(data.create_dict_iterator(num_epochs=1, output_numpy=True))


def values(data):
    """The first column of one loop over a dataset or a tuple iterator, as plain Python."""
    return [row[0].tolist() for row in data]


async def async_values(data):
    return [row[0].tolist() async for row in data]


def rows_then_error(data):
    """The rows that arrive before a pipeline fails, and its error."""
    delivered = []
    with pytest.raises(ds.PipelineError) as caught:
        for row in data.create_dict_iterator(num_epochs=1, output_numpy=True):
            delivered.append(row)
    return delivered, caught.value


def eventually(condition):
    """Wait for something that has no event, such as a thread's end."""
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline, "the condition never became true"
        time.sleep(0.002)


async def async_eventually(condition):
    async with asyncio.timeout(TIMEOUT):
        while not condition():
            await asyncio.sleep(0.002)


def pipeline_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("streamds")]


async def check_stopping_mid_read(data, web):
    """Closing while the server holds a request must leave no task or thread."""
    web.script = lambda exchange: web.ending.wait()
    tasks, threads = asyncio.all_tasks(), set(pipeline_threads())
    async with data.create_tuple_iterator() as iterator:
        waiting = asyncio.ensure_future(anext(iterator))
        await async_eventually(lambda: web.log)
        waiting.cancel()
        await asyncio.wait([waiting])
    await async_eventually(lambda: asyncio.all_tasks() == tasks)
    await async_eventually(lambda: set(pipeline_threads()) <= threads)


def picture(height=48, width=64, seed=0):
    """An RGB image that is smooth enough to survive JPEG, and has no symmetry."""
    coarse = np.random.default_rng(seed).integers(0, 256, (4, 5, 3), np.uint8)
    return np.array(Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC))


def encode(image, kind="JPEG", **options):
    buffer = io.BytesIO()
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def write_image_folder(root, counts):
    for label, (name, count) in enumerate(counts.items()):
        (root / name).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            image = picture(seed=label * 1000 + number)
            (root / name / f"{number:02}.jpg").write_bytes(encode(image))
    return root


def on_both_loops(test):
    """Run an async test under anyio, once on asyncio and once on Trio."""

    def run(*, backend, **fixtures):
        import anyio

        anyio.run(functools.partial(test, **fixtures), backend=backend)

    backend = inspect.Parameter("backend", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    run.__signature__ = inspect.Signature([*inspect.signature(test).parameters.values(), backend])
    run.pytestmark = getattr(test, "pytestmark", [])
    return pytest.mark.parametrize("backend", ["asyncio", "trio"])(run)
