"""pipe: an operator of the user's own, written as a generator over plain rows."""

import copy
import inspect
import time
from collections.abc import Callable
from typing import Any, Self

from streamds.core import checks
from streamds.core.callables import accepts, name_of
from streamds.core.digests import deep_digest
from streamds.core.settings import Settings
from streamds.graph.node import Chunks, Names, Node
from streamds.graph.parts import HoldsState, OnDemand, RunState, WorkerSpec
from streamds.graph.restart_points import RestartPoint
from streamds.graph.row_maps import ByContent, RowMap
from streamds.operators.shared.plain_rows import plain_rows
from streamds.operators.shared.row_stream import RowStream
from streamds.runtime.passes import Pass
from streamds.runtime.user_state import FREE_SECONDS, ROWS_TO_STATES, UserState, copy_of, has_state


class Pipe(Node, HoldsState):
    name = "Pipe"
    role = "pipe"

    def __init__(self, source: Node, stage: Callable[..., Any]) -> None:
        super().__init__(source)
        if inspect.isclass(stage) and hasattr(stage, "state_dict"):
            raise TypeError(f"stage is the class {stage.__name__}; pass an instance of it")
        if not accepts(checks.function("stage", stage), 1):
            raise TypeError("stage must take one argument, the rows")
        self.stage = stage

    def columns(self, inputs: list[Names]) -> Names:
        return ()

    def with_own_object(self) -> Self:
        other = copy.copy(self)
        other.stage = copy_of(self.stage) if has_state(self.stage) else self.stage
        return other

    def row_map(self) -> RowMap:
        return ByContent(by_order=True) if has_state(self.stage) else RowMap()

    def workers(self, settings: Settings) -> WorkerSpec:
        return WorkerSpec(functions=[name_of(self.stage)])

    def run_state(self) -> RunState:
        return UserState(self.stage) if has_state(self.stage) else OnDemand()

    async def chunks(self, current: Pass) -> Chunks:
        stage, user = self.stage, current.stage.state
        if not isinstance(user, UserState):
            stream: RowStream = _Replayed(current, stage)
        elif current.request.is_query:
            if user.owner is stage:  # Counting the rows must not move the user's object on.
                user.owner = await current.call(copy_of, stage)
            stream = _Replayed(current, stage := user.owner)
        else:
            stream = _Resumed(current, user)
            await current.call(stream.begin)
        async for chunk in stream.over(stage):
            yield chunk
            del chunk


class _Piped(RowStream):
    def __init__(self, current: Pass, stage: Any) -> None:
        source = current.stage.inputs[0]
        super().__init__(current, name_of(stage), lambda chunk: plain_rows(chunk, source.columns))

    def warn_of_other_rows(self, remedy: str) -> None:
        self.current.stage.warn_once(
            "replay",
            "it gives another row than when the state was saved, so resuming may repeat and lose "
            f"rows; {remedy}, and try it with streamds.testing.check_resume",
        )


class _Replayed(_Piped):
    def accepts(self, row: Any) -> bool:
        if not self.made and not self.current.log.agrees(0, deep_digest(row)):
            self.warn_of_other_rows("draw its randomness from ds.row_rng()")
        return True


class _Resumed(_Piped):
    """Each restart point has the stage's state, and a digest of the row that came next."""

    def __init__(self, current: Pass, user: UserState) -> None:
        super().__init__(current, user.owner)
        self._user = user
        start = current.start
        self._loaded = start.own if start is not None and "next" in start.own else None
        self._expected = self._loaded and self._loaded["next"]
        self._unconfirmed: RestartPoint | None = None
        self._due = self._cost = self._spent = 0.0

    def begin(self) -> None:
        self._user.is_idle = False
        if (start := self.current.start) is not None:
            self._user.put(start.own["state"])
            return
        self._user.catch_up()
        if state := self._user.take():
            self.current.note(RestartPoint(0, [0], own={"state": state}))

    def at_rest(self) -> None:
        if self._loaded is not None:
            state, self._loaded = self._loaded["state"], None
            if self._user.take() != state:  # It resets itself when it is called.
                self._user.put(state)
        elif (began := time.perf_counter()) >= self._due and (state := self._user.take()):
            self._unconfirmed = RestartPoint(
                self.made, [self.inputs.position], own={"state": state}
            )
            cost = 2 * (time.perf_counter() - began)  # Noting the point takes about as long again.
            # The lesser of two, since a wait for the GIL says nothing about the next state.
            pause = ROWS_TO_STATES * min(cost, self._cost)
            self._cost, self._spent = cost, self._spent + cost
            self._due = began + (pause if self._spent > FREE_SECONDS else 0)

    def accepts(self, row: Any) -> bool:
        if self._loaded is not None:  # What comes before its first input, such as a header.
            return False
        if self._expected is not None and self._expected != deep_digest(row):
            self.warn_of_other_rows("keep all that it remembers in its state_dict")
        if (point := self._unconfirmed) is not None:
            self.current.note(point._replace(own=point.own | {"next": deep_digest(row)}))
        self._expected = self._unconfirmed = None
        return True

    def at_end(self) -> None:
        self._user.leave()
