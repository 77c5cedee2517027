import gc

import pytest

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
