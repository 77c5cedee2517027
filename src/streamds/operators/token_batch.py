"""batch_by_tokens: padded batches of rows of similar length, each of about the same size."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from streamds.core import checks
from streamds.core.cells import Array, kind_of
from streamds.core.chunk import Chunk
from streamds.core.columns import first_cell
from streamds.core.errors import InputError
from streamds.graph.node import Chunks, Names, Node, require_columns
from streamds.operators.shared import windows
from streamds.operators.shared.padding import Padding, Side, collate, lengths_of
from streamds.operators.shared.windows import LENGTH
from streamds.runtime.passes import Pass


class TokenBatch(Node):
    name = "BatchByTokens"

    def __init__(
        self,
        source: Node,
        max_tokens: int,
        column: str,
        *,
        pad_info: Mapping[str, Any] | None = None,
        pad_side: Side = "right",
        mask_columns: Mapping[str, str] | None = None,
        buffer_size: int | None = None,
    ) -> None:
        super().__init__(source)
        self.max_tokens = checks.integer("max_tokens", max_tokens, 1)
        if not isinstance(column, str):
            raise checks.wrong_type("column", "the name of one column", column)
        self.column = column
        padding = Padding.checked({} if pad_info is None else pad_info, pad_side, mask_columns)
        if (padding.info.get(column, (None,))[0] or (None,))[0] is not None:
            raise ValueError(f"pad_info must leave the length of {column!r} open, as None")
        self.pad_info, self.pad_side = padding.info or None, pad_side
        self.mask_columns = mask_columns and dict(mask_columns)
        self.buffer_size = checks.optional_integer("buffer_size", buffer_size, 1)
        self._padding = padding

    def row_map(self) -> windows.Windows:
        return windows.Windows()

    def columns(self, inputs: list[Names]) -> Names:
        require_columns([self.column], inputs[0])
        return self._padding.columns(inputs[0])

    def chunks(self, current: Pass) -> Chunks:
        def measure(piece: Chunk) -> tuple[Chunk, Exception | None]:
            lengths, problem = self._lengths(piece)
            rows = piece[: len(lengths)]
            failure = problem and current.row_failure(InputError(problem), piece, len(rows))
            return rows.with_columns({**rows.columns, LENGTH: lengths}), failure or None

        def arrange(window: Chunk) -> Chunk:
            names, lengths = current.stage.inputs[0].columns, np.asarray(window.columns[LENGTH])
            # By when each one's longest row came, or every window would go from short to long.
            groups = sorted(self._groups(lengths), key=lambda rows: rows[-1])
            batches = [collate(window[np.sort(rows)], names, self._padding) for rows in groups]
            return Chunk.starting_at(0, {name: [b[name] for b in batches] for name in batches[0]})

        limits = self.max_tokens * windows.OUTPUTS_IN_A_WINDOW, self.buffer_size
        return current.once_named(
            current.read(),
            lambda pieces: windows.arranged(current, pieces, measure, arrange, *limits),
        )

    def _lengths(self, piece: Chunk) -> tuple[Array, str | None]:
        """Those of the rows before the first that fits no batch, and why it does not."""
        column = piece.columns[self.column]
        lengths = lengths_of(column, of_scalars=-1)
        if len(too_long := np.flatnonzero(lengths > self.max_tokens)):
            return lengths[: too_long[0]], (
                f"column {self.column!r} has {lengths[too_long[0]]} tokens, which is more than "
                f"max_tokens={self.max_tokens}; filter such rows out, or cut them first"
            )
        if len(lengths) < len(piece):
            kind = kind_of(first_cell(column[len(lengths) :]))
            return lengths, f"column {self.column!r} is {kind}, which has no length in tokens"
        return lengths, None

    def _groups(self, lengths: Array) -> Iterator[Array]:
        """From the longest down, as many rows as fit if all are padded to the longest of them."""
        order = np.argsort(lengths, kind="stable")
        end = len(order)
        while end:
            start = max(end - self.max_tokens // max(int(lengths[order[end - 1]]), 1), 0)
            yield order[start:end]
            end = start
