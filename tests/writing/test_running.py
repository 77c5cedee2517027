"""`write` and `awrite` as calls: their arguments, loops, cancellation and progress bar."""

import asyncio
import io
import os
import signal
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from tqdm import tqdm

import streamds as ds
from streamds.writing import parquet
from tests.support import TIMEOUT, async_eventually, eventually, numbers, pipeline_threads
from tests.writing.jobs import drafts, failing_at, labels, manifest, shards


class Stalling:
    """Eight rows, which wait before the fifth until `is_stalled` is cleared."""

    def __init__(self):
        self.is_stalled, self.closed = True, 0
        self.data = ds.GeneratorDataset(self.rows, ["cls"])

    async def rows(self):
        self.loop = asyncio.get_running_loop()
        try:
            for number in range(8):
                if number == 4 and self.is_stalled:
                    await asyncio.Event().wait()
                yield number
        finally:
            self.closed += 1


@pytest.mark.parametrize(
    ("folder", "arguments", "words"),
    [
        ("out", {"format": "csv"}, 'format must be "parquet", "jsonl"'),
        ("out", {"format": "jsonl", "rows_per_file": 0}, "rows_per_file must be an int from 1"),
        ("memory://out", {"format": "jsonl"}, "this is a URL"),
        (Path("memory://out"), {"format": "jsonl"}, "this is a URL"),
        ("", {"format": "jsonl"}, "folder must be"),
    ],
)
def test_bad_arguments_are_refused_before_anything_is_made(
    tmp_path, monkeypatch, folder, arguments, words
):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=words):
        numbers(3).write(folder, **arguments)
    assert os.listdir() == []


def test_an_endless_dataset_is_refused(tmp_path):
    with pytest.raises(ValueError, match="endless"):
        numbers(3).repeat().write(tmp_path, format="jsonl")


def test_parquet_names_its_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ImportError, match=r"streamds\[parquet\]"):
        numbers(3).write(tmp_path, format="parquet")


@pytest.mark.parametrize(("count", "files"), [(0, 0), (4, 2), (5, 3)])
def test_no_shard_is_empty(tmp_path, count, files):
    data = numbers(9).filter(lambda x: x < count)
    assert len(data.write(tmp_path / "a/b", format="parquet", rows_per_file=2)) == files
    assert manifest(tmp_path / "a/b")["finished"]


async def test_write_works_inside_a_running_loop(tmp_path):
    numbers(3, name="cls").write(tmp_path, format="jsonl")
    assert labels(tmp_path, "jsonl") == [0, 1, 2]


async def test_a_cancelled_write_cleans_up_and_carries_on(tmp_path):
    job, tasks, threads = Stalling(), asyncio.all_tasks(), set(pipeline_threads())
    writing = asyncio.create_task(job.data.awrite(tmp_path, format="tar", rows_per_file=3))
    await async_eventually(lambda: shards(tmp_path))
    with pytest.raises(RuntimeError, match=r"another write to .* is running"):
        await job.data.awrite(tmp_path, format="tar", rows_per_file=3)
    writing.cancel()
    await asyncio.wait([writing])
    assert writing.cancelled()
    assert (job.loop, job.closed, drafts(tmp_path)) == (asyncio.get_running_loop(), 1, [])
    assert asyncio.all_tasks() == tasks
    await async_eventually(lambda: set(pipeline_threads()) <= threads)
    job.is_stalled = False
    await job.data.awrite(tmp_path, format="tar", rows_per_file=3)
    assert labels(tmp_path, "tar") == list(range(8))


async def test_a_slow_disk_blocks_no_loop_and_a_cancellation_waits_for_it(tmp_path, monkeypatch):
    def slow_replace(draft, path):
        if "part-" in str(path):
            reached.set()
            assert released.wait(TIMEOUT)
        replace(draft, path)

    reached, released, replace = threading.Event(), threading.Event(), os.replace
    monkeypatch.setattr(os, "replace", slow_replace)
    data = numbers(8, name="cls")
    writing = asyncio.create_task(data.awrite(tmp_path, format="jsonl", rows_per_file=3))
    await async_eventually(reached.is_set)
    for _ in range(3):
        writing.cancel()
        await asyncio.sleep(0)
    assert not writing.done()
    released.set()
    await asyncio.wait([writing])
    assert (writing.cancelled(), labels(tmp_path, "jsonl")) == (True, [0, 1, 2])
    await data.awrite(tmp_path, format="jsonl", rows_per_file=3)
    assert labels(tmp_path, "jsonl") == list(range(8))


def test_ctrl_c_stops_the_pipeline_before_write_returns(tmp_path):
    def interrupt():
        eventually(lambda: shards(tmp_path))
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    job = Stalling()
    (interrupter := threading.Thread(target=interrupt)).start()
    with pytest.raises(KeyboardInterrupt):
        job.data.write(tmp_path, format="jsonl", rows_per_file=3)
    interrupter.join()
    assert (job.closed, drafts(tmp_path)) == (1, [])
    job.is_stalled = False
    job.data.write(tmp_path, format="jsonl", rows_per_file=3)
    assert labels(tmp_path, "jsonl") == list(range(8))


@pytest.mark.parametrize("format", ["parquet", "jsonl", "tar", "tfrecord"])
def test_a_shard_reaches_the_disk_before_its_last_row_is_made(tmp_path, monkeypatch, format):
    async def rows():
        for _ in range(5):
            yield np.random.default_rng(0).integers(0, 2**60, 2**12)
        await async_eventually(lambda: any(p.stat().st_size for p in tmp_path.glob(".part-*")))

    monkeypatch.setattr(parquet, "ROW_GROUP_BYTES", 2**15)
    assert len(ds.GeneratorDataset(rows, ["npy"]).write(tmp_path, format=format)) == 1


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize("place", ["terminal", "notebook", "log file"])
def test_the_bar_starts_from_the_rows_done_where_someone_is_watching(tmp_path, monkeypatch, place):
    with pytest.raises(ds.PipelineError):
        failing_at(7).write(tmp_path, format="jsonl", rows_per_file=3)
    monkeypatch.setattr(tqdm, "monitor_interval", 0)
    screen = Terminal() if place == "terminal" else io.StringIO()
    monkeypatch.setattr(sys, "stderr", screen)
    if place == "notebook":
        monkeypatch.setitem(sys.modules, "ipykernel", sys)
    failing_at(None).write(tmp_path, format="jsonl", rows_per_file=3)
    if place == "log file":
        assert screen.getvalue() == ""
    else:
        _, first, *_, last = screen.getvalue().split("\r")
        assert " 6/10 " in first
        assert " 10/10 " in last
