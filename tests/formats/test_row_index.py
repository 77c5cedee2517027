"""An index is built once, and again whenever its file cannot be trusted."""

import copy
import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import streamds as ds
from streamds.formats import row_index
from streamds.sources.text import TextFile
from tests.support import values

STORED = Path(__file__).parents[1] / "stored" / "rows_format_1.index"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMDS_INDEX_DIR", str(tmp_path / "indexes"))
    return tmp_path / "indexes"


@pytest.fixture
def builds(monkeypatch):
    paths, build = [], TextFile.index_rows
    monkeypatch.setattr(TextFile, "index_rows", lambda s, p: paths.append(p) or build(s, p))
    return paths


@pytest.fixture
def path(tmp_path):
    (tmp_path / "a.txt").write_text("one\n\ntwo\nthree")
    return tmp_path / "a.txt"


def lines(path):
    return values(ds.TextFileDataset(path, shuffle=False, random_access=True))


def test_format_1_still_opens():
    index = row_index.load_index(str(STORED), "14 1 1")
    assert (index.rows, index.encoding) == (3, "utf-8")
    assert index.places.tolist() == [[0, 0, 1, 0]]
    assert index.offsets.tolist() == [0, 5, 9, 14]


def test_it_is_built_once_and_again_when_the_data_changes(folder, builds, path):
    assert lines(path) == lines(path) == ["one", "two", "three"]
    assert len(builds) == 1
    path.write_text("on\ne\ntwo\nthree")
    os.utime(path, (1, 1))
    assert lines(path) == ["on", "e", "two", "three"]
    assert len(list(folder.iterdir())) == 1


def test_arguments_that_move_rows_have_their_own(folder, tmp_path):
    (path := tmp_path / "a.csv").write_text('a,b\n1,"x\ny, z"\n2,w\n')
    for options in {}, {"column_names": ["a", "b"]}, {"quoting": False}:
        streamed = values(ds.CSVDataset(path, shuffle=False, **options))
        assert values(ds.CSVDataset(path, shuffle=False, random_access=True, **options)) == streamed


def test_any_damage_is_noticed(tmp_path):
    sound = STORED.read_bytes()
    for at in range(len(sound)):
        for damaged in sound[:at], sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :]:
            (tmp_path / "a").write_bytes(damaged)
            assert row_index.load_index(str(tmp_path / "a"), "14 1 1") is None


def test_a_damaged_one_is_replaced(folder, builds, path):
    lines(path)
    (kept,) = folder.iterdir()
    kept.write_bytes(kept.read_bytes()[:-4])
    assert lines(path) == lines(path) == ["one", "two", "three"]
    assert len(builds) == 2


def test_it_stays_in_memory_if_the_folder_cannot_be_written(folder, path):
    folder.write_text("a file")
    assert lines(path) == ["one", "two", "three"]


def test_the_default_folder_is_the_user_s_cache(path, tmp_path, monkeypatch):
    monkeypatch.delenv("STREAMDS_INDEX_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    lines(path)
    assert len(list(tmp_path.glob("home/streamds/indexes/*.index"))) == 1


def test_readers_that_start_together_leave_one_file(folder, path):
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lines, [path] * 6)) == [["one", "two", "three"]] * 6
    assert len(list(folder.iterdir())) == 1


def test_a_large_one_is_small_and_its_dataset_can_be_copied(folder, path):
    path.write_text("".join(f"{n}\n" for n in range(100_000)))
    data = ds.TextFileDataset(path, random_access=True, sampler=[99_999, 5])
    assert values(data) == ["99999", "5"]
    assert next(folder.iterdir()).stat().st_size < 4.1 * 100_000
    assert values(copy.deepcopy(data)) == values(pickle.loads(pickle.dumps(data))) == ["99999", "5"]


def test_offsets_beyond_4_gib_are_kept(folder):
    index = row_index.RowIndex.of(2, [(0, 0, 0)], np.array([0, 2**32, 2**40]))
    row_index.store_index(str(folder / "a"), "v", index)
    assert row_index.load_index(str(folder / "a"), "v").offsets.tolist() == [0, 2**32, 2**40]
