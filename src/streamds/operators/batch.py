"""batch: consecutive rows stacked into one."""

from streamds.core import checks
from streamds.graph.node import Chunks, Node
from streamds.graph.parts import Carrier
from streamds.graph.row_maps import Groups
from streamds.operators.shared.fixed_batches import FixedBatches
from streamds.runtime.passes import Pass


class Batch(Node, Carrier):
    name = "Batch"

    def __init__(self, source: Node, batch_size: int, drop_remainder: bool = False) -> None:
        super().__init__(source)
        self.batch_size = checks.integer("batch_size", batch_size, 1)
        self.drop_remainder = checks.flag("drop_remainder", drop_remainder)

    def row_map(self) -> Groups:
        return Groups(self.batch_size, self.drop_remainder)

    def chunks(self, current: Pass) -> Chunks:
        return FixedBatches(self.batch_size, self.drop_remainder).chunks(current)
