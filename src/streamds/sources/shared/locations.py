"""Where a source's files are, as a saved pipeline has it."""

from typing import Any

from streamds import storage
from streamds.core.arguments import Supplied


def saved_location(name: str, paths: str | list[str]) -> dict[str, Any]:
    """The saved arguments for a path or a list of them. What may hold a secret is only named."""
    listed = [paths] if isinstance(paths, str) else paths
    urls = [path for path in listed if storage.is_remote(path)]
    addresses = [path.address if storage.is_remote(path) else path for path in listed]
    value = addresses[0] if isinstance(paths, str) else addresses
    saved = {name: Supplied(value) if any(url.has_credentials for url in urls) else value}
    if urls and urls[0].options.values:
        saved["storage_options"] = Supplied(urls[0].options.given)
    return saved
