"""Letting the next epoch start while this one drains."""

import asyncio
from collections import defaultdict

from streamds.runtime.stage import Stage


class Turns:
    """When one epoch is done with each stage, so that the next may have it.

    A stage is *released* once all of its work for the epoch has been started, and has *ended* once
    all of that is in its queue. So each op still sees its rows in order, epoch after epoch.

    Attributes:
        before: The turns of the epoch before, for as long as that runs.
        is_last: Whether no epoch follows.
        draining: Set once every source has been released.
    """

    def __init__(self, root: Stage, before: "Turns | None", *, is_last: bool) -> None:
        self.is_last = is_last
        self.before = before
        self.draining = asyncio.Event()
        self._busy_sources = {stage for stage in root.walk() if not stage.inputs}
        self._released: defaultdict[Stage, asyncio.Event] = defaultdict(asyncio.Event)
        self._ended: defaultdict[Stage, asyncio.Event] = defaultdict(asyncio.Event)

    def release(self, stage: Stage) -> None:
        self._released[stage].set()
        self._busy_sources.discard(stage)
        if not self._busy_sources:
            self.draining.set()

    def end(self, stage: Stage) -> None:
        """Nothing below it will run again either, even if it was cut short or never read."""
        if not self._ended[stage].is_set():
            self._ended[stage].set()
            self.release(stage)
            for each in stage.inputs:
                self.end(each)

    async def until_free(self, stage: Stage) -> None:
        if self.before is not None:
            await self.before._released[stage].wait()

    async def until_queue_is_free(self, stage: Stage) -> None:
        if self.before is not None:
            await self.before._ended[stage].wait()
