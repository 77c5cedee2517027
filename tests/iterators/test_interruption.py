import signal
import threading

import pytest

from streamds.core.stacks import stack_of_thread
from tests.support import eventually, numbers, pipeline_threads


def test_a_traceback_that_is_kept_does_not_keep_an_interrupted_loop_running():
    release, main = threading.Event(), threading.main_thread().ident

    def interrupt(x):
        eventually(lambda: "get" in names_on_stack(main))
        signal.pthread_kill(main, signal.SIGINT)
        return release.wait()

    with pytest.raises(KeyboardInterrupt) as kept:
        for _ in numbers(1).map(interrupt).repeat():
            pass
    release.set()
    eventually(lambda: not pipeline_threads())
    assert kept.traceback


def names_on_stack(thread):
    return [frame.name for frame in stack_of_thread(thread)]
