"""gs:// through gcsfs, against a stand-in for the few calls of the JSON API that it makes."""

import gzip
import json
from urllib.parse import parse_qs

import pytest

import streamds as ds
from streamds import storage
from streamds.storage import clients, sessions
from tests.every_source import SOURCES, assert_same_as_local, write_every_source
from tests.support import rows, values
from tests.web_server import Handler, WebServer, in_turn

PAGE = 4


class JsonApi(Handler):
    def serve(self, exchange):
        query = {name: value for name, (value,) in parse_qs(exchange.query).items()}
        _, is_object, key = exchange.path.partition("/b/data/o/")
        target = self.server.root / (key or query.get("prefix", ""))
        if not is_object:
            inside = sorted(target.iterdir()) if target.is_dir() else []
            stop = int(query.get("pageToken", 0)) + PAGE
            onward = {"nextPageToken": str(stop)} if stop < len(inside) else {}
            inside = inside[stop - PAGE : stop]
            folders = [f"{self._key(each)}/" for each in inside if each.is_dir()]
            files = [self._describe(each) for each in inside if each.is_file()]
            self._send_json({"prefixes": folders, "items": files} | onward)
        elif not target.is_file():
            self.answer(404)
        elif query.get("alt") == "media":
            self.send_file(target, exchange)
        else:
            self._send_json(self._describe(target))

    def version_of(self, facts):
        return {"ETag": "unlike the generation", "X-Goog-Generation": facts.st_mtime_ns}

    def _key(self, path):
        return path.relative_to(self.server.root).as_posix()

    def _describe(self, path):
        size, generation = str(path.stat().st_size), str(path.stat().st_mtime_ns)
        return {
            "kind": "storage#object",
            "name": self._key(path),
            "size": size,
            "generation": generation,
        }

    def _send_json(self, value):
        self.answer(200, {"Content-Type": "application/json"}, json.dumps(value).encode())


@pytest.fixture
def server(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("NO_GCE_CHECK", "true")  # Else gcsfs may ask the metadata server.
    monkeypatch.setenv("GCSFS_NO_TELEMETRY", "1")
    pytest.importorskip("gcsfs")
    with WebServer(write_every_source(tmp_path), JsonApi) as server:
        server.options = {"token": "anon", "endpoint_url": server.url}
        yield server
        sessions.background().end()
    assert not [record for record in caplog.get_records("call") if record.name == "asyncio"]


@pytest.mark.parametrize("name", SOURCES)
def test_every_source_gives_the_local_rows(name, server):
    assert_same_as_local(name, server.root, "gs://data", storage_options=server.options)


def test_a_new_generation_is_an_error(server):
    url = storage.locate("url", "gs://data/lines.txt", storage.Options(server.options))
    with storage.open_file(url) as file:
        file.read(10)
        (server.root / "lines.txt").write_bytes((server.root / "lines.txt").read_bytes()[::-1])
        with pytest.raises(OSError, match="changed while it was being read"):
            file.read()


def test_a_refusal_is_a_permission_error(server):
    server.script = in_turn(then={"status": 403})
    with pytest.raises(PermissionError, match="gs://data/photos"):
        ds.ImageFolderDataset("gs://data/photos", storage_options=server.options)


def downloaded(server):
    return [exchange for exchange in server.log if "alt=media" in exchange.query]


@pytest.mark.parametrize("name", SOURCES)
def test_kept_files_are_not_downloaded_again(name, server, downloads):
    for _ in range(2):
        server.log.clear()
        assert_same_as_local(name, server.root, "gs://data", storage_options=server.options)
    assert server.log and not downloaded(server)


def test_a_kept_object_gives_way_to_a_new_generation(server, downloads):
    for text in "ab":
        (server.root / "a.txt").write_text(text)
        assert values(ds.TextFileDataset("gs://data/a.txt", storage_options=server.options)) == [
            text
        ]


def test_a_range_takes_one_request(server):
    (server.root / "large").write_bytes(bytes(8 * 2**20))
    url = storage.locate("url", "gs://data/large", storage.Options(server.options))
    with storage.open_file(url) as file:
        assert len(file.read()) == 8 * 2**20
    assert server.log == downloaded(server)
    assert sum(len(exchange.sent) for exchange in server.log) == 8 * 2**20


def test_silence_is_retried_and_a_401_is_not(server, monkeypatch):
    monkeypatch.setattr(clients, "SILENCE_SECONDS", 0.5)
    server.script = lambda exchange: exchange is server.log[0] and server.ending.wait()
    data = ds.TextFileDataset("gs://data/lines.txt", storage_options=server.options)
    server.log.clear()
    server.script = in_turn(then={"status": 401})
    with pytest.raises(ds.PipelineError, match="answered 401"):
        rows(data)
    assert len(server.log) == 1


@pytest.mark.parametrize("is_unpacked", [True, False])
def test_an_object_that_is_stored_with_gzip_gives_its_content(is_unpacked, server):
    content = bytes(range(256)) * 1000
    (server.root / "a").write_bytes(content if is_unpacked else gzip.compress(content))
    unpacked = {"takes_ranges": False, "framing": "chunked"}
    stored = {"extra_headers": {"Content-Encoding": "gzip"}}
    server.script = in_turn(then=unpacked if is_unpacked else stored)
    url = storage.locate("url", "gs://data/a", storage.Options(server.options))
    with storage.open_file(url) as file:
        assert file.read() == storage.read_file(url).tobytes() == content


def test_a_bucket_whose_requester_pays_names_the_option(server, monkeypatch):
    serve = JsonApi.serve

    def serve_for_pay(self, exchange):
        if "userProject=mine" in exchange.query:
            return serve(self, exchange)
        return self.answer(400, {}, b"Bucket is a requester pays bucket")

    monkeypatch.setattr(JsonApi, "serve", serve_for_pay)
    with pytest.raises(PermissionError, match="'requester_pays': True"):
        ds.TextFileDataset("gs://data/lines.txt", storage_options=server.options)
    options = server.options | {"requester_pays": "mine"}
    assert rows(ds.TextFileDataset("gs://data/lines.*", storage_options=options))
