"""What every source's node has."""

from abc import abstractmethod
from typing import Any

from streamds import storage
from streamds.graph.node import Node
from streamds.serialization.arguments import Supplied


class SourceNode(Node):
    @property
    def op_type(self) -> str:
        """Its name in a saved pipeline, which is that of its public class."""
        return f"{self.name}Dataset"

    @abstractmethod
    def saved_arguments(self) -> dict[str, Any]:
        """The arguments that make its public class build it again."""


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
