"""The Profiler."""

import asyncio
import os
from typing import Self

from streamds.core import checks
from streamds.profiler.merged import MergedReport, merge_profiles
from streamds.profiler.recorder import Recorder, rank_and_ranks
from streamds.profiler.report import SUBFOLDER, Report, write_report
from streamds.runtime.trio_callers import on_asyncio, shielded


class Profiler:
    """Watches every iterator in the process, from its creation until `analyse`.

    As a context manager, with ``with`` or ``async with``, it analyses on leaving the block.

    Args:
        output_path: Its files go into a ``profiler`` folder in here, which is made at once.
        start_profile: Pass False to wait for `start`.

    Example:
        >>> import time
        >>> data = ds.GeneratorDataset(range(40), "x")
        >>> data = data.map(lambda x: time.sleep(0.01) or x, num_parallel_workers=1)
        >>> with ds.Profiler("out") as profiler:
        ...     rows = list(data)
        >>> verdict = profiler.analyse().bottleneck
        >>> verdict.op, verdict.cause, verdict.advice
        ('Map', 'io', '.map(..., num_parallel_workers=8)')
    """

    def __init__(
        self, output_path: str | os.PathLike[str] = "./data", start_profile: bool = True
    ) -> None:
        output = checks.path("output_path", output_path)
        self._folder = os.path.abspath(os.path.join(output, SUBFOLDER))
        checks.flag("start_profile", start_profile)
        # Any fault in these should show now, and not after the run.
        rank_and_ranks()
        os.makedirs(self._folder, exist_ok=True)
        self._pid = os.getpid()
        self._recorder: Recorder | None = None
        self._report: Report | None = None
        if start_profile:
            self.start()

    def start(self) -> None:
        """Begin afresh, unless it is recording already."""
        if self._recorder is None or not self._recorder.is_running:
            self._recorder, self._report = Recorder(), None
            self._pid = os.getpid()
            self._recorder.start()

    def stop(self) -> None:
        """End recording, without writing anything."""
        if self._recorder is not None:
            self._recorder.stop()

    def analyse(self) -> Report:
        """Stop, write the files and give the report. A second call gives the same report."""
        if self._recorder is None:
            raise RuntimeError("call start before analyse")
        if self._report is None:
            self.stop()
            os.makedirs(self._folder, exist_ok=True)
            self._recorder.save_mindspore_files(self._folder)
            self._report = write_report(self._recorder.profile(), self._folder)
        return self._report

    @staticmethod
    def merge(output_path: str | os.PathLike[str] = "./data") -> MergedReport:
        """Compare the ranks that have written their profiles there, and name the straggler."""
        return merge_profiles(checks.path("output_path", output_path))

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        if os.getpid() == self._pid:  # A forked child has nothing to report.
            self.analyse()

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        with shielded():
            await on_asyncio(asyncio.to_thread, self.analyse)
