import asyncio
import gc
import itertools
import os
import signal
import subprocess
import sys
import textwrap
import threading

import psutil
import pytest

import streamds as ds
from tests.support import TIMEOUT, async_eventually, eventually, numbers, pipeline_threads
from tests.support import no_collector_pauses as no_collector_pauses

TIMES = 200


class Source:
    """An endless generator function that counts its starts and its `finally` blocks."""

    def __init__(self):
        self.opened, self.closed = [], []

    def plain(self):
        self.opened.append(1)
        try:
            yield from itertools.count()
        finally:
            self.closed.append(1)

    async def awaiting(self):
        self.opened.append(1)
        try:
            for number in itertools.count():
                yield number
        finally:
            await asyncio.sleep(0)
            self.closed.append(1)

    def dataset(self, kind):
        return ds.GeneratorDataset(getattr(self, kind), "x").map(lambda x: x).batch(2)


@pytest.fixture
def baseline():
    """Notes threads and descriptors, and gives a check that they are back, with no GC to help."""

    def note():
        gc.collect()
        gc.disable()
        eventually(lambda: not pipeline_threads())
        descriptors = psutil.Process().num_fds()
        return lambda: not pipeline_threads() and psutil.Process().num_fds() <= descriptors

    ds.config.set_memory_budget(1000)  # Reading far ahead would only make this slow.
    yield note
    gc.enable()


@pytest.mark.parametrize("kind", ["plain", "awaiting"])
def test_dropped_iterators_leave_nothing_behind(kind, baseline):
    source, is_clean = Source(), baseline()
    data = source.dataset(kind)
    for _ in range(TIMES):
        next(iter(data))
        for _ in data:
            break
    eventually(is_clean)
    assert len(source.closed) == len(source.opened) == 2 * TIMES


@pytest.mark.parametrize("kind", ["plain", "awaiting"])
async def test_break_and_cancellation_leave_nothing_behind(kind, baseline):
    source, is_clean = Source(), baseline()
    data = source.dataset(kind)

    async def consume(started):
        async for _ in data:
            started.set()

    for _ in range(TIMES):
        async for _ in data:
            break
        started = asyncio.Event()
        task = asyncio.create_task(consume(started))
        await started.wait()
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled()
    await async_eventually(lambda: is_clean() and len(asyncio.all_tasks()) == 1)
    assert len(source.closed) == len(source.opened) == 2 * TIMES


@pytest.mark.parametrize("kind", ["plain", "awaiting"])
async def test_leaving_a_with_block_waits_for_the_sources_cleanup(kind):
    source = Source()
    with source.dataset(kind).create_tuple_iterator() as rows:
        next(rows)
    assert len(source.closed) == 1
    async with source.dataset(kind).create_tuple_iterator() as rows:
        await anext(rows)
    assert len(source.closed) == 2


def test_cleanup_may_await_when_the_loop_is_ending():
    source = Source()

    async def main():
        main.rows = aiter(source.dataset("awaiting"))
        await anext(main.rows)

    asyncio.run(main())
    assert len(source.closed) == 1


async def test_closing_cancels_async_calls_in_flight():
    started, cleaned = [], []

    async def call(x):
        if x:
            started.append(x)
            try:
                await asyncio.Event().wait()
            finally:
                await asyncio.sleep(0)
                cleaned.append(x)
        return x

    async with numbers(100).map(call, num_parallel_workers=4).create_tuple_iterator() as rows:
        await anext(rows)
        await async_eventually(lambda: len(started) == 4)
    assert len(cleaned) == 4


def test_closing_from_another_thread_wakes_the_reader():
    entered, release = threading.Event(), threading.Event()

    def stuck(x):
        entered.set()
        release.wait(TIMEOUT)
        return x

    rows = numbers(3).map(stuck).create_tuple_iterator()
    closer = threading.Thread(target=lambda: entered.wait(TIMEOUT) and rows.close())
    closer.start()
    with pytest.raises(RuntimeError, match="closed"):
        next(rows)
    release.set()
    closer.join()


def test_a_failing_finally_in_an_abandoned_source_is_a_warning():
    def source():
        try:
            yield from itertools.count()
        finally:
            raise OSError("disk gone")

    with (
        pytest.warns(RuntimeWarning, match="disk gone"),
        iter(ds.GeneratorDataset(source, "x")) as rows,
    ):
        next(rows)


def start_script(code, *arguments):
    command = [sys.executable, "-u", "-c", textwrap.dedent(code), *map(str, arguments)]
    return subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # A shell that started the tests in the background may have left SIGINT ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )


@pytest.mark.parametrize(
    "loop",
    ["for _ in data: pass", "with iter(data) as rows: list(rows)", "asyncio.run(consume())"],
)
def test_ctrl_c_on_a_stuck_map_exits_with_the_interrupt_alone(loop):
    code = f"""
        import asyncio, threading
        import streamds as ds

        def stuck(x):
            print("stuck")
            threading.Event().wait()

        async def consume():
            async for _ in data:
                pass

        data = ds.GeneratorDataset([1], "x").map(stuck)
        {loop}
    """
    with start_script(code) as script:
        assert script.stdout.readline() == "stuck\n"
        script.send_signal(signal.SIGINT)
        _, errors = script.communicate(timeout=TIMEOUT)
    assert script.returncode == -signal.SIGINT
    assert errors.endswith("KeyboardInterrupt\n")
    # asyncio.run itself chains the cancellation of its main task to the interrupt.
    assert errors.count("Traceback") == (2 if "asyncio" in loop else 1)


@pytest.mark.parametrize(
    "ending",
    [
        "next(rows)",
        "asyncio.run(first())",
        "asyncio.new_event_loop().run_until_complete(first())",
    ],
)
def test_a_script_that_ends_mid_epoch_exits_cleanly(photos, ending):
    code = f"""
        import asyncio, sys
        import streamds as ds
        from streamds import vision

        async def first():
            await anext(rows)

        steps = [vision.Decode(), vision.Resize(1500), vision.CenterCrop(8)]
        rows = ds.ImageFolderDataset(sys.argv[1]).repeat().map(steps).create_dict_iterator()
        {ending}
    """
    with start_script(code, photos) as script:
        assert script.communicate(timeout=TIMEOUT) == ("", "")
    assert script.returncode == 0


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_an_iterator_inherited_through_fork_raises():
    with iter(numbers(100)) as rows:
        next(rows)
        if (child := os.fork()) == 0:
            try:
                next(rows)
            except RuntimeError as error:
                os._exit(7 if "another process" in str(error) else 1)
            finally:
                os._exit(2)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
        assert int(next(rows)[0]) == 1
