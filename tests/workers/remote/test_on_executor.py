import copy
import multiprocessing
import os
import threading
from concurrent.futures import (
    BrokenExecutor,
    Executor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
)

import numpy as np
import pytest

import streamds as ds
from tests.support import numbers, rows_then_error, values


def noisy(data, executor):
    ds.config.set_seed(1)
    return values(data.map(lambda x: x + ds.row_rng().integers(10**9), executor=executor))


class Recording(Executor):
    def __init__(self, pool):
        self.pool, self.payloads = pool, 0

    def submit(self, function, *arguments):
        self.payloads += callable(arguments[1])
        return self.pool.submit(function, *arguments)


def test_any_executor_gives_the_rows_that_threads_do_and_stays_open():
    expected = noisy(numbers(300), "thread")
    spawn = multiprocessing.get_context("spawn")
    with ThreadPoolExecutor(3) as threads, ProcessPoolExecutor(1, spawn) as processes:
        wrapped = Recording(processes)
        for executor in (threads, wrapped, processes):
            assert noisy(numbers(300), executor) == expected
        assert 1 <= wrapped.payloads <= ds.config.get_num_parallel_workers()

        dying = numbers(9).map(
            lambda x: os._exit(1), executor=processes, error_samples_mode=ds.ErrorSamplesMode.SKIP
        )
        assert "BrokenProcessPool" in str(rows_then_error(dying)[1])


def test_a_job_that_a_breaking_pool_loses_is_an_error():
    class Breaking(Executor):
        _broken = False

        def submit(self, *_):
            if self._broken:
                raise BrokenExecutor("a worker has died")
            self._broken = True
            return Future()

    assert "has died" in str(rows_then_error(numbers(1).map(abs, executor=Breaking()))[1])


def test_an_async_step_that_exits_is_the_one_named():
    async def leave(x):
        raise SystemExit(1)

    assert "in leave" in str(rows_then_error(numbers(1).map([leave, abs]))[1])


def test_a_pool_of_threads_takes_what_cannot_be_pickled_and_leaves_global_draws_alone():
    lock, before = threading.Lock(), np.random.get_state()[1].copy()
    with ThreadPoolExecutor(2, "mine") as pool:
        data = numbers(9).map(lambda x: lock and threading.current_thread().name[:4], executor=pool)
        assert set(values(data)) == {"mine"}
    assert np.array_equal(np.random.get_state()[1], before)
    assert "shutdown" in str(rows_then_error(data)[1])


def test_ray_without_its_library_or_a_cluster_says_what_is_missing():
    with pytest.raises(ds.PipelineError, match=r"streamds\[ray\]|ray\.init"):
        values(numbers(1).map(abs, executor="ray"))


def test_a_copy_of_a_dataset_shares_its_executor():
    with ThreadPoolExecutor(1) as pool:
        assert values(copy.deepcopy(numbers(2).map(abs, executor=pool))) == [0, 1]


def test_a_worker_has_no_row_in_hand_once_its_job_is_done():
    with ThreadPoolExecutor(1) as pool:
        values(numbers(3).map(abs, executor=pool))
        assert pool.submit(ds.row_rng).result() is ds.row_rng()
    assert values(numbers(3).batch(lambda info: 3 + int(ds.row_rng().random()))) == [[0, 1, 2]]
