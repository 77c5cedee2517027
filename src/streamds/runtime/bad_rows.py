"""Skipping or replacing the rows that fail, in a way that can be resumed."""

import bisect
import itertools
from collections.abc import Iterator

import numpy as np

from streamds.core.cells import Array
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
    " They are on one side of a zip, whose rows now DO NOT MATCH; if they must, map after the zip."
)


class BadRows:
    """Applies an op's error policy to one pass, in which the op leaves a gap for each."""

    def __init__(self, stage: Stage, request: Request, log: PassLog) -> None:
        assert stage.error_policy is not None
        self._stage = stage
        self._request = request
        self._policy = stage.error_policy
        self._log = log
        # The rows that had their places when the state was saved must keep them.
        self._settled = INT64_MAX if stage.notes.is_final else self._log.reached
        self._owed: list[int] = []  # Bad rows that have no stand-in yet.
        self._latest_good: Chunk | None = None

    async def mend(self, chunks: Chunks) -> Chunks:
        try:
            async for chunk in chunks:
                for good in self._without_known(chunk):
                    self._latest_good = self._latest_good or self._kept(good, 0)
                    for stand_in in self._stand_ins():
                        yield stand_in
                    self._latest_good = self._kept(good, len(good) - 1)
                    yield good.with_positions(self._outputs_of(good.positions))
        except Failed:
            for stand_in in self._stand_ins():
                yield stand_in
            raise
        for stand_in in self._stand_ins():
            yield stand_in
        if self._owed:
            reason = self._stage.bad_rows[-1].reason
            raise InputError(f"every row is bad, so there is none to replace them with: {reason}")

    def needed(self) -> Selection:
        """Where bad rows are known it can seek. From there on it must see every row."""
        wanted = self._request.rows
        first = min(wanted.start, self._settled)
        *earlier, start = self._inputs_of(np.append(wanted.earlier[wanted.earlier < first], first))
        replaced = set(self._log.replaced)
        borrowers = replaced.intersection(earlier)
        if self._policy.mode is ErrorSamplesMode.REPLACE or start in replaced:
            borrowers.add(start)
        bad = replaced.union(self._log.skipped)
        donors = (_donor_for(position, bad) for position in borrowers)
        return Selection(start, sorted({*earlier, *(each for each in donors if each < start)}))

    def _inputs_of(self, outputs: Array) -> list[int]:
        skipped = np.array(self._log.skipped, np.int64)
        return (
            outputs + (skipped - np.arange(len(skipped))).searchsorted(outputs, "right")
        ).tolist()

    def _outputs_of(self, inputs: Array) -> Array:
        skipped = self._log.skipped
        first, last = (bisect.bisect_left(skipped, each) for each in (inputs[0], inputs[-1]))
        return inputs - first - np.array(skipped[first:last], np.int64).searchsorted(inputs)

    def accept(self, failure: Failed) -> None:
        error, note, budget = failure.error, self._log, self._policy.budget
        assert error.row is not None and error.__cause__ is not None
        if not self._is_known(error.row):
            if budget is not None and len(note.skipped) + len(note.replaced) >= budget:
                error.args = (f"{error}. That is one more than the error budget of {budget}",)
                raise failure
            has_place = self._outputs_of(np.array([error.row]))[0] < self._settled
            keeps_place = has_place or self._policy.mode is ErrorSamplesMode.REPLACE
            bisect.insort(note.replaced if keeps_place else note.skipped, error.row)
        self._list(error.row, failure.origin, describe(error.__cause__))
        if not self._request.is_query:
            caution = _UNPAIRED if self._stage.info.is_paired else ""
            listed = "bad rows are listed in the iterator's `skipped`."
            self._stage.warn_once("bad row", f"{listed}{caution} The first: {error}")

    def _without_known(self, chunk: Chunk) -> Iterator[Chunk]:
        """A row that was bad before the state was saved stays bad, even if it works now."""
        bad = [
            position
            for known in (self._log.skipped, self._log.replaced)
            for position in _between(known, chunk.start, chunk.end)
        ]
        start = 0
        for index in np.flatnonzero(np.isin(chunk.positions, bad)).tolist() if bad else ():
            if start < index:
                yield chunk[start:index]
            reason = "it had failed before the state was saved"
            self._list(int(chunk.positions[index]), chunk.origin(index), reason)
            start = index + 1
        if start < len(chunk):
            yield chunk[start:] if start else chunk

    def _list(self, position: int, origin: Origin, reason: str) -> None:
        is_replaced = bool(_between(self._log.replaced, position, position + 1))
        if is_replaced:
            self._owed.append(position)
        epoch, op = self._request.epoch.number, str(self._stage)
        self._stage.bad_rows.append(BadRow(epoch, op, position, *origin, reason, is_replaced))

    def _is_known(self, position: int) -> bool:
        lists = self._log.skipped, self._log.replaced
        return any(_between(known, position, position + 1) for known in lists)

    def _kept(self, chunk: Chunk, index: int) -> Chunk | None:
        """A copy of a row, if it may be needed as a stand-in."""
        if self._policy.mode is ErrorSamplesMode.SKIP and not self._settled:
            return None
        return chunk[index : index + 1].copy()

    def _stand_ins(self) -> Iterator[Chunk]:
        while self._owed and self._latest_good is not None:
            position = self._outputs_of(np.array([self._owed.pop(0)]))
            yield self._latest_good.copy().with_positions(position)


def _between(ascending: list[int], start: int, stop: int) -> list[int]:
    return ascending[bisect.bisect_left(ascending, start) : bisect.bisect_left(ascending, stop)]


def _donor_for(position: int, bad: set[int]) -> int:
    """The good row before a position or, if there is none, the first one."""
    candidates = itertools.chain(range(position - 1, -1, -1), itertools.count(position))
    return next(each for each in candidates if each not in bad)
