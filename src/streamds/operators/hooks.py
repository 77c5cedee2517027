"""Firing a map's callbacks during one run."""

import asyncio
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from streamds.core.chunk import Chunk
from streamds.engine.node import Chunks
from streamds.engine.notes import PassNote
from streamds.engine.stage import Stage
from streamds.operators.callbacks import DSCallback, RunContext, WaitedDSCallback, overrides


class Hooks:
    def __init__(self, callbacks: Sequence[DSCallback]) -> None:
        self._callbacks = callbacks
        self._one_at_a_time = asyncio.Lock()
        self._epoch = 0
        self._steps = 0  # That have ended in this epoch.
        self._earlier_steps = 0
        self._wanted_steps = 0  # That have begun in this run, and were not merely replayed.

    async def begin_epoch(self, stage: Stage, note: PassNote) -> None:
        is_first = not self._epoch
        if is_first:
            for callback in self._callbacks:
                if isinstance(callback, WaitedDSCallback):
                    for reports in callback._reports.values():
                        reports.restart()
                await self._fire(stage, callback, "ds_begin", 0)
        epochs_before, self._earlier_steps = note.marks or (0, 0)
        self._epoch, self._steps = epochs_before + 1, 0
        for callback in self._callbacks:
            if not is_first:
                await self._follow_trainer(stage, callback, "epoch", 0)
            await self._fire(stage, callback, "ds_epoch_begin", 0)

    async def end_epoch(self, stage: Stage, next_note: PassNote) -> None:
        """The counts go on through the next epoch's note, and so through a saved state too."""
        next_note.marks = [self._epoch, self._earlier_steps + self._steps]
        for callback in self._callbacks:
            await self._fire(stage, callback, "ds_epoch_end", self._steps)

    async def around(
        self, stage: Stage, pieces: Chunks, first_wanted: int, work: Callable[[Chunks], Chunks]
    ) -> Chunks:
        """`work`, with the step hooks fired before and after its rows."""
        async for chunk in work(stage.closing(self._beginning(stage, pieces, first_wanted))):
            for piece, due in self._cut(chunk, self._steps, ["ds_step_end"]):
                for callback in due:
                    await self._fire(stage, callback, "ds_step_end", self._steps + 1)
                self._steps += len(piece)
                yield piece

    async def _beginning(self, stage: Stage, pieces: Chunks, first_wanted: int) -> Chunks:
        begun = self._steps
        async for chunk in pieces:
            for piece, due in self._cut(chunk, begun, ["ds_step_begin", "sync_step_begin"]):
                for callback in due:
                    if self._wanted_steps >= callback.step_size:
                        await self._follow_trainer(stage, callback, "step", begun + 1)
                    await self._fire(stage, callback, "ds_step_begin", begun + 1)
                begun += len(piece)
                self._wanted_steps += int((piece.positions >= first_wanted).sum())
                yield piece

    def _cut(
        self, chunk: Chunk, before: int, hooks: list[str]
    ) -> Iterator[tuple[Chunk, list[DSCallback]]]:
        """The chunk, cut before each row that a hook is due on, and whose hooks those are."""
        listening = [c for c in self._callbacks if any(overrides(c, hook) for hook in hooks)]
        start = 0
        while start < len(chunk):
            waits = [(-(before + start) - 1) % callback.step_size + 1 for callback in listening]
            stop = start + min(waits, default=len(chunk))
            yield chunk[start:stop], [c for c in listening if (before + start) % c.step_size == 0]
            start = stop

    async def _follow_trainer(
        self, stage: Stage, callback: DSCallback, unit: str, step: int
    ) -> None:
        hook = f"sync_{unit}_begin"
        if not isinstance(callback, WaitedDSCallback) or not overrides(callback, hook):
            return
        seconds = stage.settings.callback_timeout
        try:
            async with asyncio.timeout(seconds):
                # By an epoch's first step the trainer has finished the last. If that one's final
                # rows were dropped, there is no new report to wait for.
                report = await callback._reports[unit].receive(wait=step != 1)
        except TimeoutError:
            raise TimeoutError(
                f"the trainer did not call {type(callback).__name__}.{unit}_end in {seconds} s; "
                "check that it does, and that step_size is the number of rows in a training step"
            ) from None
        await self._fire(stage, callback, hook, step, report)

    async def _fire(
        self, stage: Stage, callback: DSCallback, hook: str, step: int, *before_context: Any
    ) -> None:
        if not overrides(callback, hook):
            return
        context = RunContext(self._epoch, step, self._earlier_steps + step)
        try:
            async with self._one_at_a_time:
                result = await stage.call(getattr(callback, hook), *before_context, context)
                if inspect.isawaitable(result):
                    await result
        except Exception as error:
            raise stage.failure(error, during=f"{type(callback).__name__}.{hook}") from None
