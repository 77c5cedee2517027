"""Resuming a user's source or sampler through its ``state_dict`` and ``load_state_dict``.

Such objects follow several conventions, and some states do not work at all. So a restart point also
has digests of the rows around it, and a way of resuming is kept only if it gives the right row.
"""

import copy
import inspect
import math
import time
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, NamedTuple

from streamds.core.callables import is_async, name_of
from streamds.core.digests import deep_digest
from streamds.core.errors import InputError, describe
from streamds.core.json_values import from_json, to_json
from streamds.core.memos import memo_for
from streamds.graph.parts import OnDemand
from streamds.graph.restart_points import RestartPoint

ROWS_TO_STATES = 100  # The time that rows must take, for each unit that taking states does.
FREE_SECONDS = 0.005  # At first, states are taken more often than that.
_END = object()
_TOP = "top"


def has_state(owner: Any) -> bool:
    methods = [getattr(owner, name, None) for name in ("state_dict", "load_state_dict")]
    return not inspect.isclass(owner) and all(callable(m) and not is_async(m) for m in methods)


class _Left(NamedTuple):
    """Where a pass left the object: at its end, or else just before one more row."""

    state: Any
    is_at_end: bool


class _Loads:
    """What loading has done to an object, which any later pass over it must allow for.

    Attributes:
        original: Its state before the first load.
        pending: A state that was loaded between passes, if it has not been iterated since.
        resumed_with: The digest of the first row after a load in mid-pass, and the state after that
            row. A later pass that begins so has applied the load again, as Hugging Face's do.
    """

    original: Any = None
    passes_ended = 0
    pending: _Left | None = None
    resumed_with: tuple[int | None, Any] | None = None


def copy_of(owner: Any) -> Any:
    try:
        return copy.deepcopy(owner)
    except Exception as error:
        raise InputError(
            f"this needs to read rows through a copy of {name_of(owner)}, so as not to change its "
            f"state, and it cannot be copied: {describe(error)}"
        ) from error


class UserState(OnDemand):
    """One object, for the length of a run."""

    def __init__(self, owner: Any) -> None:
        self.owner = owner
        self.left: _Left | None = None
        self.is_behind = False
        """Whether `left` is from a saved state, and the object has yet to get that far."""
        self.loads = memo_for(owner, _Loads)
        self._loaded_after = 0
        self.is_idle = False
        """Whether an epoch has ended, and no pass has begun since."""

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
        self.loads.original = self.loads.original or self.take()
        self.owner.load_state_dict(from_json(state[0]))

    def leave(self) -> None:
        """A pass has ended, and the next will find the object as it is now."""
        state = self.take()
        self.left, self.is_behind = state and _Left(state, True), False
        self.loads.passes_ended += 1

    def catch_up(self) -> None:
        if self.is_behind and self.left is not None:
            self.put(self.left.state)
            self.is_behind, self.loads.pending = False, self.left

    async def end_epoch(self, stage: Any, epoch: int) -> None:
        # Where the object serves twice, the other place may have taken it further since.
        self.is_behind = self.is_behind and self._loaded_after == self.loads.passes_ended
        if self.is_behind:
            await stage.workers.call(self.catch_up)
        self.is_idle = True

    def save(self, epoch: int) -> Any:
        if self.is_idle and self.left and self.left.is_at_end and (state := self.take()):
            return [state, True]  # The user may have set it up for the next epoch.
        return self.left and list(self.left)

    def load(self, epoch: int, saved: Any, *, is_in_pass: bool) -> None:
        self.left, self.is_behind = _Left(*saved), True
        self._loaded_after = self.loads.passes_ended
        if not is_in_pass:  # At once, since the user may set the object up for the epoch next.
            self.catch_up()


class _Try(NamedTuple):
    """One way to begin.

    Attributes:
        state: What to load, if anything.
        accepts: It is given the first row's digest, or None if there is no row.
    """

    position: int = 0
    state: Any = None
    accepts: Callable[[int | None], bool] = lambda digest: True
    loads_after_iter: bool = False


class Reading:
    """One pass over such an object. Use it as ``while reading.begin(): reading.watch(iter(...))``.

    Args:
        own: Where to keep the state at the top of the pass, to replay from if a later one fails.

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
        own: dict[str, Any],
    ) -> None:
        self.position = 0
        self.is_doubtful = False
        self._user, self._start, self._end, self._note = user, start, end, note
        self._own = own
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
        if not (self._try.loads_after_iter or self._load()):
            return self.begin()
        state = None if self._start else self._user.take()
        self._unconfirmed = state and {"state": state}
        if state:
            self._own[_TOP] = state
        self._due, self._began = self.position + 1, time.perf_counter()
        return True

    def watch(self, rows: Any) -> Any:
        """The rows of the object's iterator, plain or async, or none if this try is not the one."""
        return self._watch_async(rows) if hasattr(rows, "__anext__") else self._watch(rows)

    def _watch(self, rows: Iterator[Any]) -> Iterator[Any]:
        try:
            if self._try is not None and self._try.loads_after_iter and not self._load():
                return
            while self._is_given(row := next(rows, _END)):
                yield row
                self._passed(row)
        finally:
            if inspect.isgenerator(rows):
                rows.close()

    async def _watch_async(self, rows: AsyncIterator[Any]) -> AsyncIterator[Any]:
        try:
            if self._try is not None and self._try.loads_after_iter and not self._load():
                return
            while self._is_given(row := await anext(rows, _END)):
                yield row
                self._passed(row)
        finally:
            if inspect.isasyncgen(rows):
                await rows.aclose()

    def _ways(self) -> list[_Try]:
        user, loads = self._user, self._user.loads
        user.is_idle = False
        if self._start is None:
            user.catch_up()
            return self._ways_from_the_top()
        user.is_behind = user.is_behind and user.left is not None and user.left.is_at_end
        loads.pending = None
        position, own = self._start.output, self._start.own

        def giving(name: str, *, in_mid_pass: bool = False) -> Callable[[int | None], bool]:
            def accepts(digest: int | None) -> bool:
                if in_mid_pass and position:
                    loads.resumed_with = digest, user.take()
                return digest == own[name]

            return accepts

        state = own["state"]
        others = [
            _Try(position - 1, state, giving("previous", in_mid_pass=True)),  # It counts late.
            _Try(position, state, giving("next"), loads_after_iter=True),  # Its __iter__ rewinds.
            _Try(0, self._own.get(_TOP), giving("first")),  # Its state leaves something out.
        ]
        return [
            _Try(position, state, giving("next", in_mid_pass=True)),
            *(others if position else ()),
            _Try(0, None, giving("first")),
            _Try(0, loads.original or user.take(), giving("first")),
            _Try(position, state),
        ]

    def _ways_from_the_top(self) -> list[_Try]:
        user, loads = self._user, self._user.loads
        pending, loads.pending = loads.pending, None

        def is_new_pass(digest: int | None) -> bool:
            if pending is not None and pending.is_at_end and digest is not None:
                return True
            loads.resumed_with = digest, user.take()
            return False

        def is_not_resumed_again(digest: int | None) -> bool:
            if loads.resumed_with is None:
                return True
            (before, state), loads.resumed_with = loads.resumed_with, None
            return digest != before or state != user.take()

        # The pass that it was in is ended as it was then, in case it starts anew after that.
        ending = [] if pending is None else [_Try(accepts=is_new_pass)]
        return [*ending, _Try(accepts=is_not_resumed_again), _Try(state=loads.original)]

    def _load(self) -> bool:
        """False if the object refuses the state, and there are other ways to try."""
        assert self._try is not None
        try:
            if self._try.state is not None:
                self._user.put(self._try.state)
        except Exception:
            if not self._tries:
                raise
            return False
        return True

    def _is_given(self, row: Any) -> bool:
        if self._try is None and self._unconfirmed is None and row is not _END:
            return True
        user, digest = self._user, None if row is _END else deep_digest(row)
        if self._try is not None:
            if not self._try.accepts(digest):
                return False
            self._try, self._tries = None, []
        if row is _END:
            user.leave()
        elif (own := self._unconfirmed) is not None:
            self._first = digest if self._first is None else self._first
            # The ways of resuming are told apart by these rows.
            telling = {digest, own.get("previous"), self._first}
            if len(telling) == 3 or not self.position:
                own = own | {"next": digest, "first": self._first}
                self._note(RestartPoint(self.position, own=own))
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
        self._unconfirmed = state and {"state": state, "previous": deep_digest(row)}
        cost = 2 * (time.perf_counter() - began)  # Noting the point takes about as long again.
        row_seconds = (began - self._began) / (self.position - self._began_at)
        # The lesser of two, since a wait for the GIL says nothing about the next state.
        rows = int(ROWS_TO_STATES * min(cost, self._cost) / max(row_seconds, 1e-9))
        self._cost, self._spent = cost, self._spent + cost
        if self._spent < FREE_SECONDS:
            rows = min(rows, (self.position - self._began_at) // 16)
        self._due = self.position + 1 + rows
        if self._end is not None and self.position < self._end - 1:
            self._due = min(self._due, self._end - 1)  # The next pass may go on from there.
