"""The Source: a node with no inputs, and what it can tell about its data."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from streamds.core.members import Members
from streamds.graph.node import Names, Node
from streamds.graph.request import Epoch
from streamds.graph.row_maps import Size


class Source(Node):
    """Its methods may block, to look at files."""

    names: Names = ()
    """Its columns, if they are known without opening a file."""
    gives_batches = False
    """Whether each of its rows is a batch already."""

    @property
    def op_type(self) -> str:
        """Its name in a saved pipeline, which is that of its public class."""
        return f"{self.name}Dataset"

    @abstractmethod
    def saved_arguments(self) -> dict[str, Any]:
        """The arguments that make its public class build it again."""

    def columns(self, inputs: list[Names]) -> Names:
        return self.names

    def scan_size(self, epoch: Epoch) -> Size | None:
        """Its size, by a look through its files that is cheaper than reading the rows."""
        return None

    def classes(self) -> dict[str, int]:
        """The label of each class name, if it has names."""
        return {}

    def num_classes(self) -> int | None:
        return None

    def data_files(self) -> Sequence[str]:
        """The files that it reads, in a stable order."""
        return ()

    def data_summary(self) -> dict[str, Any]:
        """A few JSON values that change when its data does."""
        return {}

    def check_rereadable(self) -> None:
        """Raise if a query that reads rows would use them up."""

    def split_into(self, members: list[Members], key: int, shuffled: bool) -> Sequence[Node] | None:
        """Copies that each give the rows at some positions, or None if only reading can tell.

        `key` stands in for the randomness of the order that the positions refer to.
        """
        return None
