"""What every source's node has."""

from abc import abstractmethod
from typing import Any

from streamds.engine.node import Node


class SourceNode(Node):
    @property
    def op_type(self) -> str:
        """Its name in a saved pipeline, which is that of its public class."""
        return f"{self.name}Dataset"

    @abstractmethod
    def saved_arguments(self) -> dict[str, Any]:
        """The arguments that make its public class build it again."""
