"""Skipping or replacing the rows that fail, in a way that can be resumed."""

import bisect
from collections.abc import Iterator

import numpy as np

from streamds.core.checks import INT64_MAX
from streamds.core.chunk import Chunk, Origin
from streamds.core.error_policy import BadRow, ErrorSamplesMode
from streamds.core.errors import InputError, describe
from streamds.core.failures import Failed
from streamds.graph.node import Chunks
from streamds.graph.request import Request
from streamds.graph.selection import Selection
from streamds.runtime.pass_log import PassLog
from streamds.runtime.stage import Stage

_UNPAIRED = (
    " They are on one side of a zip, whose rows now DO NOT MATCH; if they must, zip before the op "
    "that batches, filters or shuffles them."
)


class BadRows:
    """Applies an op's error policy to one pass, in which the op leaves a gap for each bad row."""

    def __init__(self, stage: Stage, request: Request, log: PassLog) -> None:
        assert stage.error_policy is not None
        self._stage = stage
        self._request = request
        self._mode, self._budget, self._warns, _ = stage.error_policy
        self._log = log
        self._known = log.bad_rows
        # The rows that had their places when the state was saved must keep them.
        self._settled = INT64_MAX if log.is_final else log.reached
        self._owed: list[int] = []  # Bad rows that have no stand-in yet.
        self._latest_good: Chunk | None = None

    def needed(self) -> Selection:
        """Where bad rows are known it can seek. From there on it must see every row."""
        wanted, known = self._request.rows, self._known
        first = min(wanted.start, self._settled)
        earlier = list(map(known.input_of, wanted.earlier[wanted.earlier < first].tolist()))
        start, replaced = known.input_of(first), set(known.replaced)
        borrowers = replaced.intersection(earlier)
        if self._mode is ErrorSamplesMode.REPLACE or start in replaced:
            borrowers.add(start)
        donors = (each for each in map(known.donor_for, borrowers) if each < start)
        needed = Selection(start, sorted({*earlier, *donors}))
        if needed.first < known.forgotten[0]:
            raise InputError("the state does not tell which of the rows asked for were bad")
        return needed

    async def mend(self, chunks: Chunks) -> Chunks:
        try:
            async for chunk in chunks:
                for good in self._without_known(chunk):
                    self._latest_good = self._latest_good or self._kept(good, 0)
                    for stand_in in self._stand_ins(good.start):
                        yield stand_in
                    self._latest_good = self._kept(good, len(good) - 1)
                    yield good.with_positions(self._known.outputs_of(good.positions))
        except Failed:
            for stand_in in self._stand_ins():
                yield stand_in
            raise
        for stand_in in self._stand_ins():
            yield stand_in
        if self._owed:
            reason = self._stage.bad_rows[-1].reason
            raise InputError(f"every row is bad, so there is none to replace them with: {reason}")

    def accept(self, failure: Failed, position: int) -> None:
        error, known = failure.error, self._known
        assert error.__cause__ is not None
        if position not in known:
            if self._budget is not None and len(known) >= self._budget:
                error.args = (f"{error}. That is one more than the error budget of {self._budget}",)
                raise failure
            has_place = known.outputs_of(np.array([position]))[0] < self._settled
            keeps_place = has_place or self._mode is ErrorSamplesMode.REPLACE
            bisect.insort(known.replaced if keeps_place else known.skipped, position)
        self._list(position, failure.origin, describe(error.__cause__))
        is_unpaired = self._stage.info.is_paired and not known.leaves_gaps
        caution = _UNPAIRED if is_unpaired and self._mode is ErrorSamplesMode.SKIP else ""
        if (self._warns or caution) and not self._request.is_query:
            listed = "bad rows are listed in the iterator's `skipped`."
            self._stage.warn_once("bad row", f"{listed}{caution} The first: {error}")

    def _without_known(self, chunk: Chunk) -> Iterator[Chunk]:
        """The stretches between bad rows. One that was bad when the state was saved stays bad."""
        start = 0
        for position in sorted(self._known.between(chunk.start, chunk.end)):
            index = int(chunk.positions.searchsorted(position))
            if start < index:
                yield chunk[start:index]
            start = index
            if chunk.positions[index] == position:
                self._list(
                    position, chunk.origin(index), "it had failed before the state was saved"
                )
                start += 1
        if start < len(chunk):
            yield chunk[start:] if start else chunk

    def _list(self, position: int, origin: Origin, reason: str) -> None:
        replaced = self._known.replaced
        index = bisect.bisect_left(replaced, position)
        if is_replaced := replaced[index : index + 1] == [position]:
            bisect.insort(self._owed, position)
        elif self._known.leaves_gaps:
            self._log.reached = max(self._log.reached, position + 1)
        epoch, op = self._request.epoch.number, str(self._stage)
        row = self._log.choice_at(position)  # An unordered map's input is elsewhere.
        row = position if row is None else row
        self._stage.bad_rows.append(BadRow(epoch, op, row, *origin, reason, is_replaced))

    def _kept(self, chunk: Chunk, index: int) -> Chunk | None:
        """A copy of a row, if it may be needed as a stand-in."""
        if self._mode is ErrorSamplesMode.SKIP and not self._settled:
            return None
        return chunk[index : index + 1].copy()

    def _stand_ins(self, before: int = INT64_MAX) -> Iterator[Chunk]:
        while self._owed and self._owed[0] < before and self._latest_good is not None:
            position = self._known.outputs_of(np.array([self._owed.pop(0)]))
            yield self._latest_good.copy().with_positions(position)
