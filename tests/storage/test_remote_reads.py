"""Reading from a server that is slow, fails, or does not keep to the protocol."""

import asyncio
import copy
import gc
import gzip
import threading
import time
from email.utils import formatdate

import fsspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamds as ds
from streamds import storage
from streamds.sources.shared.whole_files import REQUESTS_IN_FLIGHT
from streamds.storage import clients, remote_file, retries, sessions
from tests.every_source import SOURCES, write_every_source
from tests.support import (
    TIMEOUT,
    async_eventually,
    check_stopping_mid_read,
    eventually,
    pipeline_threads,
    rows,
    rows_then_error,
    values,
)
from tests.web_server import WebServer, in_turn

LINES = [f"{number:0999}" for number in range(3000)]
SIZE = 1000 * len(LINES)


@pytest.fixture
def text(web):
    (web.root / "a.txt").write_text("".join(line + "\n" for line in LINES))
    data = ds.TextFileDataset(f"{web.url}/a.txt", shuffle=False)
    web.log.clear()
    return data


def image_folder(web, contents, **arguments):
    (web.root / "cat").mkdir()
    for number, content in enumerate(contents):
        (web.root / f"cat/{number:03}").write_bytes(content)
    data = ds.ImageFolderDataset(web.url, shuffle=False, **arguments)
    assert len(data) == len(contents)
    web.log.clear()
    return data


def replace_file(path):
    """With other bytes of the same size."""
    path.with_name("new").write_bytes(path.read_bytes().replace(b"0", b"x"))
    path.with_name("new").replace(path)


def test_two_503s_and_a_drop_cost_no_row(web, text):
    cut, refusals, dropped = SIZE * 2 // 5, in_turn({"status": 503}, {"status": 503}), []

    def script(exchange):
        refusals(exchange)
        if exchange.start < cut < exchange.stop and not dropped:
            exchange.cut_at = cut
            dropped.append(exchange)

    web.script = script
    assert values(text) == LINES
    assert [exchange.status for exchange in web.log].count(503) == 2
    (resumed,) = [e for e in web.log if e.stop == dropped[0].stop and e is not dropped[0]]
    assert dropped[0].start <= resumed.start <= cut
    assert sum(0 in exchange.sent for exchange in web.log) == 1


def test_a_dropped_download_resumes_where_it_got_to(web):
    content = np.random.default_rng(0).bytes(8 * 2**20)
    data = image_folder(web, [content])
    web.script = in_turn({"cut_at": len(content) * 2 // 5})
    assert rows(data)[0]["image"].tobytes() == content
    assert len(web.log) == 2 and len(content) // 5 < web.log[1].start <= len(content) * 2 // 5


@pytest.mark.parametrize(
    "fault", [{"status": 429}, {"status": 500}, {"resets": True}, {"cut_at": 9}]
)
def test_transient_faults_are_retried(fault, web, text):
    web.script = in_turn(fault, fault, fault)
    assert values(text) == LINES


@pytest.mark.parametrize("is_date", [False, True])
def test_a_pause_that_the_server_asks_for_is_kept(is_date, web, text, monkeypatch):
    pauses, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: pauses.append(seconds) or sleep(0))
    after = formatdate(time.time() + 200, usegmt=True) if is_date else 200
    web.script = in_turn({"status": 429, "extra_headers": {"Retry-After": after}})
    assert values(text) == LINES and 100 < max(pauses) < 201


def test_a_redirect_is_followed_as_written_and_again_only_when_it_expires(web, text):
    def redirect(exchange):
        link = f"{web.url}/a.txt?sig=%27%2F{len(hub.log)}"
        exchange.status, exchange.extra_headers = 302, {"Location": link}

    def check_signature(exchange):
        has_expired = exchange.query == "sig=%27%2F1" and exchange.start > SIZE // 2
        if has_expired or not exchange.query.startswith("sig=%27%2F"):
            exchange.status = 403

    with WebServer(web.root) as hub:
        hub.script, web.script = redirect, check_signature
        secret = {"headers": {"Authorization": "Bearer x"}}
        for options in secret, {"client_kwargs": secret}:
            hub.log.clear()
            url = storage.locate("url", f"{hub.url}/a.txt", storage.Options(options))
            with storage.open_file(url) as file:
                assert file.read() == (web.root / "a.txt").read_bytes()
            assert len(hub.log) == 1 + sum(e.status == 403 for e in web.log) < len(web.log) - 4
            assert not any("Authorization" in exchange.headers for exchange in web.log)
            web.log.clear()
        sessions.background().end()


def test_a_silent_server_is_asked_again(web, monkeypatch):
    data = image_folder(web, [b"a"])
    monkeypatch.setattr(clients, "SILENCE_SECONDS", 0.1)
    monkeypatch.setattr(retries, "TRIES", 10 * TIMEOUT)  # On a busy machine, any reply is late.
    web.script = lambda exchange: exchange is web.log[0] and web.ending.wait()
    assert values(data) == [[ord("a")]] and len(web.log) > 1


def test_listings_are_retried(web, text):
    web.script = in_turn({"status": 503}, {"resets": True})
    assert ds.TextFileDataset(f"{web.url}/*.txt")._node.data_files() == [f"{web.url}/a.txt"]


@pytest.mark.parametrize(
    ("status", "kind", "tries"),
    [(403, PermissionError, 1), (404, FileNotFoundError, 1), (503, OSError, retries.TRIES)],
)
def test_lasting_faults_name_the_url(status, kind, tries, web, text):
    web.script = in_turn(then={"status": status})
    _, error = rows_then_error(text)
    assert f"{web.url}/a.txt" in str(error.__cause__) and f"answered {status}" in str(error)
    assert (type(error.__cause__), len(web.log)) == (kind, tries)


@pytest.mark.parametrize("takes_ranges", [True, False])
def test_a_change_between_tries_is_an_error(takes_ranges, web):
    data = image_folder(web, [b"0" * 1000])

    def script(exchange):
        exchange.takes_ranges = takes_ranges
        if exchange is web.log[0]:
            exchange.cut_at = 400
        else:
            replace_file(web.root / "cat/000")

    web.script = script
    delivered, error = rows_then_error(data)
    assert not delivered and "changed while it was being read" in str(error)


def test_a_change_between_ranges_is_an_error(web, text):
    # Only the end differs: an earlier range may be served at the very moment of the change.
    (web.root / "new").write_bytes((web.root / "a.txt").read_bytes()[:-2] + b"x\n")

    def script(exchange):
        if exchange.start < SIZE <= exchange.stop:
            (web.root / "new").replace(web.root / "a.txt")

    web.script = script
    delivered, error = rows_then_error(text)
    assert "changed while it was being read" in str(error)
    assert [row["text"] for row in delivered] == LINES[: len(delivered)]


def test_with_no_version_a_change_of_size_still_shows(web, text):
    web.script = in_turn(then={"has_version": False})
    with storage.open_file(text._node.data_files()[0]) as file:
        file.read(1)
        (web.root / "a.txt").write_bytes(bytes(SIZE + 1))
        with pytest.raises(OSError, match="changed"):
            file.read()


def test_mindrecord_files_must_stay_as_their_headers_were_read(web):
    write_every_source(web.root)
    data = SOURCES["MindRecord"](web.url)
    assert len(rows(data)) == 12
    replace_file(web.root / "set.mindrecord0")
    for each in data, copy.deepcopy(data):
        assert "changed while it was being read" in str(rows_then_error(each)[1])


@pytest.mark.parametrize("name", ["Parquet", "Text"])
def test_a_fault_of_the_server_is_not_called_damage(name, web):
    write_every_source(web.root)
    (web.root / "a.txt").write_bytes(gzip.compress("\n".join(LINES).encode(), 0))
    data = SOURCES[name](web.url)
    web.script = lambda exchange: exchange.start and setattr(exchange, "status", 403)
    with pytest.raises(ds.PipelineError) as caught:
        data.get_col_names(), rows(data)
    assert type(caught.value.__cause__) is PermissionError


@pytest.mark.parametrize(
    "habits",
    [
        {"takes_ranges": False},
        {"takes_ranges": False, "framing": "chunked", "has_version": False},
        {"framing": "chunked"},
        {"most": 100_000},
    ],
)
def test_odd_servers_give_the_right_bytes(habits, web, text):
    web.script = in_turn(habits, habits | {"cut_at": SIZE // 2}, then=habits)
    assert values(text) == LINES
    assert sum(len(exchange.sent) for exchange in web.log) < 3 * SIZE
    assert storage.file_size(text._node.data_files()[0]) == SIZE


def test_a_refused_first_range_does_not_pass_for_an_empty_file(web, text):
    web.script = in_turn({"status": 416})
    assert values(text) == LINES


def test_a_reply_whose_end_cannot_be_told_is_refused(web, text):
    web.script = in_turn(then={"takes_ranges": False, "framing": "none", "cut_at": 5000})
    delivered, error = rows_then_error(text)
    assert not delivered and "neither gives its size nor marks its end" in str(error)


def test_many_images_are_in_flight(web):
    data = image_folder(web, [bytes([n]) for n in range(REQUESTS_IN_FLIGHT)])
    everyone = threading.Barrier(REQUESTS_IN_FLIGHT, timeout=TIMEOUT)
    web.script = lambda exchange: everyone.wait()
    assert values(data) == [[n] for n in range(REQUESTS_IN_FLIGHT)]
    assert len(web.log) == REQUESTS_IN_FLIGHT


def test_the_next_files_are_in_flight(web):
    for number in range(10):
        (web.root / f"{number}.txt").write_text(str(number))
    data, everyone = ds.TextFileDataset(f"{web.url}/*.txt", shuffle=False), threading.Barrier(10)
    web.script = lambda exchange: everyone.wait(TIMEOUT)
    assert values(data) == list("0123456789")


@pytest.fixture
def small_ranges(monkeypatch):
    sizes = {"SMALLEST_RANGE": 2**13, "LARGEST_RANGE": 2**15, "AHEAD_BYTES": 2**17}
    for name, size in (sizes | {"HELD_BYTES": 2**18, "_SHORT_HOP": 2**14}).items():
        monkeypatch.setattr(remote_file, name, size)


def test_reading_ahead_is_bounded_and_fetches_each_byte_once(web, text, small_ranges):
    with storage.open_file(text._node.data_files()[0]) as file:
        file.read(500_000)
        eventually(lambda: max(e.stop for e in web.log) >= 500_000 + remote_file.AHEAD_BYTES)
        assert max(e.stop for e in web.log) <= 500_000 + remote_file.HELD_BYTES
        file.read()
    assert sum(len(exchange.sent) for exchange in web.log) == SIZE


def test_a_remote_file_behaves_as_a_local_one(small_ranges, quick_retries):
    content = np.random.default_rng(0).bytes(600_000)
    fsspec.filesystem("memory").pipe("/model", content)
    url = storage.locate("url", "memory://model", storage.Options())

    @settings(max_examples=30)
    @given(st.lists(st.tuples(st.none() | st.integers(0, 650_000), st.integers(0, 300_000))))
    def check(steps):
        position = 0
        with storage.open_file(url) as file:
            for offset, count in steps:
                position = position if offset is None else file.seek(offset)
                data = file.read(count)
                assert data == content[position : position + count]
                position += len(data)

    check()
    fsspec.filesystem("memory").rm("/model")


@pytest.fixture(params=["ImageFolder", "MindRecord", "Text"])
def listed(request, web):
    """A source that has nothing left to do but read rows."""
    write_every_source(web.root)
    data = SOURCES[request.param](web.url)
    data.get_dataset_size()
    sessions.background().end()
    web.log.clear()
    return data


async def test_a_pass_fetches_on_the_callers_loop_and_closes_its_client(listed, web, monkeypatch):
    loops, client = set(), sessions.Session.client

    async def watched(session, url):
        loops.add(asyncio.get_running_loop())
        return await client(session, url)

    monkeypatch.setattr(sessions.Session, "client", watched)
    async with listed.create_tuple_iterator(num_epochs=1) as iterator:
        assert len([row async for row in iterator]) == listed.get_dataset_size()
    assert loops == {asyncio.get_running_loop()}
    await async_eventually(lambda: not web.connections)


async def test_stopping_in_the_middle_of_a_read_leaves_nothing(listed, web):
    await check_stopping_mid_read(listed, web)


def test_the_loop_for_queries_ends_by_itself(web, monkeypatch):
    monkeypatch.setattr(sessions, "_LINGER_SECONDS", 0.01)
    threads = set(pipeline_threads())
    image_folder(web, [b"a"])
    eventually(lambda: set(pipeline_threads()) <= threads and not web.connections)


def test_a_client_is_closed_even_as_its_loop_cancels_every_task(web, text):
    async def main():
        async def read():
            async with storage.Session() as session:
                await storage.fetch_file(session, text._node.data_files()[0])
                leaving.set()

        leaving = asyncio.Event()
        reader = asyncio.create_task(read())
        await leaving.wait()
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()
        await asyncio.wait([reader])
        assert reader.cancelled()

    sessions.background().end()
    asyncio.run(main())
    gc.collect()  # An open client warns here.
    eventually(lambda: not web.connections)


@pytest.mark.filterwarnings("ignore:.*bad rows")
@pytest.mark.parametrize("mode", [ds.ErrorSamplesMode.SKIP, ds.ErrorSamplesMode.REPLACE])
@pytest.mark.parametrize("status", [403, 503])
def test_a_missing_image_is_a_bad_row_but_an_outage_is_not(mode, status, web):
    data = image_folder(web, [bytes([n]) for n in range(5)])
    statuses = {"/cat/001": 404, "/cat/003": status, "/cat/004": status}
    web.script = lambda exchange: setattr(exchange, "status", statuses.get(exchange.path))
    ds.config.set_error_samples_mode(mode)
    delivered, error = rows_then_error(data)
    expected = [0, 2] if mode is ds.ErrorSamplesMode.SKIP else [0, 0, 2]
    assert [row["image"].item() for row in delivered] == expected
    assert (error.row, error.file) == (3, f"{web.url}/cat/003")
    assert f"answered {status}" in str(error.__cause__)
