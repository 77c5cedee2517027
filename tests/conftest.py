import gc

import pytest

from streamds import config
from streamds.storage import retries, sessions
from tests.web_server import WebServer


@pytest.fixture
def quick_retries(monkeypatch, caplog):
    """Also checks that nothing was left unclosed or unretrieved, which asyncio only logs."""
    monkeypatch.setattr(retries, "FIRST_PAUSE_SECONDS", 0.0001)
    yield
    sessions.background().end()
    gc.collect(1)
    records = caplog.get_records("call") + caplog.get_records("teardown")
    assert [each.getMessage() for each in records if each.name == "asyncio"] == []


@pytest.fixture
def web(tmp_path, quick_retries):
    with WebServer(tmp_path) as server:
        yield server


@pytest.fixture
def downloads(tmp_path_factory):
    """The folder of a download cache, which is on."""
    config.set_download_cache(folder := tmp_path_factory.mktemp("cache"))
    yield folder
    config.set_download_cache(None)
