"""Workers that are forked from a template, as the start method "fork" asks."""

import os
import random
import signal
import threading

import numpy as np
import psutil
import pytest

import streamds as ds
from tests.support import eventually, numbers, rows_then_error, values
from tests.workers.remote.worker_support import in_processes

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
SETTING = 0


@pytest.fixture(autouse=True)
def forking():
    before = set(psutil.Process().children(recursive=True))
    ds.config.set_multiprocessing_start_method("fork")
    yield
    eventually(lambda: set(psutil.Process().children(recursive=True)) <= before)


def with_setting(x):
    return x + SETTING


def test_they_see_the_globals_as_each_iterator_finds_them(monkeypatch):
    data = in_processes(numbers(2), with_setting)
    for setting in (10, 20):
        monkeypatch.setitem(globals(), "SETTING", setting)
        assert values(data) == [setting, setting + 1]


def test_a_source_that_cannot_be_pickled_still_gets_processes():
    class Handle:
        lock = threading.Lock()

        def __len__(self):
            return 4

        def __getitem__(self, index):
            with self.lock:
                return os.getpid()

    assert os.getpid() not in values(ds.GeneratorDataset(Handle(), "pid", num_parallel_workers=2))


def test_a_change_between_the_epochs_of_one_iterator_reaches_them():
    offset = [0]
    iterator = in_processes(numbers(2), lambda x: x + offset[0]).create_tuple_iterator(num_epochs=2)
    assert values(iterator) == [0, 1]
    offset[0] = 5
    assert values(iterator) == [5, 6]


def test_objects_and_exceptions_come_back_as_their_own_classes():
    class Result:
        pass

    class Refusal(Exception):
        pass

    def function(x):
        if x:
            raise Refusal
        return Result()

    (row,), error = rows_then_error(in_processes(numbers(2), function))
    assert type(row["x"]) is Result and type(error.__cause__) is Refusal


def test_each_row_has_its_own_draws_whatever_the_number_of_workers():
    own = np.random.default_rng(0)
    found = []
    for count in (1, 2):
        ds.config.set_seed(1)
        found.append(
            values(in_processes(numbers(6), lambda x: [own.random(), random.random()], count))
        )
    assert found[0] == found[1] and len(np.unique(found[0])) == 12


def test_a_dead_one_is_replaced_from_the_template(tmp_path):
    def dies_once(x):
        if x == 2 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return x, os.getppid()

    with pytest.warns(RuntimeWarning, match="killed by SIGKILL"):
        found = list(in_processes(numbers(5), dies_once, 1, output_columns=["x", "parent"]))
    assert [int(x) for x, _ in found] == list(range(5))
    (parent,) = {int(parent) for _, parent in found}
    assert parent != os.getpid()


def test_with_the_template_gone_a_death_is_an_error():
    def kills_both(x):
        os.kill(os.getppid(), signal.SIGKILL)
        os._exit(1)

    with pytest.warns(RuntimeWarning, match="was lost"):
        _, error = rows_then_error(in_processes(numbers(1), kills_both, 1))
    assert "the process that workers are forked from has ended" in str(error)
