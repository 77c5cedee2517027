"""Remote files that are kept on disk are not downloaded again, and are never wrong."""

import errno
import random
import shutil
import subprocess
import sys
import threading

import pytest

import streamds as ds
from streamds import storage
from streamds.storage import disk_store, download_cache, sessions
from tests.every_source import SOURCES, assert_same_as_local, write_every_source
from tests.storage.raw_replies import SECRET
from tests.support import TIMEOUT, eventually, rows_then_error, values
from tests.web_server import in_turn

BLOCK = 50_000
CONTENT = random.Random(0).randbytes(10 * BLOCK + 7)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch, downloads):
    monkeypatch.setattr(download_cache, "BLOCK_BYTES", BLOCK)


def located(address):
    return storage.locate("url", address, storage.Options())


@pytest.fixture
def url(web):
    (web.root / "a").write_bytes(CONTENT)
    return located(f"{web.url}/a")


def in_ranges(url):
    with storage.open_file(url) as file:
        return file.read()


WAYS = {
    "whole": lambda url: storage.read_file(url).tobytes(),
    "in ranges": in_ranges,
    "with a head start": lambda url: in_ranges(next(storage.opened_ahead([url], 20 * BLOCK))),
    "mapped": lambda url: storage.map_file(url)[:],
}
every_way = pytest.mark.parametrize("read", WAYS.values(), ids=WAYS)


def downloaded(web):
    """The bytes of files that the server has sent since the last call."""
    log, web.log = web.log, []
    return sum(len(exchange.sent) for exchange in log)


def replace(path, content):
    path.with_name("new").write_bytes(content)
    path.with_name("new").replace(path)


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def start_afresh():
    sessions.background().end()
    ds.config.set_download_cache(*ds.config.get_download_cache())


@pytest.mark.parametrize("name", SOURCES)
def test_a_later_run_of_any_source_downloads_nothing(name, web):
    write_every_source(web.root)
    assert_same_as_local(name, web.root, web.url)
    assert downloaded(web)
    start_afresh()
    assert_same_as_local(name, web.root, web.url)
    assert not downloaded(web)


@every_way
@pytest.mark.parametrize("size", [0, 1, BLOCK, len(CONTENT)])
def test_what_one_way_downloads_serves_every_way(read, size, web, url):
    replace(web.root / "a", CONTENT[:size])
    assert read(url) == CONTENT[:size] and downloaded(web) == size
    assert all(other(url) == CONTENT[:size] for other in WAYS.values())
    assert not downloaded(web)


@every_way
def test_a_server_that_ignores_ranges_is_asked_for_no_data_again(read, web, url):
    web.script = in_turn(then={"takes_ranges": False})
    assert read(url) == CONTENT and downloaded(web)
    assert read(url) == CONTENT and not downloaded(web)


@every_way
def test_a_changed_object_costs_one_download(read, web, url):
    read(url), downloaded(web)
    replace(web.root / "a", CONTENT[::-1])
    assert read(url) == read(url) == CONTENT[::-1]
    assert downloaded(web) == len(CONTENT)
    (web.root / "a").unlink()
    with pytest.raises(FileNotFoundError):
        read(url)


def test_each_epoch_checks_each_object_once(web):
    (web.root / "cat").mkdir()
    (web.root / "cat/a").write_text("1\n" * 3 * BLOCK)
    for data in ds.TextFileDataset(f"{web.url}/cat/a"), ds.ImageFolderDataset(web.url):
        first = values(data)
        web.log.clear()
        assert values(data) == first and [e.method for e in web.log] == ["HEAD"]
    replace(web.root / "cat/a", b"2")
    assert values(data) == [[ord("2")]]


def test_kept_blocks_are_not_joined_to_those_of_a_new_version(web, url):
    with storage.open_file(url) as file:
        file.read(1)
    with storage.open_file(url) as file:
        file.read(1)
        replace(web.root / "a", CONTENT[::-1])
        with pytest.raises(OSError, match="changed while it was being read"):
            file.read()
    assert in_ranges(url) == CONTENT[::-1]


def test_a_kept_mindrecord_file_must_still_stay_as_it_was(web):
    write_every_source(web.root)
    data = SOURCES["MindRecord"](web.url)
    values(data)
    path = web.root / "set.mindrecord0"
    replace(path, path.read_bytes())
    assert "changed while it was being read" in str(rows_then_error(data)[1])


@every_way
@pytest.mark.parametrize("habit", [{"has_version": False}, {"framing": "chunked", "most": 999}])
def test_an_object_with_no_version_or_size_is_not_kept(read, habit, web, url, downloads):
    web.script = in_turn(then=habit)
    assert read(url) == CONTENT and downloaded(web) < 2 * len(CONTENT)
    assert not any(path.stat().st_size for path in files_in(downloads))


def test_a_new_signature_finds_the_file_and_no_secret_is_written(web, url, downloads):
    web.script = lambda e: e.method == "HEAD" and setattr(e, "status", 403)
    signed = f"{web.url.replace('//', f'//me:{SECRET}@')}/a?X-Amz-Signature={SECRET}"
    assert in_ranges(located(f"{signed}1&id=1")) == CONTENT and downloaded(web) == len(CONTENT)
    assert in_ranges(located(f"{signed}2&id=1")) == CONTENT and downloaded(web) == 1
    assert in_ranges(located(f"{signed}2&id=2")) == CONTENT and downloaded(web) == len(CONTENT)
    for path in files_in(downloads):
        assert SECRET not in str(path) and SECRET.encode() not in path.read_bytes()


@every_way
def test_a_full_cache_keeps_what_it_has_and_warns_once(read, web, url, downloads):
    (web.root / "small").write_bytes(b"small")
    ds.config.set_download_cache(downloads, 3 * BLOCK)
    read(small := located(f"{web.url}/small"))
    with pytest.warns(RuntimeWarning, match=f"reached max_bytes={3 * BLOCK}") as caught:
        assert read(url) == read(url) == CONTENT
    assert len(caught) == 1 and downloaded(web)
    assert sum(path.stat().st_size for path in files_in(downloads)) <= 3 * BLOCK
    assert read(small) == b"small" and not downloaded(web)


def test_a_full_disk_costs_only_downloads(url, monkeypatch):
    def open_on_full_disk(path, mode):
        if path.endswith(".data") and mode == "ab":
            raise OSError(errno.ENOSPC, "No space left on device")
        return open(path, mode)

    monkeypatch.setattr(disk_store, "open", open_on_full_disk, raising=False)
    with pytest.warns(RuntimeWarning, match="No space left"):
        assert all(read(url) == CONTENT for read in WAYS.values())


def test_a_folder_that_cannot_be_used_costs_only_downloads(url, downloads):
    (downloads / "downloads").write_text("in the way")
    with pytest.warns(RuntimeWarning, match="cannot be opened"):
        assert all(read(url) == CONTENT for read in WAYS.values())


@pytest.mark.parametrize("seed", range(5))
def test_any_reads_changes_and_damage_give_the_servers_bytes(seed, web, url, downloads):
    draws, content = random.Random(seed), CONTENT
    for _ in range(30):
        event, files = draws.randrange(8), files_in(downloads)
        if event == 0:
            content = draws.randbytes(draws.choice([len(content), draws.randrange(8 * BLOCK)]))
            replace(web.root / "a", content)
        elif event in (1, 2) and files:
            with draws.choice(sorted(files)).open("r+b") as file:
                file.seek(draws.randint(0, file.seek(0, 2)))
                file.truncate() if event == 1 else file.write(draws.randbytes(50))
        elif event == 3:
            start_afresh()
        elif event == 4:
            assert draws.choice(list(WAYS.values()))(url) == content
        with storage.open_file(url) as file:
            start, count = draws.randrange(11 * BLOCK), draws.randrange(3 * BLOCK)
            assert storage.read_at(file, start, count) == content[start : start + count]


def test_the_folder_may_be_cleared_during_a_run(web, url, downloads):
    in_ranges(url), downloaded(web)
    shutil.rmtree(downloads)
    assert in_ranges(url) == in_ranges(url) == CONTENT and downloaded(web) == len(CONTENT)


def test_what_a_killed_process_had_kept_serves_this_one(web, url, downloads):
    code = f"""
import streamds as ds
from streamds import storage
storage.download_cache.BLOCK_BYTES = {BLOCK}
ds.config.set_download_cache({str(downloads)!r})
storage.map_file(storage.locate("url", {url.address!r}, storage.Options()))
"""
    web.script = lambda exchange: exchange.start >= 6 * BLOCK and web.ending.wait(TIMEOUT)
    with subprocess.Popen([sys.executable, "-c", code]) as other:
        try:
            eventually(lambda: sum(p.stat().st_size for p in files_in(downloads)) > 3 * BLOCK)
        finally:
            other.kill()
    web.script = in_turn()
    downloaded(web)
    assert in_ranges(url) == CONTENT and downloaded(web) <= len(CONTENT) - 2 * BLOCK


async def test_the_loop_never_waits_for_the_disk(url, monkeypatch):
    threads = set()

    def watched(*arguments):
        threads.add(threading.current_thread())
        return open(*arguments)

    monkeypatch.setattr(disk_store, "open", watched, raising=False)
    async with storage.Session() as session:
        for _ in range(2):
            assert (await storage.fetch_file(session, url)).tobytes() == CONTENT
    assert threads and threading.current_thread() not in threads


def test_the_setting_is_checked_and_none_turns_it_off(web, url, downloads):
    assert ds.config.get_download_cache() == (str(downloads), None)
    for arguments in [("s3://bucket/cache",), (downloads, 0), (None, 5), (7,)]:
        with pytest.raises((TypeError, ValueError), match=r"folder|max_bytes"):
            ds.config.set_download_cache(*arguments)
    in_ranges(url), downloaded(web)
    ds.config.set_download_cache(None)
    assert ds.config.get_download_cache() is None
    assert in_ranges(url) == CONTENT and downloaded(web) == len(CONTENT)
