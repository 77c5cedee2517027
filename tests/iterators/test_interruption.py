import itertools
import os
import random
import signal
import sys
import threading

import pytest

import streamds as ds
from streamds.core.stacks import stack_of_thread
from tests.support import eventually, numbers, pipeline_threads


def test_a_traceback_that_is_kept_does_not_keep_an_interrupted_loop_running():
    release, main = threading.Event(), threading.main_thread().ident

    def interrupt(x):
        eventually(lambda: "wait" in names_on_stack(main))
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


@pytest.mark.parametrize("epochs", [1, 3])
def test_an_interrupt_at_any_call_loses_at_most_the_row_in_hand(epochs):
    """Python raises KeyboardInterrupt as a function begins, or as a built-in one returns."""

    def interrupt_at(count):
        def profile(frame, event, _):
            is_ours = frame.f_code.co_filename.startswith(os.path.dirname(ds.__file__))
            if is_ours and event in ("call", "c_return") and next(events) == count:
                raise KeyboardInterrupt

        events = itertools.count()
        return profile

    data, counts = ds.NumpySlicesDataset(list(range(30)), shuffle=False), random.Random(epochs)
    for _ in range(40):
        rows, got, struck = data.create_tuple_iterator(num_epochs=epochs), [], 0
        got.append(int(next(rows)[0]))
        while got.count(None) < epochs:
            sys.setprofile(interrupt_at(counts.randrange(150)) if struck < 3 else None)
            try:
                row = next(rows, None)
            except KeyboardInterrupt:
                struck += 1
                continue
            finally:
                sys.setprofile(None)
            got.append(row and int(row[0]))
        expected = iter([*range(30), None] * epochs)
        assert all(step in expected for step in got)  # In order, and none twice.
        assert len(got) >= 31 * epochs - struck
