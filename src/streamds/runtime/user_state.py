"""Resuming a user's source or sampler through its ``state_dict`` and ``load_state_dict``.

Such objects follow several conventions, and some states do not work at all. So a restart point also
has digests of the rows around it, and a way of resuming is kept only if it gives the right row.
"""

import inspect
import math
import time
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, Literal, NamedTuple

from streamds.core.callables import is_async
from streamds.core.digests import digest_of
from streamds.core.errors import describe
from streamds.core.json_values import from_json, to_json
from streamds.graph.parts import OnDemand
from streamds.graph.restart_points import RestartPoint

_ROWS_TO_STATES = 100  # The time that rows must take, for each unit that taking states does.
_FREE_SECONDS = 0.005  # At first, states are taken more often than that.
_END = object()


def has_state(owner: Any) -> bool:
    methods = [getattr(owner, name, None) for name in ("state_dict", "load_state_dict")]
    return not inspect.isclass(owner) and all(callable(m) and not is_async(m) for m in methods)


class _Left(NamedTuple):
    """Where a pass left the object: at its end, or else just before one more row."""

    state: Any
    is_at_end: bool


class UserState(OnDemand):
    """One object, for the length of a run."""

    def __init__(self, owner: Any) -> None:
        self.owner = owner
        self.left: _Left | None = None
        self.is_behind = False
        """Whether `left` is from a saved state, and the object has yet to get that far."""
        self.is_just_loaded = False

    def take(self) -> Any:
        """The object's state as JSON data, or None once that has failed."""
        if self.problem is None:
            try:
                return [to_json(self.owner.state_dict())]
            except Exception as error:
                self.problem = f"{type(self.owner).__name__}.state_dict is of no use here "
                self.problem += f"({describe(error)}), so resuming will replay its rows"
        return None

    def put(self, state: Any) -> None:
        self.owner.load_state_dict(from_json(state[0]))

    def leave(self) -> None:
        """A pass has ended, and the next will find the object as it is now."""
        state = self.take()
        self.left, self.is_behind = state and _Left(state, True), False

    def catch_up(self) -> None:
        if self.is_behind and self.left is not None:
            self.put(self.left.state)
            self.is_behind, self.is_just_loaded = False, True

    async def end_epoch(self, stage: Any, epoch: int) -> None:
        if self.is_behind:
            await stage.workers.call(self.catch_up)

    def save(self, epoch: int) -> Any:
        return self.left and list(self.left)

    def load(self, epoch: int, saved: Any, *, is_in_pass: bool) -> None:
        self.left, self.is_behind = _Left(*saved), True
        if not is_in_pass:  # At once, since the user may set the object up for the epoch next.
            self.catch_up()


class _Try(NamedTuple):
    """One way to begin. `accepts` is given the first row's digest, or None if there is no row."""

    position: int = 0
    loads: Literal["before iter", "after iter", None] = None
    accepts: Callable[[int | None], bool] = lambda digest: True


class Reading:
    """One pass over such an object. Use it as ``while reading.begin(): reading.watch(iter(...))``.

    Attributes:
        position: That of the next row.
        is_doubtful: Whether no way of resuming gave the row that was expected.
    """

    def __init__(
        self,
        user: UserState,
        start: RestartPoint | None,
        end: int | None,
        note: Callable[[RestartPoint], None],
    ) -> None:
        self.position = 0
        self.is_doubtful = False
        self._user, self._start, self._end, self._note = user, start, end, note
        self._tries: list[_Try] | None = None
        self._try: _Try | None = None  # Until the first row has been accepted.
        self._unconfirmed: dict[str, Any] | None = None  # A state, until the row after it is seen.
        self._first = None if start is None else start.own["first"]
        self._due = self._began_at = 0
        self._began = self._spent = 0.0
        self._cost = math.inf

    def begin(self) -> bool:
        """Set the object up for the next try. False if the last one was accepted. It may block."""
        self._tries = self._ways() if self._tries is None else self._tries
        if not self._tries:
            return False
        self._try = self._tries.pop(0)
        self.position = self._began_at = self._try.position
        self.is_doubtful = self._start is not None and not self._tries
        self._load("before iter")
        state = None if self.position or self._start else self._user.take()
        self._unconfirmed = state and {"state": state}
        self._due, self._began = self.position + 1, time.perf_counter()
        return True

    def watch(self, rows: Any) -> Any:
        """The rows of the object's iterator, plain or async, or none if this try is not the one."""
        return self._watch_async(rows) if hasattr(rows, "__anext__") else self._watch(rows)

    def _watch(self, rows: Iterator[Any]) -> Iterator[Any]:
        try:
            self._load("after iter")
            while self._is_given(row := next(rows, _END)):
                yield row
                self._passed(row)
        finally:
            if inspect.isgenerator(rows):
                rows.close()

    async def _watch_async(self, rows: AsyncIterator[Any]) -> AsyncIterator[Any]:
        try:
            self._load("after iter")
            while self._is_given(row := await anext(rows, _END)):
                yield row
                self._passed(row)
        finally:
            if inspect.isasyncgen(rows):
                await rows.aclose()

    def _ways(self) -> list[_Try]:
        user = self._user
        if self._start is None:
            user.catch_up()
            is_loaded, user.is_just_loaded = user.is_just_loaded, False
            if not is_loaded or user.left is None:
                return [_Try()]
            # The pass that it was in is ended as it was then, in case it starts anew after that.
            is_at_end = user.left.is_at_end
            return [_Try(accepts=lambda digest: is_at_end and digest is not None), _Try()]
        user.is_behind = user.is_behind and user.left is not None and user.left.is_at_end
        user.is_just_loaded = False
        position, own = self._start.output, self._start.own

        def giving(name: str) -> Callable[[int | None], bool]:
            return lambda digest: digest == own[name]

        others = [
            _Try(position - 1, "before iter", giving("previous")),  # It counts after its yield.
            _Try(position, "after iter", giving("next")),  # Its __iter__ rewinds it.
        ]
        return [
            _Try(position, "before iter", giving("next")),
            *(others if position else ()),
            _Try(0, None, giving("first")),  # Loading has no effect.
            _Try(position, "before iter"),
        ]

    def _load(self, moment: str) -> None:
        if self._start is not None and self._try is not None and self._try.loads == moment:
            self._user.put(self._start.own["state"])

    def _is_given(self, row: Any) -> bool:
        if self._try is None and self._unconfirmed is None and row is not _END:
            return True
        user, digest = self._user, None if row is _END else digest_of([row])
        if self._try is not None:
            if not self._try.accepts(digest):
                return False
            self._try, self._tries = None, []
        if row is _END:
            user.leave()
        elif (own := self._unconfirmed) is not None:
            self._first = digest if self._first is None else self._first
            self._note(
                RestartPoint(self.position, own=own | {"next": digest, "first": self._first})
            )
            self._unconfirmed = None
            if not user.is_behind:
                user.left = _Left(own["state"], False)
        return row is not _END

    def _passed(self, row: Any) -> None:
        self.position += 1
        if self.position < self._due:
            return
        began = time.perf_counter()
        state = self._user.take()
        self._unconfirmed = state and {"state": state, "previous": digest_of([row])}
        cost = 2 * (time.perf_counter() - began)  # Noting the point takes about as long again.
        row_seconds = (began - self._began) / (self.position - self._began_at)
        # The lesser of two, since a wait for the GIL says nothing about the next state.
        rows = int(_ROWS_TO_STATES * min(cost, self._cost) / max(row_seconds, 1e-9))
        self._cost, self._spent = cost, self._spent + cost
        if self._spent < _FREE_SECONDS:
            rows = min(rows, (self.position - self._began_at) // 16)
        self._due = self.position + 1 + rows
        if self._end is not None and self.position < self._end - 1:
            self._due = min(self._due, self._end - 1)  # The next pass may go on from there.
