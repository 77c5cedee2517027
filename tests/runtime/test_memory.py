import itertools

import numpy as np
import pytest

import streamds as ds
from streamds.core.recycling import Recycler
from tests.support import eventually, numbers, values

MB = 2**20


def wait_until_blocked(iterator):
    """Until every stage with a queue is waiting for room in it, or for nothing at all."""
    stages = [stage for stage in iterator._run.stages if not stage.node.inline]

    def blocked():
        counters = [stage.counters for stage in stages]
        return all(each.awaiting_room.count and not each.working.count for each in counters)

    eventually(blocked)


class Endless:
    def __init__(self, row_bytes):
        self.made, self.row_bytes = 0, row_bytes

    def __call__(self):
        for self.made in itertools.count(1):
            yield np.zeros(self.row_bytes, np.uint8)


@pytest.mark.parametrize("maps", [0, 1])
def test_production_stops_at_the_budget_plus_rows_in_progress(maps):
    ds.config.set_memory_budget(64 * MB)
    source = Endless(8 * MB)
    data = ds.GeneratorDataset(source, "x")
    data = data.map(lambda x: x, num_parallel_workers=2) if maps else data
    with iter(data) as rows:
        next(rows)
        eventually(lambda: source.made > 2)
        wait_until_blocked(rows)
        in_progress = 1 + 2 * maps
        assert source.made <= 1 + 64 // 8 + in_progress


def test_rows_that_suddenly_grow_are_still_bounded():
    ds.config.set_memory_budget(32 * MB)
    large = []

    def grow(x):
        if x < 5000:
            return np.zeros(1, np.uint8)
        large.append(x)
        return np.zeros(2 * MB, np.uint8)

    with iter(numbers(10**6).map(grow, num_parallel_workers=2)) as rows:
        assert len(list(itertools.islice(rows, 5001))) == 5001
        wait_until_blocked(rows)
        assert len(large) <= 32 // 2 + 4


def test_an_async_map_stops_starting_calls_when_results_fill_the_budget():
    ds.config.set_memory_budget(16 * MB)
    calls = []

    async def fetch(x):
        calls.append(x)
        return np.zeros(4 * MB, np.uint8)

    with iter(numbers(10**6).map(fetch, num_parallel_workers=4)) as rows:
        next(rows)
        wait_until_blocked(rows)
        assert len(calls) <= 1 + 16 // 4 + 4


def test_a_row_larger_than_the_budget_passes():
    ds.config.set_memory_budget(1000)
    data = ds.GeneratorDataset(Endless(MB), "x").map(lambda x: x).shuffle(2).batch(2).take(3)
    assert [x.shape for (x,) in data] == [(2, MB)] * 3


def test_prefetch_size_bounds_a_queue(monkeypatch):
    monkeypatch.setattr("streamds.runtime.chunk_sizer.MAX_BYTES", 8 * MB)  # A row to a chunk.
    ds.config.set_prefetch_size(2)
    source = Endless(8 * MB)
    with iter(ds.GeneratorDataset(source, "x")) as rows:
        next(rows)
        # It counts as blocked until it has heard of the room that the first row left.
        eventually(lambda: rows._run.root.gauge.rows >= 2)
        wait_until_blocked(rows)
        occupancy = rows._run.root.gauge.occupancy()
    assert (occupancy.rows, occupancy.capacity, occupancy.nbytes) == (2, 2, 16 * MB)


def test_a_source_may_reuse_its_buffer():
    def reusing():
        buffer = np.zeros(3)
        for number in range(500):
            buffer[:] = number
            yield buffer

    assert values(ds.GeneratorDataset(reusing, "x")) == [[n] * 3 for n in range(500)]


def test_a_map_may_reuse_its_result():
    buffer = np.zeros(2)

    def reusing(x):
        buffer[:] = x
        return buffer

    assert values(numbers(500).map(reusing, num_parallel_workers=1)) == [[n, n] for n in range(500)]


@pytest.mark.parametrize("source", [ds.NumpySlicesDataset, ds.GeneratorDataset])
def test_writing_in_place_changes_neither_the_source_nor_other_rows(source):
    original = np.zeros((50, 2))

    def increment(x):
        x += 1
        return x

    for (batch,) in source(original, "x").repeat(2).map(increment).batch(10):
        assert (batch.asnumpy() == 1).all()
        batch.asnumpy()[:] = 9
    assert not original.any()


def test_kept_batches_never_change():
    data = numbers(3000).map(lambda x: np.full(40, x)).batch(7)
    kept = [batch.asnumpy() for (batch,) in data]
    assert np.concatenate(kept)[:, 0].tolist() == list(range(3000))


def test_a_large_batchs_memory_is_reused_only_when_no_view_of_it_is_left():
    recycler, shape = Recycler(), (2, MB)
    batch = recycler.empty(shape, np.dtype(np.uint8))
    address, views = batch.ctypes.data, [batch[1, ::2].view(np.int8), np.from_dlpack(batch[0])]
    del batch
    held = []
    while views:
        held.append(recycler.empty(shape, np.dtype(np.uint8)))
        assert held[-1].ctypes.data != address
        views.pop()
    assert recycler.empty(shape, np.dtype(np.uint8)).ctypes.data == address


def test_part_of_a_large_batch_may_be_kept_while_the_rest_is_dropped():
    data = numbers(200).map(lambda x: np.full(MB // 32, x)).batch(8)
    kept = [batch.asnumpy()[0, :1] for (batch,) in data.take(25)]
    assert np.concatenate(kept).tolist() == list(range(0, 200, 8))


def test_rows_too_large_for_a_queue_wait_one_to_a_worker():
    ds.config.set_memory_budget(5 * MB)
    data = ds.GeneratorDataset(source := Endless(MB), "x")
    for _ in range(3):
        data = data.map(lambda x: x + 1, num_parallel_workers=2)
    with iter(data) as rows:
        next(rows)
        eventually(lambda: source.made >= 1 + 1 + 7)
        wait_until_blocked(rows)
        assert source.made <= 1 + 1 + 7  # Delivered, in the last queue, and with the workers.


@pytest.mark.parametrize("reuses", [False, True])
def test_a_huge_result_is_copied_only_if_the_function_still_has_it(reuses):
    kept, addresses = np.zeros(32 * MB, np.uint8), []

    def fill(x):
        result = kept if reuses else np.zeros_like(kept)
        result[0] = x
        addresses.append(result.ctypes.data)
        return result

    data = numbers(3).map(fill, num_parallel_workers=1)
    rows = [x for (x,) in data.create_tuple_iterator(num_epochs=1, output_numpy=True)]
    assert [x[0] for x in rows] == [0, 1, 2]
    assert ([x.ctypes.data for x in rows] == addresses) is not reuses
