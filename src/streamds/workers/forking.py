"""Having an op's workers forked, if the configuration says so."""

from collections.abc import Callable
from typing import Any

from streamds.core.settings import Settings
from streamds.workers.steps import Steps


def forking(kind: str, steps: Steps, settings: Settings) -> Callable[[Any], None] | None:
    """As `WorkerSpec.before_threads` has it, for an executor of some `ExecutorSpec.kind`."""
    if kind != "process" or settings.start_method != "fork":
        return None

    def fork_template(stage: Any) -> None:
        from streamds.workers.remote.process_pool import ProcessPool  # It needs a POSIX system.

        stage.workers.pool = ProcessPool(stage, steps)

    return fork_template
