"""s3:// against real servers on loopback, and against one that fails on purpose."""

import gc
import json
import os

import numpy as np
import pytest

import streamds as ds
from streamds import storage, vision
from streamds.storage import clients, retries, sessions
from tests.every_source import SOURCES, assert_same_as_local, files_under, write_every_source
from tests.integration import s3_servers
from tests.support import (
    check_stopping_mid_read,
    rows,
    rows_then_error,
    values,
    write_image_folder,
)
from tests.web_server import WebServer, everything_about, in_turn

pytest.importorskip("s3fs")


@pytest.fixture(scope="module", autouse=True)
def offline():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in s3_servers.offline_environment(os.environ).items():
            patch.delenv(name) if value is None else patch.setenv(name, value)
        yield


@pytest.fixture(autouse=True)
def nothing_left_open(monkeypatch, caplog):
    monkeypatch.setattr(retries, "FIRST_PAUSE_SECONDS", 0.001)
    yield
    sessions.background().end()
    gc.collect()
    records = caplog.get_records("call") + caplog.get_records("teardown")
    assert [each.getMessage() for each in records if each.name == "asyncio"] == []


@pytest.fixture(scope="module")
def kind():
    if s3_servers.find_weed():
        return "seaweedfs"
    pytest.importorskip("moto")
    return "moto"


@pytest.fixture(scope="module")
def bucket(kind, offline, tmp_path_factory):
    with s3_servers.running(kind, tmp_path_factory.mktemp("s3")) as bucket:
        yield bucket


@pytest.fixture(scope="module")
def copies(bucket, tmp_path_factory):
    local = write_every_source(tmp_path_factory.mktemp("local"))
    return local, bucket.put("every source", files_under(local))


@pytest.mark.parametrize("name", SOURCES)
def test_every_source_gives_the_local_rows(name, bucket, copies):
    assert_same_as_local(name, *copies, storage_options=bucket.options())


async def test_the_main_job_gives_the_local_batches(bucket, tmp_path):
    write_image_folder(tmp_path, {"cat": 50, "dog": 50})
    url = bucket.put("main", files_under(tmp_path))

    async def two_epochs(folder):
        ds.config.set_seed(3)
        steps = [
            vision.RandomCropDecodeResize(32),
            vision.RandomHorizontalFlip(),
            vision.Normalize([124, 116, 104], [58, 57, 57]),
            vision.HWC2CHW(),
        ]
        data = ds.ImageFolderDataset(folder, shuffle=True, storage_options=bucket.options())
        batches = data.map(steps, "image").batch(16)
        async with batches.create_tuple_iterator(num_epochs=2, output_numpy=True) as iterator:
            return [batch for _ in range(2) async for batch in iterator]

    expected = await two_epochs(tmp_path)
    assert len(expected) == 14
    np.testing.assert_equal(await two_epochs(url), expected)


def test_a_listing_of_several_pages_has_every_file_and_no_marker(bucket):
    names = sorted(f"cat/{number}.jpg" for number in range(1100))
    markers = dict.fromkeys(["cat/", "dog/", "dog_$folder$", "cat/old_$folder$"], b"")
    strays = dict.fromkeys(["cat/.DS_Store", "__MACOSX/cat/1.jpg", "labels.csv"], b"x")
    bucket.put("paged", markers)
    url = bucket.put("paged", dict.fromkeys([*names, "dog/1.jpg"], b"x") | strays)
    data = ds.ImageFolderDataset(url, storage_options=bucket.options())
    assert data.get_class_indexing() == {"cat": 0, "dog": 1}
    assert data._node.data_files() == [f"{url}/{name}" for name in [*names, "dog/1.jpg"]]
    text = ds.TextFileDataset(f"{url}/cat/*", storage_options=bucket.options())
    assert text._node.data_files() == [f"{url}/{name}" for name in names]


def test_versions_come_from_a_listing_or_from_each_object(bucket):
    folder = bucket.put("versions", dict.fromkeys("abcdefgh", b"1"))
    options = storage.Options(bucket.options())
    urls = [storage.locate("url", f"{folder}/{name}", options) for name in "abcdefghi"]
    before = storage.versions(urls)
    assert before == [storage.versions([url])[0] for url in urls] and before[-1] == "missing"
    bucket.put("versions", {"a": b"2"})
    after = storage.versions(urls)
    assert after[0] != before[0] and after[1:] == before[1:]


@pytest.fixture
def requests(monkeypatch):
    """The method and address of each request that goes out."""
    import aiohttp

    log, request = [], aiohttp.ClientSession.request

    def logged(session, method, url, **options):
        log.append((method, str(url)))
        return request(session, method, url, **options)

    monkeypatch.setattr(aiohttp.ClientSession, "request", logged)
    return log


@pytest.mark.parametrize("name", SOURCES)
def test_kept_files_are_not_downloaded_again(name, bucket, copies, downloads, requests):
    for _ in range(2):
        requests.clear()
        assert_same_as_local(name, *copies, storage_options=bucket.options())
    assert requests and all(method == "HEAD" or "list-type" in url for method, url in requests)


def test_kept_images_are_checked_by_a_listing(bucket, downloads, requests):
    url = bucket.put("checked", {f"cat/{number:02}": b"1" for number in range(50)})
    data = ds.ImageFolderDataset(url, shuffle=False, storage_options=bucket.options())
    assert values(data) == [[ord("1")]] * 50
    bucket.put("checked", {"cat/00": b"2"})
    requests.clear()
    assert values(data) == [[ord("2")]] + [[ord("1")]] * 49
    assert ["list-type" in url for _, url in requests] == [True, False]


def test_a_new_dataset_sees_new_files(bucket):
    for expected in ["a"], ["a", "b"]:
        url = bucket.put("growing", {f"{expected[-1]}.txt": expected[-1].encode()})
        data = ds.TextFileDataset(f"{url}/*", shuffle=False, storage_options=bucket.options())
        assert values(data) == expected


def test_a_folder_gives_the_files_below_it(bucket):
    url = bucket.put("nested", {"a.txt": b"a", "deep/b.txt": b"b", "_SUCCESS": b"c"})
    data = ds.TextFileDataset(url, shuffle=False, storage_options=bucket.options())
    assert values(data) == ["a", "b"]


def test_a_large_object_is_read_whole_unless_it_changes(bucket):
    content = np.random.default_rng(0).bytes(20 * 2**20)
    folder = bucket.put("large", {"a": content})
    url = storage.locate("url", f"{folder}/a", storage.Options(bucket.options()))
    with storage.open_file(url) as file:
        assert file.read() == content
    with storage.open_file(url) as file:
        file.read(10)
        bucket.put("large", {"a": content[::-1]})
        with pytest.raises(OSError, match="changed while it was being read"):
            file.read()


def test_a_deleted_image_is_named(bucket):
    url = bucket.put("deleted", {"cat/1": b"1", "cat/2": b"2"})
    data = ds.ImageFolderDataset(url, shuffle=False, storage_options=bucket.options())
    assert len(data) == 2
    bucket.client.delete_object(Bucket=bucket.name, Key="deleted/cat/2")
    delivered, error = rows_then_error(data)
    assert (len(delivered), error.file) == (1, f"{url}/cat/2")
    assert isinstance(error.__cause__, FileNotFoundError)


def test_a_wrong_secret_is_refused_and_not_shown(kind, bucket, copies):
    if kind == "moto":
        pytest.skip("moto checks no signatures")
    options = bucket.options() | {"secret": "hunter2"}
    with pytest.raises(PermissionError, match="403 SignatureDoesNotMatch") as caught:
        SOURCES["ImageFolder"](copies[1], storage_options=options)
    told = everything_about(caught.value)
    assert options["secret"] not in told and options["key"] not in told


def test_a_presigned_url_is_read_and_not_saved(bucket):
    bucket.put("signed", {"a b+c.txt": b"hello"})
    place = {"Bucket": bucket.name, "Key": "signed/a b+c.txt"}
    data = ds.TextFileDataset(bucket.client.generate_presigned_url("get_object", place))
    assert values(data) == ["hello"]
    assert "Signature" not in json.dumps(ds.serialize(data))


@pytest.fixture
def faulty(tmp_path):
    """To a client that only gets objects, a web server is an S3 server."""
    (tmp_path / "data").mkdir()
    lines = [f"{number:0999}" for number in range(1000)]
    (tmp_path / "data/a.txt").write_text("\n".join(lines))
    with WebServer(tmp_path) as web:
        options = {"key": s3_servers.KEY, "secret": s3_servers.SECRET, "endpoint_url": web.url}
        data = ds.TextFileDataset("s3://data/a.txt", shuffle=False, storage_options=options)
        sessions.background().end()
        web.log.clear()
        yield web, data, lines


def test_transient_faults_cost_no_row(faulty, monkeypatch):
    web, data, lines = faulty
    monkeypatch.setattr(clients, "SILENCE_SECONDS", 0.5)
    faults = in_turn({"status": 503}, {"status": 429}, {"resets": True}, {"cut_at": 400_000})
    web.script = lambda exchange: web.ending.wait() if len(web.log) == 1 else faults(exchange)
    assert values(data) == lines
    assert len(web.log) > 5


@pytest.mark.parametrize(("status", "tries"), [(403, 1), (404, 1), (500, retries.TRIES)])
def test_the_client_adds_no_tries_of_its_own(status, tries, faulty):
    web, data, _ = faulty
    web.script = in_turn(then={"status": status})
    with pytest.raises(ds.PipelineError, match=f"'s3://data/a.txt': the server answered {status}"):
        rows(data)
    assert len(web.log) == tries


async def test_stopping_in_the_middle_of_a_read_leaves_nothing(faulty):
    web, data, _ = faulty
    await check_stopping_mid_read(data, web)
