"""A download cache that an earlier version filled still serves its files."""

import shutil
from pathlib import Path

from streamds import storage
from streamds.storage import download_cache, sessions
from streamds.storage.clients import Version

STORED = Path(__file__).parents[1] / "stored/download_cache_format_1"


async def test_a_stored_download_cache_of_format_1_has_its_file(downloads):
    shutil.copytree(STORED, downloads, dirs_exist_ok=True)
    # The cache is asked directly, since a key holds the port, and a test server's varies.
    url = storage.locate("url", "http://127.0.0.1:8000/a.txt", storage.Options())
    block = await download_cache.of(sessions.Session()).get(url, 0)
    assert bytes(block.data) == b"kept on disk\n"
    assert block.is_of(Version(13, '"first"'))
    assert not block.is_of(Version(13, '"second"'))
