"""One write: from an iterator's rows to shards, starting where the folder's manifest left off."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from streamds.checkpoint.fingerprint import differences, weights_in
from streamds.checkpoint.shares import shard_of
from streamds.checkpoint.state import Json, State
from streamds.core import checks, settings
from streamds.core.errors import InputError
from streamds.core.object_size import size_of
from streamds.graph import facts
from streamds.graph.node import Node
from streamds.iterators.iterator import DatasetIterator
from streamds.runtime.counting import certain_rows
from streamds.runtime.plan import plan
from streamds.runtime.queries import as_pipeline_error
from streamds.runtime.stage import Stage
from streamds.writing.encoder import Encoder, Piece, Row, StartOver
from streamds.writing.folder import Folder
from streamds.writing.formats import FORMATS, encoder_for
from streamds.writing.manifest import Arguments, Manifest
from streamds.writing.threads import DiskThread, uninterrupted

# Rows go to the disk thread in batches that are small enough to hold the pipeline up only briefly.
BATCH_ROWS = 256
BATCH_BYTES = 2**20


async def write(
    graph: Node,
    iterate: Callable[[], DatasetIterator[Row]],
    folder: Any,
    format: Any,
    rows_per_file: Any,
) -> list[str]:
    """See `Dataset.write`. `iterate` makes an iterator for one epoch of the graph."""
    path = checks.output_folder("folder", folder)
    checks.choice("format", format, FORMATS)
    rows_per_file = checks.integer("rows_per_file", rows_per_file, 1, checks.INT64_MAX)
    if facts.is_endless(graph):
        raise InputError("an endless dataset cannot be written; use take")
    stage = plan(graph, settings.current())
    num_shards, rank = _ranks(stage)
    async with AsyncExitStack() as stack:
        disk = DiskThread()
        stack.callback(disk.close)
        output = Folder(path, Arguments(format, rows_per_file, num_shards), rank, disk)
        stack.push_async_callback(lambda: uninterrupted(output.close()))
        encoder = await disk.call(encoder_for, format, output.tag)
        rows = await stack.enter_async_context(await disk.call(iterate))
        writer = _Writer(rows, stage, encoder, output, disk)
        stack.callback(writer.close)
        await uninterrupted(writer.start())
        while not output.manifest.finished:
            await writer.write_shard()
        return output.files


class _Writer:
    """It can be cancelled while it waits for a row. A step on the disk is seen through first."""

    def __init__(
        self,
        rows: DatasetIterator[Row],
        stage: Stage,
        encoder: Encoder,
        folder: Folder,
        disk: DiskThread,
    ) -> None:
        self._rows, self._stage, self._encoder = rows, stage, encoder
        self._folder, self._disk = folder, disk
        self._batch_rows = 1  # It then doubles, so that a column that cannot be held fails at once.
        self._bar: Any = None

    async def start(self) -> None:
        folder, call = self._folder, self._disk.call
        fresh = await call(self._rows.state_dict)
        if (manifest := await call(folder.claim)) is None:
            await folder.save(Manifest(folder.arguments, fresh))
        else:
            await call(self._resume, manifest, fresh)
        if not folder.manifest.finished:
            self._bar = await call(_progress_bar, self._stage, folder.manifest.rows)

    async def write_shard(self) -> None:
        """Write the next shard, or find that no row is left for one."""
        first, most = self._folder.manifest.rows, self._folder.arguments.rows_per_file
        batch: list[Row] = []
        count = nbytes = 0
        while count < most and (row := await anext(self._rows, None)) is not None:
            batch.append(row)
            count, nbytes = count + 1, nbytes + sum(map(_bytes_in, row.values()))
            if self._bar is not None:
                self._bar.update()
            if count < most and (len(batch) >= self._batch_rows or nbytes >= BATCH_BYTES):
                await uninterrupted(self._add(batch, first + count - len(batch)))
                batch, nbytes, self._batch_rows = [], 0, min(2 * self._batch_rows, BATCH_ROWS)
        await uninterrupted(self._finish(batch, count, is_last=count < most))

    def close(self) -> None:
        self._encoder.close()
        if self._bar is not None:
            self._bar.close()

    def _resume(self, manifest: Manifest, fresh: Json) -> None:
        """Loading a state would allow other weights, and on ranks another batch size."""
        then, now = State.from_json(manifest.state).pipeline, State.from_json(fresh).pipeline
        found = differences(then, now, self._stage)
        if not found and weights_in(then) != weights_in(now):
            found = ["a mix had other weights"]
        if found:
            raise self._folder.refusal(f"it was begun by another pipeline: {'; '.join(found)}")
        self._folder.manifest = manifest
        if not manifest.finished:
            self._rows.load_state_dict(manifest.state)
        if manifest.schema is not None:
            try:
                self._encoder.load_schema(manifest.schema)
            except ValueError as error:
                raise self._folder.refusal(f"its manifest's schema is damaged: {error}") from None

    async def _add(self, batch: list[Row], first: int) -> None:
        await self._store(self._encoder.encode(batch, first, self._folder.draft_path))

    async def _finish(self, batch: list[Row], count: int, *, is_last: bool) -> None:
        folder, encoder = self._folder, self._encoder
        if not count:
            await folder.save(replace(folder.manifest, finished=True))
            return
        state = await self._disk.call(self._rows.state_dict)
        if batch:
            await self._add(batch, folder.manifest.rows + count - len(batch))
        await self._store(encoder.end_shard(folder.draft_path))
        if encoder.schema_file is not None:
            await folder.update_shared(encoder.schema_file, encoder.merged_schema)
        await folder.finish_shard(count, state=state, schema=encoder.schema(), finished=is_last)

    async def _store(self, pieces: Iterator[Piece]) -> None:
        while (piece := await self._disk.call(next, pieces, None)) is not None:
            if isinstance(piece, StartOver):
                await self._folder.start_over()
            else:
                await self._folder.append(piece)


def _ranks(stage: Stage) -> tuple[int | None, ...]:
    """The pipeline's num_shards and shard_id."""
    try:
        return shard_of(stage.info.shards) or (None, None)
    except InputError:
        raise InputError(
            "write names its files by rank, so all sharded ops of the pipeline must have the "
            "same num_shards and shard_id"
        ) from None


def _bytes_in(value: Any) -> int:
    is_flat = type(value) is np.ndarray and not value.dtype.hasobject
    return value.nbytes if is_flat else size_of(value)


def _progress_bar(stage: Stage, rows_done: int) -> Any:
    """None where nobody is watching, since even a disabled tqdm starts a thread."""
    if not (sys.stderr and sys.stderr.isatty()) and "ipykernel" not in sys.modules:
        return None
    from tqdm import tqdm

    with as_pipeline_error():
        return tqdm(desc="write", total=certain_rows(stage), initial=rows_done, unit="row")
