"""What the sources for text, table and archive files share."""

import os
from collections.abc import Sequence
from typing import Any, TypeAlias

from streamds.core import checks
from streamds.core.errors import InputError
from streamds.engine.node import Chunks
from streamds.engine.request import Request
from streamds.engine.stage import Stage
from streamds.sources.files import FileSelection, FileSource

Paths: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


class RecordFiles(FileSource):
    """A file source that one thread reads, and for which having no rows at all is an error."""

    def __init__(self, selection: FileSelection, num_parallel_workers: Any) -> None:
        super().__init__(selection)
        self.num_parallel_workers = checks.workers(num_parallel_workers)

    async def chunks(self, stage: Stage, request: Request) -> Chunks:
        chunk = None
        async for chunk in stage.closing(super().chunks(stage, request)):
            yield chunk
        if chunk is None:
            raise self.no_rows()

    def no_rows(self) -> InputError:
        first, *others = self.selection.files
        rest = f" or the {len(others)} other file(s)" if others else ""
        return InputError(f"there are no rows in {first!r}{rest}")
