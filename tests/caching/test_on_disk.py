"""A cache in a folder: who shares it, and that nothing which befalls it gives a wrong row."""

import errno
import functools
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import streamds as ds
from streamds import vision
from streamds.storage import disk_store
from tests.support import encode, numbers, picture, rows, stream, values, write_image_folder

STORED = Path(__file__).parents[1] / "stored"
calls = []


@pytest.fixture(autouse=True)
def no_calls():
    calls.clear()


def spread(x):
    calls.append(x)
    return np.arange(500) * x


def pipeline(kind, folder):
    return {"items": numbers, "pass": stream}[kind](30).map(spread).cache(folder)


EXPECTED = [[n * x for n in range(500)] for x in range(30)]
kinds = pytest.mark.parametrize("kind", ["items", "pass"])


@kinds
def test_a_later_run_makes_nothing(kind, tmp_path):
    assert [values(pipeline(kind, tmp_path)) for _ in range(2)] == [EXPECTED] * 2
    assert len(calls) == 30


def test_ranks_share_their_items_whatever_the_workers_and_the_order(tmp_path):
    def shard(number, count, workers):
        data = ds.GeneratorDataset(range(30), "x", num_shards=count, shard_id=number)
        return values(data.map(spread, num_parallel_workers=workers).cache(tmp_path))

    assert sorted(shard(0, 2, 1) + shard(1, 2, 1)) == EXPECTED
    assert sorted(row for number in range(3) for row in shard(number, 3, 2)) == EXPECTED
    assert len(calls) == 30


def test_another_process_finds_the_rows_of_the_same_script(tmp_path):
    script = """
import sys, streamds as ds
class Scale:
    def __init__(self, factor): self.factor, self.names = factor, {"a", "b", "c"}
    def __call__(self, x): print("made"); return x * self.factor
data = ds.NumpySlicesDataset([1, 2]).map(Scale(3)).map(lambda x: int(x) in {3, "d", "e"})
print(sorted(bool(x) for (x,) in data.cache(sys.argv[1])))
"""
    command = [sys.executable, "-c", script, tmp_path]
    first, second = (subprocess.check_output(command, text=True) for _ in range(2))
    assert first.count("made") == 2 and second == "[False, True]\n"


class Scale:
    def __init__(self, by):
        self.factor, self.count = by, 0

    def __call__(self, x):
        self.count += 1
        return x * self.factor


def times(x, by):
    return x * by


def scaled_stream(by):
    yield from (x * by for x in (1, 2))


def with_global(by):
    return eval("lambda x: x * BY", {"BY": by})


def slices(*items):
    return ds.NumpySlicesDataset(list(items), shuffle=False)


OTHER_ARGUMENTS = {
    "transform": lambda by: slices([[1]], [[2]]).map([vision.Rescale(by, 0), np.squeeze]),
    "closure": lambda by: slices(1, 2).map(lambda x: x * by),
    "list in a closure": lambda by: slices(0, 1).map((lambda t: lambda x: t[x])([by, 2 * by])),
    "default": lambda by: slices(1, 2).map(lambda x, by=by: x * by),
    "partial": lambda by: slices(1, 2).map(functools.partial(times, by=by)),
    "attribute": lambda by: slices(1, 2).map(Scale(by)),
    "method": lambda by: slices(1, 2).map(Scale(by).__call__),
    "global": lambda by: slices(1, 2).map(with_global(by)),
    "code": lambda by: slices(1, 2).map(eval(f"lambda x: x * {by}")),
    "data": lambda by: slices(by, 2 * by),
    "indexable": lambda by: ds.GeneratorDataset([by, 2 * by], "x", shuffle=False),
    "generator": lambda by: ds.GeneratorDataset(scaled_stream(by), "x"),
    "rows of a recording": lambda by: stream(9).skip(by).take(1) + stream(9).skip(2 * by).take(1),
}


@pytest.mark.parametrize("name", OTHER_ARGUMENTS)
def test_other_arguments_below_it_give_other_rows(name, tmp_path):
    for by in (2, 3, 2):
        assert values(OTHER_ARGUMENTS[name](by).cache(tmp_path)) == [by, 2 * by]
    assert len(list(tmp_path.glob("*.index"))) == 2


def test_what_a_function_counts_is_no_argument(tmp_path):
    scale, tally, total = Scale(2), {}, 0

    def count(x):
        nonlocal total
        total += 1
        tally[total] = True
        return x

    for _ in range(2):
        values(slices(1, 2).map([scale, count], num_parallel_workers=1).cache(tmp_path))
    assert scale.count == total == 2


def test_a_photo_that_is_changed_added_or_removed_is_noticed(tmp_path):
    def read(cached):
        data = ds.ImageFolderDataset(photos, shuffle=False, decode=True)
        found = rows(data.cache(tmp_path / "cache") if cached else data)
        return [(row["image"].tobytes(), int(row["label"])) for row in found]

    photos = write_image_folder(tmp_path / "photos", {"b": 2, "c": 2})
    for change in [
        lambda: None,
        lambda: (photos / "b/00.jpg").write_bytes(encode(picture(seed=77))),
        lambda: write_image_folder(photos, {"a": 1}),
        lambda: (photos / "b/01.jpg").unlink(),
    ]:
        change()
        assert read(True) == read(False)
    assert len(list(tmp_path.glob("cache/*.data"))) == 1


def test_a_file_of_the_same_size_and_date_is_noticed(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("old\n")
    data, before = ds.TextFileDataset(path).cache(tmp_path / "cache"), path.stat()
    assert values(data) == ["old"]
    path.write_text("new\n")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert values(data) == ["new"]


def test_a_rank_that_starts_leaves_the_first_rows_of_another(tmp_path, monkeypatch):
    writer = disk_store.DiskStore(str(tmp_path), None)
    publish = writer._publish

    def publish_late(*arguments):
        disk_store.DiskStore(str(tmp_path), None)
        publish(*arguments)

    monkeypatch.setattr(writer, "_publish", publish_late)
    writer.put([(key := disk_store.key_of("a"), [b"row"])])
    assert writer.get([key])[0].tobytes() == b"row"


def flip_bytes(path, rng):
    data = bytearray(path.read_bytes())
    for _ in range(3):
        data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
    path.write_bytes(data)


DAMAGE = {
    "flipped": flip_bytes,
    "cut": lambda path, rng: os.truncate(path, rng.randrange(path.stat().st_size)),
    "zeroed": lambda path, rng: path.write_bytes(bytes(path.stat().st_size)),
    "noise": lambda path, rng: path.write_bytes(rng.randbytes(999)),
    "removed": lambda path, rng: path.unlink(),
}


@kinds
@pytest.mark.parametrize("ending", ["data", "index"])
@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("is_same_run", [False, True])
def test_damage_costs_only_a_recomputation(kind, ending, damage, is_same_run, tmp_path):
    data = pipeline(kind, tmp_path)
    values(data)
    for path in tmp_path.glob(f"*.{ending}"):
        DAMAGE[damage](path, random.Random(damage))
    data = data if is_same_run else pipeline(kind, tmp_path)
    assert [values(data) for _ in range(2)] == [EXPECTED] * 2
    calls.clear()
    assert values(data) == EXPECTED and not calls


@kinds
def test_removing_the_folder_clears_it(kind, tmp_path):
    data = pipeline(kind, tmp_path / "cache")
    values(data)
    shutil.rmtree(tmp_path / "cache")
    assert values(data) == values(data) == EXPECTED and len(calls) == 60


@kinds
@pytest.mark.parametrize("room", [0, 10_000, 70_001])
def test_a_full_disk_is_a_full_cache(kind, room, tmp_path, monkeypatch):
    class Filling:
        def __init__(self, *arguments):
            self.file = open(*arguments)  # noqa: SIM115

        def __getattr__(self, name):
            return getattr(self.file, name)

        def __enter__(self):
            return self

        def __exit__(self, *_):
            self.file.close()

        def writelines(self, parts):
            data = b"".join(map(bytes, parts))
            if self.file.write(data[: max(room - self.file.tell(), 0)]) < len(data):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(disk_store, "open", Filling, raising=False)
        with pytest.warns(RuntimeWarning, match="full, as writing to .* No space left"):
            assert values(pipeline(kind, tmp_path)) == EXPECTED
    assert values(pipeline(kind, tmp_path)) == EXPECTED


def test_by_default_it_takes_half_of_the_free_disk(tmp_path, monkeypatch):
    def used():
        return sum(file.stat().st_size for file in tmp_path.glob("*"))

    usage = shutil.disk_usage(tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=100_000 - used()))
    with pytest.warns(RuntimeWarning, match="half of the disk"):
        assert values(pipeline("items", tmp_path)) == EXPECTED
    assert 45_000 < used() <= 50_000


def test_what_a_killed_recording_left_is_removed_but_not_a_live_one(tmp_path):
    store = disk_store.DiskStore(str(tmp_path), None)
    live, killed = store.draft(), store.draft()
    live.put([(b"a" * 16, [b"live"])])
    killed.put([(b"b" * 16, [b"killed"])])
    killed._in_use.close()
    later = disk_store.DiskStore(str(tmp_path), None)
    live.commit()
    later.refresh()
    assert [path.read_bytes() for path in tmp_path.glob("*.data")] == [b"live"]
    assert later.get([b"a" * 16])[0].tobytes() == b"live"


def stored_pipeline(folder):
    images = np.arange(24, dtype=np.uint8).reshape(4, 2, 3)
    data = ds.NumpySlicesDataset({"image": images, "name": list("abcd")}, shuffle=False)
    return data.map(vision.Rescale(0.5, 1), "image").cache(folder)


def test_a_cache_of_format_1_is_read(tmp_path, monkeypatch):
    folder = shutil.copytree(STORED / "cache_format_1", tmp_path / "cache")
    monkeypatch.setattr(vision.Rescale, "convert", None)
    found = rows(stored_pipeline(folder))
    assert [row["name"] for row in found] == list("abcd")
    assert np.ravel([row["image"] for row in found]).tolist() == [n / 2 + 1 for n in range(24)]
