"""cache: each item's result, kept in memory or on disk."""

import copy
import os
from dataclasses import replace
from typing import Any

from streamds.caching.cached_pass import CachedPass
from streamds.caching.dataset_cache import DatasetCache, Home, Opened
from streamds.caching.entries import entries_of
from streamds.caching.freezing import refuse_what_would_freeze, users_code, warn_of_what_may_freeze
from streamds.caching.keys import KEY
from streamds.core import checks
from streamds.core.chunk import Chunk
from streamds.core.errors import InputError
from streamds.graph.node import Chunks, Node
from streamds.graph.parts import RunState
from streamds.graph.row_maps import Unchanged
from streamds.runtime.passes import Pass

_CHANGED = (
    "something that is used below the cache has changed since the last iterator, so all rows "
    "will be made again; if it only keeps count, move that to a map after the cache"
)


class _NotACache(TypeError, ValueError):
    """MindSpore's programs catch the first for this, and ours the second."""


class _CacheRun(RunState):
    opened: Opened | None = None
    latest: CachedPass | None = None


class Cache(Node):
    name = "Cache"
    role = "cache"

    def __init__(
        self,
        source: Node,
        folder: str | os.PathLike[str] | None = None,
        max_bytes: int | None = None,
    ) -> None:
        super().__init__(source)
        self.folder = None if folder is None else checks.output_folder("folder", folder)
        self.max_bytes = checks.optional_integer("max_bytes", max_bytes, 1, checks.INT64_MAX)
        self.home = Home(self.folder, self.max_bytes)
        refuse_what_would_freeze(source)
        list(entries_of(source))
        warn_of_what_may_freeze(source)

    def row_map(self) -> Unchanged:
        return Unchanged()

    def run_state(self) -> _CacheRun:
        return _CacheRun()

    async def chunks(self, current: Pass) -> Chunks:
        stage, request = current.stage, current.request
        run: _CacheRun = stage.state
        if run.latest is not None and run.latest.has_misses:
            await run.latest.ended.wait()  # Or the rows still on their way would be made twice.
        if run.opened is None:
            run.opened = await current.call(self.home.open, self.inputs[0])
            if self.home.has_changed(self.inputs[0], run.opened):
                stage.warn_once("changed", _CHANGED)
        run.latest = cached = CachedPass(current, *run.opened)
        try:
            if not stage.columns or not all(each.columns for each in stage.walk()):
                await current.call(cached.restore_columns)
            current.request = replace(request, cache=cached)
            async for chunk in current.read():
                while len(chunk):
                    most_bytes = stage.workers.sizer.max_bytes
                    part = await current.call(cached.finished, chunk, request.hints, most_bytes)
                    chunk = chunk[len(part) :]
                    self._warn_if_full(current, run.opened)
                    yield part if request.cache else _without_keys(part)
                    del part
                del chunk
            self._warn_if_full(current, run.opened)
        finally:
            cached.ended.set()

    def _warn_if_full(self, current: Pass, opened: Opened) -> None:
        if opened.store.why_full is not None and not self.home.has_warned:
            self.home.has_warned = True
            current.stage.warn_once(
                "full",
                f"the cache is full, as {opened.store.why_full}; the rows that it lacks will be "
                "made again in each epoch",
            )


def with_cache(source: Node, folder: str | os.PathLike[str] | None, max_bytes: int | None) -> Node:
    """A cache after `source` or, if that would freeze an order, before the ops that only group."""
    try:
        list(entries_of(source))
    except InputError:
        if len(source.inputs) == 1 and source.role in (None, "batch") and not users_code(source):
            above = copy.copy(source)
            above.inputs = (with_cache(source.inputs[0], folder, max_bytes),)
            above.depth += 1
            return above
    return Cache(source, folder, max_bytes)


def cached_in(cache: Any, node: Node) -> Cache:
    """For an op's ``cache`` argument."""
    if not isinstance(cache, DatasetCache):
        raise _NotACache(str(checks.wrong_type("cache", "a DatasetCache", cache)))
    cached = Cache(node, cache._home.folder, cache._home.max_bytes)
    cached.home = cache._home
    return cached


def _without_keys(chunk: Chunk) -> Chunk:
    origins = {name: column for name, column in chunk.origins.items() if name != KEY}
    return Chunk(chunk.columns, chunk.positions, origins)
