"""A write that is cut short carries on, and one that would mix two jobs is refused."""

import asyncio
import errno
import itertools
import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import streamds as ds
from tests.support import TIMEOUT, Recorded, numbers, stream
from tests.writing.jobs import (
    FORMATS,
    arrow_table,
    before_each_step,
    drafts,
    failing_at,
    labels,
    manifest,
    shards,
    shuffled,
)

ROOT = Path(__file__).parents[2]


def write(data, folder, format="jsonl", rows_per_file=3):
    return data.write(folder, format=format, rows_per_file=rows_per_file)


@pytest.fixture
def unfinished(tmp_path):
    with pytest.raises(ds.PipelineError, match="the server is down"):
        write(failing_at(7), tmp_path)
    return tmp_path


def test_a_kill_at_any_step_loses_no_row_and_changes_no_visible_shard(tmp_path):
    format = "tfrecord"  # It also has the steps for a schema file.
    command = [sys.executable, "-m", "tests.writing.jobs", tmp_path, format]
    subprocess.run(command, cwd=ROOT, check=True, timeout=TIMEOUT)
    cut_off_renames = 0
    folders = list(tmp_path.glob("killed-*"))
    assert len(folders) > 20
    for folder in folders:
        visible = shards(folder)
        if (folder / "_manifest.json").exists():
            cut_off_renames += len(manifest(folder)["files"]) - len(visible)
        if visible:
            assert len(labels(folder, format)) == [3, 5][len(visible) - 1]
        write(shuffled(5), folder, format)
        assert sorted(labels(folder, format)) == [0, 1, 2, 3, 4]
        assert visible.items() <= shards(folder).items()
        assert drafts(folder) == []
    assert cut_off_renames >= 2


def test_a_full_disk_at_any_step_is_an_error_that_a_rerun_mends(tmp_path, monkeypatch):
    def fill_up():
        if next(steps) >= full_from:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before_each_step(monkeypatch.setattr, fill_up)
    for step in itertools.count():
        folder, steps, full_from = tmp_path / str(step), itertools.count(), step
        try:
            write(shuffled(4), folder, "parquet")
            break
        except OSError as error:
            assert error.errno == errno.ENOSPC
        visible, full_from = shards(folder), sys.maxsize
        write(shuffled(4), folder, "parquet")
        assert sorted(arrow_table(folder)["cls"].to_pylist()) == [0, 1, 2, 3]
        assert visible.items() <= shards(folder).items()
        assert drafts(folder) == []
    assert step > 20


@pytest.mark.parametrize("format", FORMATS)
def test_a_device_that_has_no_space_fails_the_write_and_leaves_no_draft(tmp_path, format):
    def rows():
        if is_full:
            (tmp_path / f".part-00000.{format}.streamds-draft").symlink_to("/dev/full")
        yield from range(4)

    is_full, data = True, ds.GeneratorDataset(rows, ["cls"])
    with pytest.raises(OSError, match="No space left"):
        write(data, tmp_path, format)
    assert (shards(tmp_path), drafts(tmp_path)) == ({}, [])
    is_full = False
    write(data, tmp_path, format)
    assert labels(tmp_path, format) == [0, 1, 2, 3]


@pytest.mark.parametrize("seed", range(12))
def test_any_run_of_failures_gives_the_rows_of_an_unbroken_epoch(tmp_path, seed):
    chance, format = random.Random(seed), FORMATS[seed % len(FORMATS)]
    count, rows_per_file = chance.randrange(2, 40), chance.randrange(1, 12)
    source = chance.choice([shuffled, lambda count: stream(count, name="cls")])
    ops = [
        lambda data: data.shuffle(5),
        lambda data: data.filter(lambda cls: cls % 3 != 2),
        lambda data: data.repeat(2),
        lambda data: data.batch(4).unbatch(),
    ]
    ops, faults = chance.sample(ops, chance.randrange(4)), set()

    def flaky(cls):
        if int(cls) in faults:
            faults.discard(int(cls))
            raise OSError("try again")
        return cls

    def build():
        ds.config.set_seed(seed)
        data = source(count)
        for op in ops:
            data = op(data)
        return data.map(flaky)

    expected = [int(cls) for (cls,) in build()]
    faults.update(chance.sample(expected, min(4, len(expected))))
    for _ in range(5):
        try:
            files = write(build(), tmp_path, format, rows_per_file)
        except ds.PipelineError:
            assert drafts(tmp_path) == []
    assert labels(tmp_path, format) == expected
    assert len(files) == -(-len(expected) // rows_per_file)


def test_a_rerun_reads_only_what_the_finished_shards_lack(tmp_path):
    def check(x):
        assert x != bad
        return x

    bad, source = 7, Recorded(10)
    data = ds.GeneratorDataset(source, ["cls"], shuffle=False).map(check)
    with pytest.raises(ds.PipelineError):
        write(data, tmp_path)
    bad, source.read = None, []
    files = write(data, tmp_path)
    assert sorted(source.read) == [6, 7, 8, 9]
    source.read, before = [], {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()}
    assert write(data, tmp_path) == files
    assert source.read == []
    assert {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()} == before


def test_a_finished_write_leaves_a_source_with_a_state_alone(tmp_path):
    class Counter:
        def __iter__(self):
            calls.append("iter")
            return iter(range(4))

        def state_dict(self):
            calls.append("save")
            return {}

        def load_state_dict(self, state):
            calls.append("load")

    calls = []
    write(ds.GeneratorDataset(Counter(), ["cls"]), tmp_path)
    data, calls = ds.GeneratorDataset(Counter(), ["cls"]), []
    assert len(write(data, tmp_path)) == 2
    assert calls == []


def test_the_manifest_lists_the_finished_shards(unfinished):
    saved = manifest(unfinished)
    assert saved.pop("state")["rows"] == 6
    assert saved == {
        "streamds_manifest_format": 1,
        "arguments": {"format": "jsonl", "rows_per_file": 3, "num_shards": None},
        "files": [{"name": f"part-0000{n}.jsonl", "rows": 3, "bytes": 30} for n in (0, 1)],
        "finished": False,
        "schema": None,
    }


@pytest.mark.parametrize("format", ["parquet", "tfrecord"])
def test_a_stored_write_of_format_1_is_finished(tmp_path, format):
    folder = shutil.copytree(ROOT / "tests/stored/write_format_1" / format, tmp_path / "out")
    before = shards(folder)
    assert len(write(shuffled(8), folder, format)) == 3
    assert sorted(labels(folder, format)) == list(range(8))
    assert len(before) == 1
    assert before.items() <= shards(folder).items()


@pytest.mark.parametrize("is_finished", [False, True])
@pytest.mark.parametrize(
    ("data", "arguments", "words"),
    [
        (failing_at(None), {"format": "tar"}, "format was 'jsonl', and here it is 'tar'"),
        (failing_at(None), {"rows_per_file": 4}, "rows_per_file was 3, and here it is 4"),
        (failing_at(None).skip(1), {}, "another pipeline: its ops were Generator.* -> Skip"),
        (failing_at(None, 11), {}, "another pipeline: .* was 10, and here it is 11"),
        (numbers(10, name="cls").map(abs), {}, "another pipeline: .*check.*abs"),
        (shuffled(num_shards=2, shard_id=1), {}, "num_shards was None, and here it is 2"),
    ],
)
def test_another_job_is_refused(unfinished, is_finished, data, arguments, words):
    if is_finished:
        write(failing_at(None), unfinished)
    before = {path: path.read_bytes() for path in unfinished.iterdir()}
    with pytest.raises(ValueError, match=words):
        write(data, unfinished, **arguments)
    assert {path: path.read_bytes() for path in unfinished.iterdir()} == before


def test_changes_that_an_iterator_would_accept_are_refused(tmp_path):
    write(shuffled(num_shards=2, shard_id=0).batch(2), tmp_path / "batches")
    with pytest.raises(ValueError, match="batch_size was 2, and here it is 1"):
        write(shuffled(num_shards=2, shard_id=0).batch(1), tmp_path / "batches")
    write(ds.mix([numbers(3), numbers(4)], [1, 1]), tmp_path / "mix")
    with pytest.raises(ValueError, match="a mix had other weights"):
        write(ds.mix([numbers(3), numbers(4)], [1, 2]), tmp_path / "mix")


def edited(**changes):
    return lambda path: path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("name", "damage", "words"),
    [
        ("part-00001.jsonl", Path.unlink, "'part-00001.jsonl' is missing"),
        ("part-00000.jsonl", lambda path: path.write_text("{}"), "had 30 bytes, and now has 2"),
        ("part-00002.jsonl", Path.touch, "'part-00002.jsonl', which no manifest lists"),
        ("_manifest.json", Path.unlink, "'part-00000.jsonl', which no manifest lists"),
        ("_manifest.json", lambda path: path.write_text("{"), "_manifest.json' is damaged"),
        ("_manifest.json", edited(files=[{"name": 1}]), "_manifest.json' is damaged"),
        ("_manifest.json", edited(files=[{"name": "../a", "rows": 1, "bytes": 1}]), "damaged"),
        ("_manifest.json", edited(state={}), "not an iterator's state"),
        ("_manifest.json", edited(schema=[]), "schema is damaged"),
        ("_manifest.json", edited(streamds_manifest_format=2), "has format 2.*upgrade"),
    ],
)
def test_a_damaged_folder_is_refused(unfinished, name, damage, words):
    damage(unfinished / name)
    with pytest.raises(ValueError, match=words):
        write(failing_at(None), unfinished)


def test_someone_elses_shards_are_left_as_they_are(tmp_path):
    (tmp_path / "part-0-c000.snappy.parquet").touch()
    with pytest.raises(ValueError, match="which no manifest lists"):
        write(numbers(2), tmp_path, "parquet")
    assert os.listdir(tmp_path) == ["part-0-c000.snappy.parquet"]


@pytest.mark.parametrize("format", FORMATS)
async def test_ranks_write_into_one_folder_at_once(tmp_path, format):
    ranks = [shuffled(12, num_shards=3, shard_id=rank) for rank in range(3)]
    writes = (data.awrite(tmp_path, format=format, rows_per_file=3) for data in ranks)
    files = await asyncio.gather(*writes)
    assert files[2] == [str(tmp_path / f"part-rank00002-0000{n}.{format}") for n in (0, 1)]
    assert manifest(tmp_path, "_manifest-rank00001.json")["finished"]
    assert sorted(labels(tmp_path, format)) == list(range(12))
    with pytest.raises(ValueError, match="num_shards was 3, and here it is 4"):
        write(shuffled(12, num_shards=4, shard_id=3), tmp_path, format)


def test_ops_that_disagree_about_the_rank_are_refused(tmp_path):
    data = shuffled(num_shards=2, shard_id=0) + shuffled(num_shards=2, shard_id=1)
    with pytest.raises(ValueError, match="same num_shards and shard_id"):
        write(data, tmp_path)
