"""gs:// through gcsfs, against a stand-in for the few calls of the JSON API that it makes."""

import json
from urllib.parse import parse_qs

import pytest

import streamds as ds
from streamds import storage
from streamds.storage import sessions
from tests.every_source import SOURCES, assert_same_as_local, write_every_source
from tests.web_server import Handler, WebServer, in_turn


class JsonApi(Handler):
    def serve(self, exchange):
        query = {name: value for name, (value,) in parse_qs(exchange.query).items()}
        _, is_object, key = exchange.path.partition("/b/data/o/")
        target = self.server.root / (key or query.get("prefix", ""))
        if not is_object:
            inside = sorted(target.iterdir()) if target.is_dir() else []
            folders = [f"{self._key(each)}/" for each in inside if each.is_dir()]
            files = [self._describe(each) for each in inside if each.is_file()]
            self._send_json({"kind": "storage#objects", "prefixes": folders, "items": files})
        elif not target.is_file():
            self.answer(404)
        elif query.get("alt") == "media":
            self.send_file(target, exchange)
        else:
            self._send_json(self._describe(target))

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
