"""ProfilingManager: profiling by explicit steps, with queries while it runs."""

import os
from typing import ClassVar

from streamds.core import checks
from streamds.core.errors import InputError
from streamds.profiler.recorder import Recorder
from streamds.profiler.trace import Trace
from streamds.profiler.windows import Window, epoch_window, step_window, time_window


class ProfilingManager:
    """Records the first iterator created after `init`. Every instance is the process's one manager.

    Epochs and steps count from 1, and ranges include both ends. A call out of turn, or a query
    outside what was recorded, is a RuntimeError.

    Example:
        >>> manager = ds.ProfilingManager()
        >>> manager.init()
        >>> manager.start()
        >>> rows = list(ds.NumpySlicesDataset([1, 2, 3]))
        >>> manager.get_num_of_profiled_epochs(), len(manager.by_epoch(1).batch_time())
        (1, 3)
        >>> manager.stop()
        >>> manager.save(".")
    """

    _only: ClassVar["ProfilingManager | None"] = None
    _recorder: Recorder | None = None
    _was_started = False

    def __new__(cls) -> "ProfilingManager":
        if ProfilingManager._only is None:
            ProfilingManager._only = super().__new__(cls)
        return ProfilingManager._only

    def init(self) -> None:
        """Forget what was recorded, and wait for the next iterator."""
        if self._recorder is not None and (self._recorder.is_running or not self._was_started):
            raise RuntimeError("the profiler is set up already; stop it before calling init again")
        self._recorder, self._was_started = Recorder(), False

    def start(self) -> None:
        """Begin recording. After `stop`, this drops the old records, and step numbers run on."""
        if self._recorder is None:
            raise RuntimeError("call init before start")
        if self._recorder.is_running:
            raise RuntimeError("the profiler is running already")
        self._recorder.start()
        self._was_started = True

    def stop(self) -> None:
        """End recording, and keep the records."""
        if self._recorder is None or not self._was_started:
            raise RuntimeError("call start before stop")
        self._recorder.stop()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write MindSpore's files into an existing folder, if there has been an iterator."""
        folder = checks.path("path", path)
        if not os.path.isdir(folder):
            raise InputError(f"path must be an existing folder, and {folder!r} is not one")
        if self._recorder is not None:
            self._recorder.save_mindspore_files(folder)

    def is_profiling_enabled(self) -> bool:
        """Whether it is recording."""
        return self._recorder is not None and self._recorder.is_running

    def get_num_of_profiled_epochs(self) -> int:
        """The epochs whose end the consumer has reached."""
        trace = None if self._recorder is None else self._recorder.trace
        return 0 if trace is None else len(trace.epoch_end_times)

    def by_epoch(self, epoch: int) -> Window:
        """The queries over one epoch."""
        return epoch_window(self._trace(), epoch)

    def by_step(self, start_step: int, end_step: int) -> Window:
        """The queries over some steps."""
        return step_window(self._trace(), start_step, end_step)

    def by_time(self, start_time: float, end_time: float) -> Window:
        """The queries between two values of ``time.monotonic() * 1000``."""
        return time_window(self._trace(), start_time, end_time)

    def _trace(self) -> Trace:
        if self._recorder is None or self._recorder.trace is None:
            raise RuntimeError("nothing is recorded: no iterator has been created since init")
        return self._recorder.trace
