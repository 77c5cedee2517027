"""Fixtures for the tests and for the examples in docstrings."""

import asyncio
import os
import signal
from pathlib import Path

import hypothesis
import numpy as np
import pytest

import streamds as ds
from streamds.core import settings
from tests.support import encode, picture, write_image_folder
from tests.videos import video

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("seeded")
# Or some versions of pytest-asyncio make a default loop, which they never close.
asyncio.set_event_loop(None)
# A shell ignores Ctrl-C for its background jobs, and the scripts that we interrupt would too.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def default_config(monkeypatch):
    monkeypatch.setattr(settings, "_current", settings.Settings())
    monkeypatch.setattr(ds.ProfilingManager, "_only", None)
    monkeypatch.delenv("RANK_ID", raising=False)


@pytest.fixture(scope="session", autouse=True)
def index_folder(tmp_path_factory):
    """Keeps the indexes of ``random_access=True`` out of the user's cache folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STREAMDS_INDEX_DIR", str(tmp_path_factory.mktemp("indexes")))
        yield


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """Two class folders of six small JPEGs each."""
    return write_image_folder(tmp_path_factory.mktemp("photos"), {"cat": 6, "dog": 6})


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("STREAMDS_TEST_DATA")
    if not folder:
        pytest.skip("STREAMDS_TEST_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture(autouse=True)
def docstring_names(request):
    """Examples run in an empty folder, with the usual imports done."""
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
        request.getfixturevalue("doctest_namespace").update(
            ds=ds,
            np=np,
            Path=Path,
            vision=ds.vision,
            text=ds.text,
            mp4_bytes=video(),
            transforms=ds.transforms,
            photos=request.getfixturevalue("photos"),
            jpeg_bytes=encode(picture()),
        )
