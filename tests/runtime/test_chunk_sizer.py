import threading

import pytest

from streamds.runtime.chunk_sizer import MAX_ROWS, TARGET_SECONDS, ChunkSizer
from tests.support import TIMEOUT, numbers, values


@pytest.mark.parametrize(
    ("row_seconds", "row_bytes", "settles_at"),
    [(1e-9, 8, MAX_ROWS), (TARGET_SECONDS / 10.5, 8, 10), (1e-9, 2**17, 8), (1.0, 8, 1)],
)
def test_chunks_grow_from_one_row_to_what_time_and_bytes_allow(row_seconds, row_bytes, settles_at):
    sizer = ChunkSizer(max_bytes=2**20)
    assert sizer.rows == 1
    for _ in range(10):
        sizer.record(sizer.rows, sizer.rows * row_bytes, sizer.rows * row_seconds)
    assert sizer.rows == settles_at


def test_a_brief_chunk_is_no_evidence_that_rows_got_slower():
    sizer = ChunkSizer(max_bytes=2**20)
    sizer.record(MAX_ROWS, MAX_ROWS, TARGET_SECONDS / 2)
    sizer.record(1, 1, TARGET_SECONDS / 100)
    assert sizer.rows == MAX_ROWS
    sizer.record(10, 10, TARGET_SECONDS)
    assert sizer.rows == 10


def test_a_new_iterator_starts_with_one_batch_and_not_with_one_row(monkeypatch):
    monkeypatch.setattr("streamds.runtime.chunk_sizer.TARGET_SECONDS", 1e6)
    real, sizes = ChunkSizer.next_size, []

    def noting(*arguments):
        sizes.append(real(*arguments))
        return sizes[-1]

    monkeypatch.setattr(ChunkSizer, "next_size", noting)
    data = numbers(999).batch(10)
    for first in (1, 10):
        sizes.clear()
        assert len(values(data)) == 100
        assert sizes[0] == first


def test_what_an_earlier_sizer_found_is_held_to_the_new_budget():
    earlier, sizer = ChunkSizer(max_bytes=2**20), ChunkSizer(max_bytes=2**12)
    earlier.record(1024, 2**20, 0.0)
    sizer.learn_from(earlier)
    assert (earlier.rows, sizer.rows) == (1024, 4)


def test_jobs_cut_for_quick_rows_give_way_when_a_new_iterator_finds_them_slow(monkeypatch):
    called, real = [], ChunkSizer.record
    seconds_a_row, was_measured = 0.0, threading.Event()

    def record(sizer, rows, nbytes, seconds, **_):
        real(sizer, rows, nbytes, rows * seconds_a_row)

    def note(x):
        called.append(int(x))
        if seconds_a_row and len(called) == 2:
            was_measured.wait(TIMEOUT)
        return x

    monkeypatch.setattr(ChunkSizer, "record", record)
    monkeypatch.setattr("streamds.workers.on_threads.PATIENCE_SECONDS", TIMEOUT)
    data = numbers(300).shuffle(999).map(note, num_parallel_workers=1)  # Its input is one chunk.
    assert len(values(data)) == 300

    seconds_a_row, called[:] = 1.0, []
    with data.create_tuple_iterator(num_epochs=1) as iterator:
        first = next(iterator)[0].item()
        was_measured.set()
        delivered = [first, *values(iterator)]
    assert sorted(delivered) == sorted(called) == list(range(300))
    # The first jobs began at rows 0, 1 and 9. The last two each stopped after one row.
    positions = list(map(delivered.index, called))
    assert positions[:3] == [0, 1, 9]
    assert positions.index(2) < positions.index(10)
