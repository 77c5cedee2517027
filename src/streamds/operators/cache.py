"""cache: each item's result, kept in memory or on disk."""

import os
from dataclasses import replace
from typing import Any

from streamds.caching.cached_pass import CachedPass
from streamds.caching.dataset_cache import DatasetCache, Home, Opened
from streamds.caching.entries import entries_of
from streamds.caching.keys import KEY
from streamds.core import checks
from streamds.core.callables import name_of
from streamds.core.chunk import Chunk
from streamds.core.errors import InputError
from streamds.core.randomness import FROZEN_DRAWS
from streamds.graph.node import Chunks, Node
from streamds.graph.parts import RunState
from streamds.graph.row_maps import Unchanged
from streamds.runtime.passes import Pass
from streamds.transforms.base import Transform

_MOST_NESTED = 8
_RANDOM_IN_TORCHVISION = (
    *("Random", "RandAugment", "AutoAugment", "TrivialAugmentWide", "AugMix", "ColorJitter"),
    *("ElasticTransform", "ScaleJitter", "GaussianNoise", "CutMix", "MixUp"),
)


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
        self.folder = None if folder is None else _checked_folder(folder)
        self.max_bytes = checks.optional_integer("max_bytes", max_bytes, 1, checks.INT64_MAX)
        self.home = Home(self.folder, self.max_bytes)
        refuse_what_would_freeze(source)
        list(entries_of(source))

    def row_map(self) -> Unchanged:
        return Unchanged()

    def run_state(self) -> _CacheRun:
        return _CacheRun()

    async def chunks(self, current: Pass) -> Chunks:
        stage, request = current.stage, current.request
        run: _CacheRun = stage.state
        if run.latest is not None and run.latest.has_misses:
            await run.latest.ended.wait()  # Or the rows still on their way would be made twice.
        run.opened = run.opened or await current.call(self.home.open, self.inputs[0])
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


def cached_in(cache: Any, node: Node) -> Cache:
    """For an op's ``cache`` argument."""
    if not isinstance(cache, DatasetCache):
        raise checks.wrong_type("cache", "a DatasetCache", cache)
    cached = Cache(node, cache._home.folder, cache._home.max_bytes)
    cached.home = cache._home
    return cached


def _without_keys(chunk: Chunk) -> Chunk:
    origins = {name: column for name, column in chunk.origins.items() if name != KEY}
    return Chunk(chunk.columns, chunk.positions, origins)


def _checked_folder(folder: Any) -> str:
    path = checks.path("folder", folder)
    if not path or "://" in path:
        raise checks.wrong_value("folder", "a local folder", folder)
    if os.path.exists(path) and not os.path.isdir(path):
        raise checks.wrong_value("folder", "a folder, not a file", folder)
    return os.path.abspath(path)


def refuse_what_would_freeze(source: Node) -> None:
    for node in source.walk():
        if getattr(node, "callbacks", None):
            raise InputError(
                f"the callbacks of {node.name} would have nothing to act on below a cache; "
                "put cache() before that op"
            )
        given = [getattr(node, name, None) for name in ("operations", "function", "source")]
        if names := random_transforms(given):
            raise InputError(f"{', '.join(dict.fromkeys(names))} in {node.name}: {FROZEN_DRAWS}")


def random_transforms(value: Any, depth: int = 0) -> list[str]:
    """Ours and torchvision's, also where a torch Dataset holds them."""
    if value is None or depth > _MOST_NESTED:
        return []
    if isinstance(value, list | tuple):
        steps = [
            each for each in value[:256] if hasattr(each, "__dict__") or type(each) in (list, tuple)
        ]
        return [name for each in steps for name in random_transforms(each, depth + 1)]
    attributes = getattr(value, "__dict__", {})
    held = [attributes.get(name) for name in ("transforms", "transform", "dataset", "datasets")]
    if inner := [name for each in held for name in random_transforms(each, depth + 1)]:
        return inner
    kind = type(value)
    is_theirs = kind.__module__.startswith("torchvision.")
    if isinstance(value, Transform) and value.is_random:
        return [name_of(value)]
    return [kind.__name__] if is_theirs and kind.__name__.startswith(_RANDOM_IN_TORCHVISION) else []
